"""What an object's code reference stands for: its steps, with everything a worker needs to run them."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from shardflow.api.task import PortType
from shardflow.execution.binding import bind
from shardflow.execution.context import Run
from shardflow.execution.feeds import Feed
from shardflow.execution.flow import Flow
from shardflow.execution.ports import adapt
from shardflow.execution.records import Results, fingerprint
from shardflow.execution.shipping import software_for
from shardflow.execution.software import Software
from shardflow.execution.stepping import Step
from shardflow.planning.graph import Graph, Node, all_nodes
from shardflow.streams.messages import Keys, Port

THE_OBJECT: Port = ("", "")
"""Stands for the object's own data where a task's output could."""


@dataclass(frozen=True)
class PlannedStep:
    task: str
    node: Node
    wiring: Mapping[str, Port]
    """The inputs that differ from object to object."""
    constants: Mapping[str, Feed]
    needed_after: frozenset[Port]


@dataclass(frozen=True)
class Plan:
    steps: Sequence[PlannedStep]
    kept: Mapping[Port, PortType | None]
    """The results that are published or reduced, with their declared types."""
    parameters: Mapping[str, Any]
    software: Software
    environments: Mapping[str, Mapping[str, str]] = field(repr=False)
    hidden: tuple[str, ...] = field(repr=False)
    credentials: Mapping[str, str] = field(repr=False)
    logs: str
    keys: pa.Schema = field(default_factory=lambda: pa.schema([]))
    folder: str = ""
    """Where its results lie in the store. It also names the plan."""

    @cached_property
    def packed(self) -> bytes:
        return pickle.dumps(self)

    def identity(self) -> str:
        """Changes when the same files could give other results."""
        steps = [
            (step.node.task.document(), {name: feed.identity() for name, feed in step.constants.items()})
            for step in self.steps
        ]
        inner = [each.inner.spec.document() for each in all_nodes(step.node for step in self.steps) if each.inner]
        return fingerprint(steps, inner, sorted(self.kept), self.parameters, self.software.identity, self.keys)


def key_table(schema: pa.Schema, keys: Sequence[Keys]) -> pa.Table:
    return pa.table([[row[n] for row in keys] for n in range(len(schema))], schema=schema)


def port_of(graph: Graph, task: str, port: str | None) -> Port:
    return task, graph.steps[task].port(port)


async def make_plan(flow: Flow, once: Mapping[str, Results], credentials: Mapping[str, str]) -> Plan:
    """`once` holds the results of the tasks that do not depend on the stream."""
    run, graph = flow.run, flow.graph
    nodes = {name: node for name, node in graph.steps.items() if node.level == "object"}
    read = [port_of(graph, out.task, out.port) for out in graph.spec.outputs.values() if out.dataset]
    read += [port for node in graph.steps.values() if node.level == "burst" for port in _wiring(graph, node).values()]
    kept = {(task, port): nodes[task].task.outputs.get(port) for task, port in read if task in nodes}
    steps: list[PlannedStep] = []
    needed = frozenset(kept)
    for name, node in reversed(nodes.items()):
        wiring = _wiring(graph, node)
        steps.insert(0, PlannedStep(name, node, wiring, await _constants(flow, node, wiring, once), needed))
        needed |= set(wiring.values())
    software = [software_for(run, graph.spec, node) for node in nodes.values()]
    code = {fingerprint(files.pieces): files for each in software for files in each.code}
    environments = {node.name: run.environment(node.task) for node in all_nodes(nodes.values())}
    return Plan(
        steps,
        kept,
        flow.parameters,
        Software(tuple(code.values()), tuple(dict.fromkeys(name for each in software for name in each.pip))),
        {name: variables for name, (variables, _) in environments.items()},
        tuple(value for _, hidden in environments.values() for value in hidden),
        dict(credentials),
        run.journal.logs,
    )


def _wiring(graph: Graph, node: Node) -> dict[str, Port]:
    return {
        name: port_of(graph, source.task, source.port) if source.task else THE_OBJECT
        for name, source in node.task.inputs.items()
        if source.stream or (source.task and graph.steps[source.task].level == "object")
    }


async def _constants(
    flow: Flow, node: Node, wiring: Mapping[str, Port], once: Mapping[str, Results]
) -> dict[str, Feed]:
    run: Run = flow.run
    stated = {name: source for name, source in node.task.inputs.items() if name not in wiring}
    reader = replace(node, task=node.task.model_copy(update={"inputs": stated, "sql": None}))
    step = Step(run.pool, run.tracker, run.workers)
    inputs = {name: await adapt(run, reader, step, name, rows) for name, rows in flow.inputs(reader, once).items()}
    sources = bind(reader, inputs, flow.parameters, run.queries).sources
    return {name: source.feed(source.rows.pieces) for name, source in sources.items()}
