"""Where a key lies on the ring. Part of the stored format: no value here may ever change.

A token is the signed 64-bit MurmurHash3 of the partition key. A position is the token with its low bits replaced by
those of the primary key's hash: rows of one token stay neighbours, yet an oversized token can be cut between keys.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardflow.datasets.murmur import murmur3
from shardflow.datasets.ordering import comparable, distinct_rows

Int64s = NDArray[np.int64]

_LOT = 65_536  # keys whose working arrays stay in cache; with fewer, threads queue for the interpreter
SPREAD_BITS = 24
SPREAD_MASK = (1 << SPREAD_BITS) - 1
FIRST_POSITION, LAST_POSITION = -(1 << 63), (1 << 63) - 1


@dataclass(frozen=True)
class Placement:
    """The columns that decide a row's position."""

    token: tuple[str, ...] = ()
    spread: tuple[str, ...] = ()


def positions(keys: pa.Table, placement: Placement) -> Int64s:
    """One position per row of `keys`. Hashing is per row, so pass distinct keys."""
    spread = _hashes(keys, placement.spread)
    if placement.spread == placement.token:
        return spread & ~SPREAD_MASK
    return (tokens(keys, placement.token) & ~SPREAD_MASK) | (spread & SPREAD_MASK)


def tokens(table: pa.Table, columns: Sequence[str]) -> Int64s:
    if not columns:
        return np.zeros(table.num_rows, np.int64)
    distinct, codes = distinct_rows(table.select(columns))
    return _hashes(distinct, columns)[codes]


def _hashes(table: pa.Table, columns: Sequence[str]) -> Int64s:
    keys = pa.table([comparable(name, table[name]) for name in columns], columns)
    lots = (keys.slice(first, _LOT) for first in range(0, keys.num_rows, _LOT))
    return np.concatenate([np.empty(0, np.int64), *(murmur3(_encoded(lot)) for lot in lots)])


def _encoded(keys: pa.Table) -> pa.LargeBinaryArray:
    """For each column `LENGTH:TEXT`, or `-` for null. Integers, and whatever is stored as one, are decimal digits."""
    parts: list[pa.Array] = []
    picks = np.empty((keys.num_rows, 2 * keys.num_columns), np.int32)
    for number, column in enumerate(keys.columns):
        text = column if pa.types.is_binary(column.type) else column.cast(pa.string())
        text = text.cast(pa.large_binary()).combine_chunks()
        lengths, codes = distinct_rows(pa.table([pc.binary_length(text)], ["length"]))
        prefixes = [b"-" if length is None else b"%d:" % length for length in lengths[0].to_pylist()]
        first = sum(map(len, parts))
        picks[:, 2 * number] = first + codes
        picks[:, 2 * number + 1] = first + len(prefixes) + np.arange(len(text))
        parts += [pa.array(prefixes, pa.large_binary()), text.fill_null(b"") if text.null_count else text]
    # Taking the parts in turn lays each key's side by side, several times sooner than Arrow joins them.
    _, offsets, data = pa.concat_arrays(parts).take(picks.ravel()).buffers()
    bounds = np.frombuffer(offsets, np.int64, picks.size + 1)[:: picks.shape[1]].copy()
    return pa.Array.from_buffers(pa.large_binary(), keys.num_rows, [None, pa.py_buffer(bounds), data])
