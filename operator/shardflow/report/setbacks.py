"""The tries that failed or were lost, and what became of their work."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from shardflow.execution.timeline import DRIVER_LOST, Entry, Timeline


@dataclass(frozen=True)
class Setback:
    entry: Entry
    reason: str
    next_try: Entry | None
    resumed: float
    """When the run took the work up again, or else when the try ended."""

    @property
    def sequel(self) -> Literal["moved", "retried"] | None:
        if self.next_try is None or not self.next_try.worker:
            return None
        return "moved" if self.entry.outcome == "lost" and self.next_try.worker != self.entry.worker else "retried"


def setbacks_of(timeline: Timeline) -> list[Setback]:
    """In the order they happened."""
    bad = sorted((e for e in timeline.entries if e.outcome in ("failed", "lost")), key=lambda entry: entry.end)
    tries: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in sorted(timeline.entries, key=lambda entry: entry.queued):
        tries[entry.job].append(entry)
    queueings = sorted(entry.queued for entry in timeline.entries)
    found = []
    for entry in bad:
        reason, own = timeline.names[entry.reason], tries[entry.job]
        next_try = next(iter(own[own.index(entry) + 1 :]), None)
        resumed = next_try.queued if next_try else entry.end
        if reason == DRIVER_LOST and (later := bisect_right(queueings, entry.end)) < len(queueings):
            resumed = queueings[later]  # the next driver numbers its jobs afresh
        found.append(Setback(entry, reason, next_try, resumed))
    return found
