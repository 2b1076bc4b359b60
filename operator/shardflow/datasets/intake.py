"""Reading source files into spills, in parallel, with one type per column across all of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial

import pyarrow as pa

from shardflow.api.source import ReadOptions
from shardflow.datasets.blobs import store_files
from shardflow.datasets.encoding import concatenate, decoded_bytes, decoded_schema, encode_repeats, unified
from shardflow.datasets.formats.reading import captured_columns, must_reread, read_file
from shardflow.datasets.keys import require_columns
from shardflow.datasets.layout import ORIGIN
from shardflow.datasets.merging import RowTest, require_matching, with_origin
from shardflow.datasets.pieces import data_size
from shardflow.datasets.placing import Placed
from shardflow.datasets.schema import merge_schemas, type_name
from shardflow.datasets.shuffle import Spill, blocks_for, write_spill
from shardflow.datasets.sources.listing import SourceFile, local_copy
from shardflow.datasets.spans import Span, pack
from shardflow.datasets.table import State
from shardflow.datasets.tokens import Placement
from shardflow.datasets.writing import Writer
from shardflow.errors import InputError
from shardflow.store.cache import Scratch

_SMALLEST_CHUNK = 4 << 20
_COST_OF_A_FILE = 32 << 10  # opening a file takes about as long as reading this many bytes
_COMPRESSED = (".parquet", ".gz", ".zst")
_USUAL_COMPRESSION = 8


@dataclass(frozen=True)
class Reading:
    """How the files of one write are read."""

    options: ReadOptions
    layout: State
    types: Mapping[str, pa.DataType]
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    required: RowTest | None = None
    names: tuple[str, ...] = ()
    has_folder_values: bool = False
    """For opaque files: a key's value is a folder, even if it happens to hold one file."""


@dataclass
class Intake:
    """Files as spills. The nth file's rows have origin -(n + 1)."""

    schemas: list[pa.Schema] = field(default_factory=list)
    spills: list[Spill] = field(default_factory=list)
    spans: dict[int, Span] = field(default_factory=dict)
    """Where each file's rows lie, if it has any."""


async def take_in(
    writer: Writer, files: Sequence[SourceFile], reading: Reading, stored: pa.Schema, may_become_text: bool
) -> Intake:
    """Reads `files`, and gives the one schema that holds them and the `stored` rows.

    Each file is read with the types it shows; the few whose values would come out differently are read again.
    """
    declared = {name.lower() for name in reading.types}
    text = {column.name: column.type for column in stored if pa.types.is_string(column.type)}
    names = (*reading.layout.keys, *reading.types, *stored.names)
    reading = replace(reading, types=text | dict(reading.types), names=tuple(dict.fromkeys(names)))
    partition_size = reading.layout.partition_size
    size = sum(file.size for file in files)
    expanded = sum(file.size * (_USUAL_COMPRESSION if file.name.endswith(_COMPRESSED) else 1) for file in files)
    batch_size = min(partition_size, max(size // 16, _SMALLEST_CHUNK))
    batches = [range(*ends) for ends in pack([file.size + _COST_OF_A_FILE for file in files], batch_size)]

    async def read(chosen: Sequence[range], how: Reading) -> list[Intake]:
        job = partial(_read_batch, writer.staging, how, blocks_for(expanded, partition_size))
        jobs = [partial(job, {n: files[n] for n in batch}) for batch in chosen]
        return await writer.runner.map(jobs, size, partition_size)

    results = dict(zip(batches, await read(batches, reading), strict=True))
    found = [schema for result in results.values() for schema in result.schemas]
    captured = {name.lower() for file in files[:1] for name in file.captures}
    leading = pa.schema((c.name, pa.null()) for columns in found[:1] for c in columns if c.name.lower() in captured)
    schema = _combined(stored, [leading, *found], reading, may_become_text)
    _refuse_misspelt(declared, schema)
    unsettled = [batch for batch, result in results.items() if _differs(result.schemas, schema, reading.layout.keys)]
    settled = {column.name: column.type for column in schema if not pa.types.is_null(column.type)}
    results |= zip(unsettled, await read(unsettled, replace(reading, types=settled)), strict=True)
    _refuse_coerced(merge_schemas([stored, *found], as_text=True), schema, reading)
    spills = [spill for result in results.values() for spill in result.spills]
    return Intake([schema], spills, {n: span for result in results.values() for n, span in result.spans.items()})


def _combined(stored: pa.Schema, found: Sequence[pa.Schema], reading: Reading, may_become_text: bool) -> pa.Schema:
    schema = merge_schemas([stored, *found], as_text=True)
    types = {column.name: column.type for column in schema}
    for column in stored:
        # Reading the file as the stored type then names the line that does not fit.
        if not may_become_text and pa.types.is_string(types[column.name]) and not pa.types.is_null(column.type):
            types[column.name] = column.type
    declared = {name: kind for name, kind in reading.types.items() if name in types}
    return pa.schema(types | declared | {key: pa.null() for key in reading.layout.keys if key not in types})


def _refuse_misspelt(declared: set[str], schema: pa.Schema) -> None:
    """A declared column may be yet to come, but not if another is spelt almost like it."""
    present = {name.lower() for name in schema.names}
    for name in sorted(declared - present):
        for near in get_close_matches(name, present - declared, n=1, cutoff=0.8):
            raise InputError(f"columns: no file has a column '{name}': did you mean '{near}'? If not, declare that too")


def _refuse_coerced(shown: pa.Schema, schema: pa.Schema, reading: Reading) -> None:
    """007 can be read as the integer 7, but it is another key."""
    for column in schema:
        if column.name in shown.names and column != shown.field(column.name) and column.name not in reading.types:
            raise InputError(
                f"column '{column.name}' is stored as {type_name(column.type)}, and the new rows hold another kind "
                "of value: convert them, or declare the column's type in the dataset's `columns`"
            )


def _differs(found: Sequence[pa.Schema], schema: pa.Schema, keys: Sequence[str]) -> bool:
    def hashes_alike(a: pa.DataType, b: pa.DataType) -> bool:
        return bool(a == b or pa.types.is_null(a) or (pa.types.is_integer(a) and pa.types.is_integer(b)))

    return any(
        must_reread(chunk, schema)
        or not all(hashes_alike(chunk.field(key).type, schema.field(key).type) for key in keys if key in chunk.names)
        for chunk in found
    )


def _read_batch(
    folder: str, reading: Reading, blocks: int, files: Mapping[int, SourceFile], scratch: Scratch
) -> Intake:
    intake = Intake()
    waiting: dict[bytes, list[pa.Table]] = {}
    chunk_bytes, waiting_bytes = max(reading.layout.partition_size, _SMALLEST_CHUNK), 0

    def spill_waiting() -> None:
        while waiting:
            placed = _placed(waiting.popitem()[1], reading.layout.placement)
            intake.spills.append(write_spill(scratch, folder, placed, blocks))
            _note_spans(intake.spans, placed)

    for number, file in files.items():
        columns: dict[str, pa.DataType] = {}
        for nth, rows in enumerate(read_rows(scratch, file, reading, chunk_bytes)):
            if nth or waiting_bytes > chunk_bytes:  # a file's chunks must reach the spills in order
                spill_waiting()
                waiting_bytes = 0
            schema, rows = decoded_schema(rows.schema), unified(encode_repeats(rows))
            if not any(schema.equals(seen, check_metadata=True) for seen in intake.schemas):
                intake.schemas.append(schema)
            scratch.count_input(rows.num_rows, decoded_bytes(rows))
            if rows.num_rows:
                require_matching(rows, reading.required, file.name)
                columns |= dict.fromkeys(rows.column_names, pa.null())
                for key in sorted(set(reading.layout.keys) - set(schema.names)):  # it may come later in the file
                    rows = rows.append_column(key, pa.nulls(rows.num_rows))
                waiting.setdefault(schema.serialize().to_pybytes(), []).append(with_origin(rows, -number - 1))
                waiting_bytes += data_size(rows)
        if columns:
            require_columns(pa.schema(columns), reading.layout.keys, "key", file.name)
            require_columns(pa.schema(columns), [*filter(None, [reading.layout.scalar])], "scalar", file.name)
    spill_waiting()
    return intake


def read_rows(scratch: Scratch, file: SourceFile, reading: Reading, chunk_bytes: int) -> Iterator[pa.Table]:
    with local_copy(file, reading.credentials, scratch.new_folder()) as path:
        if reading.options.format != "file":
            yield from read_file(
                path,
                file,
                reading.options,
                names=reading.names,
                types=reading.types,
                chunk_bytes=chunk_bytes,
                encoded=True,
            )
            return
        row = store_files(
            scratch.store, [(path, file.name, file.name.rpartition("/")[0] if reading.has_folder_values else file.name)]
        )
        captured = captured_columns(file, reading.options, names=reading.names, types=reading.types)
        if clash := set(captured.column_names) & set(row.column_names):
            raise InputError(f"{{{min(clash)}}} is a column that describes each file: capture under another name")
        yield pa.Table.from_arrays(captured.columns + row.columns, schema=pa.schema([*captured.schema, *row.schema]))


def _placed(tables: list[pa.Table], placement: Placement) -> Placed:
    """Empties `tables`, so that their memory is freed once the rows have been copied."""
    rows = encode_repeats(concatenate(tables, tables[0].schema))
    tables.clear()
    return Placed.of(rows, placement)


def _note_spans(spans: dict[int, Span], placed: Placed) -> None:
    for origin, span in placed.spans_of(ORIGIN).items():
        seen = spans.get(-origin - 1, span)
        spans[-origin - 1] = Span(min(seen.low, span.low), max(seen.high, span.high))
