"""Conditions: one boolean SQL expression about parameters (`when`) or about each row (`where`, `replaceWhere`)."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from shardflow.errors import InputError
from shardflow.planning.sqlcheck.effects import is_repeatable
from shardflow.planning.sqlcheck.operators import columns_read, operators
from shardflow.planning.sqlcheck.ranges import GREATEST, LEAST, NAN, cast_columns, over_bounds
from shardflow.planning.sqlcheck.tree import Node, essence, kind, walk
from shardflow.sql.binding import NULL_TYPE, Bound, Catalog
from shardflow.sql.connection import Cursor, register
from shardflow.sql.syntax import Statement, parse, render, statement

_TABLE = "input"
_NOT_ROW_WISE = "a condition looks at one row at a time, with no subquery, aggregate or window; do the rest in a task"


@dataclass(frozen=True)
class Condition:
    columns: tuple[str, ...]
    parameters: frozenset[str]
    deterministic: bool


def check_condition(condition: str, schema: pa.Schema, values: Mapping[str, Any]) -> Condition:
    """Refuses anything but one boolean expression about a single row."""
    try:
        with statement(condition, values, _parse_expression) as parsed:
            return _check(parsed, schema)[0]
    except InputError as error:
        if (unknown := re.match(r'Referenced column (".+?") not found', str(error))) and unknown[1] in condition:
            raise InputError(f"in the condition, {unknown[1]} is no column: if it is text, use single quotes") from None
        raise


def holds(condition: str, values: Mapping[str, Any]) -> bool:
    """Whether a condition on parameters is true. Null counts as false."""
    return bool(matching(condition, pa.table({"": [None]}).select([]), values)[0].as_py())


def matching(condition: str, table: pa.Table, values: Mapping[str, Any]) -> pa.BooleanArray:
    """For each row, whether the condition is true. Null counts as false."""
    with statement(condition, values, _parse_expression) as parsed:
        checked, bound = _check(parsed, table.schema)
        return _evaluate(parsed.cursor, bound.text, table.select(checked.columns)).fill_null(False)


def may_match(
    condition: str, schema: pa.Schema, values: Mapping[str, Any], bounds: Sequence[Mapping[str, tuple[Any, Any]]]
) -> list[bool]:
    """For each file, given the least and greatest value of its columns, false only if none of its rows can match."""
    with statement(condition, values, _parse_expression) as parsed:
        checked, bound = _check(parsed, schema)
        columns, may_be_nan = {NAN: pa.repeat(float("nan"), len(bounds))}, {}
        for field in map(schema.field, checked.columns):
            name = field.name.lower()
            if name not in cast_columns(bound.plan) and (ends := _ends(field, bounds)):
                columns[LEAST + name], columns[GREATEST + name] = ends
                may_be_nan[name] = pa.types.is_floating(field.type)
        tree = parsed.tree | {"select_list": [over_bounds(parsed.tree["select_list"][0], may_be_nan)]}
        if checked.deterministic:
            with suppress(duckdb.Error):  # reading the rows reports the error, if they have it too
                possible = _evaluate(parsed.cursor, render(parsed.cursor, tree), pa.table(columns))
                return [answer is not False for answer in possible.to_pylist()]
    return [True] * len(bounds)


def _check(parsed: Statement, schema: pa.Schema) -> tuple[Condition, Bound]:
    bound = Catalog(parsed.cursor, {_TABLE: schema}, ()).bind(parsed.tree)
    if [kind(operator) for operator in operators(bound.plan)] != ["PROJECTION", "GET"] or len(bound.types) != 1:
        raise InputError(_NOT_ROW_WISE)
    if str(bound.types[0]) not in ("BOOLEAN", NULL_TYPE):
        raise InputError(f"a condition must be true or false, but this is {bound.types[0]}; compare it with something")
    read = columns_read(bound.plan)[_TABLE]
    columns = tuple(name for name in schema.names if name in read)
    return Condition(columns, parsed.parameters, parsed.is_repeatable and is_repeatable(bound.plan)), bound


def _parse_expression(cursor: Cursor, condition: str) -> Node:
    tree = parse(cursor, f"FROM {_TABLE} SELECT {condition}")
    selected = tree.get("select_list", [])
    alone = parse(cursor, f"FROM {_TABLE} SELECT 1") | {"select_list": selected[:1]}
    if essence(tree) != essence(alone) or selected[0]["alias"]:
        raise InputError("a condition is one expression, such as day >= $since; remove what follows it")
    if any(node.get("class") in ("SUBQUERY", "WINDOW", "STAR", "POSITIONAL_REFERENCE") for node in walk(selected)):
        raise InputError(_NOT_ROW_WISE)
    return tree


def _evaluate(cursor: Cursor, text: str, rows: pa.Table) -> pa.BooleanArray:
    cursor.execute(f"DROP TABLE {_TABLE}")
    register(cursor, _TABLE, rows)
    return cursor.sql(text).to_arrow_table().column(0).cast(pa.bool_()).combine_chunks()


def _ends(field: pa.Field, bounds: Sequence[Mapping[str, tuple[Any, Any]]]) -> list[pa.Array]:
    """A column's least and greatest value in each file, or nothing if Python values cannot state them exactly."""
    if pa.types.is_nested(field.type) or getattr(field.type, "unit", None) == "ns":
        return []
    pairs = [file.get(field.name, (None, None)) for file in bounds]
    try:
        return [pa.array([pair[end] for pair in pairs], field.type, from_pandas=True) for end in (0, 1)]
    except (pa.ArrowException, OverflowError):
        return []
