"""The Dask worker plugin that hosts a worker's scheduler: it gives it messages and time, and does as it says.

Messages ride on the connections that Dask keeps to the driver and between workers.
"""

import asyncio
import pickle
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from distributed import Worker, WorkerPlugin
from distributed.comm.core import CommClosedError

from shardflow.execution.bench import Bench
from shardflow.execution.software import Software
from shardflow.streams.messages import DISPATCHER, Give, Roster
from shardflow.streams.plans import Plan
from shardflow.streams.scheduler import Scheduler, Turn
from shardflow.streams.turns import Turns

OPERATION = "shardflow-stream"
WORKER_VARIABLE, GROUP_VARIABLE = "SHARDFLOW_WORKER", "SHARDFLOW_GROUP"


@dataclass(frozen=True)
class Begin:
    """Starts a run on this worker, which may have served an earlier one."""

    slots: int
    group: str
    software: Software


@dataclass(frozen=True)
class End:
    pass


def envelope(run: str, sender: str, message: object) -> dict[str, Any]:
    """As bytes, which Dask neither walks nor shares between workers of one process."""
    return {"op": OPERATION, "run": run, "sender": sender, "content": pickle.dumps(message, pickle.HIGHEST_PROTOCOL)}


class StreamPlugin(WorkerPlugin):
    name = OPERATION

    def __init__(self, new_bench: Callable[[], Bench]) -> None:
        self._new_bench = new_bench
        self._host: _Host | None = None

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        worker.stream_handlers[OPERATION] = self._receive

    def teardown(self, worker: Worker) -> None:
        if self._host:
            self._host.close()
        self._host = None

    def _receive(self, run: str, sender: str, content: bytes) -> None:
        message = pickle.loads(content)
        if isinstance(message, Begin | End):
            self.teardown(self._worker)
            self._host = _Host(self._worker, run, message, self._new_bench) if isinstance(message, Begin) else None
        elif self._host and self._host.run == run:
            self._host.receive(message, sender)


class _Host:
    def __init__(self, worker: Worker, run: str, begin: Begin, new_bench: Callable[[], Bench]) -> None:
        self.run, self._worker, self._new_bench = run, worker, new_bench
        self._variables = {WORKER_VARIABLE: str(worker.name), GROUP_VARIABLE: begin.group}
        self._scheduler = Scheduler(worker.address, begin.slots)
        self._threads = ThreadPoolExecutor(begin.slots, "turn")
        self._loop = asyncio.get_running_loop()
        self._plans: dict[str, Turns] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._is_closed = False
        self._benches: dict[str, Bench] = {}
        self._bench_for(begin.software)

    def close(self) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for bench in self._benches.values():
            bench.close()

    def _bench_for(self, software: Software) -> Bench:
        """One for each, so that analyses with different code do not keep ending each other's sandboxes."""
        if software.identity not in self._benches:
            self._benches[software.identity] = bench = self._new_bench()
            for _ in range(self._scheduler.slots):
                self._threads.submit(bench.warm, software)
        return self._benches[software.identity]

    def receive(self, message: object, sender: str) -> None:
        if isinstance(message, Plan):
            self._plans[message.folder] = Turns(message, self._bench_for(message.software), self._variables)
            return
        if isinstance(message, Give):  # a gift can outrun its plan; the audit then finds it missing
            message = replace(message, objects=[item for item in message.objects if item.plan in self._plans])
        if isinstance(message, Roster) and message.groups:
            self._hang_up(message.groups)
        self._handle(message, sender)

    def _handle(self, event: object, sender: str = DISPATCHER) -> None:
        if self._is_closed:
            return
        for instruction in self._scheduler.handle(event, self._loop.time(), sender):
            if isinstance(instruction, Turn):
                self._threads.submit(self._take, instruction)
            else:
                self._send(*instruction)
        if (wake_at := self._scheduler.wake_at) < (self._alarm.when() if self._alarm else inf):
            if self._alarm:
                self._alarm.cancel()
            self._alarm = self._loop.call_at(wake_at, self._wake)

    def _wake(self) -> None:
        self._alarm = None
        self._handle(None)

    def _take(self, turn: Turn) -> None:
        self._loop.call_soon_threadsafe(self._handle, self._plans[turn.stage[0]].run(turn))

    def _send(self, to: str, message: object) -> None:
        worker, packed = self._worker, envelope(self.run, self._worker.address, message)
        if to == DISPATCHER:
            worker.batched_send(packed)
            return
        try:
            worker.send_to_worker(to, packed)
        except CommClosedError:
            del worker.stream_comms[to]  # the next message connects again

    def _hang_up(self, peers: Mapping[str, str]) -> None:
        for address in self._worker.stream_comms.keys() - peers.keys():
            self._worker.stream_comms.pop(address).abort()
