"""The boundary check: a query may run once per partition only if it cannot tell where a partition ends.

It walks DuckDB's bound plan, in which macros and subqueries are already spelt out, and accepts only operators known to
treat each key's rows apart from all others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from shardflow.planning.sqlcheck.effects import scanned_table
from shardflow.planning.sqlcheck.equalities import (
    NOTHING,
    Demands,
    Pair,
    compared_keys,
    demands_of,
    join_equalities,
    share_keys,
)
from shardflow.planning.sqlcheck.keys import Columns, Key, Rows, Split, certain_positions, key_of
from shardflow.planning.sqlcheck.operators import LEFT_ONLY, width_of
from shardflow.planning.sqlcheck.scopes import NUMBERED
from shardflow.planning.sqlcheck.tree import BoundaryError, Node, function_name, kind, walk

RESERVED_PREFIX = "__duckdb"
# DuckDB runs a correlated subquery once for each distinct value of the outer columns, which this CTE lists.
_CORRELATED_VALUES = RESERVED_PREFIX + "_delim_dedup"
_PLAIN_TASK = "do it in a later task without map or reduce"


def result_keys(plan: Node, split: Split) -> list[str | None]:
    """For each result column, the key it holds unchanged. Refuses a plan that could see the partition boundary."""
    read = {table.removesuffix(NUMBERED) for node in walk(plan) if (table := scanned_table(node))}
    rows = _Check(split).visit(plan) if read & {name.lower() for name in split.over} else None
    if not rows or not rows.is_split:
        raise BoundaryError(
            f"the query does not read {' or '.join(split.over)}, so every partition would repeat its result; "
            "select from that input, or remove map or reduce from the task"
        )
    return [split.keys[key.position] if key and key.is_certain else None for key in rows.columns]


@dataclass
class _Check:
    split: Split
    ctes: dict[int, Rows] = field(default_factory=dict)

    @property
    def keys(self) -> str:
        return ", ".join(self.split.keys)

    def refusal(self, what: str, fix: str) -> BoundaryError:
        return BoundaryError(f"{what}, so the result would depend on how {', '.join(self.split.over)} is split; {fix}")

    def confined(self, columns: Columns) -> bool:
        return len(certain_positions(columns)) == len(self.split.keys)

    def require_keys(self, columns: Columns, what: str, clause: str) -> None:
        if self.confined(columns):
            return
        present = certain_positions(columns)
        missing = ", ".join(key for position, key in enumerate(self.split.keys) if position not in present)
        fix = f"add {missing}, unchanged, to {clause}"
        if any(key and key.position not in present for key in columns):
            fix = f"in {clause}, take {missing} from the side that an outer join always keeps, or join with USING"
        raise self.refusal(f"{what} spans rows with different {missing}", f"{fix}, or {_PLAIN_TASK}")

    def visit(self, node: Node, demands: Demands = NOTHING) -> Rows:
        name = kind(node)
        if name in ("COMPARISON_JOIN", "ANY_JOIN", "ASOF_JOIN", "CROSS_PRODUCT"):
            return self.join(node, demands)
        if name == "FILTER":
            rows = self.visit(node["children"][0], demands_of(node["expressions"]))
            return Rows(rows.is_split, _projected(rows.columns, node.get("projection_map")))
        if name == "MATERIALIZED_CTE":
            self.ctes[node["table_index"]] = self.cte(node)
            return self.visit(node["children"][1], demands)
        if name == "CTE_REF" and (rows_of_cte := self.ctes.get(node["cte_index"])):
            return Rows(rows_of_cte.is_split, [key and key.copied(id(node)) for key in rows_of_cte.columns])
        children = [self.visit(child) for child in node.get("children", [])]
        if name == "GET":
            return self.scan(node, children)
        if not any(child.is_split for child in children):
            return Rows(False, [None] * width_of(node))
        if name not in _OPERATORS:
            what, fix = _REFUSED.get(name, (name.lower().replace("_", " "), _PLAIN_TASK))
            raise self.refusal(f"{what} sees one partition at a time", fix.format(keys=self.keys))
        return Rows(True, _OPERATORS[name](self, node, children))

    def cte(self, node: Node) -> Rows:
        body = node["children"][0]
        if node["ctename"].startswith(_CORRELATED_VALUES) and body.get("groups") and not body.get("expressions"):
            outer = self.visit(body["children"][0])
            columns = [key_of(group, outer.columns) for group in body["groups"]]
            # Without the keys, the subquery is a function of these values alone, whichever partition lists them.
            return (
                Rows(True, columns) if outer.is_split and self.confined(columns) else Rows(False, [None] * len(columns))
            )
        return self.visit(body)

    def scan(self, node: Node, children: list[Rows]) -> Rows:
        table = scanned_table(node)
        if table and table.removesuffix(NUMBERED) in map(str.lower, self.split.over):
            keys = {key.lower(): Key(position) for position, key in enumerate(self.split.keys)}
            names = dict(enumerate(node["names"]))
            return Rows(True, [keys.get(names.get(read["index"], "").lower()) for read in node["column_indexes"]])
        passed = [children[0].columns[index] for index in node.get("projected_input", [])]
        return Rows(any(child.is_split for child in children), [None] * (width_of(node) - len(passed)) + passed)

    def projection(self, node: Node, children: list[Rows]) -> Columns:
        below = node["children"][0]
        return [key_of(_resolved(expression, below), children[0].columns) for expression in node["expressions"]]

    def unnest(self, node: Node, children: list[Rows]) -> Columns:
        return [*children[0].columns, *[None] * len(node["expressions"])]

    def order_by(self, node: Node, children: list[Rows]) -> Columns:
        return _projected(children[0].columns, node.get("projections") or node.get("projection_map"))

    def aggregate(self, node: Node, children: list[Rows]) -> Columns:
        if len(node.get("grouping_sets", [])) > 1 or node.get("grouping_functions"):
            fix = f"group by {self.keys} here, and for the totals {_PLAIN_TASK}"
            if not all(self.confined(self.groups(node, children, chosen)) for chosen in node["grouping_sets"]):
                raise self.refusal("ROLLUP, CUBE or GROUPING SETS adds up rows with different keys", fix)
        groups = self.groups(node, children, range(len(node.get("groups", []))))
        functions = [function_name(call).removesuffix("_star") for call in node.get("expressions", [])]
        self.require_keys(groups, f"the aggregate {functions[0]}()" if functions else "a group", "its GROUP BY")
        everywhere = [all(index in chosen for chosen in node.get("grouping_sets", [])) for index in range(len(groups))]
        kept = [key if always else None for key, always in zip(groups, everywhere, strict=True)]
        return kept + [None] * (width_of(node) - len(kept))

    def groups(self, node: Node, children: list[Rows], chosen: Sequence[int]) -> Columns:
        return [key_of(node["groups"][index], children[0].columns) for index in chosen]

    def window(self, node: Node, children: list[Rows]) -> Columns:
        for window in node["expressions"]:
            partitions = [key_of(expression, children[0].columns) for expression in window.get("partitions", [])]
            self.require_keys(partitions, "a window function", "its PARTITION BY")
        return self.unnest(node, children)

    def distinct(self, node: Node, children: list[Rows]) -> Columns:
        columns = children[0].columns
        self.require_keys([key_of(target, columns) for target in node["distinct_targets"]], "DISTINCT", "its columns")
        return columns

    def set_operation(self, node: Node, children: list[Rows]) -> Columns:
        name = kind(node)
        if not children[0].is_split or (name == "UNION" and not all(child.is_split for child in children)):
            raise self.refusal(
                f"{name} repeats rows that are not split in every partition",
                f"list every input of it under reduce.over, or {_PLAIN_TASK}",
            )
        columns: list[Key | None] = []
        for keys in zip(*(child.columns for child in children if child.is_split), strict=True):
            same = all(key and key.is_certain and key == keys[0] for key in keys)
            columns.append(keys[0] if same else None)
        if name != "UNION" or not node["setop_all"]:
            self.require_keys(columns, name, "the same place on both sides")
        return columns

    def join(self, node: Node, demands: Demands) -> Rows:
        how = node.get("join_type", "INNER")
        is_inner = how == "INNER" and kind(node) != "ASOF_JOIN"
        if node.get("left_projection_map") or node.get("right_projection_map"):
            demands = NOTHING
        first, second = node["children"]
        width = width_of(first)
        left = self.visit(first, demands.within(0, width) if how not in ("RIGHT", "FULL") else NOTHING)
        right = self.visit(second, demands.within(width, width + width_of(second)) if is_inner else NOTHING)
        equalities = list(join_equalities(node, width))
        if is_inner:
            equalities += [equality for equality in demands.equal if equality.left < width <= equality.right]
        columns = [*left.columns, *right.columns]
        if left.is_split and right.is_split:
            # IN is unknown, not false, if the other side holds a null, which may lie in another partition.
            sees_nulls = how == "MARK" and width not in demands.true
            pairs = [(columns[equal.left], columns[equal.right], equal.nulls_match) for equal in equalities]
            self.require_joined_on_keys([*pairs, *compared_keys(node, left, right)], sees_nulls)
        elif left.is_split or right.is_split:
            self.require_split_side_preserved(node, how, left.is_split)
        if is_inner:
            share_keys(columns, equalities)
        sides = [
            _padded(columns[:width], node, True) if how in ("RIGHT", "FULL") else columns[:width],
            _padded(columns[width:], node, False) if how in ("LEFT", "SINGLE", "FULL") else columns[width:],
        ]
        output = _projected(sides[0], node.get("left_projection_map"))
        if how not in LEFT_ONLY:
            output = [*output, *_projected(sides[1], node.get("right_projection_map"))]
        return Rows(left.is_split or right.is_split, [*output, *[None] * (how == "MARK")])

    def require_joined_on_keys(self, pairs: list[Pair], sees_nulls: bool) -> None:
        matched, matched_with_nulls = set(), set()
        for one, other, nulls_match in pairs:
            if one and other and one.position == other.position:
                if not nulls_match:
                    matched.add(one.position)
                elif one.is_certain and other.is_certain:
                    matched_with_nulls.add(one.position)
        missing = [key for position, key in enumerate(self.split.keys) if position not in matched | matched_with_nulls]
        if missing:
            fix = f"match both sides on {', '.join(missing)}, unchanged, with =, or {_PLAIN_TASK}"
            raise self.refusal(f"a join or subquery pairs rows with different {', '.join(missing)}", fix)
        if sees_nulls and len(matched_with_nulls) < len(self.split.keys):
            raise self.refusal("IN and NOT IN look for null keys in all rows", "use EXISTS or NOT EXISTS")

    def require_split_side_preserved(self, node: Node, how: str, left_is_split: bool) -> None:
        allowed = {"INNER", "LEFT", "SINGLE", *LEFT_ONLY} if left_is_split else {"INNER", "RIGHT"}
        if how not in allowed or (kind(node) == "ASOF_JOIN" and not left_is_split):
            raise self.refusal(
                "a join or subquery decides about rows of an input sent whole by looking at one partition",
                "put the split input on the left of an inner or left join, or list both inputs under reduce.over",
            )


_OPERATORS: Mapping[str, Callable[[_Check, Node, list[Rows]], Columns]] = {
    "PROJECTION": _Check.projection,
    "UNNEST": _Check.unnest,
    "ORDER_BY": _Check.order_by,
    "AGGREGATE_AND_GROUP_BY": _Check.aggregate,
    "WINDOW": _Check.window,
    "DISTINCT": _Check.distinct,
    "UNION": _Check.set_operation,
    "EXCEPT": _Check.set_operation,
    "INTERSECT": _Check.set_operation,
}
_REFUSED = {
    "LIMIT": (
        "LIMIT, OFFSET or an EXISTS that does not compare keys",
        "use QUALIFY row_number() OVER (PARTITION BY {keys} ORDER BY …) <= n, or " + _PLAIN_TASK,
    ),
    "SAMPLE": ("SAMPLE", "filter on a hash, as in WHERE hash({keys}) % 100 < 10"),
    "POSITIONAL_JOIN": ("POSITIONAL JOIN", "join on {keys} and _row"),
    "RECURSIVE_CTE": ("a recursive CTE", "use a Python body, or " + _PLAIN_TASK),
    "PIVOT": ("a PIVOT with this many values", "list fewer values, or " + _PLAIN_TASK),
}


def _padded(columns: Columns, join: Node, is_left: bool) -> Columns:
    return [key and key.padded(((id(join),), is_left)) for key in columns]


def _projected(columns: Columns, chosen: list[int] | None) -> Columns:
    return [columns[index] for index in chosen] if chosen else columns


def _resolved(expression: Node, below: Node) -> Node:
    """Under a table function, DuckDB names a column by its operator and not by its position."""
    binding = expression.get("binding")
    if binding and binding["table_index"] == below.get("table_index"):
        return expression | {"type": "BOUND_REF", "index": binding["column_index"]}
    return expression
