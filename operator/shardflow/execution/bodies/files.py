"""Between rows and local files, for bodies that want the other."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from os.path import commonpath, dirname
from pathlib import Path

import numpy as np
import pyarrow as pa

from shardflow.api.source import ReadOptions
from shardflow.datasets.blobs import BLOBS
from shardflow.datasets.ordering import run_starts
from shardflow.datasets.schema import conform, merge_schemas
from shardflow.datasets.sources.listing import SourceFile
from shardflow.errors import InputError
from shardflow.execution.bodies.returns import with_keys
from shardflow.store.cache import Scratch


def entry_of(files: pa.Table, is_one_value: bool) -> str:
    """What a body is pointed at, below the folder that `files` are restored to: one value's root, or the folder."""
    if not is_one_value or not files.num_rows:
        return ""
    entry: str = commonpath(files["root"].unique().to_pylist())
    return dirname(entry) if files.num_rows > 1 and entry in files["path"].to_pylist() else entry


def parse_stored(scratch: Scratch, files: pa.Table, options: ReadOptions, keys: Sequence[str] = ()) -> pa.Table:
    """The rows in stored files that are sorted by `keys`. Each key's files are typed alone, and gain its columns."""
    paths = (scratch.fetch(f"{BLOBS}/{digest}") for digest in files["sha256"].to_pylist())
    local = list(zip(paths, files["path"].to_pylist(), strict=True))
    tables = [files.select(keys).slice(0, 0)]
    for first, end in pairwise(run_starts(files, keys).tolist()):
        try:
            rows = parse_files(local[first:end], options)
        except InputError as error:
            raise InputError(f"{error}; or set `format: file` on the input to get the list of files") from None
        tables.append(with_keys(rows, files.select(keys).take(np.full(rows.num_rows, first))) if keys else rows)
    schema = merge_schemas(table.schema for table in tables)
    return pa.concat_tables(conform(table, schema) for table in tables)


def parse_files(
    files: Sequence[tuple[Path, str]], options: ReadOptions, known: Mapping[str, pa.DataType] | None = None
) -> pa.Table:
    """The rows of each (local file, name) as one table. Columns in `known` are read as those types."""
    from shardflow.datasets.formats.reading import must_reread, read_file

    def read(path: Path, name: str, types: dict[str, pa.DataType]) -> list[pa.Table]:
        file = SourceFile(name=name, location=name, size=path.stat().st_size, fingerprint="", captures={})
        return list(read_file(path, file, options, types=types))

    chunks = [read(path, name, dict(known or {})) for path, name in files]
    schema = merge_schemas((chunk.schema for of_file in chunks for chunk in of_file), as_text=True)
    types = {column.name: column.type for column in schema if not pa.types.is_null(column.type)}
    tables = [schema.empty_table()]
    for file, of_file in zip(files, chunks, strict=True):
        settled = read(*file, types) if any(must_reread(chunk.schema, schema) for chunk in of_file) else of_file
        tables += [conform(chunk, schema) for chunk in settled]
    return pa.concat_tables(tables)
