"""Which waiting work goes to which free worker: list scheduling that keeps data local when it costs no waiting."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class Worker:
    group: str
    slots: int
    busy: int = 0
    accepting: bool = True

    @property
    def free(self) -> int:
        return self.slots - self.busy if self.accepting else 0


@dataclass
class _Queue(Generic[T]):
    ranks: list[float] = field(default_factory=list)
    by_rank: dict[float, dict[str | None, deque[T]]] = field(default_factory=dict)
    """Work of equal rank, by the worker it prefers."""


class Dispatcher(Generic[T]):
    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        self._queues: dict[str, _Queue[T]] = {}

    def submit(self, work: T, group: str, priority: float, preferred: str | None) -> None:
        queue = self._queues.setdefault(group, _Queue())
        if -priority not in queue.by_rank:
            heapq.heappush(queue.ranks, -priority)
        queue.by_rank.setdefault(-priority, {}).setdefault(preferred, deque()).append(work)

    def release(self, worker: str) -> None:
        if worker in self.workers:
            self.workers[worker].busy -= 1

    @property
    def has_waiting(self) -> bool:
        return any(queue.ranks for queue in self._queues.values())

    def upcoming(self, worker: str) -> Iterator[T]:
        """The waiting work that this worker is likely to get next, in order."""
        queue = self._queues.get(self.workers[worker].group)
        if queue and queue.ranks:
            waiting = queue.by_rank[queue.ranks[0]]
            yield from waiting.get(worker, ())
            if sum(other.accepting for other in self.workers.values()) == 1:
                yield from waiting.get(None, ())

    def assign(self) -> Iterator[tuple[T, str]]:
        """Fills free slots, highest priority first. No worker stays idle while work of its group waits."""
        for group, queue in self._queues.items():
            while queue.ranks and (free := [n for n, w in self.workers.items() if w.group == group and w.free > 0]):
                waiting = queue.by_rank[queue.ranks[0]]
                worker = max(free, key=lambda name: (name in waiting, self.workers[name].free))
                preferred = worker if worker in waiting else max(waiting, key=lambda n: (n is None, len(waiting[n])))
                work = waiting[preferred].popleft()
                if not waiting[preferred]:
                    del waiting[preferred]
                if not waiting:
                    del queue.by_rank[heapq.heappop(queue.ranks)]
                self.workers[worker].busy += 1
                yield work, worker
