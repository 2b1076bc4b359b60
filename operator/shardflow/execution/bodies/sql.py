"""SQL bodies: one query per partition, on the Parquet files themselves wherever they can be scanned as they are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import Failure
from shardflow.api.task import Task
from shardflow.datasets.ordering import run_starts, sort_by_keys
from shardflow.datasets.schema import plain
from shardflow.errors import InputError
from shardflow.execution.bodies.calls import Value
from shardflow.execution.failures import TaskError
from shardflow.execution.feeds import Feed
from shardflow.sql.queries import ParquetFiles, Query, Rows, Subqueries, execute
from shardflow.store.cache import Scratch

ROW = "_row"
_EXACT_BOUNDS = (pa.string(), pa.int64(), pa.int32())


@dataclass(frozen=True)
class QueryCall:
    """A query with its inputs for one partition."""

    task: Task
    query: Query
    feeds: Mapping[str, Feed]
    values: Mapping[str, Any]
    keys: tuple[str, ...]

    def __call__(self, scratch: Scratch) -> pa.Table:
        return self.value(scratch).rows

    def value(self, scratch: Scratch) -> Value:
        timeout = duration_in_seconds(self.task.timeout) if self.task.timeout else None
        return run(self.task, self.query, self._inputs(scratch, self.values), self.values, self.keys, timeout)

    def _inputs(self, scratch: Scratch, values: Mapping[str, Any]) -> dict[str, Rows]:
        return {name: self._scan(name, feed, scratch, values) for name, feed in self.feeds.items()}

    def _scan(self, name: str, feed: Feed, scratch: Scratch, values: Mapping[str, Any]) -> Rows:
        """`values` are those of all queries that this one runs inside of."""
        columns = self.query.columns.get(name, ())
        if feed.pieces and not feed.where and ROW not in columns:
            calls = [piece.compute for piece in feed.pieces if isinstance(piece.compute, QueryCall)]
            if calls and self._can_contain(calls[0], name, values):
                values = {**values, **calls[0].values}
                return Subqueries(calls[0].query, tuple(c._inputs(scratch, values) for c in calls), calls[0].values)
            if all(piece.is_parquet for piece in feed.pieces):
                paths = tuple(scratch.fetch(piece.key) for piece in feed.pieces)
                files = [pq.read_metadata(path) for path in paths]
                if all(set(feed.schema) <= set(file.schema.to_arrow_schema()) for file in files):
                    scratch.count_input(feed.rows, feed.size)
                    return ParquetFiles(paths, feed.schema, feed.sort_by, _constant_keys(feed, files))
        is_split = self.query.split and name in self.query.split.over
        return numbered(feed.load(scratch), columns, self.keys if is_split else ())

    def _can_contain(self, inner: "QueryCall", name: str, values: Mapping[str, Any]) -> bool:
        if any(scan.is_repeated for scan in self.query.scans if scan.input == name):
            return False  # it would run once for each reading, which doubles with every task of a chain
        feed = self.feeds[name]
        keeps_order = self.query.row_wise and inner.query.row_wise and len(feed.pieces) == 1 and not feed.sort_by
        clashes = any(repr(values.get(own, value)) != repr(value) for own, value in inner.values.items())
        return bool(inner.query.inner_text) and (keeps_order or not self.query.order_sensitive) and not clashes


def _constant_keys(feed: Feed, files: Sequence[pq.FileMetaData]) -> dict[str, str]:
    """A large key fills whole files, whose statistics then say what its columns hold."""
    keys = [key.name for key in feed.schema if key.name in feed.keys and key.type in _EXACT_BOUNDS]
    found = {key: {value for file in files for value in _only_values(file, key)} for key in keys}
    return {key: str(only) for key, (only, *others) in found.items() if only is not None and not others}


def _only_values(file: pq.FileMetaData, name: str) -> Iterator[str | int | None]:
    """For each row group, the value that all of its rows have, or None."""
    places = [n for n in range(file.num_columns) if file.schema.column(n).path == name]  # a.b may also be a field
    if len(places) != 1 or not file.num_row_groups:
        yield None
        return
    for group in range(file.num_row_groups):
        known = file.row_group(group).column(places[0]).statistics
        has_bounds = known is not None and known.has_min_max and known.null_count == 0
        yield known.min if has_bounds and known.min == known.max else None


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
    inputs: Mapping[str, Rows],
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
