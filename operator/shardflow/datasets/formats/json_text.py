"""JSON cut into the original text of each value.

Arrow cannot read a field that mixes numbers and strings, and DuckDB and Polars respell numbers
(1.50 becomes 1.5, and long ones are rounded), so the cutting is done here, on whole arrays of positions at a time.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from shardflow.datasets.formats.text import (
    arrow_array,
    bytes_of,
    segments,
    shown,
)
from shardflow.datasets.formats.values import Misfit

MOST_FIELDS = 2000
_STEP = np.zeros(256, np.int8)
_STEP[list(b"{[")], _STEP[list(b"}]")] = 1, -1


@dataclass(frozen=True)
class Outline:
    """The brackets, colons and commas of the outermost objects or lists in some JSON text."""

    data: bytes
    positions: npt.NDArray[np.intp]
    marks: npt.NDArray[np.uint8]
    deepest: int

    def texts(self, indices: npt.NDArray[np.intp], present: npt.NDArray[np.bool_] | None = None) -> pa.Array:
        """What stands between each of these marks and the next one."""
        return self._between.take(arrow_array(indices * 2 + 1, present))

    def first(self, count: int) -> "Outline":
        """The text that ends with this many marks."""
        return Outline(
            self.data[: self.positions[count - 1] + 1], self.positions[:count], self.marks[:count], self.deepest
        )

    @cached_property
    def _between(self) -> pa.Array:
        bounds = np.empty(len(self.positions) * 2, np.int32)
        bounds[0::2], bounds[1::2] = self.positions, self.positions + 1
        return segments(self.data, bounds, pa.string())


def outline(data: bytes) -> Outline:
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    characters = np.frombuffer(unescaped, np.uint8)
    folded = characters | 0x20  # square brackets become curly ones
    is_mark = (folded == ord("{")) | (folded == ord("}"))
    is_mark |= (characters == ord(",")) | (characters == ord(":"))
    positions = np.flatnonzero(is_mark & _outside_strings(characters == ord('"')))
    marks = characters.take(positions)
    steps = _STEP.take(marks)
    depths = np.cumsum(steps, dtype=np.int32) + (steps < 0)
    if len(depths) and not depths.min() == depths.max() == 1:
        outermost = np.flatnonzero(depths == 1)
        positions, marks = positions.take(outermost), marks.take(outermost)
    return Outline(data, positions, marks, int(depths.max(initial=0)))


def _outside_strings(is_quote: npt.NDArray[np.bool_]) -> npt.NDArray[np.bool_]:
    """Where an even number of quotes has passed. The running parity is taken 64 characters at a time."""
    words = np.frombuffer(np.packbits(is_quote, bitorder="little").tobytes() + bytes(8), "<u8", len(is_quote) // 64 + 1)
    for shift in (1, 2, 4, 8, 16, 32):
        words = words ^ (words << shift)
    odd = words >> 63
    words ^= (np.bitwise_xor.accumulate(odd) ^ odd) - 1  # all ones after an even number in the words before
    return np.unpackbits(words.view(np.uint8), count=len(is_quote), bitorder="little").view(bool)


def members(objects: Outline) -> dict[str, pa.Array]:
    """For each field, the text of its value in every object; null where that is absent or null."""
    is_start = objects.marks == ord("{")
    count = int(np.count_nonzero(is_start))
    colons = np.flatnonzero(objects.marks == ord(":"))
    if not len(colons):
        return {}
    rows = np.cumsum(is_start, dtype=np.int32).take(colons) - 1
    keys = objects.texts(colons - 1).dictionary_encode()
    codes = np.frombuffer(keys.indices.buffers()[1], np.int32, len(keys))
    spellings = unquote(pc.ascii_trim_whitespace(keys.dictionary), lambda code: rows[np.argmax(codes == code)])
    names: dict[str, tuple[int, str]] = {}
    numbers = [names.setdefault(name.lower(), (len(names), name))[0] for name in spellings.to_pylist()]
    fields = np.array(numbers).take(codes)
    if len(names) > MOST_FIELDS:
        raise too_many_fields(int(rows[np.argmax(fields == MOST_FIELDS)]))
    places = np.zeros((len(names), count), np.int32)
    cells = fields * count + rows
    places.ravel()[cells] = colons
    if np.count_nonzero(places) < len(colons):
        lost = np.argmax(places.ravel()[cells] != colons)
        raise Misfit(int(rows[lost]), f"an object has {shown(spellings[codes[lost]])} twice (case does not count)")
    return {name or "column": _values(objects.texts(places[at], places[at] > 0)) for at, name in names.values()}


def members_like_the_first(objects: Outline) -> dict[str, pa.Array]:
    """The same as `members`, for objects that are known to have equal keys in equal order."""
    width = int(np.argmax(objects.marks == ord("}"))) + 1
    names = members(objects.first(width))
    if 2 * len(names) + 1 != width:
        return members(objects)
    return {n: _values(objects.texts(np.arange(2 * at + 1, len(objects.marks), width))) for at, n in enumerate(names)}


def elements(lists: Outline) -> tuple[npt.NDArray[np.intp], pa.Array]:
    """The number of the list that each element is in, and the element's text."""
    before = np.flatnonzero(lists.marks != ord("]"))
    texts = pc.ascii_trim_whitespace(lists.texts(before))
    present = np.diff(bytes_of(texts)[1]) > 0
    rows = np.cumsum(lists.marks == ord("["))[before[present]] - 1
    return rows, _values(texts.filter(arrow_array(present)))


def too_many_fields(row: int) -> Misfit:
    return Misfit(
        row, f"objects have more than {MOST_FIELDS:,} different fields: make a nested one a string in `columns`"
    )


def first_characters(texts: pa.Array) -> npt.NDArray[np.uint8]:
    """Each value's first character, which tells its kind; 0 for an absent value."""
    characters, bounds = bytes_of(texts)
    if not len(characters):
        return np.zeros(len(texts), np.uint8)
    return characters.take(bounds[:-1], mode="clip") * (bounds[1:] > bounds[:-1])


def unquote(texts: pa.Array, row_of: Callable[[int], int] = int) -> pa.Array:
    """Strings as what they stand for, and other values as they are."""
    result = pc.ascii_trim(texts, '"')
    if not (bytes_of(texts)[0] == ord("\\")).any():
        return result
    escaped = pc.and_(pc.starts_with(texts, '"'), pc.match_substring(texts, "\\")).fill_null(False)
    strings = json.loads("[" + ",".join(texts.filter(escaped).to_pylist()) + "]")
    try:
        return pc.replace_with_mask(result, escaped, pa.array(strings, pa.string()))
    except UnicodeEncodeError as error:
        index = pc.indices_nonzero(escaped)[strings.index(error.object)].as_py()
        raise Misfit(int(row_of(index)), f"{shown(texts[index])} has half of a surrogate pair") from None


def _values(texts: pa.Array) -> pa.Array:
    characters = bytes_of(texts)[0]
    if characters.min(initial=255) <= ord(" "):
        texts = pc.ascii_trim_whitespace(texts)
    is_null = first_characters(texts) == ord("n")
    return texts.take(arrow_array(np.arange(len(texts)), ~is_null)) if is_null.any() else texts
