"""Conditions: one boolean SQL expression about parameters (`when`) or about each row (`where`, `replaceWhere`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from shardflow.errors import InputError
from shardflow.planning.sqlcheck.effects import is_repeatable, read_parameters_from_variables
from shardflow.planning.sqlcheck.operators import columns_read, operators
from shardflow.planning.sqlcheck.ranges import GREATEST, LEAST, cast_columns, over_bounds
from shardflow.planning.sqlcheck.tree import Node, essence, kind, walk
from shardflow.sql.binding import Catalog
from shardflow.sql.connection import Cursor, register, session
from shardflow.sql.syntax import TOO_DEEP, parse, render

_TABLE = "rows"
_NOT_ROW_WISE = "a condition looks at one row at a time, with no subquery, aggregate or window; do the rest in a task"


@dataclass(frozen=True)
class Condition:
    columns: tuple[str, ...]
    parameters: frozenset[str]
    deterministic: bool
    tree: Node  # a SELECT of the condition alone
    text: str
    cast_columns: frozenset[str]


def check_condition(condition: str, schema: pa.Schema, values: Mapping[str, Any]) -> Condition:
    try:
        with session() as cursor:
            tree = _parse_expression(cursor, condition)
        repeatable = is_repeatable(tree)
        parameters = read_parameters_from_variables(tree, values)
        with session({name: values[name] for name in parameters}) as cursor:
            bound = Catalog(cursor, {_TABLE: schema}, ()).bind(tree)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    if [kind(operator) for operator in operators(bound.plan)] != ["PROJECTION", "GET"] or len(bound.types) != 1:
        raise InputError(_NOT_ROW_WISE)
    if bound.types[0].id not in ("boolean", "null"):
        raise InputError(f"a condition must be true or false, but this is {bound.types[0]}; compare it with something")
    read = columns_read(bound.plan)[_TABLE]
    columns = tuple(name for name in schema.names if name in read)
    deterministic = repeatable and is_repeatable(bound.plan)
    return Condition(columns, parameters, deterministic, tree, bound.text, frozenset(cast_columns(bound.plan)))


def holds(condition: str, values: Mapping[str, Any]) -> bool:
    """Whether a condition on parameters is true. Null counts as false."""
    return bool(matching(condition, pa.table({"": [None]}).select([]), values)[0].as_py())


def matching(condition: str, table: pa.Table, values: Mapping[str, Any]) -> pa.BooleanArray:
    """For each row, whether the condition is true. Null counts as false."""
    checked = check_condition(condition, table.schema, values)
    rows = table.select(checked.columns) if checked.columns else pa.table({"nothing": pa.nulls(table.num_rows)})
    with session({name: values[name] for name in checked.parameters}) as cursor:
        return _evaluate(cursor, checked.text, rows).fill_null(False)


def may_match(
    condition: str, schema: pa.Schema, values: Mapping[str, Any], bounds: Sequence[Mapping[str, tuple[Any, Any]]]
) -> list[bool]:
    """For each file, given the least and greatest value of its columns, false only if none of its rows can match."""
    checked = check_condition(condition, schema, values)
    columns, may_be_nan = {"not a number": pa.repeat(float("nan"), len(bounds))}, {}
    for field in map(schema.field, checked.columns):
        name = field.name.lower()
        if name not in checked.cast_columns and (ends := _ends(field, bounds)):
            columns[LEAST + name], columns[GREATEST + name] = ends
            may_be_nan[name] = pa.types.is_floating(field.type)
    if not (checked.deterministic and bounds):
        return [True] * len(bounds)
    tree = checked.tree | {"select_list": [over_bounds(checked.tree["select_list"][0], may_be_nan)]}
    with session({name: values[name] for name in checked.parameters}) as cursor:
        try:
            possible: list[bool] = (
                _evaluate(cursor, render(cursor, tree), pa.table(columns)).fill_null(True).to_pylist()
            )
        except duckdb.Error:
            return [True] * len(bounds)  # reading the rows reports the error, if they have it too
    return possible


def _parse_expression(cursor: Cursor, condition: str) -> Node:
    tree, frame = parse(cursor, f"FROM {_TABLE} SELECT {condition}"), parse(cursor, f"FROM {_TABLE} SELECT 1")
    selected = tree.get("select_list", [])
    if (
        len(selected) != 1
        or selected[0]["alias"]
        or essence(tree | {"select_list": []}) != essence(frame | {"select_list": []})
    ):
        raise InputError("a condition is one expression, such as day >= $since; remove what follows it")
    if any(node.get("class") in ("SUBQUERY", "WINDOW", "STAR", "POSITIONAL_REFERENCE") for node in walk(selected)):
        raise InputError(_NOT_ROW_WISE)
    return tree


def _evaluate(cursor: Cursor, text: str, rows: pa.Table) -> pa.BooleanArray:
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
