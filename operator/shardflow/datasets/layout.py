"""A dataset's Parquet files. Their names carry what Delta's checkpoints would drop: order, span and size."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardflow.api.dataset import folder_of
from shardflow.datasets.collection import Piece
from shardflow.datasets.encoding import decoded_schema
from shardflow.datasets.pieces import data_size, digest_of, to_parquet
from shardflow.datasets.spans import Span
from shardflow.datasets.tokens import FIRST_POSITION
from shardflow.store.cache import Scratch

ORIGIN = "_origin"
"""Numbers the file or write that a row came from. It is in the Parquet files but not in the table's schema."""

_NAME = re.compile(r"part-(\d+)-([0-9a-f]{16})-([0-9a-f]{16})-(\d+)-([0-9a-f]{32})\.parquet")
_LONGEST_BOUND = 256


@dataclass(frozen=True)
class DataFile:
    sequence: int
    """Orders the files of one span, oldest first."""
    span: Span
    piece: Piece
    stored_size: int
    statistics: str = ""
    """Delta's statistics, for a file that is yet to be committed."""

    @property
    def name(self) -> str:
        return self.piece.key.rpartition("/")[2]


def write_file(scratch: Scratch, dataset: str, sequence: int, span: Span, table: pa.Table) -> DataFile:
    content, metadata = to_parquet(table)
    piece = _named(Piece(digest_of(content), table.num_rows, data_size(table)), dataset, sequence, span)
    scratch.publish(piece.key, content)
    return DataFile(sequence, span, piece, len(content), _statistics(decoded_schema(table.schema), metadata))


def adopt_file(
    scratch: Scratch, dataset: str, sequence: int, span: Span, piece: Piece, schema: pa.Schema
) -> DataFile | None:
    """Makes a Parquet piece a file of the dataset without rewriting it, if it has exactly this schema."""
    path = scratch.fetch(piece.key)
    metadata = pq.read_metadata(path)
    if metadata.schema.to_arrow_schema() != schema:
        return None
    adopted = _named(piece, dataset, sequence, span)
    scratch.store.copy(piece.key, adopted.key)
    return DataFile(sequence, span, adopted, path.stat().st_size, _statistics(schema, metadata))


def _named(piece: Piece, dataset: str, sequence: int, span: Span) -> Piece:
    low, high = (f"{position - FIRST_POSITION:016x}" for position in span)
    return replace(
        piece, key=f"{folder_of(dataset)}/part-{sequence:08}-{low}-{high}-{piece.size}-{piece.digest}.parquet"
    )


def parse_file(dataset: str, action: dict[str, Any]) -> DataFile | None:
    """The file that a Delta add action lists, unless another program wrote it."""
    match = _NAME.fullmatch(action["path"])
    if not match:
        return None
    lowest, highest = action.get("min") or {}, action.get("max") or {}
    bounds = {name: (low, highest[name]) for name, low in lowest.items() if None not in (low, highest.get(name))}
    piece = Piece(match[5], action["num_records"], int(match[4]), f"{folder_of(dataset)}/{match[0]}", bounds=bounds)
    span = Span(int(match[2], 16) + FIRST_POSITION, int(match[3], 16) + FIRST_POSITION)
    return DataFile(int(match[1]), span, piece, action["size_bytes"])


def by_span(files: Iterable[DataFile]) -> dict[Span, tuple[DataFile, ...]]:
    """Spans in ring order, each with its files oldest first. Two files' spans are equal or disjoint."""
    ordered = sorted(files, key=lambda file: (file.span, file.sequence))
    return {span: tuple(group) for span, group in groupby(ordered, lambda file: file.span)}


def _statistics(schema: pa.Schema, metadata: pq.FileMetaData) -> str:
    """Other engines skip files by these bounds, so types that they order differently (floats) get none."""
    found: dict[str, dict[str, Any]] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    for index in range(metadata.num_columns):
        name = metadata.schema.column(index).path
        if name == ORIGIN or name not in schema.names or name != metadata.schema.column(index).name:
            continue
        chunks = [group.column(index).statistics for group in groups]
        if not all(chunk is not None and chunk.has_null_count for chunk in chunks):
            continue
        found["nullCount"][name] = sum(chunk.null_count for chunk in chunks)
        if bounds := _bounds(schema.field(name).type, [chunk for chunk in chunks if chunk.num_values]):
            found["minValues"][name], found["maxValues"][name] = bounds
    return json.dumps({"numRecords": metadata.num_rows, **found})


def _bounds(kind: pa.DataType, chunks: list[pq.Statistics]) -> tuple[Any, Any] | None:
    ordered_alike = (pa.types.is_integer, pa.types.is_string, pa.types.is_date, pa.types.is_timestamp)
    if not chunks or not any(test(kind) for test in ordered_alike) or not all(c.has_min_max for c in chunks):
        return None
    try:
        low, high = min(chunk.min for chunk in chunks), max(chunk.max for chunk in chunks)
        if isinstance(low, datetime):  # Delta keeps milliseconds, so round outwards
            return _timestamp(low), _timestamp(high + timedelta(microseconds=999))
    except (OverflowError, ValueError):  # a year that Python cannot hold
        return None
    if isinstance(low, date):
        return low.isoformat(), high.isoformat()
    return None if isinstance(low, str) and max(len(low), len(high)) > _LONGEST_BOUND else (low, high)


def _timestamp(moment: datetime) -> str:
    if moment.tzinfo is None:
        return moment.isoformat(timespec="milliseconds")
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
