"""The `stream` of a Workflow, and what a run of one reports."""

from typing import Any, Self

from pydantic import Field, model_validator

from shardflow.api.base import Identifier, Model, ResourceName, Spec, require_distinct
from shardflow.api.quantities import Duration
from shardflow.api.source import SecretName
from shardflow.api.task import OneOrMore, Resources

OBJECT_RETRIES = 2
"""The `retries` of a stream's task that states none."""
MOST_LISTED = 20
"""Of bursts and of objects set aside, a report lists only the latest."""


class Producer(Spec):
    """Objects that programs send with `shardflow.Producer`."""

    keys: list[Identifier] = Field(min_length=1, max_length=16)
    """The attributes that together name one object."""


class StreamSource(Spec):
    """Where objects come from: exactly one of uri and producer."""

    uri: str | None = Field(None, min_length=1, max_length=2048)
    """A path relative to the manifest, or s3://. Each file is one object, and `{x}` captures one of its keys."""
    secret_ref: SecretName | None = None
    """For s3://, holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and optionally AWS_REGION and AWS_ENDPOINT_URL."""
    watch: bool = False
    """Keeps following the uri until the run is cancelled."""
    settle: Duration = "2s"
    """In a watched folder, a file is taken once it has not changed for this long."""
    producer: Producer | None = None
    """Takes what producers send, until one ends the stream."""

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        self._exactly_one_of("uri", "producer")
        require_distinct(self.producer.keys if self.producer else (), "key")
        return self

    @property
    def is_followed(self) -> bool:
        return self.watch or self.producer is not None


class Burst(Spec):
    """Objects that are reduced and committed together."""

    by: OneOrMore = Field(default_factory=list)
    """The keys that a burst's objects share. Without any, all objects are one burst."""
    close_after: Duration = "5s"
    """While the source is followed, a burst is complete once nothing has joined it for this long."""
    deadline: Duration | None = None
    """A burst not committed this long after its first object arrived counts as missed. It is still finished."""


class WorkerGroup(Spec):
    """Workers that are near each other, such as those of one site or node pool."""

    name: ResourceName
    """Steps find it in SHARDFLOW_GROUP."""
    max: int | None = Field(None, ge=1, le=1000)
    """The most workers in this group. `workers.max` bounds all groups together."""
    resources: Resources | None = None
    """Overrides workers.resources."""
    pod_template: dict[str, Any] | None = None
    """Takes the place of workers.podTemplate."""

    @property
    def label(self) -> str:
        """Stands where a task's name would in a demand for workers."""
        return f"stream group {self.name}"


class Stream(Spec):
    """Runs the tasks on each object as it arrives, and commits the results burst by burst."""

    source: StreamSource
    """Where objects come from."""
    burst: Burst | None = None
    """Which objects belong together."""
    migration: bool = True
    """Whether a worker that runs out of objects takes some from another."""
    groups: list[WorkerGroup] = Field(default_factory=list, max_length=32)
    """Splits the workers into groups. An object moves between groups only when its own has none to spare."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        require_distinct((group.name for group in self.groups), "group")
        require_distinct(self.burst_keys, "burst.by key")
        return self

    @property
    def burst_keys(self) -> tuple[str, ...]:
        return tuple(self.burst.by) if self.burst else ()


class Problem(Model):
    """An object that was set aside, or a burst that could not be committed."""

    subject: str
    """The object's file name, or the burst's keys."""
    task: str | None = None
    """The task that failed."""
    message: str
    """What went wrong."""


class BurstReport(Model):
    """One commit of a burst."""

    burst: str
    """Its keys."""
    objects: int
    """The objects that this commit added or replaced."""
    seconds: float
    """From the arrival of the first of them to the commit."""
    missed_deadline: bool = False
    """Whether that was longer than burst.deadline."""


class StreamCounts(Model):
    """How far a stream has come."""

    objects: int = 0
    """Objects that have arrived."""
    backlog: int = 0
    """Objects not finished yet."""
    set_aside: int = 0
    """Objects that failed every try, and have no result."""
    bursts_open: int = 0
    """Bursts with objects that are not committed yet."""
    bursts_committed: int = 0
    """Commits of bursts, those for late files included."""
    bursts_failed: int = 0
    """Bursts whose Reduce or commit failed."""
    missed_deadlines: int = 0
    """Bursts that were not committed in time."""
    last_burst_seconds: float | None = None
    """The completion time of the latest burst."""
    control_messages: int = 0
    """Messages that workers sent to arrange migrations."""
    produced_bytes: int = 0
    """The size of all objects as they arrived."""
    moved_bytes: int = 0
    """The data and intermediate results that migrations carried."""
    extra_traffic: float = 0
    """Moved bytes over produced bytes."""


class StreamReport(StreamCounts):
    queues: dict[str, int] = Field(default_factory=dict)
    """The objects at each worker, as it last reported."""
    bursts: list[BurstReport] = Field(default_factory=list)
    problems: list[Problem] = Field(default_factory=list)
    injected: dict[str, str] = Field(default_factory=dict)
    """By injected analysis: Running, Removed, or why it could not start."""
