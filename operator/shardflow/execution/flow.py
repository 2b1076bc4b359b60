"""A graph from start to end: the paper's type-A executor. Each task starts when those it needs have ended."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from shardflow.api.task import Retries
from shardflow.datasets.collection import Collection
from shardflow.errors import InputError
from shardflow.execution import fusion
from shardflow.execution.binding import bind, require_small_whole_inputs
from shardflow.execution.context import Run
from shardflow.execution.failures import OnlyPlanned, TaskError, failure_of
from shardflow.execution.pool import Order
from shardflow.execution.ports import adapt, filtered, scalar_values, skipped_results
from shardflow.execution.records import Results
from shardflow.execution.shipping import software_for
from shardflow.execution.stages import Stage
from shardflow.execution.stepping import Step
from shardflow.execution.tracking import Tally
from shardflow.planning.calling import parameters_for_call
from shardflow.planning.clusters import remaining_paths, t_cluster
from shardflow.planning.fusion import fusible
from shardflow.planning.graph import Graph, Node, all_nodes


@dataclass(frozen=True)
class Flow:
    run: Run
    graph: Graph
    nodes: Mapping[str, Node]
    parameters: Mapping[str, Any]
    given: Mapping[str, Collection] = field(default_factory=dict)
    """The calling task's inputs."""
    seconds_after: float = 0
    """The longest path that follows the calling task."""

    async def execute(self) -> dict[str, Results]:
        """Each task's results. After a failure, the tasks that do not depend on it still finish."""
        needs = {name: node.needs for name, node in self.nodes.items()}
        before = self.run.seconds_before
        remaining = remaining_paths(
            needs, {n: before[node.name] for n, node in self.nodes.items() if node.name in before}
        )
        clusters = t_cluster(needs)
        may_defer = fusible(self.nodes, self.graph)
        results: dict[str, Results] = {}
        errors: list[Exception] = []
        ended = {name: asyncio.Event() for name in self.nodes}

        async def run_when_ready(name: str, node: Node) -> None:
            for needed in node.needs:
                await ended[needed].wait()
            if all(needed in results for needed in node.needs):
                cluster = f"{node.name.removesuffix(name)}{clusters[name]}"
                order = Order(self.seconds_after + remaining[name], node.name if node.task.resources else "", cluster)
                try:
                    results[name] = await self._fused_or_not(node, order, results, name in may_defer)
                except Exception as error:
                    errors.append(error)
            ended[name].set()

        async with asyncio.TaskGroup() as tasks:
            for name, node in self.nodes.items():
                tasks.create_task(run_when_ready(name, node))
        if errors:
            raise errors[0]
        return results

    def outputs(self, results: Mapping[str, Results]) -> Results:
        outputs = self.graph.spec.outputs
        return {name: results[out.task][self.nodes[out.task].port(out.port)] for name, out in outputs.items()}

    def inputs(self, node: Node, results: Mapping[str, Results]) -> dict[str, Collection]:
        found = {}
        for name, source in node.task.inputs.items():
            if source.task:
                found[name] = results[source.task][self.nodes[source.task].port(source.port)]
            elif source.input:
                if source.input not in self.given:
                    raise InputError(f"input '{name}' comes from a caller: run this workflow from a `workflow` task")
                found[name] = self.given[source.input]
            else:
                found[name] = self.run.datasets[source.dataset] if source.dataset else self.run.files[source.file or ""]
        return found

    async def _fused_or_not(self, node: Node, order: Order, results: dict[str, Results], may_defer: bool) -> Results:
        """If fused tasks fail, they run again one by one, which shows whose fault it is and stores what is sound."""
        if upstream := _deferred_input(node, results):
            retries = node.task.retries.model_copy(update={"limit": 0})
            try:
                done = await self._run_task(node, self._step(node, order, retries), results, may_defer)
            except (FileNotFoundError, OnlyPlanned):
                self._count_fused(node, results)
                raise
            except Exception:
                self.run.tracker.tasks[node.name] = Tally()
                results[upstream] = await self._fused_or_not(self.nodes[upstream], order, results, False)
            else:
                return self._ended(node, done, results)
        try:
            done = await self._run_task(node, self._step(node, order, node.task.retries), results, may_defer)
        except FileNotFoundError:
            raise  # a file of some finished work is gone, which the run mends by looking again
        except Exception as error:
            failure = failure_of(error, node.name)
            self.run.tracker.fail(failure)
            self.run.tracker.end(node.name, "Failed")
            raise TaskError(failure) from error
        return self._ended(node, done, results)

    def _step(self, node: Node, order: Order, retries: Retries) -> Step:
        return self.run.step(node.name, order=order, retries=retries, parallelism=node.task.parallelism)

    def _ended(self, node: Node, done: Results, results: Mapping[str, Results]) -> Results:
        """A deferred task ends with the one that computes it."""
        if fusion.is_deferred(done):
            return done
        tracker = self.run.tracker
        for name in self._count_fused(node, results):
            tracker.end(name, "Succeeded")
        tracker.tasks[node.name].rows = sum(rows.rows for rows in done.values())
        tracker.end(node.name, "Skipped" if done and all(rows.skipped for rows in done.values()) else "Succeeded")
        return done

    def _count_fused(self, node: Node, results: Mapping[str, Results]) -> list[str]:
        """Tallies the tasks that run inside this one, and returns their full names."""
        names, reader = [], node
        while upstream := _deferred_input(reader, results):
            reader = self.nodes[upstream]
            fusion.count(self.run.tracker.tasks[reader.name], results[upstream], self.run.computed, node.name)
            names.append(reader.name)
        return names

    async def _run_task(self, node: Node, step: Step, results: Mapping[str, Results], may_defer: bool) -> Results:
        inputs = self.inputs(node, results)
        run, task = self.run, node.task
        values = {**self.parameters, **await scalar_values(run, node, inputs)}
        if task.when and not await asyncio.to_thread(partial(_holds, task.when, values)):
            for inner in all_nodes([node])[1:] if not task.is_split else ():
                run.tracker.end(inner.name, "Skipped")
            return skipped_results(run, node, inputs, values)
        inputs = {name: await adapt(run, node, step, name, rows) for name, rows in inputs.items()}
        if node.inner and not task.is_split:
            given = {name: await filtered(run, node, step, name, rows, values) for name, rows in inputs.items()}
            after = step.order.priority - run.seconds_before.get(node.name, 0)
            inner_flow = Flow(run, node.inner, node.inner.steps, parameters_for_call(node, values), given, after)
            return inner_flow.outputs(await inner_flow.execute())
        if node.over and not task.reduce and not (first := inputs[node.over[0]]).keys and first.is_open:
            return dict.fromkeys(node.ports, first)
        binding = bind(node, inputs, values, run.queries)
        require_small_whole_inputs(node, binding)
        stage = Stage.of(run, node, binding, values, software_for(run, self.graph.spec, node), step)
        return await stage.execute(may_defer)


def _deferred_input(node: Node, results: Mapping[str, Results]) -> str | None:
    return next((name for name in node.needs if fusion.is_deferred(results[name])), None)


def _holds(condition: str, values: Mapping[str, Any]) -> bool:
    from shardflow.sql.conditions import holds

    try:
        return holds(condition, values)
    except InputError as error:
        raise InputError(f"when: {error}") from None
