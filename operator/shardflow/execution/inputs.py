"""A run's datasets: brought up to date with their sources, then pinned to one version each."""

import asyncio
from collections.abc import Mapping

import pyarrow as pa

from shardflow.api.dataset import DatasetSpec
from shardflow.datasets import table
from shardflow.datasets.collection import Collection
from shardflow.datasets.ingest import declared_types, refresh
from shardflow.datasets.table import Snapshot
from shardflow.datasets.writing import Writer, layout_of
from shardflow.errors import InputError
from shardflow.execution.context import Run
from shardflow.execution.stepping import Step


async def newest(run: Run, name: str) -> Snapshot | None:
    spec = run.request.datasets.get(name)
    if spec is None or spec.source is None:
        snapshot = await asyncio.to_thread(table.load, run.store, name)
    else:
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


def declared_shape(spec: DatasetSpec) -> Collection:
    """What is known of a dataset that holds nothing yet."""
    layout = layout_of(spec)
    schema = pa.schema(dict.fromkeys(layout.keys, pa.null()) | declared_types(spec.columns))
    return Collection(schema, (), layout.partition_size, layout.keys, layout.placement, layout.scalar, is_open=True)
