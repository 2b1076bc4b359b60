"""Reading and writing a workspace's datasets by hand."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardflow.api.base import check_resource_name
from shardflow.api.dataset import DatasetSpec, folder_of
from shardflow.api.source import ReadOptions
from shardflow.api.workflow import WriteMode
from shardflow.datasets import table
from shardflow.datasets.blobs import holds_files, restore_files, told_apart
from shardflow.datasets.collection import Collection
from shardflow.datasets.compaction import compact
from shardflow.datasets.formats.reading import format_of
from shardflow.datasets.ingest import put_files
from shardflow.datasets.intake import Reading
from shardflow.datasets.keys import require_columns
from shardflow.datasets.pieces import read_pieces
from shardflow.datasets.schema import declared_types
from shardflow.datasets.sources.listing import SourceFile, list_source
from shardflow.datasets.sources.template import escape
from shardflow.datasets.table import Snapshot, State
from shardflow.datasets.writing import Writer, layout_of
from shardflow.errors import InputError
from shardflow.execution.feeds import Feed, make_filter
from shardflow.execution.garbage import find_garbage
from shardflow.execution.local import with_runner
from shardflow.execution.outputs import rows_matching
from shardflow.execution.retention import prune_all
from shardflow.store.cache import FileCache, scratch_folder
from shardflow.store.objects import Entry, Store
from shardflow.workspace.base import Workspace

_READ_AHEAD = 2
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

    def tables(self) -> Iterator[pa.Table]:
        left = self.limit
        with closing(self._partitions()) as partitions:
            for rows in partitions:
                yield rows[:left]
                if left is not None and (left := left - len(rows)) <= 0:
                    return

    def _partitions(self) -> Generator[pa.Table, None, None]:
        """In order. The next few are read while the caller works on one."""

        def load(feed: Feed) -> pa.Table:
            with cache.scratch() as scratch:
                return feed.load(scratch).select(self.schema.names)

        with scratch_folder() as folder, ThreadPoolExecutor(_READ_AHEAD) as readers:
            cache = FileCache(self.workspace.store, folder)
            coming: deque[Future[pa.Table]] = deque()
            for feed in self.feeds:
                coming.append(readers.submit(load, feed))
                if len(coming) > _READ_AHEAD:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()

    def restore(self, target: Path) -> int:
        if not (holds_files(self.schema) and _is_of_files(self.workspace.store, self.snapshot)):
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
    if not rows.keys:
        lots = rows.batches()
    else:
        lots = [rows.pieces] if rows.size <= SORTED_UP_TO else [partition.pieces for partition in rows.partitions]
    if test:
        lots = [
            tuple(piece for piece, fits in zip(lot, test.may_match(lot), strict=True) if fits) for lot in lots if lot
        ]
    feeds = [Feed(schema, lot, sort_by=rows.keys if len(lot) > 1 else (), where=test) for lot in lots if lot]
    return Selection(workspace, snapshot, wanted, feeds, limit)


@dataclass(frozen=True)
class Put:
    dataset: str
    mode: WriteMode = "append"
    where: str | None = None
    keys: Sequence[str] = ()
    options: Mapping[str, Any] | None = None
    constants: Mapping[str, str] | None = None
    """Columns to add to every row."""
    again: bool = False


def put(workspace: Workspace, request: Put, paths: Sequence[Path]) -> tuple[Snapshot | None, list[SourceFile]]:
    """Returns the new version, and the files skipped because they had been put before."""
    try:
        check_resource_name(request.dataset)
    except ValueError as error:
        raise InputError(f"the dataset comes first, and {error}") from None
    if (request.mode == "replaceWhere") != (request.where is not None):
        raise InputError("mode replaceWhere and a where condition go together: give both or neither")
    store, spec = workspace.store, workspace.dataset(request.dataset)
    base = table.load(store, request.dataset)
    inherited = spec.source.model_dump(include=set(ReadOptions.model_fields)) if spec and spec.source else {}
    if inherited.get("format") != "file" and all(format_of(path.name) for path in paths):
        inherited.pop("format", None)  # the file's own extension says more than the source's format
    inherited |= {"format": "file"} if base and _is_of_files(store, base) else {}
    options = ReadOptions.parse(inherited | dict(request.options or {}), "options")
    files = [file for path in paths for file in _listed(path, options, request.constants or {})]
    drop = rows_matching(request.where, base, {})
    reading = Reading(
        options, _layout(request, spec, base), declared_types(spec.columns) if spec else {}, {}, drop.rows
    )
    written = with_runner(
        store,
        lambda runner: put_files(
            Writer(store, runner, request.dataset, "put"), files, reading, request.mode, drop, request.again
        ),
    )
    workspace.dataset_changed(request.dataset)
    return written


def _is_of_files(store: Store, snapshot: Snapshot) -> bool:
    if not holds_files(snapshot.schema):
        return False
    with scratch_folder() as folder, FileCache(store, folder).scratch() as scratch:
        some_rows = read_pieces(scratch, snapshot.collection().pieces[:1], snapshot.schema)
    return holds_files(told_apart(store, snapshot.schema, some_rows))


def _listed(path: Path, options: ReadOptions, constants: Mapping[str, str]) -> list[SourceFile]:
    """A path that does not exist may be a template, with captures and globs."""
    template = Path(escape(str(Path.cwd())), escape(str(path)) if path.exists() else path)
    files = list_source(str(template), {}, options.format)
    return [replace(file, captures={**file.captures, **constants}) for file in files]


def _layout(request: Put, spec: DatasetSpec | None, base: Snapshot | None) -> State:
    name = request.dataset
    if spec and request.keys and list(request.keys) != spec.keys:
        raise InputError(
            f"dataset '{name}' is defined with keys {spec.keys}: leave out the keys, or change its manifest"
        )
    if base and not spec and tuple(request.keys) in ((), base.state.keys):
        return base.state
    if not spec and not request.keys:
        raise InputError(
            f"dataset '{name}' is not defined: run its manifest first, or give its keys (--keys, or keys= in Python)"
        )
    return layout_of(spec or DatasetSpec.parse({"keys": list(request.keys)}, f"dataset '{name}'"))


def compact_dataset(workspace: Workspace, name: str) -> Snapshot:
    before = table.require(workspace.store, name)
    return (
        with_runner(workspace.store, lambda runner: compact(Writer(workspace.store, runner, name, "compact"))) or before
    )


def collect_garbage(workspace: Workspace, keep: int | None, grace: timedelta, dry_run: bool) -> list[Entry]:
    store = workspace.store
    default: int = DatasetSpec.model_fields["keep_versions"].default
    specs = {name: None if keep else workspace.dataset(name) for name in table.dataset_names(store)}
    counts = defaultdict(lambda: keep or default, {name: spec.keep_versions for name, spec in specs.items() if spec})
    if not dry_run:
        prune_all(store)
    with scratch_folder() as folder:
        garbage = find_garbage(FileCache(store, folder), counts, grace)
    if not dry_run:
        store.delete(entry.key for entry in garbage)
    return garbage
