"""Runs a checked Query on one partition."""

import glob
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from shardflow.planning.sqlcheck.keys import Split
from shardflow.planning.sqlcheck.tree import quoted
from shardflow.sql.connection import Cursor, register, session, set_parameters
from shardflow.sql.model import ParquetFiles, Query, Rows, Subqueries


def execute(
    query: Query, inputs: Mapping[str, Rows], values: Mapping[str, Any], timeout: float | None = None
) -> pa.Table:
    """The query's result, with exactly `query.schema`. Safe to call from many threads at once."""
    if not query.schema.names:
        return pa.table({})
    with session(timeout, query.may_spill) as cursor:
        set_parameters(cursor, query.parameters, values)
        if query.order_sensitive and not query.row_wise:
            # Otherwise the few rows that a filter leaves of one batch wait while later batches pass them.
            cursor.execute("SET SESSION enable_caching_operators = false")
        sources = _sources(cursor, query, inputs)
        if not query.isolated:
            return _run(cursor, query, sources)
        tables = {name: _in_one_batch(cursor, query, name, source) for name, source in sources.items()}
        sources = {name: _source(cursor, query, name, table) for name, table in tables.items()}
        results = [query.schema.empty_table()]
        for group in _groups(cursor, tables, sources, query.split):
            of_key = {name: _source(cursor, query, name, rows) for name, rows in group.items()}
            results.append(_run(cursor, query, sources | of_key))
        return pa.concat_tables(results).combine_chunks()


def _sources(cursor: Cursor, query: Query, inputs: Mapping[str, Rows], place: str = "") -> dict[str, str]:
    read = dict.fromkeys(scan.input for scan in query.scans if not scan.is_empty)
    return {name: _source(cursor, query, name, inputs[name], place) for name in read}


def _with_inputs(query: Query, text: str, sources: Mapping[str, str]) -> str:
    views = ", ".join(
        f"{quoted(scan.table)} AS NOT MATERIALIZED (SELECT {scan.select_list} "
        + ("WHERE false)" if scan.is_empty else f"FROM {sources[scan.input]})")
        for scan in query.scans
    )
    return f"WITH {views} {text}" if views else text


def _run(cursor: Cursor, query: Query, sources: Mapping[str, str]) -> pa.Table:
    result = cursor.sql(_with_inputs(query, query.text, sources)).to_arrow_table()
    width = len(query.schema)
    if result.num_columns > width:
        result = result.rename_columns(list(map(str, range(width + 1)))).sort_by(str(width))
    return pa.Table.from_arrays(result.columns[:width], schema=query.schema)


def _source(cursor: Cursor, query: Query, name: str, data: Rows, place: str = "") -> str:
    """What to write after FROM to read an input. `place` tells apart the inputs of nested queries."""
    if isinstance(data, Subqueries):
        inner = data.query
        assert inner.inner_text
        set_parameters(cursor, inner.parameters, data.values)
        parts = (
            _with_inputs(inner, inner.inner_text, _sources(cursor, inner, inputs, f"{place}{number}."))
            for number, inputs in enumerate(data.inputs)
        )
        return f"(({') UNION ALL ('.join(parts)})) AS nested({', '.join(map(quoted, inner.schema.names))})"
    if isinstance(data, ParquetFiles) and data.paths:
        paths = ", ".join(_literal(glob.escape(str(path.absolute()))) for path in data.paths)
        # Statistics leave NaN out, so without `can_have_nan` a comparison would depend on the file's other rows.
        files = f"read_parquet([{paths}], hive_partitioning = false, can_have_nan = true)"
        # Grouping by a constant is three times as fast. But a float sum that has an order would multiply it.
        if data.constants and not query.order_sensitive:
            known = ", ".join(f"{_literal(value)} AS {quoted(name)}" for name, value in data.constants.items())
            return f"(SELECT * REPLACE ({known}) FROM {files})"
        if not _needs_sorting(query, name, data.sort_by):
            return files
        return f"(FROM {files} ORDER BY {', '.join(map(quoted, data.sort_by))}, row_number() OVER ())"
    table = data.schema.empty_table() if isinstance(data, ParquetFiles) else data
    view = f"{place}rows of {name}"
    register(cursor, view, table.select(query.columns[name]))
    return quoted(view)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def _needs_sorting(query: Query, name: str, sort_by: tuple[str, ...]) -> bool:
    if query.split and name in query.split.over and not query.row_wise and set(sort_by) <= set(query.split.keys):
        return False  # the rows of each key are in order already, and the query sees one key at a time
    return query.order_sensitive and bool(sort_by)


def _in_one_batch(cursor: Cursor, query: Query, name: str, source: str) -> pa.Table:
    listed = ", ".join(map(quoted, query.columns[name])) or "NULL"
    return cursor.sql(f"SELECT {listed} FROM {source}").to_arrow_table().combine_chunks()


def _groups(
    cursor: Cursor, tables: Mapping[str, pa.Table], sources: Mapping[str, str], split: Split | None
) -> Iterator[dict[str, pa.Table]]:
    """The rows of each key in every split input, in their order. Without a split, there is one run on everything."""
    if split is None:
        yield {}
        return
    over = [name for name in split.over if name in tables]
    if not over:
        return
    renamed = ", ".join(f"{quoted(key)} AS key{position}" for position, key in enumerate(split.keys))
    keyed = " UNION ALL ".join(
        f"SELECT {renamed}, {side} AS side, row_number() OVER () - 1 AS position FROM {sources[name]}"
        for side, name in enumerate(over)
    )
    keys = ", ".join(f"key{position}" for position in range(len(split.keys)))
    lists = ", ".join(f"list_sort(coalesce(list(position) FILTER (side = {side}), []))" for side in range(len(over)))
    groups = cursor.sql(f"SELECT {lists} FROM ({keyed}) GROUP BY {keys} ORDER BY {keys}").to_arrow_table()
    for positions in zip(*groups.columns, strict=True):
        yield {name: tables[name].take(rows.values) for name, rows in zip(over, positions, strict=True)}
