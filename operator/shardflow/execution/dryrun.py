"""What a run would do, found by walking the real path with a pool that refuses to compute."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from shardflow.api.parameters import bind_parameters
from shardflow.api.runs import Failure
from shardflow.datasets import table
from shardflow.datasets.collection import Collection
from shardflow.datasets.ingest import recipe_of
from shardflow.datasets.ledger import load_ledger
from shardflow.datasets.sources.listing import list_source
from shardflow.errors import InputError
from shardflow.execution.bench import Job
from shardflow.execution.binding import Binding
from shardflow.execution.context import Run
from shardflow.execution.failures import OnlyPlanned, TaskError
from shardflow.execution.flow import Flow
from shardflow.execution.inputs import declared_shape
from shardflow.execution.pool import Order, Pool
from shardflow.execution.preflight import UNKNOWN, Preflight
from shardflow.execution.shipping import ship
from shardflow.execution.splitting import split_in_place
from shardflow.execution.units import Scatter, Unit
from shardflow.planning.clusters import t_cluster
from shardflow.planning.graph import Graph, Node, build_graph
from shardflow.planning.references import input_datasets
from shardflow.planning.sizing import workers_for


@dataclass(frozen=True)
class PlannedTask:
    name: str
    kind: str
    cluster: int | None
    shuffle: str
    """`no`, `yes`, or `if large` when it depends on a size that is not known yet."""
    partitions: int | None
    reused: int | None
    workers: int | None


@dataclass(frozen=True)
class PlannedInput:
    dataset: str
    bytes: int
    files_to_read: int
    """New and changed source files. While there are any, what would be reused is not known."""


@dataclass(frozen=True)
class Plan:
    name: str
    inputs: list[PlannedInput]
    tasks: list[PlannedTask]


class DryPool(Pool):
    async def run(self, job: Job, order: Order, on_start: Callable[[], None]) -> tuple[Any, float]:
        if _is_a_task(job.work):
            raise OnlyPlanned(Failure(reason="InvalidInput", message="this is only a plan"))
        return await super().run(job, order, on_start)


def _is_a_task(work: object) -> bool:
    return (
        any(map(_is_a_task, (work.func, *work.args))) if isinstance(work, partial) else isinstance(work, Unit | Scatter)
    )


def open_inputs(run: Run) -> tuple[list[PlannedInput], dict[str, Collection]]:
    """The datasets as they are stored. One that a run would first change is open: its columns may be about to."""
    assert run.request.workflow
    inputs, shapes = [], {}
    for name in input_datasets(run.request.workflow, run.request.called):
        spec, snapshot = run.request.datasets.get(name), table.load(run.store, name)
        stale = []
        if spec and spec.source:
            try:
                uri, credentials = run.locate(spec.source.uri, spec.source.secret_ref)
                listed = list_source(uri, credentials, spec.source.format)
            except InputError as error:
                raise InputError(f"dataset '{name}': {error}") from None
            ledger = load_ledger(run.store, snapshot.state.ledger if snapshot else None)
            stale = ledger.stale(listed, recipe_of(spec, spec.source.model_copy(update={"uri": uri})))
        if snapshot and not stale:
            shapes[name] = snapshot.collection()
        else:
            shapes[name] = declared_shape(spec) if spec else UNKNOWN
        size = (snapshot.collection().size if snapshot else 0) or sum(file.size for file in stale)
        inputs.append(PlannedInput(name, size, len(stale)))
    return inputs, shapes


async def make_plan(run: Run) -> Plan:
    request = run.request
    assert request.workflow
    graph = build_graph(request.workflow, request.called)
    parameters = bind_parameters(request.workflow.parameters, request.options.parameters)
    inputs, shapes = await asyncio.to_thread(open_inputs, run)
    bindings = Preflight(shapes, run.queries).check(graph, parameters)
    run.tracker.expect(graph.nodes)
    run.datasets, run.lineage = {name: rows for name, rows in shapes.items() if not rows.is_open}, request.run
    await ship(run, graph)
    with suppress(TaskError):
        await Flow(run, graph, {n: s for n, s in graph.steps.items() if s.level == "once"}, parameters).execute()
    await asyncio.to_thread(run.store.delete_under, run.results_folder(False, ""))
    clusters = t_cluster({name: node.needs for name, node in graph.steps.items()})
    sizes = {each.dataset: each.bytes for each in inputs}
    tasks = [_planned(run, node, clusters, bindings.get(node.name), sizes) for node in _steps(graph)]
    return Plan(request.name, inputs, tasks)


def _steps(graph: Graph) -> list[Node]:
    return list(replace(graph, handlers={}).nodes.values())


def _planned(
    run: Run, node: Node, clusters: Mapping[str, int], binding: Binding | None, sizes: Mapping[str, int]
) -> PlannedTask:
    task, tally = node.task, run.tracker.tasks[node.name]
    body = next(
        name for name in ("sql", "python", "command", "container", "workflow") if getattr(task, name) is not None
    )
    construct = "map: " if task.map else f"reduce by {', '.join(task.reduce.by)}: " if task.reduce else ""
    datasets = [task.inputs[name].dataset for name in node.over]
    workers = None
    if binding and datasets and all(datasets):
        partition_size = run.partition_size([binding.sources[name].rows for name in node.over])
        workers = workers_for(sum(sizes[name or ""] for name in datasets), partition_size, run.workers)
    is_known = tally.partitions > 0
    if is_known and tally.reused == tally.partitions:
        workers = run.workers.min
    return PlannedTask(
        node.name,
        ("" if node.level == "once" else f"each {node.level}: ") + construct + body,
        clusters.get(node.name),
        _shuffles(run, node, binding),
        tally.partitions if is_known else None,
        tally.reused if is_known else None,
        run.request.options.workers or workers,
    )


def _shuffles(run: Run, node: Node, binding: Binding | None) -> str:
    if not node.task.reduce:
        return "no"
    sources = {name: binding.sources[name] for name in node.over} if binding else {}
    if binding and all(source.rows.partitions for source in sources.values()):
        size = run.partition_size([source.rows for source in sources.values()])
        return "no" if split_in_place(sources, binding.keys, size) else "yes"
    token = next(iter(sources.values())).rows.placement.token if len(sources) == 1 else ()
    return "no" if token and set(token) <= set(node.task.reduce.by) else "if large"
