"""Which tables each SELECT of a syntax tree reads, and how `_row` reaches only the SELECTs that ask for it.

Each input has a numbered twin with `_row` as one more column. A SELECT that needs the column reads the twin, and its
stars exclude the column.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shardflow.errors import InputError
from shardflow.planning.sqlcheck.tree import ROW, Node, alias_of, kind, tables_of, walk

NUMBERED = " with _row"
_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}


@dataclass(frozen=True)
class Source:
    """One entry of a FROM clause."""

    table: Node
    is_input: bool
    has_row: bool  # whether a subquery or CTE selects `_row` by name

    @property
    def alias(self) -> str:
        return alias_of(self.table)


@dataclass(frozen=True)
class Scope:
    select: Node
    sources: list[Source]

    def own_nodes(self) -> Iterator[Node]:
        """The nodes of this SELECT, without those of the queries nested in it."""
        return walk(self.select, lambda node: node is self.select or kind(node) not in _QUERIES)

    def cannot_hide_row(self) -> str | None:
        """The construct, if any, through which one more column would change the result."""
        aliases = {source.alias.lower() for source in self.sources if source.is_input}
        for node in self.own_nodes():
            if node.get("ref_type") == "NATURAL":
                return "NATURAL JOIN"
            if kind(node) == "POSITIONAL_REFERENCE":
                return "a column position such as #1"
            if kind(node) == "STAR" and node.get("expr") and kind(node["expr"]) != "STAR":
                return "COLUMNS with a pattern"
            if kind(node) == "COLUMN_REF" and [name.lower() for name in node["column_names"]] in [[a] for a in aliases]:
                return f"a whole row as a value ({node['column_names'][0]})"
        return None

    def number_rows(self) -> None:
        """Gives the inputs of this SELECT their `_row`, and keeps it out of the stars."""
        for source in self.sources:
            if source.is_input and not source.table["table_name"].endswith(NUMBERED):
                twin = source.table["table_name"] + NUMBERED
                source.table.update(alias=source.alias, table_name=twin, qualified_name={"path": [twin]})
        self.hide_row()

    def hide_row(self) -> None:
        having = {
            source.alias.lower()
            for source in self.sources
            if source.has_row or (source.is_input and source.table["table_name"].endswith(NUMBERED))
        }
        order_by_all = [term["expression"] for clause in self.select["modifiers"] for term in clause.get("orders", [])]
        for star in self.own_nodes():
            if kind(star) != "STAR" or star.get("expr") or any(star is term for term in order_by_all):
                continue
            relation, excluded = star.get("relation_name", "").lower(), star.setdefault("exclude_list", [])
            if having and (not relation or relation in having) and ROW not in map(str.lower, excluded):
                excluded.append(ROW)


def scopes(tree: Node, inputs: Collection[str]) -> list[Scope]:
    """Every SELECT in the tree. Input names are in lower case."""
    found: list[Scope] = []
    pending: list[tuple[Any, Mapping[str, Node]]] = [(tree, {})]
    while pending:
        query, ctes = pending.pop()
        if kind(query) == "RECURSIVE_CTE_NODE":
            ctes = {**ctes, query["cte_name"].lower(): query}
        for entry in query["cte_map"]["map"]:
            pending.append((entry["value"]["query_node"], ctes))
            ctes = {**ctes, entry["key"].lower(): entry["value"]}
        if kind(query) == "SELECT_NODE":
            found.append(Scope(query, [_source(table, inputs, ctes) for table in tables_of(query["from_table"])]))
        clauses = [clause for name, clause in query.items() if name != "cte_map"]
        nested = walk(clauses, lambda node: kind(node) not in _QUERIES)
        pending.extend((node, ctes) for node in nested if kind(node) in _QUERIES)
    return found


def names_row(tree: Any) -> bool:
    return any(
        ROW in map(str.lower, [*node.get("column_names", [])[-1:], *node.get("using_columns", [])])
        for node in walk(tree)
    )


def expose_row(tree: Node, inputs: Collection[str]) -> None:
    """Lets the SELECTs that name `_row` see it."""
    for scope in scopes(tree, inputs):
        for star in scope.own_nodes():
            if kind(star) == "STAR":
                star["exclude_list"] = [name for name in star["exclude_list"] if name.lower() != ROW]
        # A subquery in an expression may mean this SELECT's `_row`; one in FROM or WITH has its own.
        clauses = [clause for name, clause in scope.select.items() if name not in ("cte_map", "from_table")]
        tables = [source.table for source in scope.sources if kind(source.table) == "SUBQUERY"]
        joins = walk(scope.select["from_table"], lambda node: kind(node) == "JOIN")
        clauses += [{**node, "left": None, "right": None} for node in joins if all(node is not t for t in tables)]
        if names_row(clauses) and any(source.is_input for source in scope.sources):
            if construct := scope.cannot_hide_row():
                raise InputError(f"{ROW} cannot be used in the same SELECT as {construct}; list the columns by name")
            scope.number_rows()
        else:
            scope.hide_row()


def _source(table: Node, inputs: Collection[str], ctes: Mapping[str, Node]) -> Source:
    if kind(table) == "SUBQUERY":
        return Source(table, False, _selects_row(table["subquery"]["node"], table["column_name_alias"]))
    name = table.get("table_name", "").lower()
    if cte := ctes.get(name):
        return Source(
            table, False, _selects_row(cte.get("query_node", cte), table["column_name_alias"] or cte["aliases"])
        )
    return Source(table, name.removesuffix(NUMBERED) in inputs, False)


def _selects_row(query: Node, renamed: list[str]) -> bool:
    if renamed:
        return ROW in map(str.lower, renamed)
    while kind(query) != "SELECT_NODE":
        query = query.get("left") or query["children"][0]
    return any((item["alias"] or item.get("column_names", [""])[-1]).lower() == ROW for item in query["select_list"])
