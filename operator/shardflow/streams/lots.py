"""A turn as a sandbox runs it: one step for a lot of objects, and after the last step their results as tables."""

import pickle
import secrets
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import Failure
from shardflow.datasets.collection import Collection
from shardflow.datasets.partitioning import write_collection
from shardflow.errors import InputError, ShardflowError
from shardflow.execution.bodies.applying import environment
from shardflow.execution.bodies.calls import Call, Groups
from shardflow.execution.bodies.returns import Returns
from shardflow.execution.failures import TaskError, failure_of
from shardflow.store.cache import Scratch
from shardflow.streams.backlog import LOT_BYTES
from shardflow.streams.messages import ActiveObject, Port
from shardflow.streams.plans import Plan, key_table
from shardflow.streams.steps import Rows, Step, Workplace

_plans: dict[str, Plan] = {}
_steps: dict[tuple[str, int], Step] = {}


@dataclass(frozen=True)
class Lot:
    """The results of some objects of one burst, with their keys."""

    ids: Sequence[int]
    ports: dict[Port, Collection]


@dataclass
class Stepped:
    outcomes: list[dict[Port, bytes] | Failure] = field(default_factory=list)
    """For each object that there was time for."""
    lots: list[Lot] = field(default_factory=list)
    seconds: float = 0


def take_step(
    packed: bytes,
    variables: dict[str, str],
    objects: Sequence[ActiveObject],
    patience: float,
    scratch: Scratch,
    marker: memoryview,
) -> Stepped:
    """Raises only if the step can run for no object at all."""
    name, index = objects[0].plan, objects[0].step
    plan = _plans.get(name) or _plans.setdefault(name, pickle.loads(packed))
    node, stepped = plan.steps[index].node, Stepped()
    with environment(variables | dict(plan.environments[node.name])):
        if (name, index) not in _steps:
            _steps[name, index] = Step(
                plan, index, Scratch(scratch.store, Path.cwd() / ".cache", Path.cwd() / ".whole")
            )
        step, place, started = _steps[name, index], Workplace(scratch, plan), time.perf_counter()
        timeout, weight = duration_in_seconds(node.task.timeout or "0s"), 0
        for place.item in objects:
            if timeout:  # ends this process. Timed here, it counts neither other objects nor our own work
                signal.setitimer(signal.ITIMER_REAL, timeout)
            try:
                stepped.outcomes.append(results := step(place))
                weight += sum(map(len, results.values()))
            except Exception as error:
                stepped.outcomes.append(_logged(error, node.name, place.item))
            if time.perf_counter() > started + patience or weight > LOT_BYTES:
                break
    signal.setitimer(signal.ITIMER_REAL, 0)
    stepped.seconds = time.perf_counter() - started
    if index == len(plan.steps) - 1:
        _collect(plan, objects, stepped, scratch)
    return stepped


def _collect(plan: Plan, objects: Sequence[ActiveObject], stepped: Stepped, scratch: Scratch) -> None:
    """Together if they can be, and else one by one, to find those whose result cannot be stored."""
    finished = {}
    for n, outcome in enumerate(stepped.outcomes):
        if isinstance(outcome, dict):
            objects[n].results |= outcome
            finished[n], stepped.outcomes[n] = objects[n], {}
    # Rows are told apart by their keys, so two versions of one file may not share a table.
    if len({item.keys for item in finished.values()}) == len(finished) > 1:
        with suppress(ShardflowError):
            stepped.lots = [_tabulate(plan, list(finished.values()), scratch)]
            return
    for n, item in finished.items():
        try:
            stepped.lots.append(_tabulate(plan, [item], scratch))
        except ShardflowError as error:
            stepped.outcomes[n] = _logged(error, plan.steps[-1].node.name, item)


def _tabulate(plan: Plan, objects: Sequence[ActiveObject], scratch: Scratch) -> Lot:
    groups = Groups(key_table(plan.keys, [item.keys for item in objects]), {}, {})
    nodes, ports = {step.task: step.node for step in plan.steps}, {}
    for port, declared in plan.kept.items():
        node = nodes[port[0]]
        returns = Returns(Call(node, {}, {}, scratch, {}, groups), None if declared == "file" else declared)
        try:
            for n, item in enumerate(objects):
                value = pickle.loads(item.results[port])
                returns.add(n, value.content if type(value) is Rows else value)
            found = returns.finish()
        except Exception as error:
            problem = error if isinstance(error, ShardflowError) else InputError(f"cannot store its result: {error}")
            raise TaskError(failure_of(problem, node.name)) from None
        rows = write_collection(scratch, f"{plan.folder}/lots/{secrets.token_hex(8)}", found.rows, sys.maxsize)
        ports[port] = replace(rows, scalar=found.scalar, is_open=found.is_open)
    return Lot([item.id for item in objects], ports)


def _logged(error: Exception, task: str, item: ActiveObject) -> Failure:
    failure = failure_of(error, task)
    print(f"{item.name}: {failure.traceback or failure.message}".rstrip())
    return failure
