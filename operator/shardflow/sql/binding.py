"""Binds a syntax tree against empty tables that stand in for the inputs."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from shardflow.errors import InputError, suggest
from shardflow.planning.sqlcheck.effects import FILE_TABLE, reads_file, refuse_system_tables
from shardflow.planning.sqlcheck.scopes import NUMBERED
from shardflow.planning.sqlcheck.tree import ROW, BoundaryError, Node, copied, function_name, kind, quoted, walk
from shardflow.sql.column_types import sql_types
from shardflow.sql.connection import Cursor, cleaned, restored
from shardflow.sql.syntax import bound_plan, parse, render

# A table needs a column even when none is known. This one never reaches a result.
PLACEHOLDER = "(no columns)"
NULL_TYPE = '"NULL"'

_UNKNOWN_COLUMN = re.compile(r'(?:[Cc]olumn(?: named)?) "(.+?)"')
_UNEVEN_UNION = "same number of result columns"
_UNKNOWN_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')


@dataclass(frozen=True)
class Bound:
    text: str
    plan: Node
    names: list[str]
    types: list[DuckDBPyType]


class Catalog:
    """The stand-in tables of one cursor."""

    def __init__(self, cursor: Cursor, inputs: Mapping[str, pa.Schema], open_inputs: Collection[str]) -> None:
        self.cursor = cursor
        inputs = {name: pa.schema([]) for name in open_inputs} | dict(inputs)
        self.inputs = {name.lower(): name for name in inputs}
        if len(self.inputs) < len(inputs):
            raise InputError("SQL ignores case, so two inputs' names may not differ only in case; rename one")
        self._schemas = inputs
        self._asked: dict[str, list[str]] = {name: [] for name in open_inputs}
        self._known: dict[str, dict[str, str]] = {}
        self._created: dict[str, dict[str, str]] = {}

    def input_of(self, table: str) -> str:
        return self.inputs[table.removesuffix(NUMBERED)]

    def is_open(self, name: str) -> bool:
        return name in self._asked

    def ask_for(self, name: str, column: str) -> bool:
        """Gives an open input a column of nulls, unless it has that column."""
        is_new = column.lower() not in map(str.lower, self.columns(name.lower()))
        if is_new:
            self._asked[name].append(column)
        return is_new

    def columns(self, table: str) -> dict[str, str]:
        """The names and SQL types of a table's columns."""
        name = self.input_of(table)
        columns = self._known_columns(name) | dict.fromkeys(self._asked.get(name, []), NULL_TYPE)
        return (columns or {PLACEHOLDER: NULL_TYPE}) | ({ROW: "BIGINT"} if table.endswith(NUMBERED) else {})

    def tables_in(self, tree: Node) -> list[str]:
        named = {node["table_name"].lower() for node in walk(tree) if kind(node) == "BASE_TABLE"}
        return sorted(table for table in named if table.removesuffix(NUMBERED) in self.inputs)

    def expression(self, text: str) -> Node:
        found: Node = parse(self.cursor, f"SELECT {text}")["select_list"][0]
        return found

    def text_of(self, expression: Node) -> str:
        select = parse(self.cursor, "SELECT 1") | {"select_list": [expression]}
        return render(self.cursor, select).removeprefix("SELECT ")

    def bind(self, tree: Node) -> Bound:
        text, tables = render(self.cursor, tree), self.tables_in(tree)
        while isinstance(outcome := self._try(text, tables), duckdb.Error):
            if unknown := _UNKNOWN_TABLE.search(str(outcome)):
                raise BoundaryError(f"there is no input '{unknown[1]}'; {suggest(unknown[1], self._schemas)}")
            if isinstance(outcome, duckdb.CatalogException):
                raise BoundaryError(cleaned(str(outcome)))
            if not self._supply_columns(str(outcome), text, tables):
                raise outcome
        self._refuse_rowid(tree, tables)
        plan = bound_plan(self.cursor, self._without_files(tree) or text)
        refuse_system_tables(plan)
        return Bound(text, plan, *outcome)

    def _refuse_rowid(self, tree: Node, tables: list[str]) -> None:
        """The stand-in tables have a rowid, and the inputs do not."""
        if any(name.lower() == "rowid" for node in walk(tree) for name in node.get("column_names", [])):
            given = [name for table in tables for name in self.columns(table)]
            for node in walk(tree):
                given += [node.get("alias", ""), *node.get("column_name_alias", [])]
            if "rowid" not in map(str.lower, given):
                raise InputError(f"there is no column rowid; a row's position is {ROW}")

    def _without_files(self, tree: Node) -> str | None:
        """The query with a stand-in for each file it reads, if any: DuckDB shows no plan for most readers."""
        if not any(map(reads_file, walk(tree))):
            return None
        tree = copied(tree)
        defined = {*self.inputs, *(entry["key"].lower() for node in walk(tree) for entry in node.get("map", []))}
        for number, file in enumerate(list(filter(reads_file, walk(tree)))):
            if file.get("table_name", "").lower().removesuffix(NUMBERED) not in defined:
                name, whole = f"{FILE_TABLE}{number}", parse(self.cursor, f"FROM {quoted(FILE_TABLE)} LIMIT 0")
                rows = render(self.cursor, whole | {"from_table": file})
                self.cursor.execute(f"CREATE OR REPLACE TEMP TABLE {quoted(name)} AS {rows}")
                alias = file["alias"] or function_name(file.get("function", {}))
                file.clear()
                file.update(whole["from_table"], alias=alias, table_name=name, qualified_name={"path": [name]})
        return render(self.cursor, tree)

    def _try(self, text: str, tables: list[str]) -> tuple[list[str], list[DuckDBPyType]] | duckdb.Error:
        for table in tables:
            if self._created.get(table) != (columns := self.columns(table)):
                listed = ", ".join(f"{quoted(name)} {sql_type}" for name, sql_type in columns.items())
                self.cursor.execute(f"CREATE OR REPLACE TEMP TABLE {quoted(table)} ({listed})")
                self._created[table] = columns
        try:
            relation = self.cursor.sql(text)
        except (duckdb.BinderException, duckdb.CatalogException) as error:
            return error
        return [restored(name) for name in relation.columns], relation.types

    def _supply_columns(self, complaint: str, text: str, tables: list[str]) -> bool:
        """Gives what the binder misses to the first open input for which that changes its complaint."""
        if missing := _UNKNOWN_COLUMN.search(complaint):
            offers = [[missing[1]]]
        else:  # a union needs as many columns as its other side has
            offers = [list(self.columns(table)) for table in tables if _UNEVEN_UNION in complaint]
        candidates = list(filter(self.is_open, map(self.input_of, tables)))
        for name, offer in product(candidates, offers):
            before = list(self._asked[name])
            added = [self.ask_for(name, column) for column in offer if column not in (PLACEHOLDER, ROW)]
            if any(added) and str(self._try(text, tables)).splitlines()[0] != complaint.splitlines()[0]:
                return True
            self._asked[name] = before
        # The complaint also stays the same when several inputs lack the same column.
        return missing is not None and any(self.ask_for(name, missing[1]) for name in candidates)

    def _known_columns(self, name: str) -> dict[str, str]:
        if name not in self._known:
            schema = pa.schema(field for field in self._schemas[name] if field.name != ROW)
            if len({column.lower() for column in schema.names}) < len(schema):
                raise InputError(f"input '{name}' has columns whose names differ only in case; rename one")
            self._known[name] = dict(zip(schema.names, sql_types(tuple(schema.types)), strict=True))
        return self._known[name]
