"""A stream's report as status and metrics. It comes from a driver, so its numbers and its size are not trusted."""

from math import isfinite

from prometheus_client import Counter, Gauge

from shardflow.api.runs import ENDED, RunReport
from shardflow.api.stream import StreamCounts

_MOST_QUEUE_SERIES = 100
_LONGEST_PROBLEM = 300
_WORKFLOW = ("namespace", "workflow")

_QUEUE_DEPTH = Gauge("shardflow_stream_queue_depth", "Objects at each worker.", (*_WORKFLOW, "worker"))
_GAUGES = {
    field: Gauge(f"shardflow_stream_{name}", text, _WORKFLOW)
    for field, name, text in (
        ("backlog", "backlog", "Objects not finished yet."),
        ("set_aside", "set_aside", "Objects that failed every try."),
        ("bursts_failed", "bursts_failed", "Bursts whose Reduce or commit failed."),
        ("last_burst_seconds", "burst_seconds", "Completion time of the latest burst."),
        ("extra_traffic", "extra_traffic_ratio", "Bytes moved between workers over bytes produced."),
    )
}
_COUNTERS = {
    field: Counter(f"shardflow_stream_{field}", text, _WORKFLOW)
    for field, text in (
        ("objects", "Objects that arrived."),
        ("migrations", "Objects that one worker took from another."),
        ("control_messages", "Messages that arranged migrations."),
        ("bursts_committed", "Commits of bursts."),
        ("missed_deadlines", "Bursts not committed in time."),
    )
}


def stream_counts(report: RunReport) -> StreamCounts | None:
    if report.stream is None:
        return None
    numbers = report.stream.model_dump(include=set(StreamCounts.model_fields), exclude_none=True)
    return StreamCounts(**{name: round(_bounded(number), 3) for name, number in numbers.items()})


def stream_summary(counts: StreamCounts, report: RunReport) -> str:
    summary = f"{counts.bursts_committed} bursts committed, {counts.backlog} objects unfinished"
    for problem in report.stream.problems[:1] if report.stream else ():
        example = f"{problem.subject}: {problem.message}"[:_LONGEST_PROBLEM]
        summary += f", {counts.set_aside} set aside, {counts.bursts_failed} bursts failed ({example})"
    return summary


class StreamMetrics:
    def __init__(self, namespace: str, workflow: str) -> None:
        self._labels = {"namespace": namespace, "workflow": workflow}
        self._counted: dict[str, dict[str, float]] = {}

    def observe(self, report: RunReport, is_new: bool) -> None:
        """An earlier operator counted the past of a run that is not new."""
        if is_new:
            self._counted.setdefault(report.run, dict.fromkeys(_COUNTERS, 0))
        if report.stream and (counts := stream_counts(report)):
            numbers = vars(counts) | {"migrations": _bounded(report.migrations)}
            before = self._counted.get(report.run, numbers)
            for field, counter in _COUNTERS.items():
                counter.labels(**self._labels).inc(max(numbers[field] - before[field], 0))
            self._counted[report.run] = numbers
            for field, gauge in _GAUGES.items():
                gauge.labels(**self._labels).set(numbers[field] or 0)
            _QUEUE_DEPTH.remove_by_labels(self._labels)
            queues = sorted(report.stream.queues.items()) if report.phase not in ENDED else []
            for number, (_, depth) in enumerate(queues[:_MOST_QUEUE_SERIES]):  # pods' names would never stop coming
                _QUEUE_DEPTH.labels(**self._labels, worker=number).set(_bounded(depth))

    def forget(self, run: str) -> None:
        self._counted.pop(run, None)

    def remove(self) -> None:
        for metric in (_QUEUE_DEPTH, *_GAUGES.values(), *_COUNTERS.values()):
            metric.remove_by_labels(self._labels)


def _bounded(number: float) -> float:
    return min(max(number, 0), 2**53) if isinstance(number, int) or isfinite(number) else 0
