"""Float sums that come out the same in any order, so that they need no sort and can be taken before a shuffle.

Each value is cut into two integers on a fixed grid, which add up exactly. The rare value that is too large or too
small for the grid is kept in a list, and what the grid missed of those is added in sorted order.
"""

from collections.abc import Callable
from functools import cache

from shardflow.planning.sqlcheck.effects import is_repeatable
from shardflow.planning.sqlcheck.order import ANY_ORDER, SUMS, is_order_free
from shardflow.planning.sqlcheck.tree import Node, arguments, become, constant, copied, function_name, kind, walk

_FIRST_MARK = 7_000_000_000_000
_AGGREGATES = ("sum", "count", "list")
# The formula repeats its argument nine times, so past this many nodes it takes seconds to bind.
_MOST_NODES = 2500
_NODES_PER_SUM = 40


def _power(exponent: int) -> str:
    return f"{2.0**exponent:.17e}"


# A double has 53 bits. The high part counts in steps of 2**-12 and the low part in steps of 2**-74.
def _high(x: str) -> str:
    return f"TRY_CAST({x} * {_power(12)} AS BIGINT)"


def _low(x: str) -> str:
    return f"(({x} * {_power(12)} - {_high(x)}) * {_power(62)})::BIGINT"


def _missed(x: str) -> str:
    return f"coalesce({x} - {_high(x)} * {_power(-12)} - {_low(x)} * {_power(-74)}, {x})"


def gathered(value: str, condition: str, then: Callable[[str], str] = str) -> str:
    """An aggregate that lists values, for a reader to whom their order means nothing."""
    listed = f"list(struct_pack({ANY_ORDER} := {value})) FILTER ({condition})"
    item = then(f"struct_extract(shardflow_one, '{ANY_ORDER}')")
    return f"list_transform({listed}, lambda shardflow_one: {item})"


def _total(x: str) -> str:
    """The low part is added in halves, and the rare values are picked by a CASE, because DuckDB does both faster."""
    is_rare = f"CASE WHEN abs({x}) NOT BETWEEN {_power(-21)} AND {_power(50)} AND {x} <> 0 THEN true END"
    parts = {
        "high": f"sum({_high(x)})",
        "low": f"sum({_low(x)} >> 31) * {1 << 31} + sum({_low(x)} & {(1 << 31) - 1})",
        "missed": f"list_aggregate(list_sort({gathered(x, is_rare, _missed)}), 'sum')",
    }
    packed = ", ".join(f"{name} := {part}" for name, part in parts.items())
    high, low, missed = (f"struct_extract(shardflow_sum, '{name}')" for name in parts)
    return f"""
        list_transform([struct_pack({packed})], lambda shardflow_sum: CASE WHEN {high} IS NULL THEN {missed} ELSE
            CASE WHEN abs({high}) < {1 << 63} THEN ({high} * {1 << 62} + {low})::DOUBLE * {_power(-74)}
                 ELSE ({high} + {low} // {1 << 62})::DOUBLE * {_power(-12)} END
            + coalesce({missed}, 0) END)[1]"""


def sum_floats_exactly(tree: Node, plan_of: Callable[[Node], Node], parse: Callable[[str], Node]) -> None:
    """Rewrites each plain `sum` and `avg` of floats. A macro would not do: in HAVING it takes columns for aliases."""
    if sum(_NODES_PER_SUM + len(list(walk(aggregate))) for aggregate in _plain_sums(tree)) > _MOST_NODES:
        return
    marked = copied(tree)
    for number, aggregate in enumerate(_plain_sums(marked)):  # a plan does not say where its calls came from
        aggregate["filter"] = _both(aggregate["filter"], constant(_FIRST_MARK + number))
    floats = [
        node["value"].get("value")
        for aggregate in walk(plan_of(marked))
        if kind(aggregate) == "BOUND_AGGREGATE" and not is_order_free(aggregate) and is_repeatable(aggregate)
        for node in walk(aggregate.get("filter"))
        if kind(node) == "VALUE_CONSTANT"
    ]
    total, parse = _total("x::DOUBLE"), cache(parse)
    for number, aggregate in enumerate(_plain_sums(tree)):
        if _FIRST_MARK + number in floats:
            formula = parse(total if function_name(aggregate) == "sum" else f"{total} / count(x)")
            become(aggregate, _applied(copied(formula), aggregate))


def _plain_sums(tree: Node) -> list[Node]:
    return [
        node
        for node in walk(tree)
        if node.get("class") == "FUNCTION"
        and function_name(node) in SUMS
        and len(arguments(node)) == 1
        and not (node["distinct"] or node["order_bys"]["orders"] or node.get("export_state"))
        and not any(part.get("class") in ("SUBQUERY", "STAR") for part in walk(node))
    ]


def _applied(formula: Node, aggregate: Node) -> Node:
    for node in list(walk(formula)):
        if node.get("column_names") == ["x"]:
            become(node, copied(arguments(aggregate)[0]))
        elif node.get("class") == "FUNCTION" and function_name(node) in _AGGREGATES:
            node["filter"] = _both(copied(aggregate["filter"]), node["filter"])
    return formula


def _both(first: Node | None, second: Node | None) -> Node | None:
    if first and second:
        return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": [first, second]}
    return first or second
