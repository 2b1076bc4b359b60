"""One graph of tasks over a stream, the workflow's own or an injected one: its objects from arrival to commit."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count

import pyarrow as pa

from shardflow.api.runs import Failure
from shardflow.api.stream import BurstReport, Stream
from shardflow.datasets import table
from shardflow.datasets.schema import declared_types
from shardflow.datasets.sources.listing import SourceFile
from shardflow.errors import InputError, ShardflowError, StoreError
from shardflow.execution.failures import failure_of
from shardflow.execution.flow import Flow
from shardflow.execution.records import Results, fingerprint
from shardflow.streams.assembler import Arrival, key_schema, keys_of
from shardflow.streams.bursts import Burst, Outcome, is_overdue
from shardflow.streams.committing import Committer
from shardflow.streams.dispatcher import Dispatcher
from shardflow.streams.lots import Lot
from shardflow.streams.messages import Keys
from shardflow.streams.plans import Plan
from shardflow.streams.scoreboard import Scoreboard
from shardflow.streams.sources import Listing, burst_name, key_names

_STORE_PAUSE_SECONDS, _MOST_STORE_FAILURES = 5, 10


@dataclass(frozen=True)
class Shared:
    """What the analyses of one run have in common."""

    stream: Stream
    dispatcher: Dispatcher
    scores: Scoreboard
    numbers: Iterator[int]


@dataclass(frozen=True)
class Prepared:
    """An analysis that waits for the first files, which settle the types of its keys."""

    flow: Flow
    once: Mapping[str, Results]
    plan: Plan
    prefix: str = ""
    """Of its tasks and problems. The workflow's own have none."""
    only: Mapping[str, str] | None = None
    """It takes only the objects with these keys."""


class Analysis:
    def __init__(
        self, prepared: Prepared, shared: Shared, first_files: Sequence[SourceFile], settled: pa.Schema | None
    ) -> None:
        """Blocks. `settled` holds the keys as an earlier analysis has them."""
        self.prefix, self._only, self._shared = prepared.prefix, prepared.only or {}, shared
        stream = shared.stream
        names = key_names(stream)
        types = {column.name: column.type for column in settled or ()} | _column_types(prepared.flow, stream)
        plan = replace(prepared.plan, keys=key_schema(names, first_files, types))
        spec = prepared.flow.graph.spec.model_dump(include={"tasks", "outputs"})
        identity = fingerprint(self.prefix, plan.identity(), spec, stream.source.uri, stream.burst_keys)
        self.plan = replace(plan, folder=prepared.flow.run.results_folder(False, f"stream-{identity}"))
        self._committer = Committer(prepared.flow, prepared.once, self.plan, stream.burst_keys)
        self._integers = {column.name: column.type == pa.int64() for column in plan.keys}
        self._places = [names.index(key) for key in stream.burst_keys]
        self._bursts: dict[Keys, Burst] = {}
        self._latest: dict[str, int] = {}
        self.unfinished: dict[int, tuple[Arrival, Burst]] = {}
        self.waiting: deque[Arrival] = deque()
        """Those not yet assembled."""
        self.open: dict[Burst, None] = {}
        self.taken = self.reused = 0
        self._committing: tuple[Burst, float] | None = None
        self._committer.revisions.restore(self._burst_of)
        for burst in self._bursts.values():
            if burst.published < burst.revisions:
                burst.opened_at, self.open[burst] = time.monotonic(), None

    def take(self, files: Sequence[SourceFile]) -> None:
        now, moment = time.monotonic(), datetime.now(UTC)
        for file in files:
            if self._only and any(file.captures.get(key) != value for key, value in self._only.items()):
                continue
            try:
                keys = keys_of(file, self._integers)
            except InputError as error:
                self._set_aside(file, failure_of(error))
                continue
            burst = self._burst_of(keys)
            self.taken += 1
            if (earlier := self._latest.get(file.name)) is not None:
                self._withdraw(earlier)
                self._shared.scores.troubles[self.prefix].set_aside.pop(file.name, None)
            elif file.name in burst.stored and burst.stored[file.name].fingerprint == file.fingerprint:
                self.reused += 1
                continue
            arrival = Arrival(next(self._shared.numbers), file, keys, burst.lane, moment)
            self._latest[file.name], self.unfinished[arrival.id] = arrival.id, (arrival, burst)
            self.waiting.append(arrival)
            burst.join(now)
            self.open[burst] = None

    def finish(self, number: int, result: Lot | Failure) -> None:
        arrival, burst = self.unfinished.pop(number)
        burst.unfinished -= 1
        file = arrival.file
        burst.outcomes[file.name] = Outcome(file.fingerprint, arrival.keys, result if isinstance(result, Lot) else None)
        if isinstance(result, Failure):
            self._set_aside(file, result)

    def abandon(self) -> None:
        for number in list(self.unfinished):
            self._withdraw(number)
        self.waiting.clear()
        self.open.clear()

    def note_deadlines(self) -> None:
        """A miss shows when it happens, rather than when the burst is at last committed."""
        now, since = time.monotonic(), [(burst, burst.opened_at) for burst in self.open]
        for burst, opened_at in [*since, *filter(None, [self._committing])]:
            is_late = opened_at is not None and is_overdue(self._shared.stream.burst, now - opened_at)
            if is_late and not burst.has_missed_deadline and not self.prefix:
                burst.has_missed_deadline = True
                self._shared.scores.missed_deadlines += 1

    def next_due(self, listing: Listing, listed_at: float) -> Burst | None:
        spec, now = self._shared.stream.burst, time.monotonic()
        due = (b for b in self.open if b.is_due(spec, listing.is_last or b.name in listing.closed, listed_at, now))
        return next(due, None)

    async def save_progress(self) -> None:
        """Stores what long bursts have so far, so that a new driver need not repeat it."""
        for burst in [burst for burst in self.open if burst.is_worth_saving(time.monotonic())]:
            outcomes, burst.outcomes, revisions = burst.outcomes, {}, burst.revisions
            with suppress(ShardflowError):  # the burst's commit meets the same error, and reports it
                await self._committer.store(burst, outcomes)
            burst.saved_at = time.monotonic()
            if burst.revisions == revisions:
                burst.outcomes = outcomes | burst.outcomes

    async def commit(self, burst: Burst) -> None:
        """Objects that arrive meanwhile open the burst again."""
        assert burst.opened_at is not None
        scores, name = self._shared.scores, f"burst {burst.name}"
        failed_bursts = scores.troubles[self.prefix].failed_bursts
        outcomes, opened_at, published = burst.outcomes, burst.opened_at, burst.published
        burst.outcomes, burst.opened_at = {}, time.monotonic() if burst.unfinished else None
        self._committing = burst, opened_at
        try:
            await self._persist(burst, outcomes)
            self.note_deadlines()
            failed_bursts.pop(name, None)
            if burst.published > published:
                seconds, missed = time.monotonic() - opened_at, burst.has_missed_deadline
                objects = sum(each.revision >= published for each in burst.stored.values() if each.fingerprint)
                label = self.prefix + burst.name
                scores.committed(BurstReport(burst=label, objects=objects, seconds=seconds, missed_deadline=missed))
        except Exception as error:
            failed_bursts[name] = failure_of(error)
        finally:
            self._committing = None
            if burst.opened_at is None:
                self.open.pop(burst, None)

    async def _persist(self, burst: Burst, outcomes: dict[str, Outcome]) -> None:
        """Waits for a store that is away."""
        revisions = burst.revisions
        for failures in count(1):
            try:
                if burst.revisions == revisions:
                    await self._committer.store(burst, outcomes)
                if burst.published < burst.revisions:
                    await self._committer.publish(burst)
                return
            except Exception as error:
                if isinstance(error, StoreError) and failures <= _MOST_STORE_FAILURES:
                    await asyncio.sleep(_STORE_PAUSE_SECONDS)
                    continue
                if burst.revisions == revisions:  # they go with the burst's next commit, which a mended file may allow
                    burst.outcomes = outcomes | burst.outcomes
                raise

    def _withdraw(self, number: int) -> None:
        if found := self.unfinished.pop(number, None):
            found[1].unfinished -= 1
            self._shared.dispatcher.forget(number)

    def _set_aside(self, file: SourceFile, failure: Failure) -> None:
        self._shared.scores.put_aside(self.prefix, file.name, failure)

    def _burst_of(self, keys: Keys) -> Burst:
        own = tuple([keys[place] for place in self._places])
        if own not in self._bursts:
            lane = (bool(self.prefix), next(self._shared.numbers))
            self._bursts[own] = Burst(burst_name(self._shared.stream.burst_keys, own), own, lane)
        return self._bursts[own]


def _column_types(flow: Flow, stream: Stream) -> dict[str, pa.DataType]:
    """What the output datasets declare, or hold in rows that will stay."""
    run, types = flow.run, dict[str, pa.DataType]()
    for output in (output for output in flow.graph.spec.outputs.values() if output.dataset):
        snapshot = table.load(run.store, output.dataset or "") if stream.burst_keys or output.mode == "append" else None
        types |= {column.name: column.type for column in snapshot.known_schema} if snapshot else {}
        types |= declared_types(spec.columns) if (spec := run.request.datasets.get(output.dataset or "")) else {}
    return types
