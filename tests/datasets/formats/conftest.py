from pathlib import Path

import pyarrow as pa
import pytest

from shardflow.api.source import ReadOptions
from shardflow.datasets.formats.reading import must_reread, read_file
from shardflow.datasets.schema import conform, merge_schemas, parse_type
from shardflow.datasets.sources.listing import list_source


def _read_source(uri, names=(), columns=None, chunk_bytes=1 << 26, **options):
    """All rows as one table, by the steps that ingest takes."""
    options = ReadOptions(**options)
    files = list_source(str(uri), {}, options.format)

    def chunks_of(file, types):
        return list(read_file(Path(file.location), file, options, names=names, types=types, chunk_bytes=chunk_bytes))

    declared = {name: parse_type(type) for name, type in (columns or {}).items()}
    found = [chunks_of(file, declared) for file in files]
    schema = merge_schemas((chunk.schema for chunks in found for chunk in chunks), as_text=True)
    for index, file in enumerate(files):
        if any(must_reread(chunk.schema, schema) for chunk in found[index]):
            found[index] = chunks_of(file, dict(zip(schema.names, schema.types, strict=True)))
    return pa.concat_tables(conform(chunk, schema) for chunks in found for chunk in chunks)


@pytest.fixture(scope="session")
def read_source():
    return _read_source


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads files that hold the given contents."""

    def read(*contents, name="data.csv", **settings):
        folder = tmp_path_factory.mktemp("files")
        for number, content in enumerate(contents):
            (folder / str(number)).mkdir()
            (folder / str(number) / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return _read_source(f"{folder}/**", **settings)

    return read
