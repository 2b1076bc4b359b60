"""The Dask scheduler inside a driver. It supplies membership, failure detection and transport; the pool places jobs."""

import asyncio
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import dask
from distributed import Client, Scheduler, SchedulerPlugin
from distributed.protocol.pickle import dumps

from shardflow.api.protocol import SCHEDULER_PORT
from shardflow.execution.bench import Job
from shardflow.execution.pods import remote
from shardflow.execution.pods.settings import DASK_CONFIG, Pod

_STOP_SECONDS = 10
_CHECK_MILLISECONDS = 1000


class Transport(SchedulerPlugin):
    def __init__(self, on_join: Callable[[str, Mapping[str, Any]], None], on_leave: Callable[[str], None]) -> None:
        self._on_join, self._on_leave = on_join, on_leave
        self._addresses: dict[str, str] = {}
        self._gone: dict[str, asyncio.Future[None]] = {}
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._stopping: set[asyncio.Task[None]] = set()

    async def open(self, pod: Pod) -> Scheduler:
        dask.config.set(DASK_CONFIG)
        security = pod.dask_security()
        scheduler = Scheduler(
            host=pod.address,
            port=SCHEDULER_PORT,
            protocol="tls",
            security=security,
            dashboard=False,
            dashboard_address="127.0.0.1:0",
            plugins=[self],
        )
        # Dask would check only once per worker-ttl, which could double the time to notice a frozen worker.
        scheduler.periodic_callbacks["worker-ttl"].callback_time = _CHECK_MILLISECONDS
        await scheduler
        client = await Client(scheduler.address, security=security, asynchronous=True, set_as_default=False)
        client.scheduler_comm.interval = 0.001  # Dask would hold a message for 10 ms in the hope of more
        self._client.set_result(client)
        return scheduler

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        name = str(scheduler.workers[worker].name)
        self._addresses[name], self._gone[name] = worker, asyncio.get_running_loop().create_future()
        self._on_join(name, scheduler.workers[worker].extra["shardflow"])

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        for name in [name for name, address in self._addresses.items() if address == worker]:
            del self._addresses[name]
            self._gone.pop(name).set_result(None)
            self._on_leave(name)

    async def execute(self, worker: str, job: Job) -> tuple[Any, float] | None:
        """None if the worker went away."""
        client = await asyncio.shield(self._client)
        if worker not in self._addresses:
            return None
        address, gone = self._addresses[worker], self._gone[worker]
        future = client.submit(remote.execute, dumps(job), key=job.name, workers=[address])
        answer = asyncio.ensure_future(future)
        try:
            await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._stopping.add(stopping := asyncio.create_task(self._stop(client, address, job.name)))
            stopping.add_done_callback(self._stopping.discard)
            raise
        finally:
            answer.cancel()
            future.release()
        if not answer.done() or answer.cancelled() or answer.exception():
            return None
        result = pickle.loads(answer.result())
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]

    @staticmethod
    async def _stop(client: Client, address: str, job: str) -> None:
        with suppress(OSError, TimeoutError):
            await asyncio.wait_for(client.run(remote.stop, job, workers=[address]), _STOP_SECONDS)
