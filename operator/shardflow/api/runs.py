"""What a run is asked to do, and what it reports. Both are stored with the run."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field, JsonValue

from shardflow.api.base import Model, ResourceName
from shardflow.api.dataset import DatasetSpec
from shardflow.api.stream import StreamReport
from shardflow.api.task import Task
from shardflow.api.workflow import WorkflowSpec

Phase = Literal["Pending", "Running", "Succeeded", "Failed", "Cancelled"]
TaskPhase = Literal["Pending", "Running", "Succeeded", "Failed", "Cancelled", "Skipped"]
ENDED = ("Succeeded", "Failed", "Cancelled")


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def secret_variable(secret: str, key: str) -> str:
    """The environment variable in which a run's processes find one value of a Secret."""
    return "SHARDFLOW_SECRET_" + hashlib.sha256(f"{secret}/{key}".encode()).hexdigest()[:24].upper()


class RunOptions(Model):
    """What one run sets without editing the spec."""

    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    workers: int | None = Field(None, ge=1, le=1000)
    """Forces this many workers of one task each."""
    resumes: ResourceName | None = None
    """An earlier run whose parameters, input versions and finished work this one takes over."""


class RunRequest(Model):
    """Everything a driver needs, frozen when the run starts. It holds no secret."""

    format: Literal[1] = 1
    name: ResourceName
    """The Workflow, or without `workflow` the dataset to ingest."""
    run: ResourceName
    attempt: int = Field(0, ge=0)
    """Counts the run's drivers. A driver fences out those before it."""
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    """When the run was asked for: the deadline counts from here."""
    workflow: WorkflowSpec | None = None
    options: RunOptions = Field(default_factory=RunOptions)
    datasets: dict[str, DatasetSpec] = Field(default_factory=dict)
    """The definitions of the datasets it reads or writes. One that only workflows write may have none."""
    called: dict[str, WorkflowSpec] = Field(default_factory=dict)
    """The workflows that `workflow` bodies call, directly or not."""
    config_maps: dict[str, dict[str, str]] = Field(default_factory=dict)
    """The data of each ConfigMap that a `code` names."""
    image: str = ""
    """Identifies the software that runs the bodies. Results are reused only under the same one."""

    @property
    def tasks(self) -> list[Task]:
        """Those of called workflows and exit handlers too."""
        specs = filter(None, (self.workflow, *self.called.values()))
        return [task for spec in specs for task in (*spec.tasks, *spec.on_exit)]


class Failure(Model):
    """Why a run did not succeed."""

    reason: str = "TaskFailed"
    """One word, such as TaskFailed, InvalidInput, Timeout, Crashed, OutOfMemory, WorkerLost or DeadlineExceeded."""
    message: str
    """What went wrong."""
    task: str | None = None
    """The task that failed."""
    key: str | None = None
    """The key or group it was working on."""
    traceback: str | None = None
    """The frames of the task's own code."""

    def summary(self) -> str:
        where = f"task '{self.task}'" + (f" at key {self.key}" if self.key else "") + ": " if self.task else ""
        return where + self.message


class TaskReport(Model):
    phase: TaskPhase = "Pending"
    partitions: int = 0
    done: int = 0
    reused: int = 0
    retried: int = 0
    rows: int = 0
    bytes_shuffled: int = 0
    makespan_seconds: float = 0
    task_seconds: float = 0
    """The time its partitions took, added up."""
    fused_into: str | None = None
    """The task inside which it ran. Its rows were then neither stored nor counted."""


class DatasetReport(Model):
    """A dataset's newest version."""

    uri: str
    """Where any Delta Lake reader finds the table."""
    version: int
    """The Delta version."""
    rows: int
    """The number of rows."""
    bytes: int
    """The uncompressed size, which workers are sized to."""
    stored_bytes: int
    """The size of the Parquet files."""
    files: int
    """The number of Parquet files."""
    partitions: int
    """The number of partitions."""


class RunReport(Model):
    format: Literal[1] = 1
    name: str
    run: str
    phase: Phase = "Pending"
    waiting: str | None = None
    """Why it has not started."""
    parameters: dict[str, str] = Field(default_factory=dict)
    started_at: datetime | None = None
    finished_at: datetime | None = None
    makespan_seconds: float = 0
    input_bytes: int = 0
    workers: int = 0
    """The most workers that were connected at once."""
    migrations: int = 0
    """Objects of a stream that one worker took from another, and partitions that moved because theirs was lost."""
    stream: StreamReport | None = None
    tasks: dict[str, TaskReport] = Field(default_factory=dict)
    activities: dict[str, TaskReport] = Field(default_factory=dict)
    """Work that is no task: `ingest DATASET` and `publish DATASET`."""
    datasets: dict[str, DatasetReport] = Field(default_factory=dict)
    """The datasets it ingested or published."""
    failure: Failure | None = None
