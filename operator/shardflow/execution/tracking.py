"""A run's progress while it changes, and the report that says so."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from pydantic import ConfigDict, Field

from shardflow.api.runs import DatasetReport, Failure, Phase, RunReport, RunRequest, TaskPhase, TaskReport
from shardflow.api.stream import StreamReport
from shardflow.execution.timeline import Kind, Recorder


class Tally(TaskReport):
    """A task's report while it is being counted."""

    model_config = ConfigDict(frozen=False)

    subject: tuple[str, Kind] = Field(("", "other"), exclude=True)
    """What the timeline files its jobs under."""


class Tracker:
    def __init__(self, request: RunRequest, on_change: Callable[[], None] = lambda: None) -> None:
        self.changed = on_change
        self.failure: Failure | None = None
        self.parameters: dict[str, str] = {}
        self.tasks: dict[str, Tally] = {}
        self.activities: dict[str, Tally] = {}
        self.datasets: dict[str, DatasetReport] = {}
        self.input_bytes = self.workers = self.migrations = 0
        self.stream: Callable[[], StreamReport | None] = lambda: None
        self.started_at = datetime.now(UTC)
        self.recorder = Recorder()
        self._request = request
        self._task_starts: dict[str, float] = {}

    def expect(self, tasks: Iterable[str]) -> None:
        self.tasks = {name: Tally() for name in tasks}

    def start(self, task: str) -> Tally:
        self.tasks[task] = Tally(phase="Running", subject=(task, "task"))
        self.recorder.begin_period(task, "task")
        self._task_starts[task] = time.monotonic()
        self.changed()
        return self.tasks[task]

    def end(self, task: str, phase: TaskPhase) -> None:
        self.tasks[task].phase = phase
        self.recorder.end_period(task, "task")
        self.tasks[task].makespan_seconds = self._seconds_open(task)
        self.changed()

    @contextmanager
    def activity(self, name: str) -> Iterator[Tally]:
        """Work of the run that is no task: `ingest DATASET` or `publish DATASET`."""
        kind: Kind = "ingest" if name.startswith("ingest ") else "publish"
        tally, started = self.activities.setdefault(name, Tally(subject=(name, kind))), time.monotonic()
        self.recorder.begin_period(name, kind)
        tally.phase = "Running"
        try:
            yield tally
        except BaseException:
            tally.phase = "Failed"
            raise
        else:
            tally.phase = "Succeeded"
        finally:
            tally.makespan_seconds += time.monotonic() - started
            self.recorder.end_period(name, kind)
            self.changed()

    def fail(self, failure: Failure) -> None:
        """The first failure is the cause. It shows at once, while independent tasks go on."""
        self.failure = self.failure or failure
        self.changed()

    def final_report(self, phase: Phase, failure: Failure | None) -> RunReport:
        for task, tally in self.tasks.items():
            if tally.phase in ("Pending", "Running"):
                self.end(task, "Cancelled")
        return self._report(phase, failure, datetime.now(UTC))

    def report(self) -> RunReport:
        return self._report("Running", self.failure, None)

    def _seconds_open(self, task: str) -> float:
        return time.monotonic() - self._task_starts[task] if task in self._task_starts else 0

    def _so_far(self, task: str) -> Tally:
        tally = self.tasks[task].model_copy()
        if tally.phase == "Running":
            tally.makespan_seconds = self._seconds_open(task)
        return tally

    def _report(self, phase: Phase, failure: Failure | None, finished_at: datetime | None) -> RunReport:
        return RunReport(
            name=self._request.name,
            run=self._request.run,
            phase=phase,
            parameters=self.parameters,
            started_at=self.started_at,
            finished_at=finished_at,
            makespan_seconds=((finished_at or datetime.now(UTC)) - self.started_at).total_seconds(),
            input_bytes=self.input_bytes,
            workers=self.workers,
            migrations=self.migrations,
            stream=self.stream(),
            tasks={name: self._so_far(name) for name in self.tasks},
            activities={name: tally.model_copy() for name, tally in self.activities.items()},
            datasets=self.datasets,
            failure=failure,
        )
