"""Rewrites a syntax tree so that ties in its sorts fall the same way in any partition.

Rows that come straight from inputs tie in input order; other rows tie by their values. This only has to be right, not
complete: `order.study` judges the plan again afterwards.
"""

from collections.abc import Collection

from shardflow.planning.sqlcheck.order import (
    ANY_ORDER,
    RANKS,
    SEQUENCES,
    SUMS,
    TIE_BREAK,
    Order,
    has_row_frame,
    spans_partition,
)
from shardflow.planning.sqlcheck.scopes import Scope, scopes
from shardflow.planning.sqlcheck.tree import (
    ROW,
    Node,
    arguments,
    ascending,
    become,
    call,
    column,
    constant,
    copied,
    essence,
    function_name,
    has_group_by,
    kind,
    modifier,
    walk,
)

_FRAMELESS = {"row_number", "ntile", "lag", "lead"}
_FOLDED = {*SUMS, "stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop", "product"}
_LONGEST_FOLDED_FRAME = 100
_NO_LIMIT = 2**62 - 1
_PICKS = ("arg", "min_by", "max_by", "mode", "any_value", "arbitrary")
_EVERY_COLUMN: Node = {
    "class": "OPERATOR",
    "type": "OPERATOR_UNPACK",
    "children": [{"class": "STAR", "type": "STAR", "columns": True}],
}


def break_ties(tree: Node, inputs: Collection[str], order: Order) -> None:
    for scope in scopes(tree, inputs):
        nodes = list(scope.own_nodes())
        for node in nodes:
            if node.get("class") == "FUNCTION" and function_name(node) in order.aggregates and not _is_gathered(node):
                _order_aggregate(node, scope)
            if node.get("class") == "FUNCTION" and function_name(node) in order.constant_sums:
                node["filter"] = node["filter"] or constant(1)  # a filtered sum adds its values one by one
        windows = [node for node in nodes if node.get("class") == "WINDOW" and function_name(node) not in RANKS]
        unsettled = [window for window in windows if function_name(window) in order.windows]
        for window in unsettled:
            _order_window(window, windows, scope)
        for window in unsettled:
            _fold_short_frame(window)
        for window in walk(scope.select["qualify"]) if order.sorts_by_bytes else ():
            if function_name(window) == "row_number" and any(window is other for other in unsettled):
                _sort_by_one_term(window)
        distinct, sort = modifier(scope.select, "DISTINCT"), modifier(scope.select, "ORDER")
        if distinct and distinct["distinct_on_targets"] and sort and not _sorts_by_all(sort):
            sort["orders"].append(_tie_break(_identity(scope)))


def order_fully(query: Node, positions: list[int]) -> None:
    """Makes the result columns at `positions` decide whatever the query's own ORDER BY leaves open."""
    sort = modifier(query, "ORDER")
    if sort is None:
        sort = {"type": "ORDER_MODIFIER", "orders": []}
        query["modifiers"].insert(1 if modifier(query, "DISTINCT") else 0, sort)
    if not _sorts_by_all(sort):
        sort["orders"] += [ascending(constant(position + 1)) for position in positions]


def pin_unions(tree: Node) -> bool:
    """Makes nested unions yield their rows in a fixed order, and says whether there were any.

    DuckDB runs the sides of a union in any order, unless something like a LIMIT depends on it.
    """
    unions = [node for node in walk(tree) if node.get("setop_type", "").startswith("UNION") and node is not tree]
    for union in unions:
        if not union["setop_all"] and not modifier(union, "ORDER"):
            union["modifiers"].insert(
                0, {"type": "ORDER_MODIFIER", "orders": [ascending(_EVERY_COLUMN["children"][0])]}
            )
        elif not modifier(union, "LIMIT"):
            union["modifiers"].append({"type": "LIMIT_MODIFIER", "limit": constant(_NO_LIMIT)})
    return bool(unions)


def _sorts_by_all(sort: Node) -> bool:
    terms = [term["expression"] for term in sort["orders"]]
    return len(terms) == 1 and kind(terms[0]) == "STAR" and not (terms[0].get("expr") or terms[0]["exclude_list"])


def _tie_break(terms: list[Node], is_one_value: bool = False) -> Node:
    is_one_value |= len(terms) == 1 and kind(terms[0]) == "COLUMN_REF"
    return ascending(call("struct_pack", **{TIE_BREAK: terms[0] if is_one_value else call("row", *terms)}))


def _positions(scope: Scope) -> tuple[list[Node], bool]:
    """The `_row` of each source that has one, and whether together they identify a row."""
    if scope.cannot_hide_row():
        return [], False
    scope.number_rows()
    rows = [column(source.alias, ROW) for source in scope.sources if source.is_input]
    return rows, len(rows) == len(scope.sources)


def _identity(scope: Scope) -> list[Node]:
    """Terms that differ between any two different rows that this SELECT's windows see."""
    if has_group_by(scope.select):
        groups = [group for group in scope.select["group_expressions"] if group["class"] != "CONSTANT"]
        selected = scope.select["select_list"] if groups != scope.select["group_expressions"] or not groups else []
        plain = [item for item in selected if all(node.get("class") != "WINDOW" for node in walk(item))]
        return [copied(term) | {"alias": ""} for term in groups + plain]
    rows, are_enough = _positions(scope)
    return rows if are_enough else [*rows, copied(_EVERY_COLUMN)]


def _order_aggregate(aggregate: Node, scope: Scope) -> None:
    name, orders = function_name(aggregate), aggregate["order_bys"]["orders"]
    values = [copied(value) for value in arguments(aggregate) if value["class"] != "CONSTANT"]
    if aggregate["distinct"]:
        orders += map(ascending, values)
        return
    if not orders and len(scope.sources) == 1 and scope.sources[0].is_input and not _has_subquery(scope):
        return
    rows, are_enough = _positions(scope) if name in SEQUENCES or name.startswith(_PICKS) else ([], False)
    if are_enough:
        orders.append(_tie_break(rows))
    elif orders or name not in SEQUENCES:
        orders.append(_tie_break(rows + values or [constant(0)]))


def _is_gathered(aggregate: Node) -> bool:
    return any(node.get("name") == ANY_ORDER for node in walk(aggregate["arguments"]))


def _has_subquery(scope: Scope) -> bool:
    return any(node.get("class") == "SUBQUERY" for node in scope.own_nodes())


def _order_window(window: Node, windows: list[Node], scope: Scope) -> None:
    name, is_aggregate = function_name(window), kind(window) == "WINDOW_AGGREGATE"
    if window["distinct"] or window["exclude_clause"] in ("GROUP", "TIES"):
        return
    from_inputs = all(source.is_input for source in scope.sources) and not scope.cannot_hide_row()
    if is_aggregate and spans_partition(window):
        if from_inputs or window["orders"] or window["arg_orders"] or name not in SEQUENCES:
            window["arg_orders"] += [*copied(window["orders"]), _tie_break(_identity(scope))]
        return
    if not window["orders"] and (has_group_by(scope.select) or not from_inputs):
        return
    # Equal rows could be numbered one way by one window and the other way by the next.
    if (
        not (from_inputs or has_group_by(scope.select))
        and len({_sorting(other) for other in windows if _counts_rows(other)}) > 1
    ):
        return
    if spans_partition(window):
        window["end"] = "UNBOUNDED_FOLLOWING"
    elif not (name in _FRAMELESS or _only_row_frame(window) or _is_first_so_far(window)):
        return
    window["orders"].append(_tie_break(_identity(scope)))


def _sort_by_one_term(window: Node) -> None:
    """With one sort term, DuckDB keeps each key's top rows in a heap in place of sorting them all."""
    if TIE_BREAK not in str(window["orders"]):
        return
    terms = []
    for term in window["orders"]:
        direction = "DESC" if term["type"] == "DESCENDING" else "ASC"
        nulls = "FIRST" if "FIRST" in term["null_order"] else "LAST"
        terms += [term["expression"], constant(f"{direction} NULLS {nulls}")]
    window["orders"] = [_tie_break([call("create_sort_key", *terms)], is_one_value=True)]


def _fold_short_frame(window: Node) -> None:
    """Has a moving aggregate add up each frame from its first row to its last."""
    name, ends = function_name(window), [window["start_expr"], window["end_expr"]]
    if name not in _FOLDED or window["distinct"] or window["arg_orders"] or len(window["arguments"]) != 1:
        return
    lengths = [end.get("literal", {}).get("text", "") for end in ends if end]
    is_short = all(length.isdecimal() and float(length) <= _LONGEST_FOLDED_FRAME for length in lengths)
    if is_short and "ROWS" in window["start"] and "ROWS" in window["end"]:
        frame = window | {"function_name": "list", "qualified_name": {"path": ["list"]}, "alias": ""}
        become(window, call("list_aggregate", frame, constant(name)))


def _counts_rows(window: Node) -> bool:
    return kind(window) != "WINDOW_AGGREGATE" or has_row_frame(window)


def _sorting(window: Node) -> str:
    own = [term for term in window["orders"] if TIE_BREAK not in str(term)]
    return str(essence([window["partitions"], own]))


def _only_row_frame(window: Node) -> bool:
    return all("ROWS" in bound or "UNBOUNDED" in bound for bound in (window["start"], window["end"]))


def _is_first_so_far(window: Node) -> bool:
    frame = (window["start"], window["end"], window["exclude_clause"], window["ignore_nulls"])
    return function_name(window) == "first_value" and frame == (
        "UNBOUNDED_PRECEDING",
        "CURRENT_ROW_RANGE",
        "NO_OTHER",
        False,
    )
