"""Where a plan's result could depend on the order in which DuckDB happens to hold rows.

On one thread, scans, filters, projections and UNNEST keep the input's order, and an aggregate folds each group's rows
in the order they reach it. Joins, grouping and sorts do not keep it: how they arrange a key's rows depends on the other
keys in the partition. So does the rounding of a moving float sum, which DuckDB adds up in a tree over the whole
partition, and of a float sum over a batch of equal constants, which it multiplies.
"""

from dataclasses import dataclass, field

from shardflow.planning.sqlcheck.effects import scanned_table
from shardflow.planning.sqlcheck.tree import Node, function_name, kind, walk

# The field of a struct that, as the last sort term, leaves no ties between rows that can be told apart.
TIE_BREAK = "shardflow_tie"
# The field of a struct that is gathered in a list whose order makes no difference.
ANY_ORDER = "shardflow_any_order"

RANKS = {"rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist"}
# Their meaning is the order itself, so no other order may be put in its place.
SEQUENCES = {"first", "last", "list", "array_agg", "string_agg", "group_concat", "listagg"}
SUMS = {"sum", "avg", "mean"}
_POSITIONAL = {"LIMIT", "SAMPLE", "POSITIONAL_JOIN"}
_ORDER_FREE = {
    *("count", "count_star", "count_if", "countif", "regr_count", "min", "max", "bool_and", "bool_or"),
    *("bit_and", "bit_or", "bit_xor", "histogram", "histogram_exact", "approx_count_distinct"),
    *("median", "mad", "quantile", "quantile_cont", "quantile_disc"),
}
_SPELT_MANY_WAYS = ("INTERVAL", "TIME WITH TIME ZONE", "VARIANT")
_STREAMING = {"PROJECTION", "FILTER", "UNNEST", "LIMIT", "SAMPLE", "GET", "DUMMY_SCAN", "EXPRESSION_GET", "CHUNK_GET"}


@dataclass
class Order:
    """What `study` found."""

    is_split: bool
    keeps_input_order: bool = False
    aggregates: set[str] = field(default_factory=set)  # those that see their rows in no settled order
    float_sums: bool = False
    constant_sums: set[str] = field(default_factory=set)
    windows: set[str] = field(default_factory=set)
    unordered_windows: set[str] = field(default_factory=set)  # those that count rows but have no ORDER BY at all
    sorts_by_bytes: bool = True  # no window sorts by a type whose equal values may be spelt differently
    picks_among_ties: bool = False  # DISTINCT ON, ASOF JOIN and collations
    uses_input_order: bool = False
    folds_groups_in_order: bool = False  # which holds only while the groups stay in memory
    _ctes: dict[int, bool] = field(default_factory=dict)

    @property
    def is_settled(self) -> bool:
        return not (self.aggregates or self.constant_sums or self.windows or self.picks_among_ties)

    def visit(self, node: Node) -> bool:
        """Whether the operator yields rows in an order that follows from the inputs alone."""
        name = kind(node)
        if name == "MATERIALIZED_CTE":
            self._ctes[node["table_index"]] = self.visit(node["children"][0])
            return self.visit(node["children"][1])
        if name == "CTE_REF":
            return self._ctes.get(node["cte_index"], False)
        children = [self.visit(child) for child in node.get("children", [])]
        ordered = all(children)
        self.uses_input_order |= name in _POSITIONAL or node.get("distinct_type") == "DISTINCT_ON"
        if name == "WINDOW":
            return self._visit_windows(node["expressions"], ordered)
        if name == "AGGREGATE_AND_GROUP_BY":
            for call in node.get("expressions", []):
                self._visit_aggregate(call, node, ordered)
        if node.get("distinct_type") == "DISTINCT_ON":
            orders = (node.get("order_by") or {}).get("orders")
            self.folds_groups_in_order |= not orders
            self.picks_among_ties |= not (_breaks_ties(orders) if orders else ordered)
        self.picks_among_ties |= name == "ASOF_JOIN"
        if name == "UNION":
            return ordered and node["setop_all"]
        return ordered and (name in _STREAMING or (name == "ORDER_BY" and not self.is_split))

    def _visit_aggregate(self, call: Node, operator: Node, ordered: bool) -> None:
        if is_order_free(call):
            return
        name, orders = function_name(call), (call.get("order_bys") or {}).get("orders", [])
        self.float_sums |= name in SUMS
        if call["aggregate_type"] == "DISTINCT":
            settled = len(orders) >= len(call["children"])
        elif orders:
            settled = _breaks_ties(orders)
        else:
            self.uses_input_order, settled = True, ordered
            self.folds_groups_in_order |= bool(operator.get("groups"))
            adds_one_by_one = call.get("filter") and operator.get("groups")
            if ordered and name in SUMS and not adds_one_by_one and _may_add_constants(call, operator):
                self.constant_sums.add(name)
        if not settled:
            self.aggregates.add(name)

    def _visit_windows(self, windows: list[Node], ordered: bool) -> bool:
        if ordered and not any(window.get("partitions") or window.get("orders") for window in windows):
            self.uses_input_order = True
            return True
        for window in windows:
            self.sorts_by_bytes &= not any(
                node.get("collation") or node.get("id") in _SPELT_MANY_WAYS
                for node in walk(window.get("orders"), with_types=True)
            )
            if not _window_is_settled(window):
                name = window_name(window)
                self.windows.add(name)
                counts_rows = kind(window) != "WINDOW_AGGREGATE" or name in SEQUENCES or has_row_frame(window)
                if counts_rows and not window.get("orders") and not window.get("arg_orders"):
                    self.unordered_windows.add(name)
        return False


def study(plan: Node, is_split: bool) -> Order:
    order = Order(is_split)
    order.keeps_input_order = order.visit(plan)
    order.picks_among_ties |= any(node.get("collation") for node in walk(plan, with_types=True))
    order.uses_input_order |= order.keeps_input_order or not order.is_settled
    return order


def window_name(window: Node) -> str:
    return function_name(window) or kind(window).removeprefix("WINDOW_").lower()


def has_row_frame(window: Node) -> bool:
    return "ROWS" in window["start"] + window["end"]


def spans_partition(window: Node) -> bool:
    ends = {"UNBOUNDED_FOLLOWING"} if window.get("orders") else {"UNBOUNDED_FOLLOWING", "CURRENT_ROW_RANGE"}
    return window["start"] == "UNBOUNDED_PRECEDING" and window["end"] in ends and window["exclude_clause"] == "NO_OTHER"


def is_order_free(call: Node) -> bool:
    name = function_name(call)
    if name in SUMS:
        return call["arguments"][0]["id"] not in ("FLOAT", "DOUBLE")
    if name == "list":
        return any(node.get("first") == ANY_ORDER for node in walk(call["return_type"]))
    return name in _ORDER_FREE


def _breaks_ties(orders: list[Node] | None) -> bool:
    types = [term["expression"].get("return_type") for term in orders or []]
    return any(node.get("first") == TIE_BREAK for node in walk(types))


def _may_add_constants(call: Node, aggregate: Node) -> bool:
    """False for a plain function of columns that come straight from an input."""
    below = aggregate["children"][0]
    while kind(below) == "FILTER":
        below = below["children"][0]
    parts = {kind(node) for node in walk(call["children"]) if "expression_class" in node}
    plain = {"BOUND_REF", "BOUND_FUNCTION", "OPERATOR_CAST", "VALUE_CONSTANT"}
    return not (scanned_table(below) and "BOUND_REF" in parts and parts <= plain)


def _window_is_settled(window: Node) -> bool:
    name, is_aggregate = window_name(window), kind(window) == "WINDOW_AGGREGATE"
    if is_aggregate and is_order_free(window):
        return not has_row_frame(window) or _breaks_ties(window.get("orders"))
    if window.get("arg_orders"):
        return is_aggregate and spans_partition(window) and _breaks_ties(window["arg_orders"])
    if name in RANKS:
        return True
    return _breaks_ties(window.get("orders")) and (not is_aggregate or (name in SEQUENCES and not window["distinct"]))
