"""A run of a workflow with a stream. It begins and ends as any run does; in between, it commits burst by burst."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from shardflow.api.parameters import bind_parameters
from shardflow.api.stream import Stream
from shardflow.execution.context import Run
from shardflow.execution.driver import Driver
from shardflow.execution.flow import Flow
from shardflow.execution.inputs import open_dataset, pin_inputs
from shardflow.execution.outputs import Outputs, check_ownership
from shardflow.execution.preflight import Preflight
from shardflow.execution.records import Results
from shardflow.execution.shipping import ship
from shardflow.planning.graph import build_graph
from shardflow.planning.references import input_datasets
from shardflow.streams.analysis import Prepared
from shardflow.streams.conductor import Conductor
from shardflow.streams.crews import Crew
from shardflow.streams.injection import Injection
from shardflow.streams.plans import make_plan
from shardflow.streams.producing import Inbox
from shardflow.streams.sources import Files, Source, key_names


class StreamDriver(Driver):
    def __init__(self, run: Run, crew: Crew) -> None:
        super().__init__(run)
        self._crew = crew

    async def _work(self, outputs: Outputs) -> Results:
        run, spec = self.run, self.run.request.workflow
        assert spec and spec.stream
        graph = await self._set_up(spec)
        await pin_inputs(run, spec, self._parameters)
        source, credentials = self._source(spec.stream)
        own = await _prepare(Flow(run, graph, graph.steps, self._parameters), credentials)
        await Conductor(own, spec.stream, source, self._crew).conduct(partial(self._inject, own))
        return {}

    def _source(self, stream: Stream) -> tuple[Source, Mapping[str, str]]:
        run, spec, keys = self.run, stream.source, key_names(stream)
        if spec.uri is None:
            return Inbox(run.store, run.request.name, keys), run.store.variables
        uri, credentials = run.locate(spec.uri, spec.secret_ref)
        return Files(spec, uri, credentials), credentials

    async def _inject(self, own: Prepared, injection: Injection) -> Prepared:
        request, prefix = self.run.request, f"{injection.name}/"
        spec = injection.joined_to(own.flow.graph.spec, request.called)
        request = request.model_copy(
            update={
                "workflow": spec,
                "datasets": request.datasets | injection.datasets,
                "config_maps": request.config_maps | injection.config_maps,
            }
        )
        run = replace(self.run, request=request, datasets=dict(self.run.datasets), files=dict(self.run.files))
        graph = build_graph(spec, request.called)
        graph = replace(graph, steps={name: replace(node, name=prefix + name) for name, node in graph.steps.items()})
        await ship(run, graph)
        for name in set(input_datasets(spec, request.called)) - run.datasets.keys():
            run.datasets[name] = (await open_dataset(run, name, {})).collection()
        parameters = self._parameters | bind_parameters(injection.spec.parameters, {})
        try:
            prepared = await _prepare(Flow(run, graph, graph.steps, parameters), own.plan.credentials)
        finally:
            run.tracker.failure = None  # whatever fails here is the analysis, and not the run
        code = prepared.plan.software.code + (own.plan.software.code if injection.spec.code else ())
        plan = replace(prepared.plan, software=replace(prepared.plan.software, code=code))
        return replace(prepared, plan=plan, prefix=prefix, only=injection.only)


async def _prepare(flow: Flow, credentials: Mapping[str, str]) -> Prepared:
    """Checks the graph, and runs the tasks that do not depend on the stream."""
    run = flow.run
    await asyncio.to_thread(check_ownership, run)
    await asyncio.to_thread(Preflight(run.datasets, run.queries).check, flow.graph, flow.parameters)
    once = await replace(flow, nodes={name: n for name, n in flow.nodes.items() if n.level == "once"}).execute()
    return Prepared(flow, once, await make_plan(flow, once, credentials))
