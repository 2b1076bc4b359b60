"""Parquet files in pieces of bounded size."""

import sys
from collections.abc import Container, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardflow.datasets.encoding import FEWEST_ROWS, decoded_bytes
from shardflow.datasets.formats.text import open_bytes
from shardflow.errors import InputError

_PROBE_ROWS = 64
_MOST_BATCH_ROWS = 1 << 17
# Arrow misreads a dictionary that lists a value twice if it is asked to keep it. These build theirs by hashing.
_UNIQUE_DICTIONARIES = ("parquet-cpp", "parquet-mr", "parquet-rs", "DuckDB")
_ENCODED_BYTES = 4  # text stored in full takes more than this for each length alone


def read_parquet(path: Path, chunk_bytes: int, encoded: bool) -> Iterator[pa.Table]:
    """At least one table, in the file's own types. With `encoded`, text that repeats stays dictionary-encoded."""
    with open_bytes(path) as stream:
        if not stream.seekable():
            raise InputError("a Parquet file is compressed inside already: unpack this one first")
        # Nanoseconds since 1970 end in 2262, and Spark and Hive tables are full of 9999-12-31.
        opened = partial(
            pq.ParquetFile,
            stream,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",
        )
        file = opened()
        _require_whole_microseconds(file, stream)
        batch_rows = _batch_rows(file, chunk_bytes)
        if encoded and min(batch_rows, file.metadata.num_rows) >= FEWEST_ROWS:
            text = [c.name for c in file.schema_arrow if c.type in (pa.string(), pa.large_string(), pa.string_view())]
            file = opened(metadata=file.metadata, read_dictionary=repeating_text(file.metadata, text, batch_rows))
        batches, size, yielded = [], 0, False
        for batch in file.iter_batches(batch_rows, use_threads=False):
            batch.validate(full=True)  # Arrow does not check that strings are UTF-8
            batches.append(batch)
            size += decoded_bytes(batch)
            if size >= chunk_bytes:
                yield pa.Table.from_batches(batches)
                batches, size, yielded = [], 0, True
        if batches or not yielded:
            yield pa.Table.from_batches(batches, None if batches else file.schema_arrow)


def repeating_text(metadata: pq.FileMetaData, text: Container[str], batch_rows: int = sys.maxsize) -> list[str]:
    """Those `text` columns that are stored throughout with a dictionary small enough to give to every batch."""

    def repeats(chunk: pq.ColumnChunkMetaData) -> bool:
        return bool(
            chunk.has_dictionary_page
            and not any(encoding.startswith("DELTA") for encoding in chunk.encodings)
            and chunk.total_uncompressed_size < _ENCODED_BYTES * max(chunk.num_values, FEWEST_ROWS)
            and chunk.data_page_offset - chunk.dictionary_page_offset < _ENCODED_BYTES * batch_rows
        )

    if not (metadata.created_by or "").startswith(_UNIQUE_DICTIONARIES):
        return []
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    columns = enumerate(metadata.schema)
    return [
        c.path
        for n, c in columns
        if c.path in text and c.name == c.path and all(repeats(group.column(n)) for group in groups)
    ]


def _batch_rows(file: pq.ParquetFile, chunk_bytes: int) -> int:
    """Encoded sizes understate repeated values, and the first rows understate later ones: go by the larger."""
    metadata = file.metadata
    if metadata.num_rows <= _PROBE_ROWS:
        return _PROBE_ROWS
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    encoded = max(group.total_byte_size / max(group.num_rows, 1) for group in groups)
    decoded = next(file.iter_batches(_PROBE_ROWS, use_threads=False)).nbytes / _PROBE_ROWS
    return int(min(_MOST_BATCH_ROWS, 1 + chunk_bytes / 8 / max(encoded, decoded, 1)))


def _require_whole_microseconds(file: pq.ParquetFile, stream: pa.NativeFile) -> None:
    """Arrow drops the nanoseconds of an INT96 timestamp without a word when it reads one as microseconds."""
    for column in file.schema:
        if column.physical_type == "INT96":
            finer = pq.ParquetFile(stream, metadata=file.metadata, buffer_size=1 << 20, pre_buffer=False)
            readings = (each.iter_batches(columns=[column.path], use_threads=False) for each in (file, finer))
            for coarse, fine in zip(*readings, strict=True):
                if not pc.multiply(_ticks(coarse.column(0)), 1000).equals(_ticks(fine.column(0))):  # both wrap alike
                    raise InputError(
                        f"column '{column.path}' has INT96 timestamps with nanoseconds, which a Delta table cannot "
                        "hold: write the file again with microseconds"
                    )


def _ticks(values: pa.Array) -> pa.Array:
    while pa.types.is_nested(values.type):
        values = values.flatten()[-1] if pa.types.is_struct(values.type) else values.values
    return values.cast(pa.int64())
