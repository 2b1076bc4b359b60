"""The queue of runs: a limit for the cluster, one for each namespace, and the oldest request first."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime

from shardflow.controller.children import Owner


class Admission:
    """Each resource reports what it holds and wants after every pass, so the queue has no state of its own to lose."""

    def __init__(self, most: int, most_per_namespace: int, wake: Callable[[Owner], None]) -> None:
        self._most = most
        self._most_per_namespace = most_per_namespace
        self._wake = wake
        self._active: Counter[Owner] = Counter()
        self._waiting: dict[Owner, datetime] = {}

    def take(self, owner: Owner, asked_at: datetime) -> bool:
        """Gives `owner` a place for one more run if it is its turn, and queues it otherwise."""
        self._waiting[owner] = asked_at
        if owner not in self._turns():
            return False
        del self._waiting[owner]
        self._active[owner] += 1
        return True

    def report(self, owner: Owner, active: int, waiting: bool) -> None:
        freed = active < self._active[owner] or (not waiting and owner in self._waiting)
        self._active[owner] = active
        if not active:
            del self._active[owner]
        if not waiting:
            self._waiting.pop(owner, None)
        for next_owner in self._turns() if freed else ():
            self._wake(next_owner)

    def _turns(self) -> list[Owner]:
        free = self._most - self._active.total()
        if free <= 0:
            return []
        by_namespace: Counter[str] = Counter()
        for owner, runs in self._active.items():
            by_namespace[owner.namespace] += runs
        turns = []
        for owner in sorted(self._waiting, key=self._waiting.__getitem__):
            if by_namespace[owner.namespace] < self._most_per_namespace:
                by_namespace[owner.namespace] += 1
                turns.append(owner)
        return turns[:free]
