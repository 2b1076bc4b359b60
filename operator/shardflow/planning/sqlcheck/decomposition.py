"""Recognises a single GROUP BY of aggregates whose partial results merge exactly, and takes it apart."""

from copy import deepcopy

from shardflow.planning.sqlcheck.operators import operators
from shardflow.planning.sqlcheck.order import is_order_free
from shardflow.planning.sqlcheck.tree import Node, call, column, essence, function_name, kind, walk

MERGED_BY = {
    **dict.fromkeys(("count", "count_star", "count_if", "countif", "sum", "avg"), "sum"),
    **{name: name for name in ("min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor", "list")},
}
_AGGREGATE = "AGGREGATE_AND_GROUP_BY"
_PARTIAL = "partial "
# These come back from Arrow as another type, which may sort differently.
_CHANGED_BY_ARROW = {"ENUM", "UUID", "HUGEINT", "UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE", "VARIANT"}


def plain_groups(tree: Node, plan: Node) -> list[str] | None:
    """The columns that a query groups by, if it can be taken apart."""
    found = operators(plan)
    kinds = [kind(operator) for operator in found if kind(operator) not in ("PROJECTION", "FILTER", "ORDER_BY")]
    if kinds != [_AGGREGATE, "GET"] or not _reads_one_table_by_name(tree):
        return None
    aggregate = next(operator for operator in found if kind(operator) == kinds[0])
    calls, scan = aggregate.get("expressions", []), found[-1]
    if len(aggregate["grouping_sets"]) > 1 or any(kind(group) != "BOUND_REF" for group in aggregate["groups"]):
        return None
    if not all(map(_merges_exactly, calls)):
        return None
    return list(dict.fromkeys(_column_read(scan, group) for group in aggregate["groups"]))


def merges_only_partials(plan: Node) -> bool:
    """False if an aggregate was left as it stood, as one inside a macro is: it would count groups in place of rows."""
    found = operators(plan)
    aggregate = next(operator for operator in found if kind(operator) == _AGGREGATE)
    return all(
        any(kind(node) == "BOUND_REF" and _column_read(found[-1], node).startswith(_PARTIAL) for node in walk(call))
        for call in aggregate.get("expressions", [])
    )


def _column_read(scan: Node, reference: Node) -> str:
    return str(scan["names"][scan["column_indexes"][reference["index"]]["index"]])


def take_apart(tree: Node, groups: list[str]) -> tuple[Node, list[tuple[Node, str, list[str]]]]:
    """The partial query, and each aggregate of `tree` with its function and the partial columns that replace it."""
    parts: dict[str, Node] = {}
    merges = []
    for aggregate in _aggregates(tree):
        function, names = function_name(aggregate), []
        for name in ("sum", "count") if function == "avg" else (function,):
            part = call(name) | {"arguments": deepcopy(aggregate["arguments"]), "filter": deepcopy(aggregate["filter"])}
            names.append(parts.setdefault(str(essence(part)), part | {"alias": f"{_PARTIAL}{len(parts)}"})["alias"])
        merges.append((aggregate, function, names))
    selected = [*map(column, groups), *parts.values()]
    grouping = {"group_expressions": [], "group_sets": [], "aggregate_handling": "FORCE_AGGREGATES"}
    partial = deepcopy(tree) | grouping | {"select_list": selected, "having": None, "modifiers": []}
    tree["where_clause"] = None
    return partial, merges


def _aggregates(tree: Node) -> list[Node]:
    return [node for node in walk(tree) if node.get("class") == "FUNCTION" and function_name(node) in MERGED_BY]


def _reads_one_table_by_name(tree: Node) -> bool:
    table = tree.get("from_table", {})
    by_place = any(node.get("class") in ("STAR", "POSITIONAL_REFERENCE", "COLLATE") for node in walk(tree))
    return kind(table) == "BASE_TABLE" and not (table["column_name_alias"] or tree["cte_map"]["map"] or by_place)


def _merges_exactly(aggregate: Node) -> bool:
    if function_name(aggregate) == "avg" and aggregate["arguments"][0]["id"] not in ("INTEGER", "BIGINT"):
        return False
    changes = any(node.get("id") in _CHANGED_BY_ARROW for node in walk(aggregate.get("arguments")))
    return is_order_free(aggregate) and aggregate["aggregate_type"] != "DISTINCT" and not changes
