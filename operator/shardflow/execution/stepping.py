"""Running one step's jobs in the pool: asking for workers, skipping finished work, and trying again."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.task import Retries
from shardflow.api.workflow import Workers
from shardflow.errors import StoreError
from shardflow.execution.bench import Isolation, Job
from shardflow.execution.failures import TaskError, WorkerLost, failure_of
from shardflow.execution.pool import Order, Pool
from shardflow.execution.records import Record
from shardflow.execution.timeline import Kind, Try
from shardflow.execution.tracking import Tally, Tracker
from shardflow.planning.sizing import workers_for
from shardflow.store.cache import Scratch, measured
from shardflow.store.objects import Store

T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    call: Callable[..., Any]
    affinity: Hashable = None
    isolation: Isolation | None = None
    on_done: Callable[[Any], None] = lambda result: None
    kind: Kind | None = None
    """What the timeline calls it, if not what it calls its step."""
    reads: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """A task, an ingest or a publication."""

    pool: Pool
    tracker: Tracker
    workers: Workers
    tally: Tally = field(default_factory=Tally)
    order: Order = field(default_factory=Order)
    retries: Retries = field(default_factory=Retries)
    parallelism: int | None = None
    subject: tuple[str, Kind] = ("", "other")
    """Its name and kind in the timeline: by default its tally's."""

    def __post_init__(self) -> None:
        name, kind = self.subject
        if not name:
            object.__setattr__(self, "subject", self.tally.subject)
        elif kind == "task" and self.tally.subject != self.subject:  # a copy, for jobs that prepare the task's inputs
            object.__setattr__(self, "subject", (name, "other"))

    def sized_to(self, size: int, partition_size: int) -> AbstractContextManager[None]:
        return self.pool.needing(self.order.group, workers_for(size, partition_size, self.workers))

    async def map(self, jobs: Sequence[Callable[[Scratch], T]], size: int, partition_size: int) -> list[T]:
        self.tally.partitions += len(jobs)
        with self.sized_to(size, partition_size):
            return await self.run_all([Work(job, on_done=self.count_done) for job in jobs])

    def count_done(self, result: object) -> None:
        self.tally.done += 1

    async def run_all(self, work: Sequence[Work]) -> list[Any]:
        """After a failure nothing more starts, but what is running finishes, so that a resumed run can skip it."""
        limit = asyncio.Semaphore(self.parallelism) if self.parallelism else nullcontext()
        running: set[int] = set()
        errors: list[Exception] = []

        async def run(index: int) -> Any:
            async with limit:
                try:
                    return await self._persist(
                        work[index], partial(running.add, index), partial(running.discard, index)
                    )
                except Exception as error:
                    errors.append(error)
                    for other, task in enumerate(tasks):
                        if other not in running and other != index:
                            task.cancel()

        tasks = [asyncio.create_task(run(index)) for index in range(len(work))]
        results = await asyncio.gather(*tasks, return_exceptions=True)
        if errors:
            raise errors[0]
        return results

    async def _persist(self, work: Work, on_start: Callable[[], None], on_stop: Callable[[], None]) -> Any:
        recorder = self.tracker.recorder
        number = next(recorder.jobs)

        async def try_once() -> Any:
            order = replace(self.order, affinity=work.affinity or self.order.affinity)
            job = Job(secrets.token_hex(8), partial(measured, work.call), work.isolation, work.reads)

            def started() -> None:
                recorder.start(this_try, self.pool.running[job.name])
                on_start()

            try:
                with self.recording(number, work.kind) as this_try:
                    (result, this_try.effort), seconds = await self.pool.run(job, order, started)
            finally:
                on_stop()
            self.tally.task_seconds += seconds
            return result

        result = await self.retrying(try_once)
        work.on_done(result)
        self.tracker.changed()
        return result

    @contextmanager
    def recording(self, job: int, kind: Kind | None = None) -> Iterator[Try]:
        """Enters one try in the timeline. Of a failure it keeps only the reason, which can hold no secret."""
        recorder = self.tracker.recorder
        this_try = recorder.queue(self.subject[0], kind or self.subject[1], job)
        try:
            yield this_try
        except Exception as error:
            recorder.end(this_try, "lost" if isinstance(error, WorkerLost) else "failed", failure_of(error).reason)
            raise
        except BaseException:
            recorder.end(this_try, "cancelled")
            raise
        recorder.end(this_try, "done")

    async def retrying(self, try_once: Callable[[], Awaitable[T]]) -> T:
        failures = losses = 0
        while True:
            try:
                return await try_once()
            except (WorkerLost, StoreError) as error:
                losses += 1
                if losses > self.retries.lost_workers:
                    raise
                self.tracker.migrations += isinstance(error, WorkerLost)
            except TaskError as error:
                failures += 1
                if failures > self.retries.limit or error.failure.reason in ("InvalidInput", "OutOfMemory"):
                    raise
                await asyncio.sleep(backoff(self.retries, failures))
            self.tally.retried += 1
            self.tracker.changed()


def backoff(retries: Retries, failures: int) -> float:
    return min(duration_in_seconds(retries.backoff) * 2.0 ** (failures - 1), duration_in_seconds(retries.max_backoff))


async def finished_work(store: Store, records: Sequence[Record]) -> list[Any]:
    """What each record of one folder holds, or None."""

    def look_up(some: Sequence[Record], present: set[str]) -> list[Any]:
        return [record.load(store, present) if record.key in present else None for record in some]

    if not records:
        return []
    present = await asyncio.to_thread(lambda: {entry.key for entry in store.entries(records[0].folder)})
    if not present:
        return [None] * len(records)
    lots = [records[first : first + 32] for first in range(0, len(records), 32)]
    return [
        done
        for lot in await asyncio.gather(*(asyncio.to_thread(look_up, lot, present) for lot in lots))
        for done in lot
    ]
