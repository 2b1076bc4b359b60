"""CSV and TSV as blocks of text cells. Arrow parses; Python's reader finds the line when Arrow refuses a block."""

import csv
import io
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shardflow.api.source import ReadOptions
from shardflow.datasets.formats.header import HEAD_BYTES, Header, find_header
from shardflow.datasets.formats.lines import end_of_lines, read_lines
from shardflow.datasets.formats.names import respell
from shardflow.datasets.formats.text import (
    LONGEST_RECORD,
    Block,
    Text,
    arrow_buffer,
    bytes_of,
    count_lines,
    literal_pattern,
    one_cell,
    shown,
)

_TOTAL = re.compile(r" *(grand )?(totals?|sum):? *", re.IGNORECASE)
_SMALL_BLOCK = 1 << 14

csv.field_size_limit(2 * LONGEST_RECORD)


def read_delimited(
    text: Text, options: ReadOptions, known: Sequence[str], declared: Container[str], block_bytes: int
) -> Iterator[Block]:
    if options.format == "lines":
        yield from read_lines(text, block_bytes)
        return
    text.extend(HEAD_BYTES)
    header = find_header(text, options, known)
    if header is None:
        return
    text.take(header.size)
    yield Block(pa.Table.from_arrays([pa.nulls(0, pa.string()) for _ in header.named], header.named), 0, int)
    size, last = block_bytes, None
    while text.window or not text.ended:
        if len(text.window) < size and not text.ended:
            text.extend(size)
        whole = text.ended and len(text.window) <= size
        if end := _end_of_records(text, text.window[:size], header, whole):
            size, line = block_bytes, text.line
            block = _parse(text, _without_comments(text.take(end), header), line, header)
            last = block if block.rows else last
            yield block
        else:
            size *= 2
    if last and respell(header.names, known)[0].lower() not in declared:
        _refuse_totals(text, last)


def _refuse_totals(text: Text, block: Block) -> None:
    """A spreadsheet's last row of sums would count everything twice."""
    label = block.cells[0][-1].as_py() or ""
    if _TOTAL.fullmatch(label) and any(not column[-1].is_valid for column in block.cells.columns):
        raise text.error(
            block.line_of(block.rows - 1),
            f"{shown(label)} looks like a row of totals: remove it, or, if it is a record, "
            f"make '{block.cells.column_names[0]}' a string in `columns`",
        )


def _grammar(header: Header) -> tuple[str, str, str]:
    """Patterns for the delimiter, a field and a record."""
    mark = literal_pattern(header.delimiter.encode())
    field = rf'(?:"(?:[^"]+|"")*" *|[^"{mark}\r\n][^{mark}\r\n]*|)'
    record = f"{field}(?:{mark}{field})*"
    if header.comment:
        record = rf"(?:{literal_pattern(header.comment.encode())}[^\r\n]*|{record})"
    return mark, field, record


def _possessive(pattern: str) -> bytes:
    """The pattern, keeping nothing to backtrack to."""
    return re.sub(r"[*+]", r"\g<0>+", pattern).encode()


def _without_comments(data: bytes, header: Header) -> bytes:
    """Comments become blank lines, which keeps the numbering. A line inside a quoted field is no comment."""
    if not header.comment or (comment := header.comment.encode()) not in data:
        return data
    record = _possessive(_grammar(header)[2]) if header.quoting else rb"[^\r\n]*"
    return re.sub(record, lambda found: b" " if found[0].startswith(comment) else found[0], data)


def _end_of_records(text: Text, data: bytes, header: Header, whole: bool) -> int:
    """How many bytes are complete records. Arrow would let a quote that is never closed swallow the rows after it."""
    if not whole:
        data = data[: end_of_lines(data)]
    if not header.quoting or b'"' not in data:
        return len(data)
    mark, field, record = _grammar(header)
    records = rf"^(?:{record}[\r\n])*{record}$"
    if len(data) > _SMALL_BLOCK and not header.comment and pc.match_substring_regex(one_cell(data), records).true_count:
        return len(data)  # RE2 is much faster and frees the interpreter, but cannot say where a match ends
    one_field, one_record = _possessive(field), _possessive(record)
    end = _end_of(rb"(?:%b(?:[\r\n]|\Z))*+" % one_record, data, 0)
    if end:
        return end
    bad = _end_of(rb"(?:%b%b)*+" % (one_field, mark.encode()), data, 0)
    if whole or _end_of(one_field, data, bad) > bad:
        raise text.error(
            text.line + count_lines(data[:bad]),
            'a quoted field is not closed where it ends: write a quote inside one as "", '
            "or set `quoting` to false if quotes are ordinary text in this file",
        )
    return 0


def _end_of(pattern: bytes, data: bytes, start: int) -> int:
    found = re.compile(pattern).match(data, start)
    return found.end() if found else start


def _parse(text: Text, data: bytes, line: int, header: Header) -> Block:
    cells = None
    if not (header.spaced and b'"' in data):  # Arrow takes a quote after a space for text
        with suppress(pa.ArrowInvalid):
            cells = _cells(data, header, header.quoting)
    if cells is None:
        regular = io.StringIO()
        rows = (_fitted(text, number, row, header) for number, row in _rows(data, line, header))
        csv.writer(regular, delimiter=header.delimiter).writerows(rows)
        cells = _cells(regular.getvalue().encode(), header, quoting=True)
    if header.spaced:
        cells = pa.table([pc.ascii_ltrim(column, " ") for column in cells.columns], cells.column_names)
    cells = _without_blank_rows(cells)
    unused = [name for name in header.names if name not in header.named and cells[name].null_count == len(cells)]
    one_line_each = text.line - line == len(cells) and data.endswith((b"\n", b"\r"))  # so the text need not be kept
    line_of = line.__add__ if one_line_each else partial(_line_of, data, line, header)
    return Block(cells.drop_columns(unused) if unused else cells, len(cells), line_of)


def _cells(data: bytes, header: Header, quoting: bool) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.BufferReader(arrow_buffer(b"\n", data)),  # or Arrow drops a first character that looks like a BOM
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=header.names),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, quote_char=quoting and '"', newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(header.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _without_blank_rows(cells: pa.Table) -> pa.Table:
    for column in cells.columns:
        characters, bounds = bytes_of(column.combine_chunks() if column.num_chunks != 1 else column.chunk(0))
        if not column.null_count and (characters.take(bounds[:-1], mode="clip") > ord(" ")).all():
            return cells
    blank = None
    for column in cells.columns:
        here = pc.or_kleene(column.is_null(), pc.ascii_is_space(column))
        blank = here if blank is None else pc.and_(blank, here)
    return cells.filter(pc.invert(blank))


def _rows(data: bytes, line: int, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with its first line."""
    reader = csv.reader(
        io.StringIO(data.decode(), newline=""),
        delimiter=header.delimiter,
        skipinitialspace=header.spaced,
        quoting=csv.QUOTE_MINIMAL if header.quoting else csv.QUOTE_NONE,
    )
    start = line
    for row in reader:
        if "".join(row).strip(" \t\r\n\v\f"):
            yield start, row
        start = line + reader.line_num


def _fitted(text: Text, line: int, row: list[str], header: Header) -> list[str]:
    """The row without the empty fields that a delimiter at the end of a line makes."""
    width = len(header.names)
    is_short = len(row) < header.width
    if (is_short and not header.pads) or "".join(row[width:]).strip():
        names = f"the header on line {header.line}" if header.line else "`header`"
        other = "`padRows` to true if records may end early" if is_short else "`format` to lines if it is no table"
        raise text.error(
            line,
            f"the record has {len(row)} field{'s' * (len(row) != 1)}, but {names} has {header.width}: correct it, "
            f"or set `delimiter` (now {header.delimiter!r}), `headerLine`, or {other}",
        )
    return row[:width] + [""] * (width - len(row))


def _line_of(data: bytes, line: int, header: Header, row: int) -> int:
    return next(islice(_rows(data, line, header), row, None))[0]
