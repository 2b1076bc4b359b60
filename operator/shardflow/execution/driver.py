"""One run from its request to its final report, the same on a laptop and in a driver pod."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from shardflow.api.parameters import as_text, bind_parameters
from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import ENDED, Failure, Phase, RunReport, RunRequest
from shardflow.api.workflow import History, WorkflowSpec
from shardflow.datasets import table
from shardflow.errors import InputError, StoreError
from shardflow.execution.context import Run
from shardflow.execution.failures import failure_of
from shardflow.execution.flow import Flow
from shardflow.execution.inputs import newest, pin_inputs, resumed_inputs
from shardflow.execution.journal import Uses, Verdict, history
from shardflow.execution.outputs import Outputs, check_ownership
from shardflow.execution.preflight import Preflight
from shardflow.execution.records import Results, encode_collection
from shardflow.execution.retention import prune
from shardflow.execution.shipping import ship, software_for
from shardflow.execution.timeline import Timeline
from shardflow.planning.graph import EXIT_PARAMETERS, Graph, all_nodes, build_graph

_WATCH_SECONDS = 0.5
_REPORT_SECONDS = 2
_ENTRIES_SAVED_PER_SECOND = 1000  # the longer a timeline, the less often it is saved
_EXIT_HANDLER_SECONDS = 3600


class Fenced(Exception):
    """A later driver has taken the run over. This one must write nothing more."""


class Driver:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._journal = run.journal
        self._interrupted: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._graph: Graph | None = None
        self._parameters: dict[str, Any] = {}

    def interrupt(self, phase: Any, failure: Failure | None) -> None:
        """Ends the run as `phase`, unless its end is decided already."""
        if not self._interrupted.done():
            self._interrupted.set_result(Verdict(phase=phase, failure=failure))

    async def drive(self) -> RunReport:
        """Raises only Fenced, or StoreError when the run cannot even be recorded."""
        earlier = await asyncio.to_thread(self._begin)
        if earlier and earlier.phase in ENDED:
            return earlier
        watching = asyncio.create_task(self._watch())
        try:
            verdict = await self._reach_verdict()
            phase, failure = await self._handle_exit(verdict)
        finally:
            watching.cancel()
            await asyncio.wait([watching])
        report = self.run.tracker.final_report(phase, failure)
        await asyncio.to_thread(self._finish, report, self.run.tracker.recorder.timeline())
        return report

    def _begin(self) -> RunReport | None:
        run = self.run
        run.store.prepare()
        earlier = self._journal.load(RunReport) if run.request.attempt else None
        if earlier and earlier.started_at:
            run.tracker.started_at = earlier.started_at
            run.tracker.recorder.carry_on(earlier.started_at, self._journal.load(Timeline))
        if not earlier:
            self._journal.save(run.request)
            self._journal.save(run.tracker.report())
        return earlier

    def _finish(self, report: RunReport, timeline: Timeline) -> None:
        run = self.run
        if run.used:
            self._journal.save(Uses(records=sorted(run.used)))
        with suppress(StoreError):  # no run fails for want of its timeline
            self._journal.save(timeline)
        self._journal.save(report)
        with suppress(StoreError):  # the next run prunes too
            prune(self._journal, run.request.workflow.history if run.request.workflow else History(limit=5))

    async def _watch(self) -> None:
        """Notices a cancellation or a successor in the store, and keeps the stored report fresh."""
        request, reported = self.run.request, time.monotonic()
        timeline_due = reported + _REPORT_SECONDS
        deadline = request.workflow and request.workflow.deadline
        while True:
            if deadline and (datetime.now(UTC) - request.created_at).total_seconds() > duration_in_seconds(deadline):
                self.interrupt(
                    "Failed", Failure(reason="DeadlineExceeded", message=f"it passed its deadline of {deadline}")
                )
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(StoreError):
                verdict = await asyncio.to_thread(self._journal.load, Verdict, request.attempt)
                if verdict and verdict.phase != "Succeeded":
                    self.interrupt(verdict.phase, verdict.failure)
                if verdict and verdict.phase == "Fenced":
                    return
                if time.monotonic() > reported + _REPORT_SECONDS:
                    await _uninterrupted(asyncio.to_thread(self._journal.save, self.run.tracker.report()))
                    reported = time.monotonic()
                if time.monotonic() > timeline_due:
                    timeline = self.run.tracker.recorder.timeline()
                    timeline_due = (
                        time.monotonic() + _REPORT_SECONDS + len(timeline.entries) / _ENTRIES_SAVED_PER_SECOND
                    )
                    await _uninterrupted(asyncio.to_thread(self._journal.save, timeline))

    async def _reach_verdict(self) -> Verdict:
        run = self.run
        inherited = await asyncio.to_thread(self._journal.take_over, run.request.attempt)
        outputs = Outputs(run, run.request)
        async with outputs:
            verdict = inherited or await self._decide(outputs)
            if verdict.phase == "Fenced":
                raise Fenced
            try:
                if verdict.phase == "Succeeded":
                    await outputs.commit(verdict)
            except Exception as error:
                message = f"its results are safe but not all published ({failure_of(error).message}): resume it"
                return Verdict(phase="Failed", failure=Failure(reason="PublishFailed", message=message))
        return verdict

    async def _decide(self, outputs: Outputs) -> Verdict:
        working = asyncio.create_task(self._work(outputs))
        try:
            either: list[asyncio.Future[Any]] = [working, self._interrupted]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            await asyncio.wait([working])
        if working.cancelled():
            proposed = self._interrupted.result()
        elif error := working.exception():
            proposed = Verdict(phase="Failed", failure=self.run.tracker.failure or failure_of(error))
        else:
            proposed = Verdict(
                phase="Succeeded", outputs={n: encode_collection(r) for n, r in working.result().items()}
            )
        return await asyncio.to_thread(self._journal.settle, proposed, self.run.request.attempt)

    async def _work(self, outputs: Outputs) -> Results:
        run, spec = self.run, self.run.request.workflow
        if spec is None:
            await newest(run, run.request.name)
            return {}
        graph = await self._set_up(spec)
        await self._learn_from_earlier_runs()
        await pin_inputs(run, spec, self._parameters)
        await asyncio.to_thread(check_ownership, run)
        await asyncio.to_thread(Preflight(run.datasets, run.queries).check, graph, self._parameters)
        flow = Flow(run, graph, graph.steps, self._parameters)
        try:
            results = flow.outputs(await flow.execute())
            await outputs.prepare(results, run.lineage, self._parameters)
        except FileNotFoundError:  # a reused file was removed under us; now it is a miss
            run.has_history = True
            results = flow.outputs(await flow.execute())
            await outputs.prepare(results, run.lineage, self._parameters)
        return {name: rows for name, rows in results.items() if spec.outputs[name].dataset}

    async def _set_up(self, spec: WorkflowSpec) -> Graph:
        """What both the tasks and the exit handlers need."""
        if self._graph:
            return self._graph
        run, options = self.run, self.run.request.options
        graph = await asyncio.to_thread(build_graph, spec, run.request.called)
        run.tracker.expect(graph.nodes)
        resumed = await asyncio.to_thread(resumed_inputs, run)
        inherited = {n: v for n, v in resumed.parameters.items() if n in spec.parameters} if resumed else {}
        self._parameters = bind_parameters(spec.parameters, inherited | options.parameters)
        run.tracker.parameters = {name: as_text(value) for name, value in self._parameters.items()}
        run.lineage = resumed.lineage if resumed else run.request.run
        run.has_history = bool(resumed or run.request.attempt)
        await ship(run, graph)
        isolated = [node for node in graph.steps.values() if node.task.python or node.task.command]
        isolated = [node for node in isolated if node.level != "object"]  # a stream's workers have their own
        if isolated:
            wide = len(isolated) > 1 or isolated[0].over
            run.pool.warm(software_for(run, spec, isolated[0]), run.pool.width if wide else 1)
        self._graph = graph
        return graph

    async def _learn_from_earlier_runs(self) -> None:
        run = self.run
        runs = [
            each for each in await asyncio.to_thread(history, run.store, run.request.name) if each[0] != self._journal
        ]
        timed = [report for _, report in reversed(runs)]
        run.seconds_before = {
            name: task.makespan_seconds if task.partitions != 1 else task.task_seconds
            for report in timed
            for name, task in report.tasks.items()
            if task.phase == "Succeeded" and not task.reused
        }
        for journal, report in runs[:1]:
            verdict = await asyncio.to_thread(journal.verdict) if report.phase != "Succeeded" else None
            if verdict and verdict.phase == "Succeeded" and (request := journal.load(RunRequest)):
                # Its driver may have died between deciding and publishing.
                async with Outputs(run, request) as unfinished:
                    with suppress(InputError, FileNotFoundError):
                        await unfinished.commit(verdict)

    async def _handle_exit(self, verdict: Verdict) -> tuple[Phase, Failure | None]:
        run, spec = self.run, self.run.request.workflow
        assert verdict.phase != "Fenced"
        if spec is None or not spec.on_exit:
            return verdict.phase, verdict.failure
        run.pool.wind_down()
        try:
            async with asyncio.timeout(_EXIT_HANDLER_SECONDS):
                graph = await self._set_up(spec)
                for name in {
                    s.dataset for n in all_nodes(graph.handlers.values()) for s in n.task.inputs.values() if s.dataset
                }:
                    run.datasets[name] = (await asyncio.to_thread(table.require, run.store, name)).collection()
                about = (run.request.run, verdict.phase, verdict.failure.summary() if verdict.failure else "")
                await Flow(
                    run, graph, graph.handlers, self._parameters | dict(zip(EXIT_PARAMETERS, about, strict=True))
                ).execute()
        except Exception as error:
            if verdict.phase == "Succeeded":
                failure = failure_of(error)
                message = f"{failure.message} (in an exit handler: the outputs are published)"
                return "Failed", failure.model_copy(update={"reason": "ExitHandlerFailed", "message": message})
        return verdict.phase, verdict.failure


async def _uninterrupted(writing: Coroutine[Any, Any, None]) -> None:
    """A report still on its way when the run ends must not land after the final one."""
    task = asyncio.create_task(writing)
    try:
        await asyncio.shield(task)
    finally:
        await asyncio.wait([task])
