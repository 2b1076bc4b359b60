"""JSON and JSON Lines as blocks of text cells. Arrow checks the syntax; Python finds the line when it is wrong."""

import json
import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from shardflow.datasets.formats.json_text import Outline, members, members_like_the_first, outline
from shardflow.datasets.formats.text import (
    Block,
    Text,
    arrow_buffer,
    count_lines,
    line_ends,
    literal_pattern,
    one_cell,
    shown,
)
from shardflow.datasets.formats.values import Misfit
from shardflow.datasets.schema import MOST_NESTING
from shardflow.errors import InputError

_SPACES = r"[ \t\r\n]*"
_SPACE = re.compile(_SPACES)
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_SCALAR = rf"(?:{_STRING}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null|NaN|-?Infinity)"
_MEMBER = f"{_STRING}{_SPACES}:{_SPACES}{_SCALAR}{_SPACES}"
_FLAT_OBJECT = rf"\{{{_SPACES}(?:{_MEMBER}(?:,{_SPACES}{_MEMBER})*)?\}}"
_KEY = re.compile(f"{_SPACES}(?=.{{2,200}}$){_STRING}{_SPACES}".encode())
_MOST_ALIKE = 64  # fields; the pattern for more would be too large to be quick
_SUSPECT_RECORD = 4 << 20  # until this size, a record that does not end is checked for a mistake
_SMALL_BLOCK = 1 << 13
_SYNTAX_ONLY = pyarrow.json.ParseOptions(explicit_schema=pa.schema([]), unexpected_field_behavior="ignore")
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len)


def read_json(text: Text, block_bytes: int) -> Iterator[Block]:
    """The objects of a list, or objects that follow one another, whether or not each has a line to itself."""
    _skip_space(text, block_bytes)
    if in_list := text.window.startswith(b"["):
        text.take(1)
    follows_object = False
    while True:
        if not text.ended:
            text.extend(max(block_bytes, len(text.window)))
        found = outline(text.window)
        ends = np.flatnonzero(found.marks == ord("}"))
        if len(ends):
            yield _block(text, found.first(int(ends[-1]) + 1), in_list, follows_object)
            follows_object = True
        if text.ended or (not len(ends) and len(text.window) < _SUSPECT_RECORD):
            _check_slowly(text, text.window.decode(), in_list, follows_object, text.ended)
        if text.ended:
            return


def _skip_space(text: Text, block_bytes: int) -> None:
    while not text.ended and not text.window.strip(b" \t\r\n"):
        text.take(max(len(text.window) - 1, 0))
        text.extend(block_bytes)
    text.take(len(text.window) - len(text.window.lstrip(b" \t\r\n")))


def _block(text: Text, objects: Outline, in_list: bool, follows_object: bool) -> Block:
    starts = objects.positions.take(np.flatnonzero(objects.marks == ord("{")))
    are_alike = _are_valid_and_alike(objects, in_list, follows_object)
    if not (are_alike or _is_plainly_valid(objects, starts, in_list, follows_object)):
        _check_slowly(text, objects.data.decode(), in_list, follows_object, ended=None)
    line_of = partial(_line_of, text.line, np.packbits(line_ends(objects.data)), starts.astype(np.int32))
    text.take(len(objects.data))
    try:
        columns = members_like_the_first(objects) if are_alike else members(objects)
    except Misfit as error:
        raise text.error(line_of(error.row), str(error)) from None
    return Block(pa.Table.from_arrays(list(columns.values()), list(columns)), len(starts), line_of)


def _are_valid_and_alike(objects: Outline, in_list: bool, follows_object: bool) -> bool:
    """Whether all objects are flat and spell the first one's keys, as most files' do. One pass shows both."""
    if len(objects.data) < _SMALL_BLOCK or objects.deepest != 1 or objects.marks[0] != ord("{"):
        return False
    edges = objects.positions[: int(np.argmax(objects.marks == ord("}")))].tolist()
    keys = [objects.data[start + 1 : end] for start, end in zip(edges[::2], edges[1::2], strict=False)]
    if not 0 < len(keys) <= _MOST_ALIKE or not all(_KEY.fullmatch(key) for key in keys):
        return False
    fields = ",".join(f"{literal_pattern(key)}:{_SPACES}{_SCALAR}{_SPACES}" for key in keys)
    return _holds_only(objects, rf"\{{{fields}\}}", in_list, follows_object)


def _holds_only(objects: Outline, record: str, in_list: bool, follows_object: bool) -> bool:
    """Flat objects are a regular language, which RE2 checks twice as fast as a parser."""
    gap = _SPACES + "," * in_list + _SPACES
    pattern = f"^{gap if follows_object else _SPACES}{record}(?:{gap}{record})*$"
    return bool(pc.match_substring_regex(one_cell(objects.data), pattern).true_count)


def _is_plainly_valid(objects: Outline, starts: npt.NDArray[np.intp], in_list: bool, follows_object: bool) -> bool:
    """The quick check, which is not worth setting up for a small block."""
    if len(objects.data) < _SMALL_BLOCK or objects.deepest > MOST_NESTING:
        return False
    if objects.deepest == 1:
        return _holds_only(objects, _FLAT_OBJECT, in_list, follows_object)
    opening = b'{"":[{}' if follows_object else b'{"":['
    buffer = arrow_buffer(opening, objects.data, b"]}") if in_list else arrow_buffer(objects.data)
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=buffer.size + 1)
    try:
        rows = len(pyarrow.json.read_json(pa.BufferReader(buffer), options, _SYNTAX_ONLY))
    except pa.ArrowInvalid:
        return False
    if not in_list:
        return rows == len(starts)
    gaps = objects.texts(np.flatnonzero(objects.marks == ord("}"))[:-1]).unique().to_pylist()
    lead = objects.data[: objects.positions[0]].strip()
    return (
        rows == 1
        and lead == b"," * follows_object
        and all(gap.strip() == "," for gap in gaps)
        and ord("[") not in objects.marks
    )


def _check_slowly(text: Text, source: str, in_list: bool, follows_object: bool, ended: bool | None) -> None:
    """Python's verdict, which names the place and also allows NaN. `ended` is None for text cut after an object."""
    at = start = 0
    try:
        while (at := _after_space(source, at)) < len(source):
            start = at
            if in_list and source[at] == "]":
                at = start = _after_space(source, at + 1)
                if at < len(source):
                    raise json.JSONDecodeError("There is more after the list", source, at)
                return
            if in_list and follows_object:
                if source[at] != ",":
                    raise json.JSONDecodeError("Expecting ',' delimiter", source, at)
                at = start = _after_space(source, at + 1)
            if source[at : at + 1] != "{":
                raise json.JSONDecodeError('Expecting an object, such as {"name": 1}', source, at)
            at, follows_object = _DECODER.raw_decode(source, at)[1], True
            if source.count("{", start, at) + source.count("[", start, at) > MOST_NESTING:
                _require_shallow(source[start:at])
        if in_list and ended:
            raise json.JSONDecodeError("The list is never closed", source, at)
    except RecursionError:
        line = text.line + count_lines(source[:start].encode())
        raise text.error(line, f"the record is nested more than {MOST_NESTING} deep") from None
    except json.JSONDecodeError as error:
        cut_short = error.msg.startswith("Unterminated") or error.pos > len(source) - len("-Infinity\\u0000")
        if ended is not False or not cut_short:
            raise _syntax_error(text, source, start, error) from None


def _require_shallow(record: str) -> None:
    if outline(record.encode()).deepest > MOST_NESTING:
        raise RecursionError


def _syntax_error(text: Text, source: str, start: int, error: json.JSONDecodeError) -> InputError:
    first, place = (text.line + count_lines(source[:at].encode()) for at in (start, error.pos))
    problem = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    found = shown(source[error.pos : error.pos + 100].splitlines()[0]) if source[error.pos :] else "the end"
    where = f" on line {place}" if place != first else ""
    return text.error(first, f"the record is not valid JSON: {problem}, at {found}{where}")


def _after_space(source: str, at: int) -> int:
    found = _SPACE.match(source, at)
    return found.end() if found else at


def _line_of(first: int, packed_ends: npt.NDArray[np.uint8], starts: npt.NDArray[np.int32], row: int) -> int:
    return first + int(np.count_nonzero(np.unpackbits(packed_ends)[: starts[row]]))
