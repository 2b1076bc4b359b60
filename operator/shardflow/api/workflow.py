"""The Workflow resource."""

from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from shardflow.api.base import Identifier, Resource, ResourceName, Spec, require_distinct
from shardflow.api.parameters import Parameter
from shardflow.api.quantities import Duration, Size
from shardflow.api.stream import OBJECT_RETRIES, Stream, WorkerGroup
from shardflow.api.task import Resources, Task

MOST_TASKS = 20_000
_LONGEST_SCHEDULE = 1000
_LONGEST_ZONE = 100
WriteMode = Literal["replace", "append", "replaceWhere"]


class Workers(Spec):
    """The pods that execute a run."""

    min: int = Field(0, ge=0, le=1000)
    """Workers kept for the whole run. With 0, a run that fits one partition executes inside the driver."""
    max: int = Field(8, ge=0, le=1000)
    """The most workers at once."""
    runs_per_worker: int = Field(4, ge=1)
    """Partitions per worker: workers wanted = ceil(size / partitionSize / runsPerWorker)."""
    image: str | None = None
    """An image built on Shardflow's, for the driver and workers."""
    pip: list[str] = Field(default_factory=list)
    """Requirements to install before Python and command bodies run."""
    resources: Resources | None = None
    """Resources of each pod. A worker runs one partition at a time per whole CPU."""
    max_memory: Size | None = None
    """After an out-of-memory kill, pods get twice the memory, up to this. Default: four times the limit."""
    pod_template: dict[str, Any] | None = None
    """Pod metadata and scheduling fields, from an allow-list."""
    pending_deadline: Duration = "10m"
    """Fails the run when a pod it cannot do without has not started after this long."""
    keep_warm: Duration | None = None
    """Keeps the pods this long after a run, for the next run of this Workflow."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}): raise max")
        return self


class Code(Spec):
    """Files put on the Python path of every body, and in the folder that commands start in."""

    path: str | None = None
    """A folder relative to the manifest."""
    config_map: str | None = None
    """A ConfigMap whose keys are file names."""
    uri: str | None = None
    """An s3:// folder, or a file or .zip archive at s3:// or https://."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_location(cls, given: Any) -> Any:
        return {"uri" if "://" in given else "path": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        self._exactly_one_of("path", "config_map", "uri")
        return self


class Output(Spec):
    """A task's result, published as a dataset or returned to a calling workflow."""

    task: str
    """The task whose result this is."""
    port: Identifier | None = None
    """Which of its outputs, when it has several."""
    dataset: ResourceName | None = None
    """The dataset to write. Without it the result only goes to a calling workflow."""
    mode: WriteMode | None = None
    """Default: replace. Must be stated under a trigger, and to write a dataset that something else filled."""
    where: str | None = None
    """For replaceWhere, the SQL condition on the rows to replace, which every new row must meet."""

    @model_validator(mode="after")
    def _check_where(self) -> Self:
        if (self.mode == "replaceWhere") != (self.where is not None):
            raise ValueError("mode: replaceWhere and where go together: set both or neither")
        return self


class Trigger(Spec):
    """Starts runs on a schedule or on new data, rather than on apply: exactly one of schedule and datasets."""

    schedule: str | None = None
    """A cron expression of five fields, or a name such as @daily."""
    datasets: list[ResourceName] | None = Field(None, min_length=1, max_length=100)
    """A new version of any of these starts a run."""
    settle: Duration = "5s"
    """With datasets: commits less than this apart give one run, which waits at most twelve times as long."""
    time_zone: str = "UTC"
    """The zone the schedule is read in, such as Europe/Berlin."""
    concurrency: Literal["Queue", "Forbid", "Allow", "Replace"] = "Queue"
    """When a run is still going at the next slot: wait for it, skip the slot, run beside it, or cancel it."""
    parameter: Identifier | None = None
    """The parameter that receives the slot: its local date for type date, else its time."""
    starting_deadline: Duration = "24h"
    """A slot missed by more than this, as when the operator was down, is skipped."""

    @field_validator("schedule")
    @classmethod
    def _check_schedule(cls, schedule: str | None) -> str | None:
        from croniter import croniter

        if schedule is None:
            return None
        if len(schedule) > _LONGEST_SCHEDULE or len(schedule.split()) not in (1, 5) or not croniter.is_valid(schedule):
            raise ValueError(f"'{schedule}' is not a cron expression: write five fields, such as '30 2 * * *'")
        return schedule

    @field_validator("time_zone")
    @classmethod
    def _check_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone if len(zone) <= _LONGEST_ZONE else "")
        except (KeyError, ValueError, OSError):
            raise ValueError(f"'{zone}' is not a time zone: write one like Europe/Berlin") from None
        return zone

    @model_validator(mode="after")
    def _check_cause(self) -> Self:
        self._exactly_one_of("schedule", "datasets")
        if self.datasets and self.parameter:
            raise ValueError("parameter receives a schedule's slot, and a data trigger has none: remove it")
        if self.datasets and self.concurrency == "Forbid":
            raise ValueError("concurrency: Forbid would miss the data that arrives during a run: use Queue")
        return self


class History(Spec):
    """How long ended runs keep their records, logs and resumable work."""

    limit: int = Field(20, ge=1, le=10_000)
    """The most ended runs kept."""
    ttl: Duration | None = None
    """Removes a run this long after it ended."""


class WorkflowSpec(Spec):
    """A graph of tasks, and how to run it."""

    tasks: list[Task] = Field(min_length=1, max_length=MOST_TASKS)
    """The tasks, in any order."""
    parameters: dict[Identifier, Parameter] = Field(default_factory=dict)
    """Values that a run can set."""
    outputs: dict[Identifier, Output] = Field(default_factory=dict)
    """Results to publish. A run publishes all of them or none."""
    on_exit: list[Task] = Field(default_factory=list, max_length=100)
    """Tasks that run after the others however the run ended, with the parameters run_id, run_phase and run_message."""
    workers: Workers = Field(default_factory=Workers)
    """The pods that execute a run."""
    partition_size: Size | None = None
    """Uncompressed bytes per partition of intermediate results. Default: their dataset's, or 64Mi."""
    code: Code | None = None
    """Files to ship with the tasks."""
    stream: Stream | None = None
    """Runs the tasks on each object of a source as it arrives."""
    trigger: Trigger | None = None
    """Starts runs on a schedule or on new data, rather than on apply."""
    run_on_apply: bool = True
    """Whether applying a new or changed spec starts a run. False makes a template."""
    suspend: bool = False
    """While true, no run and no further partition starts."""
    deadline: Duration | None = None
    """Fails a run that takes longer than this."""
    history: History = Field(default_factory=History)
    """How long ended runs are kept."""

    @property
    def worker_groups(self) -> list[WorkerGroup]:
        """With any, they are all the workers there are, and the driver does what is no step of an object."""
        return self.stream.groups if self.stream else []

    @model_validator(mode="before")
    @classmethod
    def _retry_objects(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("stream") and isinstance(given.get("tasks"), list)):
            return given
        return given | {
            "tasks": [{"retries": OBJECT_RETRIES} | t if isinstance(t, dict) else t for t in given["tasks"]]
        }

    @model_validator(mode="after")
    def _check_across_fields(self) -> Self:
        if self.stream and not self.workers.max:
            raise ValueError("a stream's objects are processed by workers: raise workers.max above 0")
        require_distinct(self.parameters, "parameter")
        require_distinct((output.dataset for output in self.outputs.values() if output.dataset), "output dataset")
        if not self.trigger:
            return self
        if self.trigger.parameter and self.trigger.parameter not in self.parameters:
            raise ValueError(f"trigger.parameter '{self.trigger.parameter}' is not declared: add it to parameters")
        for name, output in self.outputs.items():
            if output.dataset and not output.mode:
                raise ValueError(f"outputs.{name}: under a trigger, state the mode: replace, append or replaceWhere")
        return self

    @property
    def trigger_datasets(self) -> list[str]:
        return (self.trigger and self.trigger.datasets) or []


class Workflow(Resource):
    """A graph of tasks over datasets, and its runs."""

    kind: Literal["Workflow"]
    spec: WorkflowSpec
