"""Prometheus metrics. No label holds a run, a key or a pod, and a resource's series end with it."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from shardflow.api.runs import ENDED, RunReport
from shardflow.api.status import Counts, DatasetStatus, Status
from shardflow.controller.children import Owner
from shardflow.controller.streams import StreamMetrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_MOST_TASK_SERIES = 20
_WORKFLOW = ("namespace", "workflow")
_DATASET = ("namespace", "dataset")
_RUN_BUCKETS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 4 * 3600)
_PASS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15)
_OUTCOMES = ("done", "reused", "retried")

MAKESPAN = Gauge("shardflow_workflow_makespan_seconds", "Makespan of the last successful run.", _WORKFLOW)
INPUT_BYTES = Gauge("shardflow_workflow_input_bytes", "Input size of the last successful run.", _WORKFLOW)
MOST_WORKERS = Gauge("shardflow_workflow_most_workers", "Most workers at once in the last successful run.", _WORKFLOW)
FAILED = Gauge("shardflow_workflow_failed", "1 if the latest run failed or the spec is invalid.", _WORKFLOW)
TASK_MAKESPAN = Gauge(
    "shardflow_task_makespan_seconds", "Makespan of the last successful run's slowest tasks.", (*_WORKFLOW, "task")
)
QUEUED = Gauge("shardflow_runs_queued", "Runs that wait for their turn.", _WORKFLOW)
ACTIVE = Gauge("shardflow_runs_active", "Runs that have pods.", _WORKFLOW)
RUNS = Counter("shardflow_runs", "Ended runs.", (*_WORKFLOW, "phase"))
WORKERS_WANTED = Gauge("shardflow_workers_wanted", "Workers that active runs ask for.", _WORKFLOW)
WORKERS_READY = Gauge("shardflow_workers_ready", "Workers connected to active runs.", _WORKFLOW)
PARTITIONS = Counter("shardflow_partitions", "Partitions done, reused and retried.", (*_WORKFLOW, "outcome"))
SHUFFLED = Counter("shardflow_shuffled_bytes", "Bytes regrouped between tasks.", _WORKFLOW)
QUEUE_TIME = Histogram(
    "shardflow_run_queue_seconds", "Time from asking for a run to its start.", ("namespace",), buckets=_RUN_BUCKETS
)
DATASET_BYTES = Gauge("shardflow_dataset_bytes", "Uncompressed size of the newest version.", _DATASET)
DATASET_ROWS = Gauge("shardflow_dataset_rows", "Rows in the newest version.", _DATASET)
RECONCILE_TIME = Histogram("shardflow_reconcile_seconds", "Time of one pass.", ("kind",), buckets=_PASS_BUCKETS)
RECONCILE_ERRORS = Counter("shardflow_reconcile_errors", "Passes that ended in an error.", ("kind",))
STATUS_WRITES = Counter("shardflow_status_writes", "Writes of a resource's status.", ("kind",))

_OF_A_WORKFLOW = (
    *(MAKESPAN, INPUT_BYTES, MOST_WORKERS, FAILED, TASK_MAKESPAN, QUEUED, ACTIVE),
    *(RUNS, WORKERS_WANTED, WORKERS_READY, PARTITIONS, SHUFFLED),
)


class WorkflowMetrics:
    def __init__(self, owner: Owner) -> None:
        self._labels = (owner.namespace, owner.name)
        self._counted: dict[str, list[int]] = {}
        self._stream = StreamMetrics(*self._labels)
        # A counter must be seen at 0, or its first increase is lost.
        for phase in ENDED:
            RUNS.labels(*self._labels, phase)
        for outcome in _OUTCOMES:
            PARTITIONS.labels(*self._labels, outcome)
        SHUFFLED.labels(*self._labels)

    def observe_report(self, report: RunReport, is_new: bool) -> None:
        """Counts what the run has done since its last report. An earlier operator counted the past of one not new."""
        self._stream.observe(report, is_new)
        tasks = report.tasks.values()
        totals = [sum(getattr(task, field) for task in tasks) for field in (*_OUTCOMES, "bytes_shuffled")]
        before = self._counted.get(report.run, [0] * len(totals) if is_new else totals)
        counters = [*(PARTITIONS.labels(*self._labels, o) for o in _OUTCOMES), SHUFFLED.labels(*self._labels)]
        for counter, now, then in zip(counters, totals, before, strict=True):
            counter.inc(min(max(now - then, 0), 2**62))
        self._counted[report.run] = list(map(max, totals, before))
        if report.phase == "Succeeded":
            TASK_MAKESPAN.remove_by_labels(dict(zip(_WORKFLOW, self._labels, strict=True)))
            slowest = sorted(report.tasks.items(), key=lambda item: item[1].makespan_seconds, reverse=True)
            for name, task in slowest[:_MOST_TASK_SERIES]:
                TASK_MAKESPAN.labels(*self._labels, name[:253]).set(task.makespan_seconds)

    def observe_status(self, before: Status, status: Status, active: list[Counts]) -> None:
        going = [entry for entry in status.runs if not entry.ended]
        QUEUED.labels(*self._labels).set(sum(entry.crew is None for entry in going))
        ACTIVE.labels(*self._labels).set(sum(entry.crew is not None for entry in going))
        WORKERS_WANTED.labels(*self._labels).set(sum(counts.workers_wanted for counts in active))
        WORKERS_READY.labels(*self._labels).set(sum(counts.workers_ready for counts in active))
        FAILED.labels(*self._labels).set(status.phase == "Failed")
        if status.phase == "Succeeded" and status.counts:
            MAKESPAN.labels(*self._labels).set(status.counts.makespan_seconds or 0)
            INPUT_BYTES.labels(*self._labels).set(status.counts.input_bytes)
            MOST_WORKERS.labels(*self._labels).set(status.counts.most_workers)
        had_ended = {entry.run for entry in before.runs if entry.ended}
        for entry in status.runs:
            if entry.ended and entry.run not in had_ended:
                RUNS.labels(*self._labels, entry.phase).inc()
                self._counted.pop(entry.run, None)
                self._stream.forget(entry.run)

    def remove(self) -> None:
        self._stream.remove()
        for metric in _OF_A_WORKFLOW:
            metric.remove_by_labels(dict(zip(_WORKFLOW, self._labels, strict=True)))


def observe_dataset(owner: Owner, status: DatasetStatus) -> None:
    if status.table:
        DATASET_BYTES.labels(owner.namespace, owner.name).set(status.table.bytes)
        DATASET_ROWS.labels(owner.namespace, owner.name).set(status.table.rows)


def remove_dataset(owner: Owner) -> None:
    for metric in (DATASET_BYTES, DATASET_ROWS):
        metric.remove_by_labels({"namespace": owner.namespace, "dataset": owner.name})
