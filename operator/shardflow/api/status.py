"""The status of each resource. It holds counts and a bounded list of runs, whatever their size."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from shardflow.api.base import Model
from shardflow.api.runs import ENDED, DatasetReport, Failure, Phase
from shardflow.api.stream import StreamCounts


class _Editable(Model):
    model_config = ConfigDict(frozen=False)


class Condition(Model):
    """One aspect of a resource's state."""

    type: str
    """Ready, Reconciling (on its way there), Stalled (it failed, or the spec is refused), or a property of a model."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: str
    """Why, for people."""
    observed_generation: int
    """The generation of the spec that this is about."""
    last_transition_time: datetime
    """When `status` last changed."""


class Crew(_Editable):
    """A driver, with the workers and Jobs it asks for."""

    name: str
    """The value of the pods' label shardflow.io/crew."""
    driver: str | None = None
    """The driver pod's UID, once it exists."""
    memory: int | None = None
    """The driver's memory limit in bytes, once one has run out."""
    plain: bool | None = None
    """Whether the driver has default settings, to run exit handlers where the workflow's own could not start."""


class WarmCrew(Model):
    """Pods kept for the next run."""

    crew: Crew
    """The pods."""
    fingerprint: str
    """Identifies their image, resources, Secrets and code. Only a run with the same one takes them."""
    until: datetime
    """When they are removed."""


class RunStatus(_Editable):
    """A queued, active or recently ended run."""

    run: str
    """The run's id."""
    phase: Phase = "Pending"
    """Pending, Running, Succeeded, Failed or Cancelled."""
    reason: str = "Queued"
    """Why it is in this phase, in one word."""
    message: str = ""
    """Why it is in this phase, for people."""
    created_at: datetime
    """When it was asked for."""
    started_at: datetime | None = None
    """When it left the queue."""
    finished_at: datetime | None = None
    """When it ended."""
    cause: str | None = None
    """The event or the new data that it is for."""
    options: str | None = None
    """While queued: its parameters and other options, as JSON."""
    attempt: int = 0
    """How many drivers it has lost."""
    crew: Crew | None = None
    """While active: its pods."""
    waiting_since: datetime | None = None
    """Since when it lacks something it cannot do without. The pending deadline counts from here."""
    ending: Failure | None = None
    """Why it has been told to stop."""

    @property
    def ended(self) -> bool:
        return self.phase in ENDED


class Counts(Model):
    """How far the latest run has come."""

    tasks: str = ""
    """Tasks ended, of all tasks."""
    partitions: int = 0
    """Partitions known so far."""
    partitions_done: int = 0
    """Partitions finished, reused ones included."""
    partitions_reused: int = 0
    """Partitions whose result was already in the store."""
    partitions_retried: int = 0
    """Further tries of partitions."""
    workers_wanted: int = 0
    """Workers that the data calls for now."""
    workers_ready: int = 0
    """Workers connected now."""
    most_workers: int = 0
    """The most workers that were connected at once."""
    input_bytes: int = 0
    """The uncompressed size of its inputs."""
    makespan_seconds: float | None = None
    """Once it has ended, the time it took inside the driver."""
    migrations: int = 0
    """Objects and partitions that moved to another worker."""
    stream: StreamCounts | None = None
    """How far a stream has come."""


class Schedule(Model):
    """Where a trigger stands."""

    expression: str
    """The schedule and time zone that the times below belong to."""
    handled_until: datetime
    """Every slot up to this time has been started or skipped."""
    next: datetime | None = None
    """The next slot."""


class DataTrigger(Model):
    """Where a trigger on new data stands."""

    datasets: list[str]
    """The datasets that it follows."""
    since: datetime
    """Commits from this time on start a run."""
    problem: str | None = None
    """Why no run starts for now. Commits made meanwhile still count."""


class Status(_Editable):
    """What the operator last observed."""

    observed_generation: int | None = None
    """The generation of the spec that this status is about."""
    phase: Phase | None = None
    """Running or Pending while any run is, and otherwise the latest run's phase."""
    message: str | None = None
    """What is happening, or what went wrong."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready, Reconciling and Stalled."""
    run: str | None = None
    """The latest run's id."""
    failure: Failure | None = None
    """Why the latest run did not succeed."""
    last_success: datetime | None = None
    """When a run last succeeded."""
    counts: Counts | None = None
    """How far the latest run has come."""
    runs: list[RunStatus] = Field(default_factory=list)
    """Queued, active and recently ended runs, oldest first."""
    spec_hash: str | None = None
    """Identifies the last valid spec, apart from fields whose change starts no run."""


class WorkflowStatus(Status):
    """What the operator last observed."""

    schedule: Schedule | None = None
    """Where the trigger stands."""
    trigger: DataTrigger | None = None
    """Where the trigger on new data stands."""
    warm: WarmCrew | None = None
    """Pods kept for the next run."""


class DatasetStatus(Status):
    """What the operator last observed. The runs are ingests."""

    table: DatasetReport | None = None
    """The newest version: its rows, bytes and partitions."""


class LifecycleStatus(_Editable):
    """What the operator last observed."""

    observed_generation: int | None = None
    """The generation of the spec that this status is about."""
    generation_in_force: int | None = None
    """The generation that transitions are checked against. It stays behind while an edit is refused."""
    phase: Literal["Pending", "Active", "Failed"] | None = None
    """Active while this spec is in force, Failed if it is refused, and Pending while the service does not answer."""
    message: str | None = None
    """What went wrong, if anything."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready, Reconciling and Stalled; then Bounded, DeadlockFree, NoDeadTransitions, Live and Terminable."""
    tokens: dict[str, int] = Field(default_factory=dict)
    """Tokens by place over all items, counted every 30 seconds, or less often where that is slow."""
