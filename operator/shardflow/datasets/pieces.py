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


def read_pieces(scratch: Scratch, pieces: Sequence[Piece], schema: pa.Schema) -> pa.Table:
    """The pieces' rows, one piece after the other, with exactly these columns."""
    scratch.count_input(sum(piece.rows for piece in pieces), sum(piece.size for piece in pieces))
    with scratch.timing("reading"):
        return concatenate([_read_piece(scratch, piece, schema) for piece in pieces], schema)


def read_inline(piece: Piece) -> pa.Table:
    return pa.ipc.open_stream(piece.inline).read_all()


def _read_piece(scratch: Scratch, piece: Piece, schema: pa.Schema) -> pa.Table:
    if piece.compute:
        with scratch.timing("computing"):
            return conform(piece.compute(scratch), schema)
    if not piece.key:
        return conform(read_inline(piece), schema)
    wanted = {name.lower() for name in schema.names}
    with pq.ParquetFile(scratch.fetch(piece.key), pre_buffer=False) as file:
        stored = file.schema_arrow.names
        # With no column at all, a table would forget how many rows it has.
        columns = [name for name in stored if name.lower() in wanted] or stored[:1]
        return conform(file.read(columns, use_threads=False), schema)


def concatenate(tables: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables(tables) if tables else pa.Table.from_batches([], schema)
