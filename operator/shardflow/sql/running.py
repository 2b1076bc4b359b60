"""Runs a checked Query on one partition."""

import glob
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from shardflow.planning.sqlcheck.keys import Split
from shardflow.planning.sqlcheck.tree import quoted
from shardflow.sql.connection import Cursor, register, session
from shardflow.sql.model import ParquetFiles, Query

Inputs = Mapping[str, pa.Table | ParquetFiles]


def execute(query: Query, inputs: Inputs, values: Mapping[str, Any], timeout: float | None = None) -> pa.Table:
    """The query's result, with exactly `query.schema`. Safe to call from many threads at once."""
    if not query.schema.names:
        return pa.table({})
    with session({name: values[name] for name in query.parameters}, timeout) as cursor:
        read = {scan.input: inputs[scan.input] for scan in query.scans if not scan.is_open}
        if query.per_key:
            tables = {name: _loaded(cursor, name, data, query.columns[name]) for name, data in read.items()}
            results = [_run(cursor, query, tables | group) for group in _groups(cursor, tables, query.per_key)]
            return pa.concat_tables(results).combine_chunks() if results else query.schema.empty_table()
        return _run(cursor, query, read)


def _run(cursor: Cursor, query: Query, inputs: Inputs) -> pa.Table:
    sources = {name: _source(cursor, name, data, query.columns[name]) for name, data in inputs.items()}
    views = ", ".join(
        f"{quoted(scan.table)} AS NOT MATERIALIZED (SELECT {scan.select_list} "
        + ("WHERE false)" if scan.is_open else f"FROM {sources[scan.input]})")
        for scan in query.scans
    )
    result = cursor.sql(f"WITH {views} {query.text}" if views else query.text).to_arrow_table()
    width = len(query.schema)
    if result.num_columns > width:
        result = result.rename_columns(list(map(str, range(width + 1)))).sort_by(str(width))
    return pa.Table.from_arrays(result.columns[:width], schema=query.schema)


def _source(cursor: Cursor, name: str, data: pa.Table | ParquetFiles, columns: tuple[str, ...]) -> str:
    """What to write after FROM to read an input."""
    if isinstance(data, ParquetFiles):
        if data.paths:
            paths = ", ".join("'" + glob.escape(str(path.absolute())).replace("'", "''") + "'" for path in data.paths)
            return f"read_parquet([{paths}], hive_partitioning = false)"
        data = data.schema.empty_table()
    view = f"rows of {name}"
    register(cursor, view, data.select(columns) if columns else pa.table({"nothing": pa.nulls(data.num_rows)}))
    return quoted(view)


def _loaded(cursor: Cursor, name: str, data: pa.Table | ParquetFiles, columns: tuple[str, ...]) -> pa.Table:
    """An input in one piece, since how rows are batched is one more thing that the result must not depend on."""
    if isinstance(data, ParquetFiles):
        listed = ", ".join(map(quoted, columns))
        data = cursor.sql(f"SELECT {listed} FROM {_source(cursor, name, data, columns)}").to_arrow_table()
    return data.select(columns).combine_chunks()


def _groups(cursor: Cursor, tables: Mapping[str, pa.Table], split: Split) -> Iterator[dict[str, pa.Table]]:
    """The rows of each key in every split input, in their order."""
    over = [name for name in split.over if name in tables]
    if not over:
        return
    renamed = ", ".join(f"{quoted(key)} AS key{position}" for position, key in enumerate(split.keys))
    keyed = " UNION ALL ".join(
        f"SELECT {renamed}, {side} AS side, row_number() OVER () - 1 AS position "
        f"FROM {_source(cursor, name, tables[name], split.keys)}"
        for side, name in enumerate(over)
    )
    keys = ", ".join(f"key{position}" for position in range(len(split.keys)))
    lists = ", ".join(f"list_sort(coalesce(list(position) FILTER (side = {side}), []))" for side in range(len(over)))
    groups = cursor.sql(f"SELECT {lists} FROM ({keyed}) GROUP BY {keys} ORDER BY {keys}").to_arrow_table()
    for positions in zip(*groups.columns, strict=True):
        yield {name: tables[name].take(rows.values) for name, rows in zip(over, positions, strict=True)}
