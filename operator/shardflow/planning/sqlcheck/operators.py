"""The shape of a bound plan: how wide each operator's output is, and which input columns the result needs."""

from shardflow.planning.sqlcheck.effects import scanned_table
from shardflow.planning.sqlcheck.tree import Node, kind, walk

LEFT_ONLY = {"SEMI", "ANTI", "MARK"}


def operators(plan: Node) -> list[Node]:
    """Every operator, parents first."""
    found = [plan]
    for operator in found:
        found.extend(operator.get("children", []))
    return found


def width_of(operator: Node) -> int:
    """The number of columns that an operator yields."""
    name, children = kind(operator), operator.get("children", [])
    if name == "MATERIALIZED_CTE":
        return width_of(children[1])
    if name == "GET":
        return max(len(operator.get("column_indexes", [])), 1) + len(operator.get("projected_input", []))
    if name in ("PROJECTION", "AGGREGATE_AND_GROUP_BY"):
        return sum(len(operator.get(part, [])) for part in ("groups", "expressions", "grouping_functions"))
    if name in ("WINDOW", "UNNEST"):
        return width_of(children[0]) + len(operator["expressions"])
    if "join_type" in operator:
        left = len(operator.get("left_projection_map", [])) or width_of(children[0])
        if operator["join_type"] in LEFT_ONLY:
            return left + int(operator["join_type"] == "MARK")
        return left + (len(operator.get("right_projection_map", [])) or width_of(children[1]))
    for listed in ("chunk_types", "expr_types", "projection_map", "projections", "return_types"):
        if operator.get(listed):
            return len(operator[listed])
    if name == "PIVOT":
        return len(operator["bound_pivot"]["types"])
    return int(operator.get("column_count") or sum(map(width_of, children)) or 1)


def columns_read(plan: Node) -> dict[str, set[str]]:
    """For each table that the plan scans, the columns it needs. One that a star only passes along is not needed."""
    read: dict[str, set[str]] = {}
    _note_needs(plan, set(range(width_of(plan))), read, {})
    return read


def _note_needs(operator: Node, wanted: set[int], read: dict[str, set[str]], of_ctes: dict[int, set[int]]) -> None:
    children = operator.get("children", [])
    if table := scanned_table(operator):
        names = dict(enumerate(operator["names"]))
        indexes = [column["index"] for place, column in enumerate(operator["column_indexes"]) if place in wanted]
        read.setdefault(table, set()).update(names[index] for index in indexes if index in names)
    if kind(operator) == "CTE_REF":
        of_ctes.setdefault(operator["cte_index"], set()).update(wanted)
    if kind(operator) == "MATERIALIZED_CTE":
        _note_needs(children[1], wanted, read, of_ctes)
        _note_needs(children[0], of_ctes.get(operator["table_index"], set()), read, of_ctes)
        return
    needs = _needs(operator, wanted)
    for child in children:
        _note_needs(child, set(range(width_of(child))) if needs is None else needs, read, of_ctes)


def _needs(operator: Node, wanted: set[int]) -> set[int] | None:
    """The columns that an operator needs of its child to yield the wanted ones, or None for all of them."""
    name, expressions = kind(operator), operator.get("expressions", [])
    if name == "PROJECTION":
        expressions = [item for place, item in enumerate(expressions) if place in wanted or kind(item) != "BOUND_REF"]
    elif name not in ("FILTER", "WINDOW", "UNNEST", "AGGREGATE_AND_GROUP_BY") or operator.get("projection_map"):
        return None
    nodes = list(walk([expressions, operator.get("groups")]))
    if any(kind(node) == "BOUND_COLUMN_REF" for node in nodes):
        return None
    referenced = {node["index"] for node in nodes if kind(node) == "BOUND_REF"}
    return referenced if name in ("PROJECTION", "AGGREGATE_AND_GROUP_BY") else referenced | wanted
