"""How often each task of a stream runs, and what a stream's graph may not contain."""

from collections.abc import Iterable, Mapping
from typing import Literal

from shardflow.api.stream import Stream
from shardflow.api.task import Task
from shardflow.api.workflow import Output
from shardflow.errors import InputError

Level = Literal["once", "object", "burst"]


def level_of(task: Task, needed: Iterable[Level], stream: Stream | None) -> Level:
    """A task that reads the object runs for each. From a Reduce on, tasks run for each burst."""
    levels = set(needed)
    reads_object = any(source.stream for source in task.inputs.values())
    if not reads_object and levels <= {"once"}:
        return "once"
    if stream is None:
        raise InputError("`stream: object` is for the tasks of a workflow with spec.stream, and not its exit handlers")
    if not task.reduce and "burst" not in levels:
        _check_step(task)
        return "object"
    if reads_object:
        raise InputError("it runs once per burst, so it cannot read the object: add a task before it that does")
    if task.reduce and (missing := [key for key in stream.burst_keys if key not in task.reduce.by]):
        raise InputError(f"a Reduce sees one burst at a time: add {', '.join(missing)} to reduce.by")
    return "burst"


def check_outputs(outputs: Mapping[str, Output], levels: Mapping[str, Level], stream: Stream) -> None:
    for name, output in outputs.items():
        if levels[output.task] == "once":
            raise InputError(f"output '{name}': task '{output.task}' does not depend on the stream: publish another")
        if output.mode == "replaceWhere":
            raise InputError(f"output '{name}': each burst replaces its own rows already: remove mode and where")
        if output.mode == "append" and levels[output.task] == "burst":
            raise InputError(f"output '{name}': a late object changes the result of its burst: use mode: replace")


def _check_step(task: Task) -> None:
    if task.container:
        raise InputError("objects are processed inside workers: use a command, with workers.image")
    for field, instead in (("resources", "stream.groups"), ("parallelism", "workers.max"), ("keys", "the source")):
        if getattr(task, field):
            raise InputError(f"a task that runs for each object takes no {field}: use {instead}")
    if task.cache:
        raise InputError("objects' results are not reused across runs: remove cache, and `resume` to go on")
