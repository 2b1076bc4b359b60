"""Committing a burst: its objects' results are stored, its Reduce runs, and each dataset gets one new version.

A commit removes the rows it stands for and adds them again, so one that is repeated after a crash changes nothing.
"""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from shardflow.api.task import Input
from shardflow.api.workflow import Output, WriteMode
from shardflow.datasets.collection import Collection
from shardflow.datasets.keys import require_columns
from shardflow.datasets.publishing import Publication
from shardflow.datasets.writing import Drop, Writer
from shardflow.errors import InputError
from shardflow.execution.flow import Flow
from shardflow.execution.outputs import writer_identity
from shardflow.execution.records import Results, fingerprint
from shardflow.execution.stepping import Step
from shardflow.planning.graph import Node
from shardflow.streams.bursts import Burst, Outcome
from shardflow.streams.plans import Plan, key_table, port_of
from shardflow.streams.revisions import Among, Revisions


class Committer:
    def __init__(self, flow: Flow, once: Mapping[str, Results], plan: Plan, burst_keys: tuple[str, ...]) -> None:
        self.revisions = Revisions(flow.run, plan)
        self._flow, self._once, self._plan = flow, once, plan
        self._burst_schema = pa.schema(plan.keys.field(key) for key in burst_keys)

    async def store(self, burst: Burst, outcomes: Mapping[str, Outcome]) -> None:
        """A burst in which nothing has ever succeeded leaves an earlier run's rows alone."""
        if outcomes and (burst.revisions or any(each.lot for each in outcomes.values())):
            await self.revisions.add(burst, outcomes)
            await self.revisions.discard(outcomes.values())

    async def publish(self, burst: Burst) -> None:
        run, graph = self._flow.run, self._flow.graph
        run = replace(run, lineage=f"{run.lineage}/burst-{secrets.token_hex(4)}", has_history=False)
        try:
            reduced = await self._reduce(replace(self._flow, run=run), burst)
            for name, output in graph.spec.outputs.items():
                if not output.dataset:
                    continue
                task, port = port_of(graph, output.task, output.port)
                is_whole = task in reduced or not burst.published
                rows = (
                    reduced[task][port]
                    if task in reduced
                    else await self.revisions.rows(burst, (task, port), burst.published)
                )
                try:
                    await self._replace(burst, output, rows, is_whole and output.mode != "append")
                except InputError as error:
                    raise InputError(f"output '{name}': {error}") from None
            await self.revisions.mark_published(burst)
        finally:
            await asyncio.to_thread(run.store.delete_under, run.results_folder(False, ""))

    async def _reduce(self, flow: Flow, burst: Burst) -> dict[str, Results]:
        """Runs the tasks of a burst as any workflow's, with what the others made given as if by a caller."""
        graph = flow.graph
        own = {name: node for name, node in graph.steps.items() if node.level == "burst"}
        given: dict[str, Collection] = {}

        async def cut_loose(node: Node) -> Node:
            inputs: dict[str, Input] = {}
            for name, source in node.task.inputs.items():
                if source.task and source.task not in own:
                    task, port = port_of(graph, source.task, source.port)
                    if (label := f"{task}/{port}") not in given:
                        once = self._once.get(task)
                        given[label] = once[port] if once else await self.revisions.rows(burst, (task, port), 0)
                    source = source.model_copy(update={"task": None, "port": None, "input": label})
                inputs[name] = source
            needs = tuple(needed for needed in node.needs if needed in own)
            return replace(node, task=node.task.model_copy(update={"inputs": inputs, "cache": False}), needs=needs)

        nodes = {name: await cut_loose(node) for name, node in own.items()}
        failure = flow.run.tracker.failure
        try:
            return await replace(flow, nodes=nodes, given=given).execute()
        finally:
            flow.run.tracker.failure = failure  # the burst has failed, and the run goes on

    async def _replace(self, burst: Burst, output: Output, rows: Collection, is_whole: bool) -> None:
        """Replaces the rows of the whole burst, or else those of the objects that have changed."""
        assert output.dataset
        run = self._flow.run
        if rows.skipped:
            return
        if is_whole:
            if not rows.is_open:
                require_columns(rows.schema, self._burst_schema.names, "the burst's key", "the result")
            replaced = Among(key_table(self._burst_schema, [burst.keys]))
        else:
            changed = [each.keys for each in burst.stored.values() if each.revision >= burst.published]
            replaced = Among(key_table(self._plan.keys, changed))
        mode: WriteMode = "replaceWhere" if replaced.keys.num_columns else "replace"
        drop = Drop(rows=replaced, may_hold_rows=replaced.may_hold) if mode == "replaceWhere" else Drop()
        step = Step(run.pool, run.tracker, run.workers, subject=(f"publish {output.dataset}", "publish"))
        writer = Writer(run.store, step, output.dataset, writer_identity(run.request), run.request.run)
        identity = f"{writer.identity}/{fingerprint(self._plan.folder, burst.keys, burst.revisions)}"
        publication = Publication(writer, rows, run.request.datasets.get(output.dataset), mode, drop, identity)
        async with writer.cleaning_up():
            if snapshot := await writer.update(publication.prepare):
                run.tracker.datasets[snapshot.name] = snapshot.report()
