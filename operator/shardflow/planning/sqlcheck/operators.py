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
            return left + (operator["join_type"] == "MARK")
        return left + (len(operator.get("right_projection_map", [])) or width_of(children[1]))
    for listed in ("chunk_types", "expr_types", "projection_map", "projections", "return_types"):
        if operator.get(listed):
            return len(operator[listed])
    if name == "PIVOT":
        return len(operator["bound_pivot"]["types"])
    return int(operator.get("column_count") or sum(map(width_of, children)) or 1)


def columns_read(plan: Node) -> dict[str, set[str]]:
    """For each table that the plan scans, the columns it needs."""
    read: dict[str, set[str]] = {}
    for operator in walk(plan):
        if table := scanned_table(operator):
            names = dict(enumerate(operator["names"]))
            indexes = [column["index"] for column in operator["column_indexes"]]
            read.setdefault(table, set()).update(names[index] for index in indexes if index in names)
    return read
