"""Which line of a CSV file names the columns, and which character separates them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from shardflow.api.source import ReadOptions
from shardflow.datasets.formats.names import loose
from shardflow.datasets.formats.text import LONGEST_RECORD, Text, shown

HEAD_BYTES = 1 << 19
_OTHER_DELIMITERS = ";\t|"
_SAMPLE_ROWS = 40
_MOST_COLUMNS = 10_000
_DATA = re.compile(r"[-+]?[0-9][-0-9.,:/ TZ+]*|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int
    size: int
    """Bytes from the start of the file to the first record."""
    names: list[str]
    """A name for every field, made up where the header has none."""
    named: list[str]
    width: int
    """The fields up to the last named one, which every record must have."""
    spaced: bool
    """Whether a space follows every delimiter."""


@dataclass(frozen=True)
class _Row:
    line: int
    last_line: int
    cells: list[str]
    filled: int
    """The cells up to the last that is not blank."""


def find_header(text: Text, options: ReadOptions, known: Sequence[str]) -> Header | None:
    """The header in the text's window, or None if the file is blank."""
    skipped = min((options.header_line or 1) - 1, LONGEST_RECORD)
    while not text.ended and len(text.window.lstrip().splitlines()) < skipped + 2:
        text.extend(len(text.window))
    if not text.window.strip():
        return None
    if b"\0" in text.window[:8]:
        raise text.error(1, "this is not UTF-8 text: set `format`, or `encoding` to the file's own, such as utf-16-le")
    head = text.window.decode()
    spellings = {spelling for name in known for spelling in loose(name)}
    best: tuple[tuple[int, ...], str, list[_Row]] | None = None
    for delimiter in options.delimiter or [",", *(mark for mark in _OTHER_DELIMITERS if mark in head)]:
        if rows := _sample(head, delimiter, skipped):
            index = 0 if options.header_line else _header_index(rows, spellings)
            row = rows[index]
            agreeing = sum(other.filled <= len(row.cells) and row.filled <= len(other.cells) for other in rows[index:])
            score = (_known_cells(row, spellings), agreeing * (len(row.cells) > 1), row.filled)
            if best is None or score > best[0]:
                best = (score, delimiter, rows[index:])
    if best is None:
        if skipped:
            raise text.error(options.header_line or 1, "the file has no header here: correct `headerLine`")
        return None
    _, delimiter, (row, *below) = best
    if not options.header_line and not _known_cells(row, spellings) and _labels_groups(row, below):
        raise text.error(
            row.line, f"the header seems to have two rows: set `headerLine` to {below[0].line}, or to {row.line} if not"
        )
    if not options.header_line and not _known_cells(row, spellings) and _is_data(row, every=True):
        raise text.error(row.line, "the file has no header: add a line of column names, or set `headerLine` to this")
    size = len("".join(islice(io.StringIO(head, newline=""), row.last_line)).encode())
    return _header(text, delimiter, row, size)


def _sample(head: str, delimiter: str, skipped: int) -> list[_Row]:
    reader = csv.reader(islice(io.StringIO(head, newline=""), skipped, None), delimiter=delimiter)
    rows: list[_Row] = []
    last_line = skipped
    for cells in reader:
        line, last_line = last_line + 1, skipped + reader.line_num
        filled = len(cells)
        while filled and not cells[filled - 1].strip():
            filled -= 1
        if filled:
            rows.append(_Row(line, last_line, cells, filled))
            if len(rows) == _SAMPLE_ROWS:
                break
    return rows


def _header_index(rows: Sequence[_Row], spellings: set[str]) -> int:
    """The first row that is no title or note. Only a row that looks like a header can displace an earlier one."""
    width = sorted(row.filled for row in rows[len(rows) // 2 :])[len(rows) // 4]
    for index, row in enumerate(rows):
        has_gap_below = index + 1 < len(rows) and rows[index + 1].line > row.last_line + 1
        is_apart = row.filled < width and (has_gap_below or row.cells[0].startswith("#"))
        is_prose = row.filled == 1 or len(row.cells) >= width or row.cells[1].startswith(" ") or ":" in row.cells[0]
        known = _known_cells(row, spellings)
        if (known and row.filled > 1) or not (is_apart or (is_prose and row.filled * 2 <= width)):
            return index if known or not _is_data(row, every=False) or _has_years(row) else 0
        if known and len(row.cells) == 1:
            break
    return 0


def _labels_groups(row: _Row, below: Sequence[_Row]) -> bool:
    """Whether it has the gaps that merged cells leave, and a full row of names stands between it and the data."""
    if len(below) < 2 or sum(not cell.strip() for cell in row.cells) * 2 < len(row.cells) or len(row.cells) < 3:
        return False
    names, *records = below
    is_header = all(map(str.strip, names.cells)) and not _is_data(names, every=False)
    return is_header and all(_is_data(record, every=False) for record in records)


def _known_cells(row: _Row, spellings: set[str]) -> int:
    return sum(not spellings.isdisjoint(loose(cell)) for cell in row.cells) if spellings else 0


def _is_data(row: _Row, every: bool) -> bool:
    return (all if every else any)(_DATA.fullmatch(cell.strip()) for cell in row.cells if cell.strip())


def _has_years(row: _Row) -> bool:
    numbers = [cell for cell in row.cells if _DATA.fullmatch(cell.strip())]
    return len(numbers) > 1 and all(re.fullmatch(r"(19|20)[0-9]{2}", cell.strip()) for cell in numbers)


def _header(text: Text, delimiter: str, row: _Row, size: int) -> Header:
    if len(row.cells) > _MOST_COLUMNS:
        raise text.error(row.line, f"the header has more than {_MOST_COLUMNS:,} columns")
    if not delimiter.isascii() or delimiter in '"\r\n\0':
        raise text.error(row.line, f"`delimiter` cannot be {delimiter!r}: it is one ASCII character other than a quote")
    if row.last_line > row.line and len(text.window) == size:
        raise text.error(row.line, "a quote in the header is never closed")
    spaced = row.filled > 1 and all(cell.startswith(" ") for cell in row.cells[1 : row.filled])
    given = [cell.strip().strip('"' * spaced) for cell in row.cells]
    names = [name or f"column{number}" for number, name in enumerate(given, 1)]
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise text.error(row.line, f"the header has {shown(name)} twice: rename one, or set `headerLine`")
        seen.add(name.lower())
    return Header(delimiter, row.line, size, names, [name for name in given if name], row.filled, spaced)
