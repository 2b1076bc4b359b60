"""Which line of a CSV file names the columns, and which character separates them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from shardflow.api.source import ReadOptions
from shardflow.datasets.formats.names import loose
from shardflow.datasets.formats.text import LONGEST_RECORD, Text, shown

HEAD_BYTES = 1 << 19
_OTHER_DELIMITERS = ";\t|"
_SAMPLE_ROWS = 40
_MOST_COLUMNS = 10_000
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_DATA = re.compile(r"[-+]?[0-9][-0-9.,:/ TZ+]*|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int
    """0 if the file has none."""
    size: int
    """Bytes from the start of the file to the first record."""
    names: list[str]
    """A name for every field, made up where the header has none."""
    named: list[str]
    width: int
    """The fields up to the last named one, which every record must have."""
    spaced: bool
    """Whether a space follows every delimiter."""
    quoting: bool
    pads: bool
    """Whether a record may end early."""
    comment: str | None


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
    head = _head(text, options, skipped)
    if not text.window.strip():
        return None
    spellings = {spelling for name in known for spelling in loose(name)}
    best: tuple[tuple[int, ...], str, list[_Row]] | None = None
    for delimiter in options.delimiter or [",", *(mark for mark in _OTHER_DELIMITERS if mark in head)]:
        if rows := _sample(head, delimiter, skipped, options):
            if options.header:
                line, last_line = (rows[0].line, rows.pop(0).last_line) if options.header_line else (0, 0)
                rows.insert(0, _Row(line, last_line, options.header, len(options.header)))
            index = 0 if options.header_line or options.header else _header_index(rows, spellings)
            row = rows[index]
            agreeing = sum(other.filled <= len(row.cells) and row.filled <= len(other.cells) for other in rows[index:])
            score: tuple[int, ...] = (_known_cells(row, spellings), agreeing * (len(row.cells) > 1), row.filled)
            if options.header and options.pad_rows:
                score = (sum(1 < other.filled <= row.filled for other in rows),)
            if best is None or score > best[0]:
                best = (score, delimiter, rows[index:])
    if best is None:
        if skipped:
            raise text.error(options.header_line or 1, "the file has no header here: correct `headerLine`")
        return None
    _, delimiter, (row, *below) = best
    if not options.header_line:
        _refuse_doubt(text, row, below, spellings)
    size = len("".join(islice(io.StringIO(head, newline=""), row.last_line)).encode())
    return _header(text, delimiter, row, size, options)


def _head(text: Text, options: ReadOptions, skipped: int) -> str:
    """Enough of the file to hold the header and a record."""
    while not text.ended and len(text.window.lstrip().splitlines()) < skipped + 2:
        text.extend(len(text.window))
    if b"\0" in text.window[:8]:
        raise text.error(1, "this is not UTF-8 text: set `format`, or `encoding` to the file's own, such as utf-16-le")
    head = text.window.decode()
    while options.comment and not text.ended and len(_sample(head, ",", skipped, options)) < 2:
        text.extend(len(text.window))
        head = text.window.decode()
    return head


def _refuse_doubt(text: Text, row: _Row, below: Sequence[_Row], spellings: set[str]) -> None:
    """A record taken for the header would be lost, and a header taken for a record would count."""
    if not row.line:
        given = {spelling for name in row.cells for spelling in loose(name)}
        if below and _known_cells(below[0], given) * 2 > len(row.cells):
            raise text.error(
                below[0].line,
                f"the file has a header of its own: remove `header`, or set `headerLine` to {below[0].line}",
            )
    elif _known_cells(row, spellings):
        return
    elif _labels_groups(row, below):
        raise text.error(
            row.line, f"the header seems to have two rows: set `headerLine` to {below[0].line}, or to {row.line} if not"
        )
    elif _is_data(row, every=True) or _resembles_records(row, below):
        raise text.error(
            row.line,
            "the file has no header: add a line of column names or list them in `header`, "
            f"or set `headerLine` to {row.line} if these are the names",
        )


def _resembles_records(row: _Row, below: Sequence[_Row]) -> bool:
    """Whether it has numbers and dates just where the rows below do, and they are no series of labels."""
    values = [cell.strip() for cell in row.cells if _kind(cell)]
    if not values or (not _kind(row.cells[0]) and _are_labels(values)):
        return False
    for index, cell in enumerate(row.cells):
        kinds = {_kind(other.cells[index]) for other in below if index < other.filled and other.cells[index].strip()}
        if kinds and cell.strip() and _kind(cell) not in kinds:
            return False
    return True


def _kind(cell: str) -> str:
    """Empty for text. Dates and times are told apart by their punctuation."""
    cell = cell.strip()
    if not _DATA.fullmatch(cell):
        return ""
    return "boolean" if cell.isalpha() else "number" + re.sub(r"[0-9.,]", "", cell.lstrip("+-"))


def _are_labels(values: Sequence[str]) -> bool:
    """Years, rising numbers such as percentiles, or the 0 that pandas calls a column without a name."""
    if values == ["0"] or all(map(_YEAR.fullmatch, values)):
        return True
    numbers = [float(value) for value in values if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value)]
    return len(numbers) == len(values) > 1 and all(low < high for low, high in pairwise(numbers))


def _sample(head: str, delimiter: str, skipped: int, options: ReadOptions) -> list[_Row]:
    lines = (
        "\n" if options.comment and line.startswith(options.comment) and number != options.header_line else line
        for number, line in islice(enumerate(io.StringIO(head, newline=""), 1), skipped, None)
    )
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=csv.QUOTE_NONE if options.quoting is False else csv.QUOTE_MINIMAL
    )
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
    return len(numbers) > 1 and all(_YEAR.fullmatch(cell.strip()) for cell in numbers)


def _header(text: Text, delimiter: str, row: _Row, size: int, options: ReadOptions) -> Header:
    if len(row.cells) > _MOST_COLUMNS:
        raise text.error(row.line, f"the header has more than {_MOST_COLUMNS:,} columns")
    if not delimiter.isascii() or delimiter in '"\r\n\0':
        raise text.error(
            row.line or 1, f"`delimiter` cannot be {delimiter!r}: it is one ASCII character other than a quote"
        )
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
    named, quoting = [name for name in given if name], options.quoting is not False
    return Header(
        delimiter, row.line, size, names, named, row.filled, spaced, quoting, bool(options.pad_rows), options.comment
    )
