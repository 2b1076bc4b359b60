"""Turning tables into pieces and back."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardflow.datasets.blobs import holds_files
from shardflow.datasets.collection import Piece
from shardflow.datasets.encoding import (
    ENCODED_TEXT,
    concatenate,
    decoded_bytes,
    decoded_schema,
    encoded_columns,
    unified,
    with_column,
    without_unused,
)
from shardflow.datasets.formats.parquet import repeating_text
from shardflow.datasets.schema import conform, decoded
from shardflow.store.cache import Scratch

INLINE_BYTES = 32 << 10
_ROWS_PER_GROUP = 256 << 10
_ROWS_SAMPLED = 32_768
_LONG_RUN = 32  # compression does as well as a dictionary on values that each come in one shorter run
_PAGE_BYTES = 1 << 20
_MOST_ROWS_PER_PAGE = 64 << 10


def digest_of(*content: bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for part in content:
        digest.update(part)
    return digest.hexdigest()[:32]


def data_size(table: pa.Table) -> int:
    """The bytes that work on these rows has to handle."""
    files = pc.sum(table["size"]).as_py() or 0 if holds_files(decoded_schema(table.schema)) else 0
    return max(decoded_bytes(table), int(table.num_rows)) + files


def to_arrow_stream(table: pa.Table, compresses: bool = False) -> memoryview:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4" if compresses else None, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def to_parquet(table: pa.Table) -> tuple[memoryview, pq.FileMetaData]:
    sink = pa.BufferOutputStream()
    written: list[pq.FileMetaData] = []
    write_parquet(table, (), sink, written)
    return memoryview(sink.getvalue()).cast("B"), written[0]


def write_parquet(
    table: pa.Table,
    more: Iterable[pa.Table],
    sink: pa.NativeFile | IO[bytes],
    written: list[pq.FileMetaData] | None = None,
) -> None:
    """Encoded text is written as it is, and reads back as plain text. The first table sets how `more` are stored.

    `written` gets the footer. Arrow's collecting it would hide the error of a sink that fails.
    """
    schema = table.schema
    rows_per_page = _PAGE_BYTES * table.num_rows // (1 + max((column.nbytes for column in table.columns), default=0))
    with pq.ParquetWriter(
        sink,
        schema,
        compression="snappy",
        use_dictionary=[name for name in table.column_names if _repeats(table[name])],
        write_batch_size=min(max(rows_per_page, 1), _MOST_ROWS_PER_PAGE),
        max_rows_per_page=_MOST_ROWS_PER_PAGE,
        store_schema=False,
        metadata_collector=written,
    ) as writer:
        for rows in map(unified, chain([table], (t if t.schema == schema else t.cast(schema) for t in more))):
            for first in range(0, rows.num_rows, _ROWS_PER_GROUP):
                group = rows.slice(first, _ROWS_PER_GROUP)
                for index in encoded_columns(schema):
                    group = with_column(group, index, without_unused(group[index].chunk(0)))
                writer.write_table(group)
        writer.add_key_value_metadata({"ARROW:schema": b64encode(decoded_schema(schema).serialize())})


def _repeats(column: pa.ChunkedArray) -> bool:
    """Building a dictionary for values that do not repeat is the slowest part of writing Parquet."""
    if column.type in (pa.string(), ENCODED_TEXT):
        return True
    if not pa.types.is_primitive(column.type) or column.type in (pa.null(), pa.float16()):
        return False
    sample = column[:_ROWS_SAMPLED]
    distinct, runs = len(sample.unique()), 1 + (pc.sum(pc.not_equal(sample[1:], sample[:-1])).as_py() or 0)
    return distinct * 2 <= runs + sample.null_count or distinct * _LONG_RUN <= len(sample)


def write_piece(scratch: Scratch, folder: str, table: pa.Table) -> Piece:
    is_small = decoded_bytes(table) <= INLINE_BYTES
    if is_small or any(map(_parquet_lacks, table.schema.types)):
        table = decoded(table)
        content, ending = to_arrow_stream(table.combine_chunks()), ".arrows"
    else:
        content, ending = to_parquet(table)[0], ".parquet"
    digest = digest_of(content)
    if is_small:
        return Piece(digest, table.num_rows, data_size(table), inline=bytes(content))
    scratch.publish(key := f"{folder}/{digest}{ending}", content)
    return Piece(digest, table.num_rows, data_size(table), key)


def _parquet_lacks(kind: pa.DataType) -> bool:
    """It would hold durations, but as bare integers, which is how DuckDB would read them."""
    is_span = pa.types.is_duration(kind) or pa.types.is_interval(kind)
    parts = (kind.field(n).type for n in range(kind.num_fields))
    return is_span or pa.types.is_union(kind) or kind == pa.struct([]) or any(map(_parquet_lacks, parts))


def read_pieces(scratch: Scratch, pieces: Sequence[Piece], schema: pa.Schema, encoded: bool = False) -> pa.Table:
    """The pieces' rows, one piece after the other, with exactly these columns.

    With `encoded`, text that repeats may stay dictionary-encoded, which is many times faster to read and compare.
    """
    scratch.count_input(sum(piece.rows for piece in pieces), sum(piece.size for piece in pieces))
    with scratch.timing("reading"):
        return concatenate([_read_piece(scratch, piece, schema, encoded) for piece in pieces], schema)


def read_inline(piece: Piece) -> pa.Table:
    return pa.ipc.open_stream(piece.inline).read_all()


def _read_piece(scratch: Scratch, piece: Piece, schema: pa.Schema, encoded: bool) -> pa.Table:
    if piece.compute:
        with scratch.timing("computing"):
            return conform(piece.compute(scratch), schema)
    if not piece.key:
        return conform(read_inline(piece), schema)
    path = scratch.fetch(piece.key)
    if not piece.is_parquet:
        return conform(pa.ipc.open_stream(path.read_bytes()).read_all(), schema)
    wanted = {name.lower() for name in schema.names}
    metadata = pq.read_metadata(path)
    text = repeating_text(metadata, [c.name for c in schema if c.type == pa.string()]) if encoded else []
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=text, pre_buffer=False) as file:
        stored = file.schema_arrow.names
        # With no column at all, a table would forget how many rows it has.
        rows = file.read([name for name in stored if name.lower() in wanted] or stored[:1], use_threads=False)
    return conform(rows, schema, encoded)
