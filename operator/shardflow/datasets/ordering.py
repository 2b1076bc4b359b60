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


def _codes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([chunk.indices for chunk in column.unify_dictionaries().chunks], column.type.index_type)


def run_starts(table: pa.Table, keys: Sequence[str]) -> NDArray[np.int64]:
    """The first row of each run of equal keys, then the row count."""
    columns = [
        _codes(table[name]) if pa.types.is_dictionary(table[name].type) else comparable(name, table[name])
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
        starts = run_starts(table, keys)
        heads = table.select(keys)
        if len(starts) - 1 < table.num_rows:
            heads = take_sorted(heads, starts[:-1])
        ranks, span = np.zeros(len(starts) - 1, np.int64), 1
        for name in keys:
            column_ranks, count = _ranks(heads[name])
            ranks, span = ranks * count + column_ranks, span * count
            if span >= 1 << 31:
                distinct, ranks = dense_ranks(ranks)
                span = len(distinct)
        return cls(starts, heads, ranks)

    def arrange(self, table: pa.Table, order: NDArray[np.int64]) -> pa.Table:
        """The table with its runs in this order."""
        if np.all(order[1:] > order[:-1]):
            return table
        if len(order) == table.num_rows:
            return table.take(order)
        starts, lengths = self.starts[order], np.diff(self.starts)[order]
        if len(order) * _ROWS_PER_SLICE <= table.num_rows:
            return pa.concat_tables(map(table.slice, starts.tolist(), lengths.tolist()))
        return table.take(np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(table.num_rows))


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


def stable_order(ranks: NDArray[np.int64]) -> NDArray[np.int64]:
    """A stable argsort of ranks below 2**31. Packing the index beside each lets NumPy use its SIMD sort."""
    packed = (ranks << 32) | np.arange(len(ranks))
    packed.sort()
    return packed & 0xFFFFFFFF


def dense_ranks(values: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """What `np.unique` gives with `return_inverse`, several times sooner: two SIMD sorts in place of an argsort."""
    low_bits = (1 << 31) - 1
    order = stable_order(values & low_bits)
    packed = (values[order] & ~low_bits) | np.arange(len(values))
    packed.sort()
    order = order[packed & low_bits]
    ascending, ranks = values[order], np.empty_like(values)
    is_new = np.concatenate([[True], ascending[1:] != ascending[:-1]])[: len(values)]
    ranks[order] = np.cumsum(is_new) - 1
    return ascending[is_new], ranks


def sort_by_keys(table: pa.Table, keys: Sequence[str]) -> pa.Table:
    """A stable sort: ascending, text by its bytes, nulls last."""
    if not keys or table.num_rows < 2:
        return table
    runs = Runs.of(table, keys)
    return runs.arrange(table, stable_order(runs.ranks))


def _ranks(column: pa.ChunkedArray) -> tuple[NDArray[np.int64], int]:
    """Order-preserving codes for a column's values, and a number above them all."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64), 1
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        values = np.asarray(column, np.int64)
        low, high = int(values.min()), int(values.max())
        if high - low < 1 << 31:
            return values - low, high - low + 1
    encoded = column.dictionary_encode().combine_chunks()
    count = len(encoded.dictionary)
    ranks = np.append(np.asarray(pc.rank(encoded.dictionary, tiebreaker="dense"), np.int64) - 1, count)
    return ranks[np.asarray(encoded.indices.fill_null(count) if column.null_count else encoded.indices)], count + 1
