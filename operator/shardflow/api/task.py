"""One task of a Workflow: its inputs, its construct and its body."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from shardflow.api.base import Identifier, ResourceName, Spec, require_distinct
from shardflow.api.quantities import Duration, Size
from shardflow.api.source import ReadOptions

PortType = Literal["scalar", "file", "table"]
DEFAULT_PORT = "result"


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


OneOrMore = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Input(ReadOptions):
    """Where one input comes from: exactly one of dataset, task, file, input and stream."""

    dataset: ResourceName | None = None
    """A dataset, at the version it has when the run starts."""
    task: str | None = None
    """Another task's output."""
    port: Identifier | None = None
    """Which of that task's outputs, when it has several."""
    file: str | None = None
    """A file or folder: a path relative to the manifest, s3:// or https://."""
    input: Identifier | None = None
    """In a workflow that another calls, the caller's input of this name."""
    stream: Literal["object"] | None = None
    """In a workflow with a stream, each object's file. The task then runs once for each."""
    where: str | None = None
    """A SQL condition on the rows, which may use `$parameters`. Files that cannot match are not read."""
    columns: list[str] | None = None
    """Read only these columns and the keys. SQL bodies need none: their columns are found from the query."""

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        self._exactly_one_of("dataset", "task", "file", "input", "stream")
        if self.port and not self.task:
            raise ValueError("port names an output of a task: set task too")
        return self


class Map(Spec):
    """Applies the body to each primary key's value, and keeps the keys."""

    over: str | None = None
    """The input to split, when there are several. The others go whole to every worker."""


class Reduce(Spec):
    """Applies the body to each group of rows with equal `by`, which become the keys."""

    by: OneOrMore = Field(min_length=1)
    """The columns to group by."""
    over: OneOrMore | None = None
    """The inputs to group, when there are several. Naming two or more joins them."""


class Python(Spec):
    """A function whose arguments are bound by name to inputs, parameters and keys."""

    source: str | None = None
    """Code that defines `run`."""
    function: str | None = Field(None, pattern=r"^[\w.]+:\w+$")
    """`package.module:name`, shipped by spec.code or the image."""
    batch: bool = False
    """Call it once per partition rather than per key or group. It must then return the key columns itself."""

    @model_validator(mode="after")
    def _check_code(self) -> Self:
        self._exactly_one_of("source", "function")
        return self


class Container(Spec):
    """A command in any image, run as a Job. It gets the same environment as a `command` body."""

    image: str = Field(pattern=r"^[A-Za-z0-9][^\s]*$")
    """The image. It needs nothing of Shardflow's."""
    command: list[str] | None = None
    """Replaces the image's entry point."""
    args: list[str] | None = None
    """Arguments to the entry point."""


class Call(Spec):
    """Another Workflow, used as a task. Its outputs become this task's ports."""

    name: ResourceName
    """The Workflow to call."""
    parameters: dict[Identifier, JsonValue] = Field(default_factory=dict)
    """Its parameters' values. One not given here takes the caller's of the same name, or else its default."""


class SecretKey(Spec):
    """One value in a Secret of the same namespace."""

    name: str
    """The Secret's name."""
    key: str
    """The key within it."""


class ValueFrom(Spec):
    """Where a variable's value comes from."""

    secret_key_ref: SecretKey
    """A Secret's value. It is masked in logs and never stored."""


class EnvVar(Spec):
    """An environment variable."""

    name: Identifier
    """The variable's name."""
    value: str | None = None
    """Its value."""
    value_from: ValueFrom | None = None
    """Where to get its value."""

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        self._exactly_one_of("value", "value_from")
        return self


class Resources(Spec):
    """Kubernetes resource requests and limits, such as cpu, memory and nvidia.com/gpu."""

    requests: dict[str, int | float | str] = Field(default_factory=dict)
    """What the pod is guaranteed."""
    limits: dict[str, int | float | str] = Field(default_factory=dict)
    """What the pod may not exceed."""


class Retries(Spec):
    """How often to try a partition again. Written as a bare limit (`retries: 3`) or with these fields."""

    limit: int = Field(0, ge=0, le=100)
    """Further tries after the task's own code fails or times out."""
    backoff: Duration = "1s"
    """The wait before the first retry. It doubles each time."""
    max_backoff: Duration = "5m"
    """The longest wait."""
    lost_workers: int = Field(5, ge=0, le=100)
    """Further tries after losing the worker, counted apart from `limit`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_limit(cls, given: Any) -> Any:
        return {"limit": given} if isinstance(given, int) else given


class Task(Spec):
    """A step of a workflow, with exactly one body: sql, python, command, container or workflow."""

    name: str = Field(min_length=1, max_length=253)
    """Any text, unique in the workflow."""
    inputs: dict[Identifier, Input] = Field(default_factory=dict)
    """The body's inputs, by the name it knows them under."""
    after: list[str] = Field(default_factory=list)
    """Tasks that must end first, without passing data."""
    map: Map | None = None
    """Applies the body to each primary key's value."""
    reduce: Reduce | None = None
    """Applies the body to each group."""
    keys: list[str] | None = Field(None, min_length=1)
    """Makes a plain task's tables collections with this primary key, so that a Map can follow."""
    sql: str | None = None
    """A DuckDB query. Inputs are tables; parameters and scalar inputs are `$name`."""
    python: Python | None = None
    """A Python function."""
    command: list[str] | None = Field(None, min_length=1)
    """An argv to run in the worker, with PARAM_<NAME>, KEY_<NAME>, INPUT_<NAME> and OUTPUT in its environment."""
    container: Container | None = None
    """A command in any image."""
    workflow: Call | None = None
    """Another Workflow."""
    outputs: dict[Identifier, PortType] = Field(default_factory=dict)
    """Named output ports and their types. Python then returns a dict by port; commands write to OUTPUT_<NAME>."""
    when: str | None = None
    """A SQL condition on `$parameters` and scalar inputs. Unless it is true, the task is skipped."""
    retries: Retries = Field(default_factory=Retries)
    """How often to try a failed partition again."""
    timeout: Duration | None = None
    """Stops one try of one partition after this long."""
    env: list[EnvVar] = Field(default_factory=list)
    """Environment variables for the body."""
    resources: Resources | None = None
    """Runs the task on pods of its own with these resources."""
    parallelism: int | None = Field(None, ge=1)
    """The most partitions of this task that run at once."""
    cache: bool | None = None
    """Whether later runs reuse results for unchanged inputs. Default: only for deterministic SQL."""
    max_whole_input: Size = "256Mi"
    """Under Map or Reduce, the largest input that may be sent whole to every worker."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        self._exactly_one_of("sql", "python", "command", "container", "workflow")
        require_distinct(self.inputs, "input")
        require_distinct(self.outputs, "output")
        if self.map and self.reduce:
            raise ValueError("set map or reduce, not both: make them two tasks")
        if self.keys and self.is_split:
            raise ValueError("keys is for plain tasks: a Map keeps its input's keys, and a Reduce's are `by`")
        if self.sql is not None and len(self.outputs) > 1:
            raise ValueError("a query has one result: make one task per output")
        if self.workflow and self.outputs:
            raise ValueError("the ports of a workflow body are that workflow's outputs: remove outputs")
        if self.reduce:
            require_distinct(self.reduce.by, "reduce.by column")
        return self

    @property
    def is_split(self) -> bool:
        return self.map is not None or self.reduce is not None
