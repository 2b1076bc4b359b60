"""How unevenly a task's work fell on its partitions."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median_low

from shardflow.execution.timeline import Entry, Timeline

_SKEWED_ABOVE = 3
_MORE_DATA_ABOVE = 2
_LEAST_SECONDS = 0.25
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Skew:
    task: str
    seconds: list[float]
    """Of each job, longest first."""
    median_rows: int
    slowest_rows: int
    slowest_worker: str
    matters: bool
    """Whether the slowest job is far beyond the median, and by enough to show in the makespan."""

    @property
    def median(self) -> float:
        return self.seconds[len(self.seconds) // 2]

    @property
    def ratio(self) -> float:
        return self.seconds[0] / self.median

    @property
    def is_from_data(self) -> bool:
        return self.slowest_rows > _MORE_DATA_ABOVE * self.median_rows


def skews_of(timeline: Timeline, makespan: float) -> list[Skew]:
    """Of each task that finished several jobs. Those whose slowest job cost the most time come first."""
    done: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in timeline.entries:
        if entry.kind == "task" and entry.outcome == "done" and entry.measured > 0:
            done[entry.task] += [entry] * entry.tries  # a merged entry stands for so many average ones
    found = []
    for task, entries in done.items():
        if len(entries) > 1:
            entries.sort(key=lambda entry: -entry.measured / entry.tries)
            seconds, slowest = [entry.measured / entry.tries for entry in entries], entries[0]
            median = median_low(seconds)
            is_felt = seconds[0] - median > max(_LEAST_SECONDS, _LEAST_SHARE * makespan)
            rows = median_low(entry.rows // entry.tries for entry in entries), slowest.rows // slowest.tries
            matters = is_felt and seconds[0] > _SKEWED_ABOVE * median
            found.append(Skew(timeline.names[task], seconds, *rows, timeline.names[slowest.worker], matters))
    return sorted(found, key=lambda skew: (not skew.matters, skew.median - skew.seconds[0]))
