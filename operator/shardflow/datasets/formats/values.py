"""Text cells as typed values.

Whether a cell fits a type depends on that cell and the options alone, never on its neighbours. That is what makes a
column's type and values the same however its rows are spread over chunks, files and runs.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from shardflow.api.source import ReadOptions
from shardflow.datasets.formats.casting import read_decimals
from shardflow.datasets.formats.text import bytes_of, shown
from shardflow.datasets.schema import BEYOND_DOUBLE, LOOKS_LIKE, NO_VALUES, type_name

_EXACT_IN_DOUBLE = 2**53
_PROBE_ROWS = 64
_NO_VALUE = r"^(|NA|N/A|n/a|#N/A|NULL|null|None|\\N)$"
_NOT_FINITE = r"(?i)^[-+]?(nan|inf|infinity)$"
_IDENTIFIER = r"^([-+]?0[0-9]|\+[0-9]{7,}$)"  # postcodes and telephone numbers
_GROUPED = {
    ".": r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$",
    ",": r"^[-+]?([0-9]+|[1-9][0-9]{0,2}([. \x{a0}\x{202f}][0-9]{3})+)(,[0-9]+)?([eE][-+]?[0-9]+)?$",
}
_YEAR_LAST = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})\b"
_OPEN_ORDER = r"^(0?[1-9]|1[0-2])[-/](0?[1-9]|1[0-2])[-/][0-9]{4}"
_DAY_FIRST = r"^((1[3-9]|[23][0-9])[-/]|[0-9]{1,2}\.)"
_DATE = r"([0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4})"
_DATES = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
NUMBERS = (pa.int64(), pa.float64())
_CANDIDATES = (
    (re.compile(r"(?i)(true|false)$"), (pa.bool_(),)),
    (re.compile(_DATE + r"$"), _DATES),
    (re.compile(_DATE + r"[ T][0-9:.]*$"), _DATES[1:2]),
    (re.compile(_DATE + r"[ T]"), _DATES[2:]),
    (re.compile(r"[-+\u2212]?[0-9]*\.[0-9]+$(?<!\.[0-9]{3})"), NUMBERS[1:]),
    (re.compile(r"(?i)[-+\u2212]?([0-9.,]|nan|inf)"), NUMBERS),
)


class Misfit(Exception):
    """The cell in `row` cannot be read. The caller knows the file, line and column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


class _Ambiguous(Misfit):
    """Every cell fits the type, but this one does so in two ways."""


@dataclass(frozen=True)
class Typed:
    values: pa.Array
    note: dict[bytes, bytes] | None = None
    """Field metadata that tells `merge_schemas` what the type alone does not."""

    def field(self, name: str) -> pa.Field:
        return pa.field(name, self.values.type, metadata=self.note)


def infer(cells: pa.Array, options: ReadOptions) -> Typed:
    """The cells in the narrowest type that holds them all."""
    if cells.null_count == len(cells):
        return Typed(pa.nulls(len(cells)))
    first = first_text(cells).strip()
    if re.match(_NO_VALUE, first):
        tidy = _tidy(cells)
        if tidy.null_count == len(tidy):
            return Typed(cells, NO_VALUES)
        first = first_text(tidy)
    return first_fitting(cells, candidates(first), options)


def candidates(text: str) -> tuple[pa.DataType, ...]:
    """The types worth trying for a column that has this cell, narrowest first."""
    return next((kinds for start, kinds in _CANDIDATES if start.match(text)), ())


def first_fitting(cells: pa.Array, kinds: tuple[pa.DataType, ...], options: ReadOptions) -> Typed:
    """The cells as the first of `kinds` that holds them all, or else as they are."""
    for type in kinds:
        try:
            values = _read(cells, type, options, declared=False)
        except _Ambiguous:  # not yet an error: other rows may show that the column is text
            return Typed(cells, {LOOKS_LIKE: type_name(type).encode()})
        except ValueError:
            continue
        return Typed(values, BEYOND_DOUBLE if type == pa.int64() and _is_beyond_double(values) else None)
    return Typed(cells)


def parse(cells: pa.Array, type: pa.DataType, options: ReadOptions) -> pa.Array:
    """The cells as `type`. Raises Misfit for the first that does not fit."""
    if types.is_string(type) or types.is_binary(type):
        return cells.cast(type)
    try:
        return _read(cells, type, options, declared=True)
    except ValueError:
        low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _read(cells[low:middle], type, options, declared=True)
            low = middle
        except ValueError:
            high = middle
        except _Ambiguous:
            low = middle
    raise misfit(cells, low, type)


def misfit(cells: pa.Array, row: int, type: pa.DataType) -> Misfit:
    problem = f"{shown(cells[row])} does not fit the type {type_name(type)}"
    return Misfit(row, f"{problem}: correct the value, or give the column another type in `columns`")


def first_text(cells: pa.Array) -> str:
    return str(cells[0].as_py() if cells[0].is_valid else cells.drop_null()[0].as_py())


def _read(cells: pa.Array, type: pa.DataType, options: ReadOptions, declared: bool) -> pa.Array:
    """Raises ValueError if a cell does not fit. Clean cells take one cast; only others are respelt first."""
    is_number = types.is_integer(type) or types.is_floating(type) or types.is_decimal(type)
    if len(cells) > 4 * _PROBE_ROWS:  # a cast that fails on every cell is slow
        with suppress(_Ambiguous):
            _read(cells[:_PROBE_ROWS], type, options, declared)
    if not (is_number and options.decimal == ","):
        try:
            return _cast(cells, type, declared)
        except ValueError:
            if type == pa.int64() and not declared and _holds(cells, b"."):
                raise
    tidy = _tidy(cells)
    if is_number:
        return _read_numbers(tidy, type, options, declared)
    if types.is_temporal(type):
        return _read_dates(tidy, type, options, declared)
    if declared and types.is_boolean(type):
        tidy = _replace(_replace(tidy, r"(?i)^(yes|y|t|on)$", "true"), r"(?i)^(no|n|f|off)$", "false")
    return _cast(tidy, type, declared)


def _cast(cells: pa.Array, type: pa.DataType, declared: bool) -> pa.Array:
    """Arrow's cast, less what it accepts too readily."""
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), type)
    if types.is_nested(type) or types.is_null(type):
        raise ValueError
    if (types.is_integer(type) and _holds(cells, b"xX")) or (
        type == pa.bool_() and not declared and _holds(cells, b"01")
    ):
        raise ValueError
    result = read_decimals(cells, type) if types.is_decimal(type) else cells.cast(type)
    if not declared and type in NUMBERS and _has_identifier(cells):
        raise ValueError
    if types.is_floating(type):
        _require_exact(cells, result, declared)
    return result


def _holds(cells: pa.Array, wanted: bytes) -> bool:
    characters, bounds = bytes_of(cells)
    return any((characters[bounds[0] :] == character).any() for character in wanted)


def _has_identifier(cells: pa.Array) -> bool:
    characters, bounds = bytes_of(cells)
    starts, ends = bounds[:-1], bounds[1:]
    first = characters.take(starts, mode="clip")
    if not (first <= ord("0")).any():
        return False
    starts = starts + (first < ord("."))  # after a sign
    zero_led = (characters.take(starts, mode="clip") == ord("0")) & (ends - starts > 1)
    digit_next = characters.take(starts + 1, mode="clip") - ord("0") < 10
    return bool(((zero_led & digit_next) | (first == ord("+"))).any() and _matches(cells, _IDENTIFIER).true_count)


def _is_beyond_double(values: pa.Array) -> bool:
    return not _is_within(values, "i8", _EXACT_IN_DOUBLE)


def _is_within(values: pa.Array, kind: str, limit: int) -> bool:
    numbers = np.frombuffer(values.buffers()[1], kind, len(values))  # a cast leaves 0 under a null
    return bool(-limit < numbers.min() and numbers.max() < limit)


def _require_exact(cells: pa.Array, values: pa.Array, declared: bool) -> None:
    """Refuses whole numbers that a float would round, and numbers too large for one."""
    limit = _EXACT_IN_DOUBLE if values.type == pa.float64() else 2**24
    if _is_within(values, f"f{values.type.byte_width}", limit):
        return
    finite = pc.is_finite(values)
    if _matches(cells.filter(pc.invert(finite)), _NOT_FINITE).false_count:
        raise ValueError
    whole = pc.and_(pc.greater_equal(pc.abs(values), float(limit)), _matches(cells, r"^[-+]?[0-9]+$"))
    pairs = zip(cells.filter(whole).to_pylist(), values.filter(whole).to_pylist(), strict=True)
    if any(not declared or int(text) != value for text, value in pairs):
        raise ValueError


def _tidy(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(_matches(trimmed, _NO_VALUE), pa.nulls(1, pa.string())[0], trimmed)


def _read_numbers(cells: pa.Array, type: pa.DataType, options: ReadOptions, declared: bool) -> pa.Array:
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    if options.decimal == ",":
        if pc.or_(_matches(cells, _GROUPED[","]), _matches(cells, _NOT_FINITE)).false_count:
            raise ValueError
        cells = pc.replace_substring(_replace(cells, r"[. \x{a0}\x{202f}]", ""), ",", ".")
    elif _holds(cells, b","):
        grouped = _matches(cells, _GROUPED["."])
        if options.decimal is None:
            with_comma = pc.and_(pc.match_substring(cells, ","), pc.or_(grouped, _matches(cells, _GROUPED[","])))
            if with_comma.true_count and (declared or types.is_floating(type)):
                _read_numbers(cells.filter(pc.invert(with_comma)), type, options, declared)
                fix = 'set `decimal: ","` if that is the decimal mark, or `decimal: "."` if it separates thousands'
                raise _ambiguous(cells, with_comma, f"has a comma: {fix}")
        cells = pc.if_else(grouped, pc.replace_substring(cells, ",", ""), cells)
    if types.is_integer(type):
        if not declared and _has_identifier(cells):
            raise ValueError
        cells = _replace(cells, r"^\+([0-9])", r"\1")
        if declared and _holds(cells, b".eE"):
            return _cast(cells, pa.decimal128(38, 0), declared).cast(type)
    return _cast(cells, type, declared)


def _read_dates(cells: pa.Array, type: pa.DataType, options: ReadOptions, declared: bool) -> pa.Array:
    day_first, month_first = (_replace(cells, _YEAR_LAST, order) for order in (r"\3-\2-\1", r"\3-\1-\2"))
    day_first, month_first = _iso(day_first), _iso(month_first)
    if options.date_order:
        return _cast_dates(day_first if options.date_order == "DMY" else month_first, type, declared)
    shows_day_first = _matches(cells, _DAY_FIRST)
    values = _cast_dates(pc.if_else(shows_day_first, day_first, month_first), type, declared)
    open_order = pc.and_(_matches(cells, _OPEN_ORDER), pc.not_equal(day_first, month_first))
    if open_order.true_count:
        fix = "set `dateOrder: DMY` if the day comes first, or `dateOrder: MDY` if the month does"
        raise _ambiguous(cells, open_order, f"can be two dates: {fix}")
    return values


def _iso(cells: pa.Array) -> pa.Array:
    """Year-first dates and times in the one spelling that Arrow reads."""
    cells = _replace(cells, r"^([0-9]{4})[-/.]0?([0-9]{1,2})[-/.]0?([0-9]{1,2})", r"\1-0\2-0\3")
    cells = _replace(cells, r"^([0-9]{4})-0?([0-9]{2})-0?([0-9]{2})($|[ T])", r"\1-\2-\3\4")
    cells = _replace(cells, r"^(.{10}[ T])([0-9]:)", r"\10\2")
    cells = _replace(cells, r"(:[0-9]{2}\.[0-9]{6})0+", r"\1")
    return _replace(_replace(cells, r" UTC$", "Z"), r"(:[0-9.]+) ([-+][0-9])", r"\1\2")


def _cast_dates(cells: pa.Array, type: pa.DataType, declared: bool) -> pa.Array:
    if declared and types.is_date(type):
        cells = _replace(cells, r"[ T]00:00(:00(\.0+)?)?$", "")
    return _cast(cells, type, declared)


def _ambiguous(cells: pa.Array, which: pa.Array, problem: str) -> _Ambiguous:
    row = pc.index(which, True).as_py()
    return _Ambiguous(row, f"{shown(cells[row])} {problem}; or make the column a string in `columns`")


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _replace(cells: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(cells, pattern, replacement)
