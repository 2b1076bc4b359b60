"""What a workflow names outside itself, which must be gathered before a run can start."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from shardflow.api.runs import RunRequest
from shardflow.api.source import SOURCE_SECRET_KEYS, Source
from shardflow.api.stream import StreamSource
from shardflow.api.task import Task
from shardflow.api.workflow import WorkflowSpec


class SecretReference(NamedTuple):
    name: str
    key: str
    optional: bool


def called_workflows(spec: WorkflowSpec, lookup: Callable[[str], WorkflowSpec | None]) -> dict[str, WorkflowSpec]:
    """The workflows that `spec` calls, directly or not. Those that `lookup` lacks are left for the graph to report."""
    found: dict[str, WorkflowSpec] = {}
    unvisited = [spec]
    while unvisited:
        for task in _tasks(unvisited.pop(), {}):
            if task.workflow and task.workflow.name not in found and (called := lookup(task.workflow.name)):
                found[task.workflow.name] = called
                unvisited.append(called)
    return found


def input_datasets(spec: WorkflowSpec, called: Mapping[str, WorkflowSpec]) -> list[str]:
    return sorted({port.dataset for task in _tasks(spec, called) for port in task.inputs.values() if port.dataset})


def dataset_names(spec: WorkflowSpec, called: Mapping[str, WorkflowSpec]) -> list[str]:
    """The datasets that a run reads or writes."""
    return sorted({*input_datasets(spec, called), *(out.dataset for out in spec.outputs.values() if out.dataset)})


def config_map_names(spec: WorkflowSpec, called: Mapping[str, WorkflowSpec]) -> list[str]:
    return sorted({each.code.config_map for each in (spec, *called.values()) if each.code and each.code.config_map})


def secret_references(request: RunRequest) -> list[SecretReference]:
    tasks = _tasks(request.workflow, request.called) if request.workflow else ()
    of_tasks = (env.value_from.secret_key_ref for task in tasks for env in task.env if env.value_from)
    of_sources = (source.secret_ref for source in _sources(request))
    return sorted(
        {SecretReference(value.name, value.key, False) for value in of_tasks}
        | {SecretReference(secret.name, key, True) for secret in of_sources if secret for key in SOURCE_SECRET_KEYS}
    )


def local_paths(request: RunRequest) -> list[str]:
    """The locations that mean something only on the machine that holds the manifest."""
    locations = [source.uri for source in _sources(request) if source.uri]
    if request.workflow:
        locations += [
            p.file for task in _tasks(request.workflow, request.called) for p in task.inputs.values() if p.file
        ]
        codes = [spec.code for spec in (request.workflow, *request.called.values()) if spec.code]
        locations += [location for code in codes if (location := code.path or code.uri)]
    return [location for location in locations if "://" not in location]


def _sources(request: RunRequest) -> Iterator[Source | StreamSource]:
    yield from (spec.source for spec in request.datasets.values() if spec.source)
    if request.workflow and request.workflow.stream:
        yield request.workflow.stream.source


def _tasks(spec: WorkflowSpec, called: Mapping[str, WorkflowSpec]) -> Iterator[Task]:
    for each in (spec, *called.values()):
        yield from each.tasks
        yield from each.on_exit
