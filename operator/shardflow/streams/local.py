"""A stream's workers on a laptop."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import dask
from distributed import Scheduler, Worker

from shardflow.execution.bench import Bench
from shardflow.execution.context import Run
from shardflow.execution.machine import threads_per_job
from shardflow.execution.pods.settings import DASK_CONFIG
from shardflow.store.cache import scratch_folder
from shardflow.streams.crews import Crew, spread
from shardflow.streams.driver import StreamDriver
from shardflow.streams.plugin import StreamPlugin


def local_driver(run: Run) -> StreamDriver:
    return StreamDriver(run, LocalCrew(run))


class LocalCrew(Crew):
    """Dask workers in this process, which reach each other without a socket. Steps still run in sandboxes."""

    def __init__(self, run: Run) -> None:
        assert run.request.workflow and run.request.workflow.stream
        self._store = run.store
        self._groups = spread(run.pool.width, run.request.workflow.stream.groups)

    def staff(self, backlog: int) -> int:
        return len(self._groups)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Scheduler]:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        here: dict[str, Any] = {"protocol": "inproc", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        async with AsyncExitStack() as stack:
            stack.enter_context(dask.config.set(DASK_CONFIG | {"distributed.scheduler.worker-ttl": None}))
            folder = stack.enter_context(scratch_folder())
            scheduler = await stack.enter_async_context(Scheduler(local_directory=str(folder), **here))
            threads = threads_per_job(len(self._groups))
            workers = [
                Worker(
                    scheduler.address,
                    name=f"worker-{number}",
                    nthreads=1,
                    memory_limit=0,
                    local_directory=str(folder),
                    plugins=(StreamPlugin(partial(Bench, self._store, folder, threads)),),
                    startup_information={"shardflow": lambda _, group=group: {"group": group, "slots": 1}},
                    **here,
                )
                for number, group in enumerate(self._groups, 1)
            ]
            await asyncio.gather(*map(stack.enter_async_context, workers))
            for node in (scheduler, *workers):
                node.http_server.stop()  # Dask cannot be told to do without
            yield scheduler
