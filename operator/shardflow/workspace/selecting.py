"""Reading a workspace's datasets by hand. It needs no engine, so `get` imports none."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from shardflow.api.dataset import folder_of
from shardflow.datasets import table
from shardflow.datasets.ahead import map_ahead
from shardflow.datasets.blobs import holds_files, restore_files, told_apart
from shardflow.datasets.collection import Collection, Piece
from shardflow.datasets.encoding import concatenate, unified
from shardflow.datasets.keys import require_columns
from shardflow.datasets.ordering import sort_by_keys
from shardflow.datasets.pieces import read_pieces
from shardflow.datasets.table import Snapshot
from shardflow.errors import InputError
from shardflow.execution.feeds import Feed, make_filter
from shardflow.store.cache import FileCache, scratch_folder
from shardflow.store.objects import Store
from shardflow.workspace.base import Workspace

SORTED_UP_TO = 512 << 20
"""A larger dataset is read partition by partition, each sorted by key, so that memory stays bounded."""


@dataclass(frozen=True)
class Selection:
    """Rows of one version of a dataset."""

    workspace: Workspace
    snapshot: Snapshot
    schema: pa.Schema
    feeds: Sequence[Feed]
    limit: int | None = None
    sort_by: tuple[str, ...] = ()
    """Orders the rows of all feeds together."""

    def tables(self, encoded: bool = False) -> Iterator[pa.Table]:
        """With `encoded`, text may stay dictionary-encoded."""
        left = self.limit
        with closing(self._in_order(encoded)) as tables:
            for rows in tables:
                yield rows.select(self.schema.names)[:left]
                if left is not None and (left := left - len(rows)) <= 0:
                    return

    def _in_order(self, encoded: bool) -> Generator[pa.Table, None, None]:
        def load(feed: Feed) -> pa.Table:
            with cache.scratch() as scratch:
                return unified(feed.load(scratch, encoded))

        with scratch_folder() as folder:
            cache = FileCache(self.workspace.store, folder)
            tables = map_ahead(load, self.feeds)
            if self.sort_by:
                yield sort_by_keys(concatenate(list(tables), self.schema).unify_dictionaries(), self.sort_by)
            else:
                yield from tables

    def restore(self, target: Path) -> int:
        if not (holds_files(self.schema) and is_of_files(self.workspace.store, self.snapshot)):
            raise InputError(
                f"dataset '{self.snapshot.name}' holds rows, not files: use -o csv, json or parquet with > FILE"
            )
        with scratch_folder() as folder:
            cache, restored = FileCache(self.workspace.store, folder), set[Path]()
            for rows in self.tables():
                with cache.scratch() as scratch:
                    restore_files(scratch, rows, target, restored)
        return len(restored)


def select(
    workspace: Workspace,
    name: str,
    version: int | None = None,
    where: str | None = None,
    columns: Sequence[str] = (),
    limit: int | None = None,
) -> Selection:
    snapshot = table.require(workspace.store, name, version)
    rows: Collection = snapshot.collection()
    if version is not None:
        present = {entry.key for entry in workspace.store.entries(folder_of(name))}
        if not all(piece.key in present for piece in rows.pieces):
            raise InputError(f"version {version} of dataset '{name}' was freed by gc: raise keepVersions to keep more")
    require_columns(snapshot.schema, columns, "column", f"dataset '{name}'")
    wanted = pa.schema(snapshot.schema.field(column) for column in dict.fromkeys(columns) or snapshot.schema.names)
    schema = pa.schema(column for column in snapshot.schema if column in wanted or column.name in rows.keys)
    test = make_filter(where, snapshot.schema, {}) if where else None
    is_sorted_whole = bool(rows.keys) and rows.size <= SORTED_UP_TO
    lots: list[tuple[Piece, ...]]
    if is_sorted_whole:
        lots = [(piece,) for piece in rows.pieces]
    else:
        lots = [partition.pieces for partition in rows.partitions] if rows.keys else rows.batches()
    if test and rows.pieces:
        fitting = {p.key for p, fits in zip(rows.pieces, test.may_match(rows.pieces), strict=True) if fits}
        lots = [tuple(piece for piece in lot if piece.key in fitting) for lot in lots]
    feeds = [Feed(schema, lot, sort_by=rows.keys if len(lot) > 1 else (), where=test) for lot in lots if lot]
    return Selection(workspace, snapshot, wanted, feeds, limit, rows.keys if is_sorted_whole and len(feeds) > 1 else ())


def is_of_files(store: Store, snapshot: Snapshot) -> bool:
    if not holds_files(snapshot.schema):
        return False
    with scratch_folder() as folder, FileCache(store, folder).scratch() as scratch:
        some_rows = read_pieces(scratch, snapshot.collection().pieces[:1], snapshot.schema)
    return holds_files(told_apart(store, snapshot.schema, some_rows))
