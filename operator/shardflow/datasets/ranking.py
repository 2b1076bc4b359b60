"""Values as small integers that are equal, or sort, as they do. NumPy sorts those far sooner than Arrow can."""

from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardflow.datasets.formats.text import bytes_of

_SAMPLED = 8192
_WIDE_INTEGERS = (pa.int64(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
_HEAD_BYTES = 7
_HEAD_MASKS = np.array([(1 << 64) - (1 << 64 - 8 * min(count, _HEAD_BYTES)) for count in range(9)], np.uint64)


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


def key_ranks(keys: pa.Table) -> NDArray[np.int64]:
    ranks, span = np.zeros(keys.num_rows, np.int64), 1
    for column in keys.columns:
        if span >= 1 << 31:
            ranks = dense_ranks(ranks)
            span = int(ranks.max()) + 1
        codes, count = codes_of(column, in_order=True)
        ranks, span = (ranks * count + codes if span > 1 else codes), span * count
    return ranks


def codes_of(column: pa.ChunkedArray, in_order: bool) -> tuple[NDArray[np.int64], int]:
    """Codes that are equal where a column's values are, and a number above them all."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64), 1
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        values = np.asarray(column, np.int64)
        low, high = int(values.min()), int(values.max())
        if high - low < 1 << 31:
            return values - low, high - low + 1
    is_plain = column.type in (pa.string(), *_WIDE_INTEGERS) and not column.null_count and column.nbytes < 1 << 30
    if in_order and is_plain and seldom_repeats(column):
        return _value_ranks(whole(column)), len(column)
    return hashed_codes(column, in_order)


def hashed_codes(column: pa.ChunkedArray, in_order: bool) -> tuple[NDArray[np.int64], int]:
    encoded = whole(column.dictionary_encode())
    count = len(encoded.dictionary)
    codes = np.asarray(encoded.indices.fill_null(count) if column.null_count else encoded.indices, np.int64)
    if in_order:
        codes = np.append(_value_ranks(encoded.dictionary), count).take(codes)
    return codes, count + 1


def _value_ranks(values: pa.Array) -> NDArray[np.int64]:
    """Dense ranks of values that are not null. Many sort sooner as integers than by Arrow's comparisons."""
    if len(values) > _SAMPLED and values.type in _WIDE_INTEGERS:
        return dense_ranks(np.asarray(values.view(pa.int64())))
    if len(values) <= _SAMPLED or values.type != pa.string():
        return _compared(values)
    heads = _text_heads(values)
    ranks = dense_ranks(heads)
    undecided = np.flatnonzero((np.bincount(ranks).take(ranks) > 1) & (heads & 0xFF > _HEAD_BYTES))
    if not len(undecided):
        return ranks
    ranks *= len(undecided)
    ranks[undecided] += _compared(values.take(undecided))
    return dense_ranks(ranks)


def _compared(values: pa.Array) -> NDArray[np.int64]:
    return np.asarray(pc.rank(values, tiebreaker="dense"), np.int64) - 1


def _text_heads(values: pa.StringArray) -> NDArray[np.int64]:
    """Integers that sort as the first bytes after those that all values share, then as how many there are."""
    lowest, highest = (extreme.encode() for extreme in pc.min_max(values).as_py().values())
    shared = sum(takewhile(bool, map(int.__eq__, lowest, highest)))
    characters, bounds = bytes_of(values)
    padded = np.concatenate([characters[bounds[0] :], np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(padded) - 7, ">u8", padded, strides=(1,))
    left = np.minimum(np.diff(bounds) - shared, _HEAD_BYTES + 1)
    words = (word_at[bounds[:-1] - bounds[0] + shared] & _HEAD_MASKS.take(left)) | left.astype(np.uint64)
    return np.asarray(words ^ np.uint64(1 << 63), np.uint64).view(np.int64)


def seldom_repeats(column: pa.ChunkedArray) -> bool:
    """Whether looking for equal values would probably cost more than it saves."""
    if len(column) <= 4 * _SAMPLED or pa.types.is_dictionary(column.type):
        return False
    middle = len(column) // 2
    return len(column[middle : middle + _SAMPLED].unique()) > 0.95 * _SAMPLED


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
