"""The critical path: from the task that ended last, back through whichever task each one had to wait for longest."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shardflow.execution.timeline import Entry, Period, Timeline
from shardflow.report.tasks import TaskView

Interval = tuple[float, float]


@dataclass(frozen=True)
class Link:
    name: str
    is_task: bool
    start: float
    end: float
    running: tuple[Interval, ...] = ()
    """When at least one of its jobs ran."""
    waited: float = 0
    """How long it had jobs ready and none running."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


def critical_path(tasks: Mapping[str, TaskView], timeline: Timeline) -> list[Link]:
    """With the ingests before and the publications after. A task without recorded times follows its needs at once."""
    names = timeline.names
    recorded = _own_periods(tasks, timeline)
    times: dict[str, Interval] = {}
    blocker: dict[str, str | None] = {}
    for name, task in tasks.items():
        if not task.has_run and name not in recorded:
            continue
        needs = (n for n in task.needs if n in times)
        last = blocker[name] = max(needs, key=lambda n: times[n][1], default=None)
        start = ready = times[last][1] if last else 0
        if period := recorded.get(name):  # a calling task is open while those it calls run
            start = max(ready, period.start)
        times[name] = start, max(start, period.end) if period else start + task.report.makespan_seconds

    def chain(of_handlers: bool) -> list[tuple[str, bool, Interval]]:
        own = [name for name in reversed(times) if tasks[name].is_handler == of_handlers]
        name, found = max(own, key=lambda name: times[name][1], default=None), []
        while name and tasks[name].is_handler == of_handlers:
            found.append((name, True, times[name]))
            name = blocker[name]
        return found[::-1]

    def activities(kind: str) -> list[tuple[str, bool, Interval]]:
        return [(names[p.task], False, (p.start, p.end)) for p in timeline.periods if p.kind == kind]

    entries: defaultdict[tuple[str, bool], list[Entry]] = defaultdict(list)
    for entry in timeline.entries:
        entries[names[entry.task], entry.kind not in ("ingest", "publish")].append(entry)
    path = [*activities("ingest"), *chain(False), *activities("publish"), *chain(True)]
    return [_link(name, is_task, when, entries[name, is_task]) for name, is_task, when in path]


def _own_periods(tasks: Mapping[str, TaskView], timeline: Timeline) -> dict[str, Period]:
    """A fused task stays open while its reader does the work of both. That time is the reader's."""
    periods = {timeline.names[period.task]: period for period in timeline.periods if period.kind == "task"}
    for reader in (task for task in tasks.values() if task.name in periods):
        for name in (name for name in reader.needs if name in periods and not name.startswith(f"{reader.name}/")):
            periods[name] = periods[name]._replace(end=min(periods[name].end, periods[reader.name].start))
    return periods


def _link(name: str, is_task: bool, when: Interval, entries: Sequence[Entry]) -> Link:
    running = _union(((entry.start, entry.end) for entry in entries), when)
    wanting = _union(((entry.queued, entry.end) for entry in entries), when)
    return Link(name, is_task, *when, running, max(0, _length(wanting) - _length(running)))


def _union(intervals: Iterable[Interval], within: Interval) -> tuple[Interval, ...]:
    joined: list[Interval] = []
    for start, end in sorted((max(start, within[0]), min(end, within[1])) for start, end in intervals):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif start < end:
            joined.append((start, end))
    return tuple(joined)


def _length(intervals: Iterable[Interval]) -> float:
    return sum(end - start for start, end in intervals)
