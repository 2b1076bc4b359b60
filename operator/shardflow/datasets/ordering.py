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

from shardflow.errors import InputError

_ROWS_PER_SLICE = 2000  # shorter runs are cheaper to copy than to slice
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
    return pa.chunked_array([_whole(column).indices])


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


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
        ranks, span = np.zeros(len(starts) - 1, np.int64), 1
        for name in keys:
            column_ranks, count = _codes(heads[name], in_order=True)
            ranks, span = ranks * count + column_ranks, span * count
            if span >= 1 << 31:
                ranks = dense_ranks(ranks)
                span = int(ranks.max()) + 1
        return cls(starts, heads, ranks)

    def arrange(self, table: pa.Table, order: NDArray[np.int64]) -> pa.Table:
        return arrange(table, self.starts, order)


def run_heads(table: pa.Table, keys: Sequence[str]) -> tuple[NDArray[np.int64], pa.Table]:
    """What `run_starts` gives, and each run's key."""
    starts, heads = run_starts(table, keys), table.select(keys)
    return starts, take_sorted(heads, starts[:-1]) if len(starts) - 1 < table.num_rows else heads


def arrange(table: pa.Table, starts: NDArray[np.int64], order: NDArray[np.int64]) -> pa.Table:
    """The table with the runs that begin at `starts` in this order."""
    if np.all(order[1:] > order[:-1]):
        return table
    if len(order) == table.num_rows:
        return table.take(order)
    starts, lengths = starts[order], np.diff(starts)[order]
    if len(order) * _ROWS_PER_SLICE <= table.num_rows:
        return pa.concat_tables(map(table.slice, starts.tolist(), lengths.tolist()))
    rows = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    rows += np.arange(table.num_rows)
    return table.take(rows)


def distinct_rows(table: pa.Table) -> tuple[pa.Table, NDArray[np.int64]]:
    """One of each key, in no particular order, and which of them each row has."""
    codes, span = np.zeros(table.num_rows, np.int64), 1
    for name in table.column_names:
        column_codes, count = _codes(comparable(name, table[name]), in_order=False)
        codes, span = (codes * count + column_codes if span > 1 else column_codes), span * count
        if span > _SPARSEST * (table.num_rows + 1):
            codes, span = _encoded_codes(pa.chunked_array([codes]), in_order=False)
    row_of = np.full(span, -1)
    row_of[codes] = np.arange(table.num_rows)
    is_used = row_of >= 0
    return table.take(row_of[is_used]), (np.cumsum(is_used) - 1)[codes]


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


def stable_order(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """A stable argsort, by NumPy's radix sort or, with the index packed beside each value, its SIMD sort."""
    if np.all(values[1:] >= values[:-1]):
        return np.arange(len(values))
    low, index_bits = int(values.min()), len(values).bit_length()
    bits = (int(values.max()) - low).bit_length()
    if bits <= 16:
        return np.argsort((values - low).astype(np.uint16), kind="stable")
    if bits + index_bits > 64:
        order = stable_order(values & 0xFFFFFFFF)
        return order[stable_order(values[order] >> 32)]
    packed = (values - low).view(np.uint64)
    packed <<= index_bits
    packed |= np.arange(len(values), dtype=np.uint64)
    packed.sort()
    packed &= (1 << index_bits) - 1
    return packed.view(np.int64)


def dense_ranks(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """The inverse that `np.unique` gives, several times sooner."""
    order, ranks = stable_order(values), np.zeros_like(values)
    ascending = values[order]
    ranks[order[1:]] = np.cumsum(ascending[1:] != ascending[:-1])
    return ranks


def sort_by_keys(table: pa.Table, keys: Sequence[str]) -> pa.Table:
    """A stable sort: ascending, text by its bytes, nulls last."""
    if not keys or table.num_rows < 2:
        return table
    runs = Runs.of(table, keys)
    return runs.arrange(table, stable_order(runs.ranks))


def _codes(column: pa.ChunkedArray, in_order: bool) -> tuple[NDArray[np.int64], int]:
    """Codes that are equal where a column's values are, and a number above them all."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64), 1
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        values = np.asarray(column, np.int64)
        low, high = int(values.min()), int(values.max())
        if high - low < 1 << 31:
            return values - low, high - low + 1
    return _encoded_codes(column, in_order)


def _encoded_codes(column: pa.ChunkedArray, in_order: bool) -> tuple[NDArray[np.int64], int]:
    encoded = _whole(column.dictionary_encode())
    count = len(encoded.dictionary)
    codes = np.asarray(encoded.indices.fill_null(count) if column.null_count else encoded.indices, np.int64)
    if in_order:
        codes = np.append(np.asarray(pc.rank(encoded.dictionary, tiebreaker="dense"), np.int64) - 1, count)[codes]
    return codes, count + 1
