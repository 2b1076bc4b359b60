"""One worker's part of a write: merging the new rows of a span with the files already there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardflow.datasets.encoding import concatenate, decoded_schema, unified
from shardflow.datasets.keys import describe_key
from shardflow.datasets.layout import ORIGIN, DataFile, write_file
from shardflow.datasets.ordering import run_starts, sort_by_keys
from shardflow.datasets.pieces import data_size, read_pieces
from shardflow.datasets.placing import Placed
from shardflow.datasets.schema import conform, decoded, delta_schema
from shardflow.datasets.shuffle import Share, gather
from shardflow.datasets.spans import SLACK, Span
from shardflow.datasets.table import State
from shardflow.errors import InputError
from shardflow.store.cache import Scratch

MOST_FILES_PER_PARTITION = 8

RowTest = Callable[[pa.Table], pa.BooleanArray]


@dataclass(frozen=True)
class Target:
    """What every span of one write shares."""

    dataset: str
    sequence: int
    state: State
    schema: pa.Schema
    origins: Sequence[int] = ()
    """The origin of the nth new file. Spills call it -(n + 1): numbers are settled only by the commit's base."""
    source_keys: tuple[str, ...] = ()
    """The keys that new rows had before, which order those that now share a key."""
    origins_before: int = 0
    """New rows with an origin up to this one are a changed file's, and belong among the stored rows, not after them."""

    @property
    def file_schema(self) -> pa.Schema:
        return self.schema.append(pa.field(ORIGIN, pa.int64()))


@dataclass(frozen=True)
class Merge:
    span: Span
    old: tuple[DataFile, ...] = ()
    """May cover more than the span, when it is one cut of theirs."""
    shares: tuple[Share, ...] = ()
    dropped_origins: tuple[int, ...] = ()
    dropped_rows: RowTest | None = None


def merge(target: Target, work: Merge, scratch: Scratch) -> tuple[list[DataFile], Sequence[DataFile]]:
    """Writes the span's new files. Returns them, and the old files they replace."""
    state = target.state
    gathered = gather(scratch, work.shares, target.file_schema, encoded=True)
    restaged, new = _split_by_origin(gathered, target.origins)
    is_cut = any(file.span != work.span for file in work.old)
    drops = bool(work.dropped_origins or work.dropped_rows)
    size = data_size(gathered)
    fits = work.span.low == work.span.high or size + _size(work.old) <= state.partition_size * SLACK
    comes_earlier = bool(new.num_rows) and pc.min(new[ORIGIN]).as_py() <= target.origins_before
    rewrites = is_cut or drops or comes_earlier or not fits or state.scalar is not None
    if not (is_cut or drops or gathered.num_rows):
        return [], ()
    old = work.old if rewrites else tail_to_compact(work.old, size, state.partition_size)
    stored = read_stored(scratch, old, target.file_schema, state.untyped)
    kept = _surviving(concatenate([stored, restaged], target.file_schema), work)
    if not (is_cut or gathered.num_rows) and kept.num_rows == sum(file.piece.rows for file in old):
        return [], ()
    if is_cut and kept.num_rows:
        kept = Placed.of(kept, state.placement).within(work.span)
    rows = concatenate([kept, sort_by_keys(new, target.source_keys)], target.file_schema)
    return write_span(scratch, target, work.span, rows, may_cut=rewrites), old


def tail_to_compact(files: Sequence[DataFile], new_size: int, partition_size: int) -> Sequence[DataFile]:
    """The newest files to merge with new rows. Merging like sizes keeps an append's average cost logarithmic."""
    if len(files) < MOST_FILES_PER_PARTITION:
        return ()
    first, size = len(files), new_size
    while first and size + (older := files[first - 1].piece.size) <= partition_size * SLACK:
        if first < len(files) and older > 2 * size:
            break
        first, size = first - 1, size + older
    return files[first:]


def write_span(scratch: Scratch, target: Target, span: Span, rows: pa.Table, may_cut: bool) -> list[DataFile]:
    state = target.state
    rows = unified(rows)
    parts: Iterable[tuple[Span, pa.Table]] = [(span, rows)]
    if may_cut and data_size(rows) > state.partition_size * SLACK:
        parts = Placed.of(rows, state.placement).cut(span, state.partition_size)
    files = []
    for part, table in parts:
        if table.num_rows:
            table = unified(sort_by_keys(unified(table), (*state.keys, ORIGIN)))
            _require_single_values(table, target)
            stored = conform(table, delta_schema(decoded_schema(table.schema)), encoded=True)
            files.append(write_file(scratch, target.dataset, target.sequence, part, stored))
    return files


def read_stored(scratch: Scratch, files: Sequence[DataFile], schema: pa.Schema, untyped: Sequence[str]) -> pa.Table:
    """Stored rows as `schema`, with text perhaps encoded. An untyped column holds nothing, whatever its stored type."""
    typed = pa.schema(column for column in schema if column.name not in untyped)
    rows = conform(read_pieces(scratch, [file.piece for file in files], typed, encoded=True), schema, encoded=True)
    return with_origin(rows, rows[ORIGIN].fill_null(0))


def with_origin(rows: pa.Table, origin: int | pa.ChunkedArray) -> pa.Table:
    column = pa.repeat(pa.scalar(origin, pa.int64()), rows.num_rows) if isinstance(origin, int) else origin
    return rows.select([name for name in rows.column_names if name != ORIGIN]).append_column(ORIGIN, column)


def _surviving(rows: pa.Table, work: Merge) -> pa.Table:
    if work.dropped_origins:
        rows = rows.filter(np.isin(np.asarray(rows[ORIGIN]), work.dropped_origins, invert=True))
    return rows.filter(pc.invert(work.dropped_rows(decoded(rows)))) if work.dropped_rows and rows.num_rows else rows


def _split_by_origin(rows: pa.Table, origins: Sequence[int]) -> tuple[pa.Table, pa.Table]:
    """Stored rows that went round again, whose spills come first; then the new rows, with their origins settled."""
    numbers = np.asarray(rows[ORIGIN])
    first_new = int(np.count_nonzero(numbers >= 0))
    settled = np.array(origins[::-1], np.int64).take(numbers[first_new:])
    return rows[:first_new], with_origin(rows[first_new:], pa.chunked_array([settled]))


def _require_single_values(rows: pa.Table, target: Target) -> None:
    if target.state.scalar is None:
        return
    starts = run_starts(rows, target.state.keys)
    for repeated in starts[:-1][np.diff(starts) > 1][:1]:
        raise InputError(
            f"dataset '{target.dataset}' holds one '{target.state.scalar}' per key, but key "
            f"{describe_key(rows, target.state.keys, int(repeated))} has several: remove the repeats, or `scalar`"
        )


def _size(files: Sequence[DataFile]) -> int:
    return sum(file.piece.size for file in files)


def require_matching(rows: pa.Table, test: RowTest | None, owner: str) -> None:
    """Rows outside a replaceWhere condition would pile up, since writing them again would not replace them."""
    if test and rows.num_rows and (strays := rows.filter(pc.invert(test(decoded(rows))))).num_rows:
        raise InputError(
            f"{owner} has rows that do not meet the replaceWhere condition, such as "
            f"{describe_key(strays, strays.column_names[:6], 0)}: filter them out, or widen the condition"
        )
