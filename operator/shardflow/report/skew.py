"""How unevenly a task's work fell on its partitions."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import median_low

from shardflow.execution.timeline import Entry, Timeline

_SKEWED_ABOVE = 3
_MORE_DATA_ABOVE = 2
_LEAST_SECONDS = 0.25
_LEAST_SHARE = 0.05
_MOST_SAMPLES = 80


@dataclass(frozen=True)
class Skew:
    task: str
    jobs: int
    profile: list[float]
    """The seconds of its jobs, slowest first. Of many, evenly spaced samples."""
    median_rows: int
    slowest_rows: int
    slowest_worker: str
    is_cold_start: bool
    """Whether the slowest was the first in its slot, which pays for imports, and like the other firsts."""
    makespan: float

    @property
    def slowest(self) -> float:
        return self.profile[0]

    @property
    def median(self) -> float:
        return self.profile[len(self.profile) // 2]

    @property
    def ratio(self) -> float:
        return self.slowest / self.median

    @property
    def matters(self) -> bool:
        """Whether the slowest job is far beyond the median, and by enough to show in the makespan."""
        is_felt = self.slowest - self.median > max(_LEAST_SECONDS, _LEAST_SHARE * self.makespan)
        return is_felt and self.ratio > _SKEWED_ABOVE and (self.is_from_data or not self.is_cold_start)

    @property
    def is_from_data(self) -> bool:
        return self.slowest_rows > _MORE_DATA_ABOVE * self.median_rows


def skews_of(timeline: Timeline, makespan: float) -> list[Skew]:
    """Of each task that finished several jobs. Those whose slowest job cost the most time come first."""
    done: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in timeline.entries:
        if entry.kind == "task" and entry.outcome == "done" and entry.measured > 0:
            done[entry.task].append(entry)
    found = []
    for task, entries in done.items():
        if (jobs := sum(entry.tries for entry in entries)) > 1:
            slowest, rows = max(entries, key=_seconds_each), _samples(entries, _rows_each)
            about_slowest = round(_rows_each(slowest)), timeline.names[slowest.worker], _is_cold_start(slowest, entries)
            profile, median_rows = _samples(entries, _seconds_each), round(rows[len(rows) // 2])
            found.append(Skew(timeline.names[task], jobs, profile, median_rows, *about_slowest, makespan))
    return sorted(found, key=lambda skew: (not skew.matters, skew.median - skew.slowest))


def _is_cold_start(slowest: Entry, entries: Sequence[Entry]) -> bool:
    firsts = {(entry.worker, entry.slot): entry for entry in sorted(entries, key=lambda entry: -entry.start)}.values()
    usual = median_low(map(_seconds_each, firsts))
    return len(firsts) < len(entries) and slowest in firsts and _seconds_each(slowest) <= _SKEWED_ABOVE * usual


def _samples(entries: Sequence[Entry], value: Callable[[Entry], float]) -> list[float]:
    """Largest first. A merged entry stands for so many average jobs."""
    ordered = sorted(entries, key=value, reverse=True)
    ranks = list(accumulate(entry.tries for entry in ordered))
    count = min(ranks[-1], _MOST_SAMPLES)
    return [value(ordered[bisect_right(ranks, n * ranks[-1] // count)]) for n in range(count)]


def _seconds_each(entry: Entry) -> float:
    return entry.measured / entry.tries


def _rows_each(entry: Entry) -> float:
    return entry.rows / entry.tries
