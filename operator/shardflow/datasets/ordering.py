"""Finding and sorting the rows of each key, keeping their order.

Real data arrives in runs of one key, so everything here works on runs and touches single rows only when it must.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardflow.datasets.ranking import codes_of, hashed_codes, key_ranks, stable_order, whole
from shardflow.errors import InputError

_ROWS_PER_SLICE = 2000  # shorter runs are cheaper to copy than to slice
_FIRST_ROWS = 1024
_SPARSEST = 8  # codes per row, up to which a table of all codes is quicker than hashing


def comparable(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column in a form where equal keys are equal values: NaN is one key, and -0.0 is 0.0."""
    kind = column.type
    if pa.types.is_nested(kind):
        raise InputError(f"column '{name}' cannot be a key because it holds {kind}: use a column of single values")
    if pa.types.is_floating(kind):
        numbers = pc.add(column.cast(pa.float64()), 0.0)
        return _view(pc.if_else(pc.is_nan(numbers), float("nan"), numbers), pa.int64())
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        column = column.cast(pa.timestamp("us", kind.tz))
    if pa.types.is_temporal(kind):
        return _view(column, pa.int32() if kind.bit_width == 32 else pa.int64())
    return column.cast(pa.int8()) if pa.types.is_null(kind) else column


def _view(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return pa.chunked_array([chunk.view(kind) for chunk in column.chunks], kind)


def _indices(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([whole(column).indices])


def run_starts(table: pa.Table, keys: Sequence[str]) -> NDArray[np.int64]:
    """The first row of each run of equal keys, then the row count."""
    columns = [
        _indices(table[name]) if pa.types.is_dictionary(table[name].type) else comparable(name, table[name])
        for name in keys
    ]
    if table.num_rows < 2 or not keys:
        return np.array([0, table.num_rows] if table.num_rows else [0], np.int64)
    changes = reduce(pc.or_, map(_differs_from_next, columns)).combine_chunks()
    return np.concatenate([[0], np.asarray(pc.indices_nonzero(changes)).view(np.int64) + 1, [table.num_rows]])


def _differs_from_next(column: pa.ChunkedArray) -> pa.ChunkedArray:
    later, earlier = column[1:], column[:-1]
    differs = pc.not_equal(later, earlier)
    return pc.coalesce(differs, pc.xor(later.is_null(), earlier.is_null())) if column.null_count else differs


@dataclass(frozen=True)
class Runs:
    """A table's runs of equal keys. `ranks` order them as their keys sort, and are equal where their keys are."""

    starts: NDArray[np.int64]
    heads: pa.Table
    ranks: NDArray[np.int64]

    @classmethod
    def of(cls, table: pa.Table, keys: Sequence[str]) -> "Runs":
        starts, heads = run_heads(table, keys)
        return cls(starts, heads, key_ranks(heads) if keys else np.zeros(len(starts) - 1, np.int64))


def run_heads(table: pa.Table, keys: Sequence[str]) -> tuple[NDArray[np.int64], pa.Table]:
    """What `run_starts` gives, and each run's key."""
    starts, heads = run_starts(table, keys), table.select(keys)
    return starts, take_sorted(heads, starts[:-1]) if len(starts) - 1 < table.num_rows else heads


def arrange(table: pa.Table, starts: NDArray[np.int64], order: NDArray[np.int64]) -> pa.Table:
    """Some of the runs that begin at `starts`, in this order."""
    if not len(order):
        return table.slice(0, 0)
    if np.all(order[1:] - order[:-1] == 1):
        return table[int(starts[order[0]]) : int(starts[order[-1] + 1])]
    if len(starts) - 1 == table.num_rows:
        return pc.take(table, order, boundscheck=False)
    firsts = starts.take(order)
    lengths = starts.take(order + 1) - firsts
    if has_long_runs(starts):
        return pa.concat_tables(map(table.slice, firsts.tolist(), lengths.tolist()))
    rows = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
    rows += np.arange(len(rows))
    return pc.take(table, rows, boundscheck=False)


def has_long_runs(starts: NDArray[np.int64]) -> bool:
    """Whether `arrange` slices. If not, each call first copies all of a column's chunks into one."""
    return bool((len(starts) - 1) * _ROWS_PER_SLICE <= starts[-1])


def distinct_rows(table: pa.Table) -> tuple[pa.Table, NDArray[np.int64]]:
    """One of each key, in no particular order, and which of them each row has."""
    codes, span = np.zeros(table.num_rows, np.int64), 1
    for name in table.column_names:
        column_codes, count = codes_of(comparable(name, table[name]), in_order=False)
        codes, span = (codes * count + column_codes if span > 1 else column_codes), span * count
        if span > _SPARSEST * (table.num_rows + 1):
            codes, span = hashed_codes(pa.chunked_array([codes]), in_order=False)
    row_of = np.full(span, -1)
    row_of[codes] = np.arange(table.num_rows)
    is_used = row_of >= 0
    return table.take(row_of[is_used]), (np.cumsum(is_used) - 1).take(codes)


def take_sorted(table: pa.Table, rows: NDArray[np.int64]) -> pa.Table:
    """Rows at ascending indexes. Arrow's `take` would first copy all chunks into one."""
    if not table.num_columns or not len(rows):
        return table.slice(0, len(rows))
    batches, taken, first = table.to_batches(), [], 0
    for batch in batches:
        low, high = np.searchsorted(rows, (first, first + batch.num_rows))
        if high > low:
            taken.append(batch.take(rows[low:high] - first))
        first += batch.num_rows
    return pa.Table.from_batches(taken)


def sort_by_keys(table: pa.Table, keys: Sequence[str]) -> pa.Table:
    """A stable sort: ascending, text by its bytes, nulls last."""
    if not keys or table.num_rows < 2:
        return table
    starts, heads = run_heads(table, keys)
    if _is_sorted(heads[:_FIRST_ROWS]) and (len(heads) <= _FIRST_ROWS or _is_sorted(heads)):
        return table
    return arrange(table, starts, stable_order(key_ranks(heads)))


def _is_sorted(keys: pa.Table) -> bool:
    """Comparing neighbours takes a fraction of the time of ranking text."""
    is_tied = np.ones(keys.num_rows - 1, bool)
    for column in keys.columns:
        if column.type != pa.string() or column.null_count:
            column = pa.chunked_array([codes_of(column, in_order=True)[0]])
        if (np.asarray(pc.less(column[1:], column[:-1])) & is_tied).any():
            return False
        is_tied &= np.asarray(pc.equal(column[1:], column[:-1]))
        if not is_tied.any():
            break
    return True
