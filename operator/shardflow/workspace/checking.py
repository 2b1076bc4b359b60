"""Checking and planning manifests without running them."""

import asyncio
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from shardflow.api.dataset import DatasetSpec
from shardflow.api.manifests import Manifests
from shardflow.api.parameters import bind_parameters
from shardflow.api.runs import RunOptions, RunRequest
from shardflow.datasets import table
from shardflow.datasets.collection import Collection
from shardflow.datasets.sources.listing import list_source
from shardflow.errors import InputError, suggest
from shardflow.execution.context import Run
from shardflow.execution.dryrun import DryPool, Plan, make_plan
from shardflow.execution.inputs import declared_shape
from shardflow.execution.journal import history
from shardflow.execution.local import local_pool
from shardflow.execution.machine import cores
from shardflow.execution.preflight import Preflight
from shardflow.execution.tracking import Tracker
from shardflow.planning.graph import build_graph
from shardflow.planning.references import input_datasets
from shardflow.streams.sources import check_source
from shardflow.workspace.base import Workspace

_STAND_INS = {"integer": 1, "number": 1.0, "boolean": True, "date": date.min, "timestamp": datetime.min, "json": {}}


def validate(workspace: Workspace, manifests: Manifests, parameters: Mapping[str, Any]) -> None:
    """Raises InputError for the first problem that can be seen without reading any rows."""
    for name, spec in manifests.datasets.items():
        try:
            declared_shape(spec)
            _check_source(spec)
        except InputError as error:
            raise InputError(f"{manifests.where('CollectionalDataset', name)}: {error}") from None
    declared = {name for spec in manifests.workflows.values() for name in spec.parameters}
    for name in parameters.keys() - declared:
        raise InputError(f"unknown parameter '{name}': {suggest(name, declared)}")
    written = {output.dataset for spec in manifests.workflows.values() for output in spec.outputs.values()}
    for name, workflow in manifests.workflows.items():
        request = workspace.request(manifests, name, RunOptions())
        required = {n: _STAND_INS.get(p.type, "1") for n, p in workflow.parameters.items() if p.default is None}
        try:
            if workflow.stream:
                check_source(workflow.stream)
            given = {n: value for n, value in parameters.items() if n in workflow.parameters}
            values = bind_parameters(workflow.parameters, required | given)
            Preflight(_shapes(workspace, request, written), {}).check(build_graph(workflow, request.called), values)
        except InputError as error:
            raise InputError(f"{manifests.where('Workflow', name)}: {error}") from None


def _check_source(spec: DatasetSpec) -> None:
    if spec.source and "://" not in spec.source.uri:
        list_source(spec.source.uri, {}, spec.source.format)


def _shapes(workspace: Workspace, request: RunRequest, written: set[str | None]) -> dict[str, Collection]:
    assert request.workflow
    shapes = {}
    for name in input_datasets(request.workflow, request.called):
        if spec := request.datasets.get(name):
            shapes[name] = declared_shape(spec)
        elif name not in written:
            if (snapshot := table.load(workspace.store, name)) is None:
                known = [*table.dataset_names(workspace.store), *request.datasets]
                raise InputError(f"unknown dataset '{name}': {suggest(name, known)}")
            shapes[name] = snapshot.collection()
    return shapes


def plan(workspace: Workspace, manifests: Manifests, request: RunRequest) -> Plan:
    store = workspace.store
    if not request.image:
        earlier = (journal.load(RunRequest) for journal, _ in history(store, request.name))
        request = request.model_copy(update={"image": next((each.image for each in earlier if each), "")})
    with local_pool(store, request.options.workers or cores(), DryPool) as pool:
        try:
            return asyncio.run(make_plan(Run(store, request, pool, Tracker(request), manifests.secrets)))
        except InputError as error:
            raise InputError(f"{manifests.where('Workflow', request.name)}: {error}") from None
