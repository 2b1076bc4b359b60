"""Splits a Reduce into an aggregate before the shuffle and one after it, so that one row per group travels.

Only exact aggregates qualify: the rounding of a float sum would depend on where the partitions were cut.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardflow.errors import InputError
from shardflow.planning.sqlcheck.decomposition import MERGED_BY, plain_groups, take_apart
from shardflow.planning.sqlcheck.keys import Split
from shardflow.planning.sqlcheck.tree import become, quoted
from shardflow.sql.binding import Catalog
from shardflow.sql.connection import session
from shardflow.sql.model import Combiner
from shardflow.sql.preparing import compile_query
from shardflow.sql.syntax import parse, render, statement

# Wide enough that no partial sum overflows unless the total does.
_PARTIAL_SUM = "DECIMAL(38, 0)"


def find_combiner(
    sql: str, schema: pa.Schema, values: Mapping[str, Any], split: Split, result: pa.Schema
) -> Combiner | None:
    (name,) = split.over
    try:
        if not (steps := _steps(sql, {name: schema}, values)):
            return None
        partial = compile_query(steps[0], {name: schema}, values, None)
        final = compile_query(steps[1], {name: partial.schema}, values, split)
    except InputError:  # such as a WHERE that names an alias, which the partial step does not have
        return None
    return Combiner(partial, replace(final, schema=result)) if final.schema.types == result.types else None


def _steps(sql: str, inputs: Mapping[str, pa.Schema], values: Mapping[str, Any]) -> tuple[str, str] | None:
    with statement(sql, values, parse) as parsed:
        groups = plain_groups(parsed.tree, Catalog(parsed.cursor, inputs, ()).bind(parsed.tree).plan)
    if groups is None:
        return None
    with session() as cursor:
        final = parse(cursor, sql)
        partial, merges = take_apart(final, groups)
        partial_sql = render(cursor, partial)
    with statement(partial_sql, values, parse) as parsed:
        bound = Catalog(parsed.cursor, inputs, ()).bind(parsed.tree)
        types = dict(zip(bound.names, map(str, bound.types), strict=True))
        for aggregate, function, columns in merges:
            merged = _merge(function, [quoted(column) for column in columns], types[columns[0]])
            become(aggregate, parse(parsed.cursor, f"SELECT {merged}")["select_list"][0])
        final_sql = render(parsed.cursor, final)
    items = (
        f"{quoted(name)}::{_PARTIAL_SUM} AS {quoted(name)}" if sql_type == "HUGEINT" else quoted(name)
        for name, sql_type in types.items()
    )
    return f"SELECT {', '.join(items)} FROM ({partial_sql})", final_sql


def _merge(function: str, columns: list[str], partial_type: str) -> str:
    if function == "avg":
        # Dividing the sum by the count would round differently from DuckDB's own average.
        state = f"{{'count': sum({columns[1]})::UBIGINT, 'value': coalesce(sum({columns[0]}), 0)::HUGEINT}}"
        return f"finalize(to_aggregate_state({state}, 'avg', ['BIGINT']))"
    return f"{MERGED_BY[function]}({columns[0]})::{partial_type}"
