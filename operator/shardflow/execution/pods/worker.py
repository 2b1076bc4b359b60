"""A worker pod: a Dask worker whose tasks are jobs for this pod's bench."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

import dask
from distributed import Worker, WorkerPlugin

from shardflow.api import protocol
from shardflow.execution.bench import Bench
from shardflow.execution.pods import remote
from shardflow.execution.pods.settings import DASK_CONFIG, Pod

_JOIN_SECONDS = 120

NewPlugin = Callable[[Callable[[], Bench]], WorkerPlugin]


async def serve(pod: Pod, new_plugin: NewPlugin) -> None:
    dask.config.set(DASK_CONFIG)
    new_bench = partial(Bench, pod.store, pod.folder, query_memory=pod.query_memory)
    remote.install(new_bench())
    driver = os.environ[protocol.DRIVER_VARIABLE]
    about = {"group": os.environ.get(protocol.GROUP_VARIABLE, ""), "slots": pod.slots, "memory": pod.memory}
    worker = Worker(
        f"tls://{f'[{driver}]' if ':' in driver else driver}:{protocol.SCHEDULER_PORT}",
        name=pod.name,
        host=pod.address,
        protocol="tls",
        security=pod.dask_security(),
        nthreads=4 * pod.slots,  # the driver counts the slots; the spare threads stand in for abandoned queries
        memory_limit=0,
        local_directory=str(pod.folder),
        dashboard_address="127.0.0.1:0",
        plugins=(new_plugin(new_bench),),
        death_timeout=_JOIN_SECONDS,
        startup_information={"shardflow": lambda worker: about},
    )
    async with worker:
        await worker.finished()


def main(new_plugin: NewPlugin) -> None:
    asyncio.run(serve(Pod.from_environment(), new_plugin))
    os._exit(0)
