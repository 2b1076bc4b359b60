"""A burst's results in the store. Each revision adds or replaces some objects, and is never changed.

They let a late file update a Reduce, and a new driver go on, without running any object again.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardflow.datasets.collection import Collection
from shardflow.datasets.layout import DataFile
from shardflow.datasets.ordering import Runs, sort_by_keys
from shardflow.datasets.partitioning import write_collection
from shardflow.datasets.pieces import read_pieces
from shardflow.datasets.schema import conform, merge_schemas
from shardflow.datasets.tokens import Placement
from shardflow.errors import InputError, StoreError
from shardflow.execution.context import Run
from shardflow.execution.records import Record, Results, fingerprint
from shardflow.execution.stepping import Step
from shardflow.store.cache import Scratch
from shardflow.streams.bursts import Burst, Outcome, Stored
from shardflow.streams.messages import Keys, Port
from shardflow.streams.plans import Plan, key_table

_OBJECTS, _NAME, _FINGERPRINT = "objects", "/name", "/fingerprint"
_PUBLISHED = ".published"

K = TypeVar("K")
V = TypeVar("V")
Part = tuple[Collection, pa.Table | None]
"""Rows, and the keys of those that count if not all do."""


@dataclass(frozen=True)
class Among:
    """Tests whether rows have one of these keys. With no key column, all do."""

    keys: pa.Table

    def __call__(self, rows: pa.Table) -> pa.BooleanArray:
        if not self.keys.num_columns:
            return pa.array(np.ones(rows.num_rows, bool))
        own = rows.select(self.keys.column_names)
        runs = Runs.of(pa.concat_tables([own, conform(self.keys, own.schema)]), own.column_names)
        ranks = np.repeat(runs.ranks, np.diff(runs.starts))
        return pa.array(np.isin(ranks[: own.num_rows], ranks[own.num_rows :]))

    def may_hold(self, files: Sequence[DataFile]) -> bool:
        wanted = {name: pc.min_max(self.keys[name]).as_py() for name in self.keys.column_names}

        def overlaps(name: str, low: Any, high: Any) -> bool:
            least, most = wanted[name]["min"], wanted[name]["max"]
            return type(low) is not type(least) or (least <= high and most >= low)

        return any(all(overlaps(n, *f.piece.bounds[n]) for n in wanted if n in f.piece.bounds) for f in files)


class Revisions:
    def __init__(self, run: Run, plan: Plan) -> None:
        self._run, self._plan, self._folder = run, plan, f"{plan.folder}/bursts"

    def restore(self, burst_of: Callable[[Keys], Burst]) -> None:
        """Fills bursts with what earlier drivers stored. Blocks."""
        present = {entry.key for entry in self._run.store.entries(self._folder)}
        for key in sorted(key for key in present if key.endswith(".json")):
            record = Record(self._folder, key.rpartition("/")[2].removesuffix(".json"))
            objects = self._objects(record)
            burst = burst_of(next(iter(objects.values()))[1])
            self._adopt(burst, objects)
            burst.published = burst.revisions if key + _PUBLISHED in present else burst.published

    async def add(self, burst: Burst, outcomes: Mapping[str, Outcome]) -> None:
        by_lot = _grouped((id(each.lot), each) for each in outcomes.values() if each.lot)
        lots = [(lot, [each.keys for each in some]) for some in by_lot.values() if (lot := some[0].lot)]
        ports = {
            _label(port): await self._combine(port, [self._part(lot.ports[port], k, len(lot.ids)) for lot, k in lots])
            for port in self._plan.kept
        }
        objects = {name: (each.fingerprint if each.lot else "", each.keys) for name, each in outcomes.items()}
        ports[_OBJECTS] = await self._job(partial(_write_objects, self._plan.folder, self._plan.keys, objects))
        while not await asyncio.to_thread(self._record(burst, burst.revisions).create, self._run.store, ports):
            # The driver that this one replaced was not quite dead.
            self._adopt(burst, await asyncio.to_thread(self._objects, self._record(burst, burst.revisions)))
        self._adopt(burst, objects)
        for step in self._plan.steps:
            made = (ports[_label(port)].rows for port in self._plan.kept if port[0] == step.task)
            self._run.tracker.tasks[step.node.name].rows += sum(made)

    async def discard(self, outcomes: Iterable[Outcome]) -> None:
        lots = {id(each.lot): each.lot for each in outcomes if each.lot}
        keys = [p.key for lot in lots.values() for rows in lot.ports.values() for p in rows.pieces if p.key]
        if keys:
            await asyncio.to_thread(self._run.store.delete, keys)

    async def mark_published(self, burst: Burst) -> None:
        await asyncio.to_thread(self._run.store.put, self._record(burst, burst.revisions - 1).key + _PUBLISHED, b"")
        burst.published = burst.revisions

    async def rows(self, burst: Burst, port: Port, since: int) -> Collection:
        """The results of the objects whose latest revision is `since` or later."""
        live = _grouped((each.revision, each.keys) for each in burst.stored.values() if each.revision >= since)
        parts = []
        for revision, keys in live.items():
            ports = await asyncio.to_thread(self._load, self._record(burst, revision))
            parts.append(self._part(ports[_label(port)], keys, ports[_OBJECTS].rows))
        return parts[0][0] if len(parts) == 1 and parts[0][1] is None else await self._combine(port, parts)

    def _part(self, rows: Collection, keys: Sequence[Keys], objects: int) -> Part:
        return rows, None if len(keys) == objects else key_table(self._plan.keys, keys)

    async def _combine(self, port: Port, parts: Sequence[Part]) -> Collection:
        try:
            job = partial(_combine, f"{self._plan.folder}/rows", self._plan.keys, parts, self._run.partition_size())
            return await self._job(job)
        except InputError as error:
            raise InputError(f"the results of task '{port[0]}' do not fit one table: {error}") from None

    async def _job(self, job: Callable[[Scratch], Collection]) -> Collection:
        return (await Step(self._run.pool, self._run.tracker, self._run.workers).map([job], 0, 1))[0]

    def _record(self, burst: Burst, revision: int) -> Record:
        return Record(self._folder, f"{fingerprint(burst.keys)}-{revision:09}")

    def _load(self, record: Record) -> Results:
        ports: Results | None = record.load(self._run.store)
        if ports is None:
            raise StoreError(f"{self._run.store.uri(record.key)} is gone or damaged: start a new run")
        return ports

    def _objects(self, record: Record) -> dict[str, tuple[str, Keys]]:
        columns = self._run.pool.bench.read(self._load(record)[_OBJECTS]).to_pydict()
        names, fingerprints = columns.pop(_NAME), columns.pop(_FINGERPRINT)
        return dict(zip(names, zip(fingerprints, zip(*columns.values(), strict=True), strict=True), strict=True))

    @staticmethod
    def _adopt(burst: Burst, objects: Mapping[str, tuple[str, Keys]]) -> None:
        burst.stored |= {name: Stored(*about, burst.revisions) for name, about in objects.items()}
        burst.revisions += 1


def _label(port: Port) -> str:
    return "/".join(port)


def _grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def _write_objects(
    folder: str, keys: pa.Schema, objects: Mapping[str, tuple[str, Keys]], scratch: Scratch
) -> Collection:
    rows = key_table(keys, [about[1] for about in objects.values()]).append_column(_NAME, [list(objects)])
    rows = rows.append_column(_FINGERPRINT, [[about[0] for about in objects.values()]])
    return write_collection(scratch, f"{folder}/rows", rows, 1 << 40)


def _combine(folder: str, keys: pa.Schema, parts: Sequence[Part], partition_size: int, scratch: Scratch) -> Collection:
    parts = [part for part in parts if not part[0].is_open]
    scalars = {rows.scalar for rows, _ in parts if rows.rows}
    if len(scalars) > 1:
        raise InputError("it returned a single value for some objects and a table for others: pick one")
    schema = merge_schemas([keys, *(rows.schema for rows, _ in parts)])
    tables = [schema.empty_table()]
    for rows, live in parts:
        table = read_pieces(scratch, rows.pieces, schema)
        tables.append(table if live is None else table.filter(Among(live)(table)))
    names = tuple(keys.names)
    together = sort_by_keys(pa.concat_tables(tables).combine_chunks(), names)
    combined = write_collection(scratch, folder, together, partition_size, names, Placement(names[:1], names))
    return replace(combined, scalar=next(iter(scalars), None), is_open=not parts)
