"""A source file's rows as storable tables of bounded size, whatever its format."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from types import MappingProxyType
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from shardflow.api.source import Format, ReadOptions
from shardflow.datasets.encoding import ENCODED_TEXT, FEWEST_ROWS, constant, decoded_schema
from shardflow.datasets.formats.delimited import read_delimited
from shardflow.datasets.formats.json_records import read_json
from shardflow.datasets.formats.json_values import read_values
from shardflow.datasets.formats.names import RESERVED, respell
from shardflow.datasets.formats.parquet import read_parquet
from shardflow.datasets.formats.text import Block, Text, one_cell, open_bytes, shown
from shardflow.datasets.formats.values import Misfit, Typed, infer, parse
from shardflow.datasets.schema import conform, plain, storable
from shardflow.datasets.sources.files import SourceFile
from shardflow.errors import InputError, one_line

_BLOCK_BYTES = 2 << 20
_LARGEST_GROUP = 1 << 30  # a string array has 32-bit offsets
_NO_TYPES: Mapping[str, pa.DataType] = MappingProxyType({})
_EXTENSIONS = {
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
} | dict.fromkeys(("parquet", "parq", "pq"), "parquet")


@dataclass(frozen=True)
class _Chunk:
    rows: int
    columns: dict[str, Typed]
    place_of: Callable[[int], str]
    """Where a row is in the file, for a message."""


@dataclass(frozen=True)
class _Request:
    file: SourceFile
    options: ReadOptions
    known: list[str]
    types: dict[str, pa.DataType]
    encoded: bool

    def error(self, place: str, column: str, problem: object) -> InputError:
        return InputError(f"{self.file.name}, {place}, column '{column}': {problem}")


def read_file(
    path: Path,
    file: SourceFile,
    options: ReadOptions,
    *,
    names: Sequence[str] = (),
    types: Mapping[str, pa.DataType] = _NO_TYPES,
    chunk_bytes: int = 64 << 20,
    encoded: bool = False,
) -> Iterator[pa.Table]:
    """The file's rows in order, in at least one table.

    Columns in `types` are read as that type; the others are inferred for each table, whose schema must reach
    `merge_schemas` with its field metadata. Columns that are `names` but for case and spaces take that spelling.
    With `encoded`, text that is known to repeat may come dictionary-encoded.
    """
    request = _request(file, options, names, types, encoded)
    if not (format := options.format or format_of(file.name)):
        raise InputError(
            f"the extension of {file.name} does not tell its format: "
            f"set `format` to one of {', '.join(get_args(Format))}, or leave this file out"
        )
    captures = _captures(request)
    try:
        read = _binary_chunks if format in ("parquet", "delta") else _text_chunks
        # A loop's variable would keep each chunk in memory while the next is read.
        yield from map(partial(_table, captures=captures, request=request), read(path, format, request, chunk_bytes))
    except FileNotFoundError:
        raise InputError(f"{file.name} vanished after it was listed: run again") from None
    except (OSError, UnicodeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"cannot read {file.name} as {format}: {one_line(error)}") from None


def format_of(name: str) -> str | None:
    """The format that a file's extension stands for."""
    return _EXTENSIONS.get(re.sub(r"\.(gz|gzip|zst|zstd)$", "", name.lower()).rpartition(".")[2])


def captured_columns(
    file: SourceFile,
    options: ReadOptions | None = None,
    *,
    names: Sequence[str] = (),
    types: Mapping[str, pa.DataType] = _NO_TYPES,
) -> pa.Table:
    """One row with what the file's path captures."""
    request = _request(file, options or ReadOptions(), names, types, encoded=False)
    return _table(_Chunk(1, {}, str), _captures(request), request)


def must_reread(chunk_schema: pa.Schema, merged: pa.Schema) -> bool:
    """Whether reading with the merged types could give other values than conforming the chunk to them."""
    return _differs(pa.struct(list(chunk_schema)), pa.struct(list(merged)))


def _differs(found: pa.DataType, merged: pa.DataType) -> bool:
    if found == merged or pa.types.is_null(found):
        return False
    if pa.types.is_struct(found) and pa.types.is_struct(merged):
        wanted = {field.name.lower(): field.type for field in merged}
        return any(_differs(field.type, wanted.get(field.name.lower(), field.type)) for field in found)
    if pa.types.is_list(found) and pa.types.is_list(merged):
        return _differs(found.value_type, merged.value_type)
    return pa.string() in (found, merged) or (found == pa.float64() and merged != found)


def _request(
    file: SourceFile, options: ReadOptions, names: Sequence[str], types: Mapping[str, pa.DataType], encoded: bool
) -> _Request:
    given = {name.lower(): type for name, type in types.items() if not pa.types.is_null(type)}
    if options.format == "lines":
        given.setdefault("line", pa.string())
    return _Request(file, options, [*names, *types, *file.captures], given, encoded)


def _text_chunks(path: Path, format: str, request: _Request, chunk_bytes: int) -> Iterator[_Chunk]:
    options, block_bytes = request.options, min(chunk_bytes, _BLOCK_BYTES)
    if format == "tsv" and not options.delimiter:
        options = options.model_copy(update={"delimiter": "\t"})
    with open_bytes(path) as stream:
        text = Text(stream, request.file.name, options.encoding)
        is_json = format in ("json", "jsonl")
        blocks = (
            read_json(text, block_bytes)
            if is_json
            else read_delimited(text, options, request.known, request.types, block_bytes)
        )
        for group in _grouped(blocks, min(chunk_bytes, _LARGEST_GROUP)):
            yield _typed(group, is_json, request)


def _grouped(blocks: Iterable[Block], limit: int) -> Iterator[list[Block]]:
    """At least one group."""
    group: list[Block] = []
    size = rows = 0
    names: set[str] = set()
    for block in blocks:
        names.update(block.cells.column_names)
        if rows and max(size, 4 * len(names) * (rows + block.rows)) >= limit:  # even an absent cell takes room
            yield group
            group, size, rows, names = [], 0, 0, set(block.cells.column_names)
        group.append(block)
        size, rows = size + block.cells.get_total_buffer_size(), rows + block.rows
    yield group


def _typed(blocks: list[Block], is_json: bool, request: _Request) -> _Chunk:
    """Empties `blocks`, so that each column's text is freed as soon as it has been read."""
    starts = list(accumulate((block.rows for block in blocks), initial=0))
    place_of = partial(_line_place, starts, [block.line_of for block in blocks])
    found: dict[str, tuple[str, list[pa.Array]]] = {}
    for index, block in enumerate(blocks):
        for name, cells in zip(respell(block.cells.column_names, request.known), block.cells.columns, strict=True):
            pieces = found.setdefault(name.lower(), (name, []))[1]
            pieces.extend(_padding(pieces, starts[index]) + cells.chunks)
    blocks.clear()
    read = read_values if is_json else _read_cells
    columns = {}
    for key, (name, pieces) in found.items():
        cells = pa.concat_arrays(pieces + _padding(pieces, starts[-1]))
        pieces.clear()
        try:
            columns[name] = read(cells, request.types.get(key), request.options)
        except Misfit as error:
            raise request.error(place_of(error.row), name, error) from None
    return _Chunk(starts[-1], columns, place_of)


def _padding(pieces: list[pa.Array], rows: int) -> list[pa.Array]:
    missing = rows - sum(map(len, pieces))
    return [pa.nulls(missing, pa.string())] if missing or not pieces else []


def _line_place(starts: list[int], lines: list[Callable[[int], int]], row: int) -> str:
    index = bisect_right(starts, row) - 1
    return f"line {lines[index](row - starts[index])}"


def _read_cells(cells: pa.Array, type: pa.DataType | None, options: ReadOptions) -> Typed:
    return infer(cells, options) if type is None else Typed(parse(cells, type, options))


def _binary_chunks(path: Path, format: str, request: _Request, chunk_bytes: int) -> Iterator[_Chunk]:
    first_row = 1
    try:
        for table in read_parquet(path, chunk_bytes, request.encoded):
            table = _as_in_delta_log(table, request.file)
            table = plain(table.rename_columns(respell(table.column_names, request.known)), request.encoded)
            for index, field in enumerate(decoded_schema(table.schema)):
                if (type := request.types.get(field.name.lower(), field.type)) != field.type:
                    table = table.set_column(
                        index, field.name, _retyped(plain(table.select([index])), type, request, first_row)
                    )
            table = storable(table, request.encoded)
            columns = {name: Typed(column) for name, column in zip(table.column_names, table.columns, strict=True)}
            yield _Chunk(len(table), columns, partial(_row_place, first_row))
            first_row += len(table)
    except InputError as error:
        raise InputError(f"{request.file.name}: {error}") from None


def _row_place(first_row: int, row: int) -> str:
    return f"row {first_row + row}"


def _retyped(column: pa.Table, type: pa.DataType, request: _Request, first_row: int) -> pa.ChunkedArray:
    name = column.column_names[0]
    if column[0].type != pa.string():
        return conform(column, pa.schema([(name, type)]))[0]
    try:
        return parse(column[0].combine_chunks(), type, request.options)
    except Misfit as error:
        raise InputError(f"{_row_place(first_row, error.row)}, column '{name}': {error}") from None


def _as_in_delta_log(table: pa.Table, file: SourceFile) -> pa.Table:
    if file.table_schema is None:
        return table
    table = table.drop_columns([name for name in file.partition if name in table.column_names])
    for name, value in file.partition.items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, file.table_schema.field(name).type), len(table)))
    for index, field in enumerate(table.schema):  # INT96 has no zone in the file
        logged = file.table_schema.field(field.name).type if field.name in file.table_schema.names else None
        if pa.types.is_timestamp(field.type) and isinstance(logged, pa.TimestampType):
            table = table.set_column(index, field.name, table[index].cast(pa.timestamp(field.type.unit, logged.tz)))
    return conform(table, plain(file.table_schema.empty_table()).schema)


def _captures(request: _Request) -> dict[str, tuple[pa.Array, Typed]]:
    """Each capture's text and value."""
    captures = {}
    options = request.options.model_copy(update={"decimal": None}) if request.options.decimal else request.options
    texts = request.file.captures
    for name, text in zip(respell(list(texts), request.known), texts.values(), strict=True):
        try:
            cell = one_cell(text.encode()).view(pa.string())
            captures[name] = cell, _read_cells(cell, request.types.get(name.lower()), options)
        except Misfit as error:
            raise request.error("its path", name, error) from None
        except UnicodeError:
            raise request.error("its path", name, f"{text!a} holds bytes that are not UTF-8: retype it") from None
    return captures


def _table(chunk: _Chunk, captures: Mapping[str, tuple[pa.Array, Typed]], request: _Request) -> pa.Table:
    columns = dict(chunk.columns)
    for name, (text, captured) in captures.items():
        if name in columns and columns[name].values.null_count < chunk.rows:
            captured = _agreed(chunk, name, text, request)
        value = captured.values
        if request.encoded and chunk.rows >= FEWEST_ROWS and value.type == pa.string() and not value.null_count:
            columns[name] = Typed(constant(value, chunk.rows), captured.note)
        else:
            columns[name] = Typed(pa.repeat(value[0], chunk.rows), captured.note)
    if reserved := [name for name in columns if name.lower() in RESERVED]:
        raise InputError(f"{request.file.name}: Shardflow keeps the column name '{reserved[0]}' for itself: rename it")
    if not columns:
        return pa.Table.from_arrays([pa.nulls(chunk.rows)], ["rows"]).select([])  # it keeps the number of rows
    schema = pa.schema([column.field(name) for name, column in columns.items()])
    return pa.Table.from_arrays([column.values for column in columns.values()], schema=schema)


def _agreed(chunk: _Chunk, name: str, text: pa.Array, request: _Request) -> Typed:
    """The capture in the type that the file has for the same column, which must hold no other value."""
    own = chunk.columns[name]
    if own.values.type == ENCODED_TEXT:
        own = Typed(own.values.cast(pa.string()), own.note)
    try:
        value = parse(text, own.values.type, request.options)
        differs = pc.not_equal(own.values, value[0]) if value[0].is_valid else own.values.is_valid()
    except Misfit:
        differs = own.values.is_valid()
    if pc.any(differs).as_py():
        row = pc.index(differs, True).as_py()
        problem = f"the file has {shown(own.values[row])} but its path has {shown(text[0])}"
        raise request.error(chunk.place_of(row), name, f"{problem}: correct one, or give the capture another name")
    return Typed(value, own.note)
