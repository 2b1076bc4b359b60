"""The slots that a run's jobs share. On its own it is the in-driver executor; on a cluster, worker pods join it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from shardflow.datasets.ring import Ring
from shardflow.datasets.spans import Span
from shardflow.execution.bench import Bench, Job
from shardflow.execution.software import Software
from shardflow.planning.dispatch import Dispatcher, Worker

DRIVER = "driver"
_SUCCESSORS_SECONDS = 0.002

Executor = Callable[[Job], Awaitable[tuple[Any, float]]]


@dataclass(frozen=True)
class Order:
    """How a job wants to be placed."""

    priority: float = 0
    group: str = ""
    """The task whose own pods it needs."""
    affinity: Hashable = None
    """Its T-cluster or its span: jobs with the same one prefer the same worker."""


class Pool:
    def __init__(self, bench: Bench, slots: int) -> None:
        self.bench = bench
        self.dispatcher: Dispatcher[asyncio.Future[str]] = Dispatcher()
        self.needs: Counter[tuple[str, int]] = Counter()
        """How many steps in progress want each (group, number of workers)."""
        self.running: dict[str, str] = {}
        """The worker of each job that has one."""
        self._executors: dict[str, Executor] = {}
        self._last_worker: dict[Hashable, str] = {}
        self._ring: Ring | None = None
        self._unfetched: dict[asyncio.Future[str], tuple[str, ...]] = {}
        self.is_suspended = False
        self._pump: asyncio.Handle | None = None
        self._threads = ThreadPoolExecutor(4 * slots, "job")  # spare ones, because a query cannot be abandoned midway
        self.add_worker(DRIVER, Worker("", slots), self._execute_here)

    @property
    def width(self) -> int:
        """How many jobs it is worth having at once."""
        return self.dispatcher.workers[DRIVER].slots

    @property
    def workers_connected(self) -> int:
        return len(self._executors) - 1

    def add_worker(self, name: str, worker: Worker, executor: Executor) -> None:
        self.dispatcher.workers[name], self._executors[name] = worker, executor
        self._ring = None

    def remove_worker(self, name: str) -> None:
        del self.dispatcher.workers[name], self._executors[name]
        self._ring = None

    def suspend(self, is_suspended: bool) -> None:
        self.is_suspended = is_suspended
        self.changed()

    def wind_down(self) -> None:
        """Only exit handlers are left, and nothing may hold them up."""
        self.suspend(False)

    @contextmanager
    def needing(self, group: str, workers: int) -> Iterator[None]:
        self.needs[group, workers] += 1
        self.changed()
        try:
            yield
        finally:
            self.needs -= Counter({(group, workers): 1})
            self.changed()

    def warm(self, software: Software, count: int) -> None:
        for _ in range(min(count, self.width)):
            self._threads.submit(self.bench.warm, software)

    async def run(self, job: Job, order: Order, on_start: Callable[[], None]) -> tuple[Any, float]:
        granted: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.dispatcher.submit(granted, self.group_for(order), order.priority, self._preferred(order.affinity))
        if job.reads and self.bench.is_remote:
            self._unfetched[granted] = job.reads
        self.changed()
        try:
            worker = await granted
            self._last_worker[order.affinity] = self.running[job.name] = worker
            on_start()
            return await self.execute(worker, replace(job, ahead=self._next_reads(worker)), order)
        finally:
            self._unfetched.pop(granted, None)
            self.running.pop(job.name, None)
            if granted.done() and not granted.cancelled():
                self.dispatcher.release(granted.result())
                # What this job made ready may outrank what is waiting, and takes a moment to arrive.
                self.changed(_SUCCESSORS_SECONDS if self.dispatcher.has_waiting and self.is_plain(order) else 0)

    @staticmethod
    def is_plain(order: Order) -> bool:
        return isinstance(order.affinity, str)

    async def execute(self, worker: str, job: Job, order: Order) -> tuple[Any, float]:
        return await self._executors[worker](job)

    def group_for(self, order: Order) -> str:
        """One machine has only one kind of slot."""
        return ""

    def changed(self, delay: float = 0) -> None:
        """Fills free slots soon, once for everything that happens until then."""
        if self._pump is None:
            self._pump = asyncio.get_running_loop().call_later(delay, self.assign)

    def assign(self) -> None:
        self._pump = None
        for granted, worker in () if self.is_suspended else self.dispatcher.assign():
            if granted.cancelled():
                self.dispatcher.release(worker)
            else:
                granted.set_result(worker)

    def close(self) -> None:
        self.bench.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _next_reads(self, worker: str) -> tuple[str, ...]:
        """What the worker should fetch while it computes: at most one job ahead for each slot."""
        if not self._unfetched or worker not in self.dispatcher.workers:
            return ()
        soon = islice(self.dispatcher.upcoming(worker), self.dispatcher.workers[worker].slots)
        return next((self._unfetched.pop(each) for each in soon if each in self._unfetched), ())

    def _preferred(self, affinity: Hashable) -> str | None:
        last = self._last_worker.get(affinity) if affinity is not None else None
        if last in self._executors:
            return last
        if not isinstance(affinity, Span):
            return None
        self._ring = self._ring or Ring(self._executors.keys() - {DRIVER})  # not anew for each worker that joins
        return self._ring.owner(affinity.low)

    async def _execute_here(self, job: Job) -> tuple[Any, float]:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self.bench.execute, job)
        except asyncio.CancelledError:
            self.bench.stop(job.name)
            raise
