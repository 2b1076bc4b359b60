"""Takes a GROUP BY apart: into one that runs on any share of the rows, and one that merges those results exactly."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from shardflow.planning.sqlcheck.order import is_order_free
from shardflow.planning.sqlcheck.tree import (
    BY_ALL,
    Node,
    alias_of,
    arguments,
    become,
    call,
    column,
    constant,
    copied,
    essence,
    function_name,
    groups_by_all,
    has_group_by,
    kind,
    modifier,
    tables_of,
    walk,
)

MERGED_BY = {
    **dict.fromkeys(("count", "count_star", "count_if", "countif", "sum", "avg"), "sum"),
    **{name: name for name in ("min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor", "list")},
}
_AGGREGATE = "AGGREGATE_AND_GROUP_BY"
_PARTIAL = "partial "
_AFTER_GROUPING = ("select_list", "group_expressions", "having", "qualify", "modifiers")
# These come back from Arrow as another type, which may sort differently.
_CHANGED_BY_ARROW = {"ENUM", "UUID", "HUGEINT", "UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE", "VARIANT"}


class Inseparable(Exception):
    """The query cannot be taken apart, or not for certain."""


@dataclass(frozen=True)
class Steps:
    partial: Node
    groups: list[str]
    """The partial step's columns that are not aggregates."""
    merges: list[tuple[Node, str, list[str]]]
    """Each aggregate that is yet to be replaced in the final step, with its function and its partial columns."""


def group_in_place_of_distinct(tree: Node) -> None:
    distinct = modifier(tree, "DISTINCT") if kind(tree) == "SELECT_NODE" else None
    if distinct and not distinct["distinct_on_targets"] and not has_group_by(tree):
        tree["modifiers"].remove(distinct)
        tree["aggregate_handling"] = BY_ALL


def rows_grouped(tree: Node, plan: Node, everything: Node) -> Node:
    """The query for the rows that `tree` aggregates. `everything` is the expression `*`."""
    if kind(tree) != "SELECT_NODE":
        raise Inseparable
    after = list(walk([tree[clause] for clause in _AFTER_GROUPING]))
    if not (has_group_by(tree) or any(map(_is_aggregate, after))):
        raise Inseparable
    if any(node.get("class") in ("STAR", "POSITIONAL_REFERENCE", "COLLATE", "SUBQUERY") for node in after):
        raise Inseparable
    if any(function_name(node) == "alias" for node in after):
        raise Inseparable
    if not all(map(_merges_exactly, _last_aggregate(plan).get("expressions", []))):
        raise Inseparable
    return _selecting(tree, [], [everything])


def take_apart(tree: Node, names: Sequence[str], keys: Sequence[str], partials: Node) -> Steps:
    """Makes `tree` the final step, which reads the table `partials`. `names` are the columns of `rows_grouped`."""
    source = tree["from_table"]
    tables = {alias_of(table).lower() for table in tables_of(source)}
    cut = _Cut(Counter(map(str.lower, [*names, *_joined_by_name(source, names)])), tables)
    groups = [group for group in _groups(tree, cut.names) if _mentions(group)]
    if has_group_by(tree) and not groups:
        raise Inseparable  # a constant group exists only if there are rows, which a partial step would hide
    for key in keys:
        holders = [group for group in groups if group.get("column_names", [""])[-1].lower() == key.lower()]
        if len({cut.identity(group) for group in holders}) != 1 or key.lower() not in cut.names:
            raise Inseparable
        cut.add(cut.groups, holders[0], key)
    for group in groups:
        cut.add(cut.groups, group)
    # Only here can an alias win over a column of the same name.
    aliases = {item["alias"].lower() for item in tree["select_list"] if _renames(item)}
    orders = [term["expression"] for clause in tree["modifiers"] for term in clause.get("orders", [])]
    others = [clause for clause in tree["modifiers"] if "orders" not in clause]
    cut.refer([tree["select_list"], tree["group_expressions"]], set())
    cut.refer([tree["having"], tree["qualify"], others, [e for e in orders if _bare_name(e) not in aliases]], aliases)
    grouped = [*cut.groups.values(), *cut.distinct.values()]
    partial = _selecting(tree, grouped, list(cut.aggregates.values()))
    tree.update(from_table=partials, where_clause=None, cte_map={"map": []})
    for place, item in enumerate(tree["select_list"]):
        if not item["alias"] and _bare_name(item) not in [key.lower() for key in keys]:
            item["alias"] = f"{_PARTIAL}result {place}"  # two items may have become the same
    return Steps(partial, [group["alias"] for group in grouped], cut.merges)


def merges_only_partials(plan: Node, steps: Steps) -> bool:
    """False if an aggregate was left as it stood, as one inside a macro is: it would count groups in place of rows."""
    aggregate = _last_aggregate(plan)
    scan = aggregate["children"][0]

    def reads_a_partial_aggregate(node: Node) -> bool:
        name = scan["names"][scan["column_indexes"][node["index"]]["index"]] if kind(node) == "BOUND_REF" else None
        return name is not None and name not in steps.groups

    return kind(scan) == "GET" and all(
        each["aggregate_type"] == "DISTINCT" or any(map(reads_a_partial_aggregate, walk(each)))
        for each in aggregate.get("expressions", [])
    )


def shows_partial_names(plan: Node) -> bool:
    """As `struct_pack(x)` does, which names its field after the column."""
    return any(str(node.get("first")).startswith(_PARTIAL) for node in walk(plan, with_types=True))


@dataclass
class _Cut:
    """The partial step's columns, by the identities of their expressions."""

    names: Counter[str]
    tables: set[str]
    groups: dict[str, Node] = field(default_factory=dict)
    distinct: dict[str, Node] = field(default_factory=dict)
    """What DISTINCT aggregates read. They see no difference if equal rows arrive only once."""
    aggregates: dict[str, Node] = field(default_factory=dict)
    merges: list[tuple[Node, str, list[str]]] = field(default_factory=list)

    def identity(self, expression: Node) -> str:
        return str(essence(expression, self._unqualified))

    def _unqualified(self, path: list[str]) -> list[str]:
        """`t.x` is `x`, if `t` can only be a table and no other has an `x`."""
        is_qualified = len(path) > 1 and path[0] in self.tables and path[0] not in self.names
        return path[1:] if is_qualified and self.names[path[1]] == 1 else path

    def add(self, columns: dict[str, Node], expression: Node, name: str = "") -> str:
        name = name or f"{_PARTIAL}{len(self.groups) + len(self.distinct) + len(self.aggregates)}"
        return str(columns.setdefault(self.identity(expression), copied(expression) | {"alias": name})["alias"])

    def refer(self, clauses: list[object], shadowed: set[str]) -> None:
        """Has the clauses read partial columns. A `shadowed` name might not mean the column that has it."""
        kinds = set(map(kind, self.groups.values()))
        for node in walk(clauses, lambda node: not _is_aggregate(node)):
            if "class" not in node:
                continue
            if _is_aggregate(node):
                self._refer_aggregate(node)
            elif kind(node) in kinds and self.identity(node) in self.groups and not _mentions(node) & shadowed:
                become(node, column(self.groups[self.identity(node)]["alias"]))
            elif self._names_a_column(node):
                raise Inseparable

    def _names_a_column(self, node: Node) -> bool:
        if node["class"] == "LAMBDA":
            return bool(_mentions(node["lhs"]) & {*self.names, *self.tables})
        path = node.get("column_names") or node.get("qualified_name", {}).get("path", [])[:-1]  # as in x.upper()
        return any(part.lower() in self.names for part in path)

    def _refer_aggregate(self, aggregate: Node) -> None:
        if len(aggregate["qualified_name"]["path"]) > 1 or aggregate["order_bys"]["orders"]:
            raise Inseparable
        if aggregate["distinct"]:
            for read in filter(_mentions, [*arguments(aggregate), aggregate["filter"]]):
                become(read, column(self.add(self.distinct, read)))
            return
        function, given = function_name(aggregate), {part: aggregate[part] for part in ("arguments", "filter")}
        functions = ("sum", "count") if function == "avg" else (function,)
        self.merges.append((aggregate, function, [self.add(self.aggregates, call(f) | given) for f in functions]))


def _selecting(tree: Node, groups: list[Node], others: list[Node]) -> Node:
    """Another query on the same FROM and WHERE. It does not bind if one of `groups` hides an aggregate."""
    places = range(len(groups))
    return tree | {
        "select_list": [*groups, *others],
        "group_expressions": [constant(place + 1) for place in places],
        "group_sets": [list(places)] if groups else [],
        "aggregate_handling": "STANDARD_HANDLING",
        "having": None,
        "qualify": None,
        "modifiers": [],
    }


def _joined_by_name(source: Node, names: Sequence[str]) -> list[str]:
    """Columns that `*` shows once, though both sides of a join may have them."""
    if kind(source) != "JOIN":
        return []
    own = names if source["ref_type"] == "NATURAL" else source["using_columns"]
    return [*own, *_joined_by_name(source["left"], names), *_joined_by_name(source["right"], names)]


def _groups(tree: Node, names: Counter[str]) -> list[Node]:
    items = tree["select_list"]
    if groups_by_all(tree):
        return [item for item in items if not any(map(_is_aggregate, walk(item)))]
    by_alias = {item["alias"].lower(): item for item in items if item["alias"].lower() not in names}
    return [
        items[int(term["literal"]["text"]) - 1]
        if term.get("literal", {}).get("kind") == "INTEGER"
        else by_alias.get(_bare_name(term), term)
        for term in tree["group_expressions"]
    ]


def _is_aggregate(node: Node) -> bool:
    return node.get("class") == "FUNCTION" and (node["distinct"] or function_name(node) in MERGED_BY)


def _mentions(expression: Node | None) -> set[str]:
    return {node["column_names"][0].lower() for node in walk(expression) if "column_names" in node}


def _bare_name(expression: Node) -> str | None:
    path = expression.get("column_names", [])
    return path[0].lower() if len(path) == 1 else None


def _renames(item: Node) -> bool:
    return bool(item["alias"]) and item["alias"].lower() != _bare_name(item)


def _last_aggregate(plan: Node) -> Node:
    while kind(plan) != _AGGREGATE:
        if not plan.get("children"):
            raise Inseparable
        plan = plan["children"][-1]  # a CTE's first child defines it
    return plan


def _merges_exactly(aggregate: Node) -> bool:
    if aggregate["aggregate_type"] != "DISTINCT":
        if len(aggregate.get("children", [])) > 1:  # max(x, 3) is a list of the three largest
            return False
        if function_name(aggregate) == "avg" and aggregate["arguments"][0]["id"] not in ("INTEGER", "BIGINT"):
            return False
        if any(node.get("id") in _CHANGED_BY_ARROW for node in walk(aggregate.get("arguments"))):
            return False
    return is_order_free(aggregate)
