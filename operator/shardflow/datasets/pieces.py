"""Turning tables into pieces and back."""

import hashlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardflow.datasets.blobs import holds_files
from shardflow.datasets.collection import Piece
from shardflow.datasets.schema import conform
from shardflow.store.cache import Scratch

INLINE_BYTES = 32 << 10
_ROWS_PER_GROUP = 256 << 10
_ROWS_SAMPLED = 32_768
_ENCODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_ENCODED_BYTES = 4  # text stored in full takes more than this for each length alone


def digest_of(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def data_size(table: pa.Table) -> int:
    """The bytes that work on these rows has to handle."""
    files = pc.sum(table["size"]).as_py() or 0 if holds_files(table.schema) else 0
    return max(int(table.nbytes), int(table.num_rows)) + files


def to_parquet(table: pa.Table) -> tuple[memoryview, pq.FileMetaData]:
    sink = pa.BufferOutputStream()
    written: list[pq.FileMetaData] = []
    pq.write_table(
        table,
        sink,
        row_group_size=_ROWS_PER_GROUP,
        compression="snappy",
        use_dictionary=[name for name in table.column_names if _repeats(table[name])],
        metadata_collector=written,
    )
    return memoryview(sink.getvalue()).cast("B"), written[0]


def _repeats(column: pa.ChunkedArray) -> bool:
    """Building a dictionary for values that do not repeat is the slowest part of writing Parquet."""
    if pa.types.is_string(column.type):
        return True
    if not pa.types.is_primitive(column.type) or column.type in (pa.null(), pa.float16()):
        return False
    sample = column[:_ROWS_SAMPLED]
    return len(sample.unique()) * 2 <= len(sample)


def write_piece(scratch: Scratch, folder: str, table: pa.Table) -> Piece:
    if table.nbytes <= INLINE_BYTES:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table.combine_chunks())
        inline = sink.getvalue().to_pybytes()
        return Piece(digest_of(inline), table.num_rows, data_size(table), inline=inline)
    content, _ = to_parquet(table)
    digest = digest_of(content)
    scratch.publish(f"{folder}/{digest}.parquet", content)
    return Piece(digest, table.num_rows, data_size(table), f"{folder}/{digest}.parquet")


def read_pieces(scratch: Scratch, pieces: Sequence[Piece], schema: pa.Schema, encoded: bool = False) -> pa.Table:
    """The pieces' rows, one piece after the other, with exactly these columns.

    With `encoded`, text that repeats may stay dictionary-encoded, which is many times faster to read and compare.
    """
    scratch.count_input(sum(piece.rows for piece in pieces), sum(piece.size for piece in pieces))
    with scratch.timing("reading"):
        tables = [_read_piece(scratch, piece, schema, encoded) for piece in pieces]
        if any(table.schema != tables[0].schema for table in tables):
            tables = [conform(table, schema) for table in tables]
        return concatenate(tables, schema)


def read_inline(piece: Piece) -> pa.Table:
    return pa.ipc.open_stream(piece.inline).read_all()


def _read_piece(scratch: Scratch, piece: Piece, schema: pa.Schema, encoded: bool) -> pa.Table:
    if piece.compute:
        with scratch.timing("computing"):
            return conform(piece.compute(scratch), schema)
    if not piece.key:
        return conform(read_inline(piece), schema)
    wanted = {name.lower() for name in schema.names}
    path = scratch.fetch(piece.key)
    metadata = pq.read_metadata(path)
    text = _repeating_text(metadata, schema) if encoded and piece.rows else []
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=text, pre_buffer=False) as file:
        stored = file.schema_arrow.names
        # With no column at all, a table would forget how many rows it has.
        rows = file.read([name for name in stored if name.lower() in wanted] or stored[:1], use_threads=False)
    kept = [column for column in rows.schema if column.name in text and column.type == _ENCODED_TEXT]
    return conform(rows, pa.schema(({c.name: c for c in schema} | {c.name: c for c in kept}).values()))


def _repeating_text(metadata: pq.FileMetaData, schema: pa.Schema) -> list[str]:
    group = metadata.row_group(0)
    chunks = (group.column(n) for n in range(metadata.num_columns))
    text = {column.name for column in schema if column.type == pa.string()}
    return [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.path_in_schema in text and chunk.total_uncompressed_size < _ENCODED_BYTES * chunk.num_values
    ]


def concatenate(tables: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables(tables) if tables else pa.Table.from_batches([], schema)
