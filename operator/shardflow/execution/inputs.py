"""A run's datasets: brought up to date with their sources, then pinned to one version each."""

import asyncio
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from shardflow.api.dataset import DatasetSpec
from shardflow.api.runs import RunReport, RunRequest
from shardflow.api.workflow import WorkflowSpec
from shardflow.datasets import table
from shardflow.datasets.collection import Collection
from shardflow.datasets.schema import declared_types
from shardflow.datasets.table import Snapshot
from shardflow.datasets.writing import Writer, layout_of
from shardflow.errors import InputError
from shardflow.execution.context import CODE, Run
from shardflow.execution.journal import Inputs, Journal
from shardflow.execution.records import fingerprint
from shardflow.execution.stepping import Step
from shardflow.planning.references import input_datasets


async def newest(run: Run, name: str) -> Snapshot | None:
    spec = run.request.datasets.get(name)
    if spec is None or spec.source is None:
        snapshot = await asyncio.to_thread(table.load, run.store, name)
    else:
        from shardflow.datasets.ingest import refresh

        with run.tracker.activity(f"ingest {name}") as tally:
            writer = Writer(run.store, Step(run.pool, run.tracker, run.workers, tally), name, "source", run.request.run)
            try:
                uri, credentials = run.locate(spec.source.uri, spec.source.secret_ref)
                snapshot = await refresh(writer, spec, spec.source.model_copy(update={"uri": uri}), credentials)
            except InputError as error:
                raise InputError(f"dataset '{name}': {error}") from None
    if snapshot:
        run.tracker.datasets[name] = snapshot.report()
    return snapshot


async def open_dataset(run: Run, name: str, pinned: Mapping[str, int]) -> Snapshot:
    snapshot = await (
        asyncio.to_thread(table.load, run.store, name, pinned[name]) if name in pinned else newest(run, name)
    )
    if snapshot is None and name in run.request.datasets:
        raise InputError(f"dataset '{name}' has no rows yet: give it a source, or fill it with `put` or a workflow")
    return snapshot or await asyncio.to_thread(table.require, run.store, name)


async def pin_inputs(run: Run, spec: WorkflowSpec, parameters: Mapping[str, Any]) -> None:
    """Fixes what the run reads, or takes what an earlier driver or the resumed run fixed."""
    pinned = (
        await asyncio.to_thread(lambda: run.journal.load(Inputs) or resumed_inputs(run)) if run.has_history else None
    )
    names = input_datasets(spec, run.request.called)
    snapshots = [await open_dataset(run, name, pinned.datasets if pinned else {}) for name in names]
    code = [rows.pieces for location, rows in run.files.items() if location.startswith(CODE)]
    inputs = Inputs(
        lineage=run.lineage,
        parameters={name: spec.parameters[name].as_given(value) for name, value in parameters.items()},
        datasets={snapshot.name: snapshot.version for snapshot in snapshots},
        width=(pinned and pinned.width) or run.pool.width,
        software=fingerprint(
            [[piece.digest for piece in pieces] for pieces in code], run.workers.pip, run.request.image
        ),
        earlier_software=pinned.earlier_software if pinned else {},
    )
    run.pinned = await asyncio.to_thread(run.journal.settle, inputs)
    if run.pinned.datasets != inputs.datasets:
        run.has_history = True
        return await pin_inputs(run, spec, parameters)
    run.datasets = {snapshot.name: snapshot.collection() for snapshot in snapshots}
    run.tracker.input_bytes = sum(rows.size for rows in run.datasets.values())
    return None


def resumed_inputs(run: Run) -> Inputs | None:
    """What this run takes over from the one it resumes, if it resumes one."""
    resumes = run.request.options.resumes
    if resumes is None:
        return None
    journal = Journal(run.store, run.request.name, resumes)
    request, report, inputs = journal.load(RunRequest), journal.load(RunReport), journal.load(Inputs)
    if request is None or report is None:
        raise InputError(f"run '{resumes}' is no longer kept, so it cannot be resumed: start a new run")
    if inputs is None:
        return Inputs(lineage=resumes, parameters=request.options.parameters, datasets={})
    finished = {name: inputs.software for name, task in report.tasks.items() if task.phase == "Succeeded"}
    return inputs.model_copy(update={"earlier_software": finished | inputs.earlier_software})


def declared_shape(spec: DatasetSpec) -> Collection:
    """What is known of a dataset that holds nothing yet."""
    layout = layout_of(spec)
    schema = pa.schema(dict.fromkeys(layout.keys, pa.null()) | declared_types(spec.columns))
    return Collection(schema, (), layout.partition_size, layout.keys, layout.placement, layout.scalar, is_open=True)
