"""Everything that a run's report says, worked out from what the run stored."""

from collections import defaultdict
from dataclasses import dataclass

from shardflow.api.runs import ENDED, RunReport, RunRequest
from shardflow.execution.timeline import Entry, Timeline
from shardflow.report.critical import Link, critical_path
from shardflow.report.makespan import Use, breakdown
from shardflow.report.setbacks import Setback, setbacks_of
from shardflow.report.skew import Skew, skews_of
from shardflow.report.tasks import TaskView, task_views


@dataclass(frozen=True)
class WorkerView:
    name: str
    slots: int
    """The most jobs it ran at once."""
    tries: int
    first_start: float
    busy_seconds: float


@dataclass(frozen=True)
class Analysis:
    report: RunReport
    timeline: Timeline | None
    is_stream: bool
    seconds: float
    """The part of the run that the timeline covers: its makespan, once it has ended."""
    seconds_before_start: float
    tasks: dict[str, TaskView]
    uses: dict[Use, float]
    path: list[Link]
    skews: list[Skew]
    setbacks: list[Setback]
    workers: list[WorkerView]


def analyse(report: RunReport, request: RunRequest | None, timeline: Timeline | None) -> Analysis:
    """A stream's objects are not jobs, so its timeline explains neither its makespan nor its critical path."""
    seconds = report.makespan_seconds
    if timeline and report.phase in ENDED:
        timeline, seconds = timeline.abandoned(), max(seconds, timeline.seconds)
    elif timeline:
        seconds = timeline.seconds
    recorded = timeline or Timeline()
    is_stream = bool(report.stream or (request and request.workflow and request.workflow.stream))
    tasks, setbacks = task_views(report, request), setbacks_of(recorded)
    asked = (report.started_at - request.created_at).total_seconds() if request and report.started_at else 0
    return Analysis(
        report=report,
        timeline=timeline,
        is_stream=is_stream,
        seconds=seconds,
        seconds_before_start=asked,
        tasks=tasks,
        uses=breakdown(timeline, setbacks, seconds) if timeline and not is_stream else {},
        path=[] if is_stream else critical_path(tasks, recorded),
        skews=[] if is_stream else skews_of(recorded, seconds),
        setbacks=setbacks,
        workers=_workers(recorded),
    )


def _workers(timeline: Timeline) -> list[WorkerView]:
    """In the order they got their first job."""
    entries: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in sorted(timeline.entries, key=lambda entry: entry.start):
        if entry.worker:
            entries[entry.worker].append(entry)
    return [
        WorkerView(
            name=timeline.names[worker],
            slots=1 + max(entry.slot for entry in own),
            tries=sum(entry.tries for entry in own),
            first_start=own[0].start,
            busy_seconds=sum(entry.seconds for entry in own),
        )
        for worker, own in entries.items()
    ]
