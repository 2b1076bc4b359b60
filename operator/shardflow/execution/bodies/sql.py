"""SQL bodies: one query per partition, on the Parquet files themselves wherever they can be scanned as they are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardflow.api.runs import Failure
from shardflow.api.task import Task
from shardflow.datasets.ordering import run_starts, sort_by_keys
from shardflow.datasets.schema import plain
from shardflow.errors import InputError
from shardflow.execution.bodies.calls import Value
from shardflow.execution.failures import TaskError
from shardflow.execution.feeds import Feed
from shardflow.sql.queries import ParquetFiles, Query, execute
from shardflow.store.cache import Scratch

ROW = "_row"


def scan(feed: Feed, scratch: Scratch, columns: Sequence[str], group_keys: Sequence[str]) -> pa.Table | ParquetFiles:
    stored = feed.pieces and all(piece.key for piece in feed.pieces)
    if stored and not feed.where and ROW not in columns:
        paths = tuple(scratch.fetch(piece.key) for piece in feed.pieces)
        if all(set(feed.schema) <= set(pq.read_schema(path)) for path in paths):
            return ParquetFiles(paths, feed.schema, feed.sort_by)
    return numbered(feed.load(scratch), columns, group_keys)


def numbered(rows: pa.Table, columns: Sequence[str], group_keys: Sequence[str]) -> pa.Table:
    """With `_row`, if the query names it: each row's place in its group, from 0."""
    if ROW not in columns:
        return rows
    starts = run_starts(rows, group_keys)
    places = np.arange(rows.num_rows) - np.repeat(starts[:-1], np.diff(starts))
    return pa.table([*rows.columns, places], [*rows.column_names, ROW])


def run(
    task: Task,
    query: Query,
    inputs: Mapping[str, pa.Table | ParquetFiles],
    values: Mapping[str, Any],
    keys: tuple[str, ...],
    timeout: float | None = None,
) -> Value:
    try:
        rows = plain(execute(query, inputs, values, timeout))
    except InputError as error:
        raise TaskError(Failure(message=str(error))) from None
    except TimeoutError:
        raise TaskError(Failure(reason="Timeout", message=f"it was stopped at its timeout of {task.timeout}")) from None
    return Value(
        sort_by_keys(rows, keys), keys, _scalar_column(rows, keys) if "scalar" in task.outputs.values() else None
    )


def _scalar_column(rows: pa.Table, keys: Sequence[str]) -> str:
    others = [name for name in rows.column_names if name not in keys]
    if len(others) != 1 or rows.num_rows != len(run_starts(sort_by_keys(rows, keys), keys)) - 1:
        raise InputError("the output is declared a scalar, so the query must give one column and at most one row")
    return str(others[0])
