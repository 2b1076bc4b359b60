"""Between rows and local files, for bodies that want the other."""

from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

import pyarrow as pa

from shardflow.api.source import ReadOptions
from shardflow.datasets.blobs import BLOBS
from shardflow.datasets.formats.reading import must_reread, read_file
from shardflow.datasets.schema import conform, merge_schemas
from shardflow.datasets.sources.listing import SourceFile
from shardflow.store.cache import Scratch


def entry_of(files: pa.Table, is_one_value: bool) -> str:
    """What a body is pointed at, below the folder that `files` are restored to: one value's root, or the folder."""
    return commonpath(files["root"].unique().to_pylist()) if is_one_value and files.num_rows else ""


def parse_stored(scratch: Scratch, files: pa.Table, options: ReadOptions) -> pa.Table:
    named = zip(files["sha256"].to_pylist(), files["path"].to_pylist(), strict=True)
    return parse_files([(scratch.fetch(f"{BLOBS}/{digest}"), name) for digest, name in named], options)


def parse_files(files: Sequence[tuple[Path, str]], options: ReadOptions) -> pa.Table:
    """The rows of each (local file, name) as one table."""

    def read(path: Path, name: str, types: dict[str, pa.DataType]) -> list[pa.Table]:
        file = SourceFile(name=name, location=name, size=path.stat().st_size, fingerprint="", captures={})
        return list(read_file(path, file, options, types=types))

    chunks = [read(path, name, {}) for path, name in files]
    schema = merge_schemas((chunk.schema for of_file in chunks for chunk in of_file), as_text=True)
    types = {column.name: column.type for column in schema if not pa.types.is_null(column.type)}
    tables = [schema.empty_table()]
    for file, of_file in zip(files, chunks, strict=True):
        settled = read(*file, types) if any(must_reread(chunk.schema, schema) for chunk in of_file) else of_file
        tables += [conform(chunk, schema) for chunk in settled]
    return pa.concat_tables(tables)
