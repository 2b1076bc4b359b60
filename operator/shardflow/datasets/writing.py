"""Turning new rows into a commit: which spans to merge, and starting over when another writer gets there first."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

import pyarrow as pa

from shardflow.api.dataset import DatasetSpec
from shardflow.api.quantities import size_in_bytes
from shardflow.datasets import table
from shardflow.datasets.layout import DataFile, by_span
from shardflow.datasets.merging import Merge, RowTest, Target, merge, read_stored
from shardflow.datasets.relay import BLOCKS, relayed
from shardflow.datasets.schema import delta_schema
from shardflow.datasets.shuffle import Share, Spill, blocks_for, gather, histogram, scatter, shares_of
from shardflow.datasets.spans import Span, cut, with_gaps
from shardflow.datasets.table import Commit, Conflict, Snapshot, State
from shardflow.errors import InputError, StoreError
from shardflow.store.cache import Scratch
from shardflow.store.objects import Store

STAGING = "staging"
_MOST_CONFLICTS = 200

T = TypeVar("T")


class Runner(Protocol):
    """Runs jobs wherever there is room: threads on a laptop, worker pods on a cluster."""

    async def map(self, jobs: Sequence[Callable[[Scratch], T]], size: int, partition_size: int) -> list[T]:
        """`size` is the bytes that the jobs handle together, by which workers are provided."""


@dataclass(frozen=True)
class Writer:
    """One write to one dataset."""

    store: Store
    runner: Runner
    dataset: str
    identity: str
    """`source`, `put` or `workflow/NAME`."""
    run: str | None = None
    staging: str = field(default_factory=lambda: f"{STAGING}/{secrets.token_hex(8)}")

    def next_state(self, base: Snapshot | None, layout: State, schema: pa.Schema, operation: str) -> State:
        """The state after `operation`. Only `replace` forgets what came before."""
        old = base.state if base else layout
        keeps = base is not None and operation != "replace"
        if keeps and old.keys != layout.keys:
            raise InputError(
                f"dataset '{self.dataset}' is stored with keys {list(old.keys)}, not {list(layout.keys)}: "
                "restore them, replace all its rows, or use a new dataset"
            )
        changes = {
            "untyped": tuple(column.name for column in schema if pa.types.is_null(column.type)),
            "origins": old.origins,
            "ledger": old.ledger,  # even after a replace, or the source's files would be added again
            "epoch": old.epoch + (not keeps),
            "writers": tuple(sorted({self.identity, *(old.writers if keeps else ())})),
            "writer": self.identity,
            "operation": operation,
            "run": self.run,
        }
        return layout.model_copy(update=changes)

    async def update(
        self,
        build: Callable[[Snapshot | None], Awaitable[Commit | None]],
        built: tuple[Snapshot | None, Commit | None] | None = None,
    ) -> Snapshot | None:
        """Commits what `build` makes of the newest version, trying first what it has `built`. Returns the result."""
        for conflicts in range(_MOST_CONFLICTS):
            if built and not conflicts:
                base, change = built
            else:
                base = await asyncio.to_thread(table.load, self.store, self.dataset)
                try:
                    change = await build(base)
                except FileNotFoundError:
                    newest = await asyncio.to_thread(table.load, self.store, self.dataset)
                    if base and newest and newest.version != base.version:
                        continue  # the files of `base` were replaced and freed meanwhile
                    raise
            if change is None:
                return base
            try:
                await asyncio.to_thread(table.commit, self.store, self.dataset, base, change)
            except Conflict:
                await asyncio.sleep(random.uniform(0, min(0.02 * conflicts, 1)))
            else:
                return await asyncio.to_thread(table.load, self.store, self.dataset)
        raise StoreError(f"dataset '{self.dataset}' kept changing under this write: use fewer writers at once")

    @asynccontextmanager
    async def cleaning_up(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await asyncio.to_thread(self.store.delete_under, self.staging)


@dataclass(frozen=True)
class Drop:
    """Stored rows that a write removes."""

    origins: Mapping[int, Span] = field(default_factory=dict)
    """The rows of these origins, which lie in these spans."""
    rows: RowTest | None = None
    may_hold_rows: Callable[[Sequence[DataFile]], bool] = lambda files: True


def layout_of(spec: DatasetSpec) -> State:
    return State(
        keys=tuple(spec.keys),
        partition_key=tuple(spec.partition_key or spec.keys[:1]),
        partition_size=size_in_bytes(spec.partition_size),
        scalar=spec.scalar,
    )


def same_layout(a: State, b: State) -> bool:
    return (a.placement, a.partition_size, a.scalar) == (b.placement, b.partition_size, b.scalar)


def next_sequence(base: Snapshot | None) -> int:
    return base.version + 1 if base else 0


async def stage(writer: Writer, base: Snapshot | None, target: Target, spills: Sequence[Spill], drop: Drop) -> Commit:
    """Writes the files that `base` needs to gain the spills' rows and lose those in `drop`."""
    state, schema = target.state, delta_schema(target.schema)
    files = base.files if base and state.operation != "replace" else ()
    replaces_all = state.operation == "replace"
    relay = partial(relayed, partition_size=state.partition_size, respill=partial(_respill, writer, target))
    spills = await relay(spills)
    if base and not replaces_all and not (same_layout(base.state, state) and all(c in schema for c in base.schema)):
        spills = [*await relay(await _scatter_stored(writer, base, target)), *spills]
        files, replaces_all = (), True
    merges = plan_merges(files, spills, drop, state.partition_size)
    touched = {file.name: file.piece.size for work in merges for file in work.old}
    size = int(histogram(spills)[1].sum()) + sum(touched.values())
    results = await writer.runner.map([partial(merge, target, work) for work in merges], size, state.partition_size)
    removed = {file.name: file for _, old in results for file in old}
    return Commit(state, schema, [file for new, _ in results for file in new], list(removed.values()), replaces_all)


def plan_merges(files: Sequence[DataFile], spills: Sequence[Spill], drop: Drop, partition_size: int) -> list[Merge]:
    stored = by_span(files)
    positions, sizes = histogram(spills)
    merges = []
    for whole in with_gaps(list(stored)):
        old = stored.get(whole, ())
        rows = drop.rows if drop.rows and (not old or drop.may_hold_rows(old)) else None
        for span in cut(whole, positions, sizes, partition_size):
            origins = tuple(origin for origin, lies_in in drop.origins.items() if lies_in.overlaps(span))
            work = Merge(span, old, shares_of(spills, span), origins, rows)
            if work.shares or (old and (origins or rows or span != whole)):
                merges.append(work)
    return merges


async def _scatter_stored(writer: Writer, base: Snapshot, target: Target) -> list[Spill]:
    """When types or the layout change, every stored row goes round again."""
    size, partition_size = base.collection().size, target.state.partition_size
    job = partial(_scatter_file, writer.staging, target, base.state.untyped, blocks_for(size, partition_size))
    files = [file for group in by_span(base.files).values() for file in group]
    return await writer.runner.map([partial(job, file) for file in files], size, partition_size)


async def _respill(writer: Writer, target: Target, lots: Sequence[tuple[Share, ...]]) -> list[list[Spill]]:
    size = target.state.partition_size
    jobs = [partial(_scatter_shares, writer.staging, target, shares) for shares in lots]
    return await writer.runner.map(jobs, size * len(jobs), size)


def _scatter_shares(folder: str, target: Target, shares: Sequence[Share], scratch: Scratch) -> list[Spill]:
    rows = gather(scratch, shares, target.file_schema, encoded=True)
    return [scatter(scratch, folder, rows, target.state.placement, BLOCKS)] if rows.num_rows else []


def _scatter_file(
    folder: str, target: Target, untyped: Sequence[str], blocks: int, file: DataFile, scratch: Scratch
) -> Spill:
    rows = read_stored(scratch, [file], target.file_schema, untyped)
    return scatter(scratch, folder, rows, target.state.placement, blocks)
