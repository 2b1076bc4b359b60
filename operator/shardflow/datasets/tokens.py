"""Where a key lies on the ring. Part of the stored format: no value here may ever change.

A token is the signed 64-bit MurmurHash3 of the partition key. A position is the token with its low bits replaced by
those of the primary key's hash: rows of one token stay neighbours, yet an oversized token can be cut between keys.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardflow.datasets.ordering import comparable

Int64s = NDArray[np.int64]

_LOT = 16_384  # keys held as Python objects at once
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
    spread = _hashes(_encoded(keys, placement.spread))
    if placement.spread == placement.token:
        return spread & ~SPREAD_MASK
    return (tokens(keys, placement.token) & ~SPREAD_MASK) | (spread & SPREAD_MASK)


def tokens(table: pa.Table, columns: Sequence[str]) -> Int64s:
    if not columns:
        return np.zeros(table.num_rows, np.int64)
    encoded = _encoded(table, columns).dictionary_encode().combine_chunks()
    return _hashes(encoded.dictionary)[encoded.indices.to_numpy()]  # type: ignore[no-any-return]


def _hashes(encoded: pa.Array | pa.ChunkedArray) -> Int64s:
    lots = (encoded[first : first + _LOT].to_pylist() for first in range(0, len(encoded), _LOT))
    return np.frombuffer(b"".join(b"".join(map(mmh3.mmh3_x64_128_digest, lot)) for lot in lots), "<i8")[::2]


def _encoded(table: pa.Table, columns: Sequence[str]) -> pa.ChunkedArray:
    """For each column `LENGTH:TEXT`, or `-` for null. Integers, and whatever is stored as one, are decimal digits."""
    parts = []
    for name in columns:
        column = comparable(name, table[name])
        if not pa.types.is_binary(column.type):
            column = column.cast(pa.string()).cast(pa.binary())
        lengths = pc.binary_length(column).combine_chunks().dictionary_encode(null_encoding="encode")
        prefixes = [b"-" if length is None else b"%d:" % length for length in lengths.dictionary.to_pylist()]
        parts += [pa.array(prefixes, pa.binary()).take(lengths.indices), column]
    return pc.binary_join_element_wise(*parts, b"", null_handling="replace")
