"""MurmurHash3 (x64, 128 bits, seed 0) of many values at once. Calling `mmh3` for each takes three times as long."""

import mmh3
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_Words = NDArray[np.uint64]

_BLOCK = 16
_LONGEST = 12 * _BLOCK  # beyond it, a call per value is the quicker way
_C1, _C2 = np.uint64(0x87C37B91114253D5), np.uint64(0x4CF5AD432745937F)
_FIRST_BYTES = np.array([(1 << 8 * min(count, 8)) - 1 for count in range(_BLOCK)], np.uint64)
_LATER_BYTES = np.array([(1 << 8 * max(count - 8, 0)) - 1 for count in range(_BLOCK)], np.uint64)


def murmur3(values: pa.LargeBinaryArray) -> NDArray[np.int64]:
    """The first half of each value's hash, signed. There is at least one value, and none is null."""
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(values) + 1, values.offset * 8)
    lengths = np.diff(bounds)
    if lengths.max() > _LONGEST:
        return np.frombuffer(b"".join(map(mmh3.mmh3_x64_128_digest, values.to_pylist())), "<i8")[::2]
    padded = b"".join([memoryview(data)[bounds[0] : bounds[-1]], bytes(_BLOCK)])
    block_at = np.ndarray(len(padded) - _BLOCK + 1, f"V{_BLOCK}", padded, strides=(1,))
    starts, blocks, left = bounds[:-1] - bounds[0], lengths >> 4, lengths & (_BLOCK - 1)
    h1, h2 = np.zeros((2, len(values)), np.uint64)
    for block in range(blocks.max()):
        rows = slice(None) if block < blocks.min() else np.flatnonzero(blocks > block)
        words = block_at[starts[rows] + block * _BLOCK].view("<u8")
        h1[rows] = (_rotated(h1[rows] ^ _first_mix(words[::2]), 27) + h2[rows]) * 5 + 0x52DCE729
        h2[rows] = (_rotated(h2[rows] ^ _second_mix(words[1::2]), 31) + h1[rows]) * 5 + 0x38495AB5
    words = block_at[starts + lengths - left].view("<u8")
    h1 ^= _first_mix(words[::2] & _FIRST_BYTES.take(left)) ^ lengths.view(np.uint64)
    h2 ^= _second_mix(words[1::2] & _LATER_BYTES.take(left)) ^ lengths.view(np.uint64)
    h1 += h2
    h2 += h1
    return (_avalanche(h1) + _avalanche(h2)).view(np.int64)


def _rotated(words: _Words, bits: int) -> _Words:
    return (words << np.uint64(bits)) | (words >> np.uint64(64 - bits))


def _first_mix(words: _Words) -> _Words:
    return _rotated(words * _C1, 31) * _C2


def _second_mix(words: _Words) -> _Words:
    return _rotated(words * _C2, 33) * _C1


def _avalanche(words: _Words) -> _Words:
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        words ^= words >> 33
        words *= factor
    words ^= words >> 33
    return words
