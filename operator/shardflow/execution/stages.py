"""One task from its inputs to its results: the paper's type-B executor, of which a plain task is the smallest case."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import ceil
from typing import Any

import pyarrow as pa

from shardflow.datasets.collection import Collection
from shardflow.datasets.regrouping import union
from shardflow.datasets.relay import BLOCKS, relayed
from shardflow.datasets.shuffle import Share, Spill, blocks_for
from shardflow.datasets.spans import WHOLE_RING, Span
from shardflow.datasets.tokens import Placement
from shardflow.execution import fusion
from shardflow.execution.bench import Isolation
from shardflow.execution.binding import Binding
from shardflow.execution.context import Run
from shardflow.execution.feeds import Feed
from shardflow.execution.records import Results
from shardflow.execution.reuse import Recorded
from shardflow.execution.software import Software
from shardflow.execution.splitting import Source, Split, anchor_of, split_around, split_in_place, split_spills
from shardflow.execution.stepping import Step, Work
from shardflow.execution.units import Scatter, Unit
from shardflow.planning.calling import parameters_used
from shardflow.planning.graph import Node, all_nodes
from shardflow.planning.sizing import is_worth_combining

_DECIDES_THE_RESULT = {"sql", "python", "command", "container", "workflow", "outputs", "keys", "env", "map", "reduce"}
_SQL_REVISION = 2  # raised by a fix that changes what a query gives, so that no earlier result is reused
_SKEWED = 4  # a group of this many partitions would keep one worker busy long after the others


class _FewRowsPerGroup(Exception):
    """The first partition's partial result is nearly as long as the partition."""


@dataclass(frozen=True)
class Stage:
    run: Run
    node: Node
    binding: Binding
    values: Mapping[str, Any]
    """The parameters, and for SQL also the scalar inputs, that the body may use."""
    software: Software
    step: Step

    @classmethod
    def of(
        cls, run: Run, node: Node, binding: Binding, values: Mapping[str, Any], software: Software, step: Step
    ) -> "Stage":
        parameters = [name for name in values if name not in node.task.inputs]
        used = binding.query.parameters if binding.query else parameters_used(node.task, parameters, run.modules)
        return cls(run, node, binding, {name: values[name] for name in sorted(used)}, software, step)

    @property
    def is_shared(self) -> bool:
        """Whether later runs may reuse its results."""
        query, wanted = self.binding.query, self.node.task.cache
        repeats = all(source.where.deterministic for source in self.binding.sources.values() if source.where)
        return repeats and (query.deterministic and wanted is not False if query else bool(wanted))

    @property
    def partition_size(self) -> int:
        return self.run.partition_size([source.rows for source in self._split_sources.values()])

    @property
    def size(self) -> int:
        return sum(source.rows.size for source in (self._split_sources or self.binding.sources).values())

    async def execute(self, may_defer: bool = False) -> Results:
        size = self.size if self.node.over else min(self.size, self.partition_size + 1)  # one worker is all it can use
        split = self.split_in_place()
        if (over := self._worth_combining(split)) and (combined := await self._combined(over)):
            return await combined.execute()
        with self.step.sized_to(0 if split else size, self.partition_size):
            split = split or await self._shuffle()
            units = self.units(split)
            recorded = await self._look_up(units)
            may_defer = may_defer and self.is_shared and bool(recorded.missing)
            if may_defer and (rows := fusion.deferred(units, recorded.records, split.placement, self.size)):
                return {self.node.ports[0]: rows}
            results = await self._run_units(units, recorded, size)
        return {
            port: self._assemble([done[port] for done in results if done], split.placement) for port in self.node.ports
        }

    def split_in_place(self) -> Split | None:
        if not self.node.over:
            return Split(Placement(), {WHOLE_RING: {}})
        return split_in_place(self._split_sources, self.binding.keys, self.partition_size)

    def units(self, split: Split) -> list[Unit]:
        sources, node = self.binding.sources, self.node
        whole = {name: source.feed(source.rows.pieces) for name, source in sources.items() if name not in node.over}
        environments = {each.name: self.run.environment(each.task)[0] for each in all_nodes([node])}
        unit = Unit(node, {}, self.values, self.partition_size, keys=self.binding.keys, placement=split.placement)
        unit = replace(unit, query=self.binding.query, environments=environments)
        return [
            replace(unit, feeds=whole | dict(feeds), span=span, stripe=(nth, stripes))
            for span, feeds in split.feeds.items()
            for stripes in [self._stripes(feeds, len(split.feeds))]
            for nth in range(stripes)
        ]

    @property
    def _split_sources(self) -> dict[str, Source]:
        return {name: self.binding.sources[name] for name in self.node.over}

    def _identity(self) -> object:
        query = self.binding.query
        body = self.node.task.model_dump(include=_DECIDES_THE_RESULT)
        inner = [each.inner.spec.document() for each in all_nodes([self.node]) if each.inner]
        inputs = {
            name: (s.schema, s.where, s.options, s.rows.keys, s.rows.scalar, s.rows.skipped, s.rows.is_open)
            for name, s in self.binding.sources.items()
        }
        if query:
            engine = sys.modules["duckdb"].__version__, _SQL_REVISION
            software: object = (query.schema, query.text, engine, self.run.request.image)
        elif self.is_shared:
            software = (self.software.identity, self.run.request.image)
        else:
            software = self.run.pinned.earlier_software.get(self.node.name, self.run.pinned.software)
        name = None if query and self.is_shared else self.node.name  # equal bodies may each have side effects
        return [name, body, inner, inputs, self.values, software, self.partition_size]

    def _stripes(self, feeds: Mapping[str, Feed], partitions: int) -> int:
        """A body that is called per group can share one partition among idle workers."""
        task = self.node.task
        if not feeds or task.sql is not None or (task.python and task.python.batch):
            return 1
        if task.container and self.run.run_containers:
            return 1
        width = self.run.pinned.width or self.run.pool.width
        most_groups = sum(feed.rows for feed in feeds.values()) or width
        return min(ceil(min(width, task.parallelism or sys.maxsize) / partitions), most_groups)

    async def _look_up(self, units: Sequence[Unit], role: str = "") -> Recorded:
        return await Recorded.look_up(self.run, units, [role, self._identity()], self.is_shared)

    def _worth_combining(self, split: Split | None) -> str | None:
        """The input that would otherwise be shuffled, or be left to one worker."""
        task, limit = self.node.task, self.partition_size
        if self.node.over:
            is_uneven = split is None or (task.reduce and split.largest > _SKEWED * limit)
            return self.node.over[0] if is_uneven else None
        large = [name for name, source in self.binding.sources.items() if source.rows.size > limit]
        return large[0] if len(large) == 1 and not (task.timeout or task.resources) else None

    async def _combined(self, name: str) -> "Stage | None":
        """Aggregates each partition where it lies, so that only the partial results have to move."""
        query, source = self.binding.query, self.binding.sources[name]
        combiner = await asyncio.to_thread(query.combiner, name) if query else None
        if not combiner:
            return None
        node = replace(self.node, task=self.node.task.model_copy(update={"keys": None, "outputs": {}}))
        first = replace(self, node=node, binding=replace(self.binding, query=combiner.partial))
        lots = {Span(n, n): {name: source.feed(pieces)} for n, pieces in enumerate(source.rows.batches())}
        units = [replace(unit, span=WHOLE_RING, keys=()) for unit in first.units(Split(Placement(), lots))]
        port, recorded = self.node.ports[0], await first._look_up(units, "partial")
        is_counted = not fusion.is_deferred({name: source.rows})  # a fused task's rows are only guessed

        def judge(n: int, done: Results) -> None:
            if n == 0 and is_counted and not is_worth_combining(units[0].feeds[name].rows, done[port].rows):
                raise _FewRowsPerGroup

        try:
            partials = [done[port] for done in await first._run_units(units, recorded, self.size, judge)]
        except _FewRowsPerGroup:
            self.step.tally.partitions = self.step.tally.done = self.step.tally.reused = 0
            return None
        rows = Collection(combiner.partial.schema, union(partials).partitions, self.partition_size)
        final = Source(rows, rows.schema, source.options, is_ordered=False)
        return replace(self, binding=Binding(self.binding.keys, {name: final}, combiner.final))

    async def _shuffle(self) -> Split:
        keys, sources, size = self.binding.keys, self._split_sources, self.partition_size
        anchor = anchor_of(sources, keys)
        placement = anchor[1].rows.placement if anchor else Placement(keys, keys)
        moved = (name for name in sources if not anchor or name != anchor[0])
        spills = {name: await self._scatter(sources[name], placement) for name in moved}
        if anchor:
            if split := split_around(anchor, sources, spills, keys, size):
                return split
            spills[anchor[0]] = await self._scatter(anchor[1], placement)
        return split_spills(sources, spills, keys, placement, size)

    async def _scatter(self, source: Source, placement: Placement) -> list[Spill]:
        feeds = [replace(source.feed(pieces), sort_by=()) for pieces in source.rows.batches()]
        spills = await self._spill(source, placement, feeds, blocks_for(self.size, self.partition_size))

        def respill(lots: Sequence[tuple[Share, ...]]) -> Awaitable[list[list[Spill]]]:
            return self._spill(source, placement, [Feed(source.schema, shares=shares) for shares in lots], BLOCKS)

        return await relayed(list(chain(*spills)), self.partition_size, respill)

    async def _spill(
        self, source: Source, placement: Placement, feeds: Sequence[Feed], blocks: int
    ) -> list[list[Spill]]:
        work = [Scatter(feed, placement, blocks) for feed in feeds]
        identity = ["shuffle", source.schema, source.where, placement]
        recorded = await Recorded.look_up(self.run, work, identity, self.is_shared)
        self.run.computed |= fusion.pieces_computed(feeds[n] for n in recorded.missing)
        jobs = [
            Work(partial(work[n], recorded.records[n]), kind="shuffle", reads=feeds[n].files) for n in recorded.missing
        ]
        fresh = await self.step.run_all(jobs)
        self.step.tally.bytes_shuffled += sum(int(spill.offsets[-1]) for done in fresh for spill in done)
        return recorded.completed_by(fresh)

    async def _run_units(
        self,
        units: Sequence[Unit],
        recorded: Recorded,
        size: int,
        judge: Callable[[int, Results], None] = lambda n, done: None,
    ) -> list[Results]:
        """`judge` sees each unit's number and result, reused ones first. If it raises, no more units start."""
        records, missing = recorded.records, recorded.missing
        for n, done in enumerate(recorded.results):
            if done is not None:
                judge(n, done)
        self.run.computed |= fusion.pieces_computed(feed for n in missing for feed in units[n].feeds.values())
        count_done = self._count_partitions(units, missing)

        def on_done(n: int, done: Results) -> None:
            count_done[n]()
            judge(n, done)

        isolations = {} if self.binding.query else {n: self._isolation(units[n]) for n in missing}
        if self.node.task.container and self.run.run_containers and missing:
            fresh = await self.run.run_containers(self.step, [(isolations[n], records[n]) for n in missing])
            self.step.tally.done = self.step.tally.partitions
        else:
            affinity = {n: units[n].span if units[n].keys else None for n in missing}
            work = [
                Work(
                    partial(units[n], records[n]),
                    affinity[n],
                    isolations.get(n),
                    partial(on_done, n),
                    reads=units[n].files,
                )
                for n in missing
            ]
            with self.step.sized_to(size * len(missing) // max(len(units), 1), self.partition_size):
                fresh = await self.step.run_all(work)
        return recorded.completed_by(fresh)

    def _count_partitions(self, units: Sequence[Unit], missing: Sequence[int]) -> dict[int, Callable[[], None]]:
        """Tallies partitions rather than stripes. Returns what to call when each missing unit is done."""
        tally = self.step.tally
        left: dict[int, set[int]] = {n: set() for n, unit in enumerate(units) if unit.stripe[0] == 0}
        for n in missing:
            left[n - units[n].stripe[0]].add(n)
        reused = sum(not stripes for stripes in left.values())
        tally.partitions, tally.reused, tally.done = (
            tally.partitions + len(left),
            tally.reused + reused,
            tally.done + reused,
        )

        def count(stripes: set[int], n: int) -> None:
            stripes.discard(n)
            tally.done += not stripes

        return {n: partial(count, left[n - units[n].stripe[0]], n) for n in missing}

    def _isolation(self, unit: Unit) -> Isolation:
        hidden = (value for node in all_nodes([self.node]) for value in self.run.environment(node.task)[1])
        return Isolation(unit, self.software, self.run.journal.logs, tuple(hidden))

    def _assemble(self, parts: Sequence[Collection], placement: Placement) -> Collection:
        if not self.node.over:
            return parts[0]
        found = union(parts) if parts else None
        known = found if found and not found.is_open else empty_result(self.node, self.binding, self.partition_size)
        is_skipped = all(source.rows.skipped for source in self._split_sources.values())
        return replace(known, placement=placement, skipped=is_skipped)


def empty_result(node: Node, binding: Binding, partition_size: int) -> Collection:
    """What a task gives when it is skipped or has no groups. A query still has its columns."""
    keys = binding.keys or tuple(node.task.keys or ())
    if binding.query:
        schema = binding.query.schema
    elif node.over:
        schema = pa.schema(binding.sources[node.over[0]].schema.field(key) for key in keys)
    else:
        schema = pa.schema(dict.fromkeys(keys, pa.null()))
    return Collection(schema, (), partition_size, keys, Placement(keys, keys), is_open=binding.query is None)
