"""What a sample file holds, read exactly as an ingest will read it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardflow.api.dataset import DatasetSpec
from shardflow.api.source import ReadOptions
from shardflow.datasets.formats.reading import read_file
from shardflow.datasets.keys import require_columns
from shardflow.datasets.ordering import comparable
from shardflow.datasets.schema import conform, declared_types, merge_schemas
from shardflow.datasets.sources.files import SourceFile
from shardflow.errors import InputError
from shardflow.workspace.scaffold.proposing import propose_keys, propose_measures

_ROWS_JUDGED = 100_000
_CHUNK_BYTES = 16 << 20
_OPTIONS = {
    **{field.alias: f"--{name.replace('_', '-')}" for name, field in ReadOptions.model_fields.items()},
    "columns": "--column NAME=TYPE",
}


@dataclass(frozen=True)
class Sample:
    options: ReadOptions
    schema: pa.Schema
    rows: int
    keys: Sequence[str]
    """Empty if no column can be one."""
    measures: Sequence[str]


def examine(path: Path, reading: Mapping[str, Any], columns: Mapping[str, str], keys: Sequence[str]) -> Sample:
    options, declared = ReadOptions.parse(dict(reading), "options"), declared_types(columns)
    if not path.is_file():
        raise InputError(f"{path} can be read only once: save it as a file first")
    schema = merge_schemas((chunk.schema for chunk in _chunks(path, options, keys, declared)), as_text=True)
    # Only a reading with the final types meets what an ingest would refuse, such as an ambiguous date.
    rows, first = 0, []
    for chunk in _chunks(path, options, keys, dict(zip(schema.names, schema.types, strict=True))):
        if rows < _ROWS_JUDGED:
            first.append(conform(chunk[: _ROWS_JUDGED - rows], schema))
        rows += len(chunk)
    if not rows or not schema.names:
        raise InputError(f"{path} has no rows to learn from: give a sample that has some")
    judged = pa.concat_tables(first)
    require_columns(schema, list(declared), "--column", str(path))
    require_columns(schema, keys, "--key", str(path))
    if keys:
        DatasetSpec.parse({"keys": list(keys)}, "--key")
    for key in keys:
        comparable(key, judged[key])
    if not keys and options.format != "lines":  # lines keep their order only if the file is the key
        keys = propose_keys(judged)
    return Sample(options, schema, rows, keys, propose_measures(schema, keys))


def _chunks(
    path: Path, options: ReadOptions, keys: Sequence[str], types: Mapping[str, pa.DataType]
) -> Iterator[pa.Table]:
    file = SourceFile(str(path), str(path.absolute()), path.stat().st_size, "", {})
    try:
        yield from read_file(path, file, options, names=keys, types=types, chunk_bytes=_CHUNK_BYTES)
    except InputError as error:
        problem = str(error).replace(str(path), "")
        named = [option for field, option in _OPTIONS.items() if re.search(rf"`{field}\b|\b{field}:", problem)]
        raise InputError(str(error) + (f"\nfor init, that is {' or '.join(named)}" if named else "")) from None
