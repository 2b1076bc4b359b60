"""Running on this machine: a pool of its cores, driven from a thread so that callers stay free to watch and cancel."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from shardflow.api.runs import Failure, RunReport, RunRequest
from shardflow.api.workflow import Workers
from shardflow.execution.bench import Bench
from shardflow.execution.context import Run
from shardflow.execution.driver import Driver
from shardflow.execution.journal import Journal
from shardflow.execution.machine import cores, slots_for, threads_per_job
from shardflow.execution.pool import Pool
from shardflow.execution.stepping import Step
from shardflow.execution.tracking import Tracker
from shardflow.store.cache import scratch_folder
from shardflow.store.objects import Store

_REFRESH_SECONDS = 0.1

T = TypeVar("T")


@contextmanager
def local_pool(store: Store, slots: int, kind: type[Pool] = Pool) -> Iterator[Pool]:
    with scratch_folder() as folder:
        pool = kind(Bench(store, folder, threads_per_job(slots)), slots)
        try:
            yield pool
        finally:
            pool.close()


def run_here(
    store: Store,
    request: RunRequest,
    secrets: Mapping[str, str],
    watch: Callable[[RunReport], None] | None = None,
    new_driver: Callable[[Run], Driver] = Driver,
) -> RunReport:
    """Ctrl-C cancels the run, and a second one abandons its exit handlers too."""
    slots = slots_for(request)
    tracker = Tracker(request)
    tracker.workers = slots
    started: Future[tuple[asyncio.AbstractEventLoop, Driver]] = Future()

    async def drive(pool: Pool) -> RunReport:
        driver = new_driver(Run(store, request, pool, tracker, secrets))
        started.set_result((asyncio.get_running_loop(), driver))
        watching = asyncio.create_task(_keep_showing(tracker, watch))
        try:
            return await driver.drive()
        finally:
            watching.cancel()

    with Journal.of(store, request).attended(), local_pool(store, slots) as pool:
        running = _in_background(drive(pool))
        try:
            wait([running])
        except KeyboardInterrupt:
            loop, driver = started.result()
            loop.call_soon_threadsafe(driver.interrupt, "Cancelled", Failure(reason="Cancelled", message="interrupted"))
        return running.result()


def with_runner(store: Store, use: Callable[[Step], Awaitable[T]]) -> T:
    """Gives work that belongs to no run, such as a `put`, the cores of this machine."""

    async def go(pool: Pool) -> T:
        return await use(Step(pool, Tracker(RunRequest(name="local", run="local")), Workers()))

    store.prepare()
    with local_pool(store, cores()) as pool:
        return _in_background(go(pool)).result()


async def _keep_showing(tracker: Tracker, watch: Callable[[RunReport], None] | None) -> None:
    while watch:
        await asyncio.sleep(_REFRESH_SECONDS * (1 + len(tracker.tasks) / 200))
        watch(tracker.report())


def _in_background(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Also lets callers that have an event loop of their own, such as notebooks, use us."""
    thread = ThreadPoolExecutor(1, "driver")
    try:
        return thread.submit(asyncio.run, work)
    finally:
        thread.shutdown(wait=False)
