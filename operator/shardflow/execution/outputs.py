"""Publishing a run's results: everything is checked and written first, and only then decided and committed."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardflow.api.parameters import bind_parameters
from shardflow.api.runs import RunRequest
from shardflow.datasets import table
from shardflow.datasets.publishing import Publication, require_ownership
from shardflow.datasets.table import Commit, Snapshot
from shardflow.datasets.writing import Drop, Writer
from shardflow.errors import InputError
from shardflow.execution.context import Run
from shardflow.execution.feeds import Filter, make_filter
from shardflow.execution.journal import Inputs, Journal, Verdict
from shardflow.execution.records import Results, decode_collection
from shardflow.execution.stepping import Step


def writer_identity(request: RunRequest) -> str:
    return f"workflow/{request.name}"


def check_ownership(run: Run) -> None:
    """Refuses before the work what would otherwise be refused after it."""
    assert run.request.workflow
    for name, output in run.request.workflow.outputs.items():
        if output.dataset and output.mode is None:
            spec = run.request.datasets.get(output.dataset)
            try:
                if spec and spec.source:
                    raise InputError(f"dataset '{output.dataset}' is filled from its source: write to another dataset")
                require_ownership(table.load(run.store, output.dataset), writer_identity(run.request), None)
            except InputError as error:
                raise InputError(f"output '{name}': {error}") from None


def rows_matching(condition: str | None, base: Snapshot | None, values: Mapping[str, Any]) -> Drop:
    if condition is None:
        return Drop()
    drop = Drop(rows=Filter(condition, pa.schema([]), values, deterministic=True))
    try:
        stored = make_filter(condition, base.schema if base else pa.schema([]), values)
    except InputError:  # it may name a column that this write adds; if it is just wrong, the rows will show it
        return drop
    return replace(drop, may_hold_rows=lambda files: any(stored.may_match([file.piece for file in files])))


class Outputs(AsyncExitStack):
    """The datasets that one run writes. Leaving the context removes what was staged for them."""

    def __init__(self, run: Run, request: RunRequest) -> None:
        super().__init__()
        self._run, self._request = run, request
        self._prepared: list[tuple[Publication, tuple[Snapshot | None, Commit | None]]] | None = None

    async def prepare(self, results: Results, lineage: str, parameters: Mapping[str, Any]) -> None:
        assert self._request.workflow
        self._prepared = []
        for name, output in self._request.workflow.outputs.items():
            if not output.dataset or name not in results:
                continue
            with self._run.tracker.activity(f"publish {output.dataset}") as tally:
                step = Step(self._run.pool, self._run.tracker, self._run.workers, tally)
                writer = Writer(
                    self._run.store, step, output.dataset, writer_identity(self._request), self._request.run
                )
                await self.enter_async_context(writer.cleaning_up())
                base = await asyncio.to_thread(table.load, writer.store, writer.dataset)
                rows, spec = results[name], self._request.datasets.get(output.dataset)
                try:
                    drop = rows_matching(output.where, base, parameters)
                    identity = f"{writer.identity}/{lineage}/{name}"
                    publication = Publication(writer, rows, spec, output.mode, drop, identity)
                    self._prepared.append((publication, (base, await publication.prepare(base))))
                except InputError as error:
                    raise InputError(f"output '{name}': {error}") from None

    async def commit(self, verdict: Verdict) -> None:
        """Rolls the verdict forward. Any driver may, any number of times."""
        spec = self._request.workflow
        if self._prepared is None and spec:
            inputs = await asyncio.to_thread(Journal.of(self._run.store, self._request).load, Inputs)
            assert inputs
            results = {name: decode_collection(rows) for name, rows in verdict.outputs.items()}
            await self.prepare(results, inputs.lineage, bind_parameters(spec.parameters, inputs.parameters))
        for publication, prepared in self._prepared or ():
            if snapshot := await publication.writer.update(publication.prepare, prepared):
                self._run.tracker.datasets[snapshot.name] = snapshot.report()
