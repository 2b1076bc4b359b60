"""The driver's side of a stream's workers: who is there, and how to reach them. Dask supplies both."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import islice
from typing import Any, Protocol

from distributed import Scheduler, SchedulerPlugin

from shardflow.api.stream import WorkerGroup
from shardflow.streams.plugin import OPERATION, envelope


def spread(workers: int, groups: Sequence[WorkerGroup]) -> list[str]:
    """The label of each worker's group: in turn, as far as each has room."""
    if not groups:
        return [""] * workers
    places = (group.label for nth in range(workers) for group in groups if nth < (group.max or workers))
    return list(islice(places, workers))


class Crew(ABC):
    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Scheduler]:
        """The Dask scheduler that the workers join."""

    @abstractmethod
    def staff(self, backlog: int) -> int:
        """Asks for the workers that so many unfinished objects call for, and returns their number."""

    @property
    def retired(self) -> Collection[str]:
        """The names of workers that are about to go."""
        return ()


class Listener(Protocol):
    def joined(self, address: str, name: str, about: Mapping[str, Any]) -> None: ...

    def left(self, address: str) -> None: ...

    def heard(self, address: str, message: object) -> None: ...


class Link(SchedulerPlugin):
    """One run's messages to and from the workers' plugins."""

    name = OPERATION

    def __init__(self, scheduler: Scheduler, run: str, listener: Listener) -> None:
        self._scheduler, self._run, self._listener = scheduler, run, listener

    def attach(self) -> None:
        self._scheduler.stream_handlers[OPERATION] = self._receive
        self._scheduler.add_plugin(self)
        for address in self._scheduler.workers:
            self.add_worker(self._scheduler, address)

    def detach(self) -> None:
        self._run = ""
        self._scheduler.remove_plugin(self.name)

    def send(self, address: str, message: object) -> None:
        if address in self._scheduler.stream_comms:
            self._scheduler.worker_send(address, envelope(self._run, "", message))

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        state = scheduler.workers[worker]
        self._listener.joined(worker, str(state.name), state.extra["shardflow"])

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._listener.left(worker)

    def _receive(self, run: str, sender: str, content: bytes, worker: str) -> None:
        if run == self._run:
            self._listener.heard(worker, pickle.loads(content))
