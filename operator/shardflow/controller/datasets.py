"""What is particular to CollectionalDatasets: their ingest runs, their size in status, and their deletion policy."""

import asyncio
from datetime import datetime, timedelta
from typing import Any

from shardflow.api.base import GROUP
from shardflow.api.crds import DATASET
from shardflow.api.dataset import DatasetSpec, folder_of
from shardflow.api.runs import DatasetReport, RunReport, RunRequest
from shardflow.api.status import DatasetStatus, RunStatus
from shardflow.controller import intake, metrics
from shardflow.controller.children import Owner
from shardflow.controller.intake import Policy
from shardflow.controller.kube import PODS, is_deleted
from shardflow.controller.outcome import Event, clip
from shardflow.controller.resource_loop import ResourceLoop, Services
from shardflow.controller.run_loop import RunLoop
from shardflow.errors import InputError, StoreError
from shardflow.store.objects import Store

FINALIZER = f"{GROUP}/delete-data"

_KEEP_TRYING_FOR = timedelta(seconds=20)
_LONGEST_DELETION = timedelta(minutes=30)
_LONGEST_URI = 1024


def has_table(store: Store, dataset: str) -> bool:
    return "_delta_log" in store.folders(folder_of(dataset))


class DatasetLoop(RunLoop[DatasetSpec, DatasetStatus]):
    kind = DATASET
    status_type = DatasetStatus

    def __init__(self, services: Services, owner: Owner) -> None:
        super().__init__(services, owner)
        self._offered: DatasetReport | None = None
        self._followers: set[ResourceLoop[Any]] = set()
        self._deletion: asyncio.Task[None] | None = None

    def parse(self, spec: object) -> tuple[DatasetSpec, Policy]:
        parsed = DatasetSpec.parse(spec, "spec")
        return parsed, Policy(run_on_apply=parsed.source is not None)

    def idle(self) -> Event:
        return Event("Succeeded", "defined: `put` and workflows fill it")

    async def freeze(self, spec: DatasetSpec, entry: RunStatus, now: datetime) -> RunRequest:
        name, image = self.owner.name, self.services.settings.image
        options = intake.options_of(entry)
        return RunRequest(name=name, run=entry.run, created_at=now, options=options, datasets={name: spec}, image=image)

    def offer(self, table: DatasetReport) -> None:
        """A run of any resource has seen this version."""
        numbers = (table.version, table.rows, table.bytes, table.stored_bytes, table.files, table.partitions)
        known = self._offered or self.status.table
        if all(0 <= number < 2**63 for number in numbers) and (not known or table.version > known.version):
            self._offered = table.model_copy(update={"uri": clip(table.uri, _LONGEST_URI)})
            self.wake()

    def is_ingesting_for(self, follower: ResourceLoop[Any]) -> bool:
        """Whether an ingest is under way and not stuck. If so, `follower` is woken when that changes."""
        if self._is_ingesting():
            self._followers.add(follower)
        return self._is_ingesting()

    def _is_ingesting(self) -> bool:
        return any(entry.crew and entry.reason in ("Starting", "Running") for entry in self.status.runs)

    def observe_report(self, entry: RunStatus, report: RunReport) -> None:
        if table := report.datasets.get(self.owner.name):
            self.status.table = None if report.phase == "Succeeded" else self.status.table  # it may have been made anew
            self.offer(table)
            self.status.table = self._offered or self.status.table

    def observe_status(self, before: DatasetStatus) -> None:
        metrics.observe_dataset(self.owner, self.status)
        while self._followers and not self._is_ingesting():
            self._followers.pop().wake()

    async def before_runs(self, now: datetime) -> float | None:
        self.status.table, self._offered = self._offered or self.status.table, None
        await self.set_finalizer(FINALIZER, self._deletes_data())
        return None

    async def reconcile(self, now: datetime) -> float | None:
        delay = await super().reconcile(now)
        if is_deleted(self.body) and FINALIZER in self.body["metadata"].get("finalizers", ()):
            if self._deletes_data() and not await self._delete_data(now):
                return 1
            await self.set_finalizer(FINALIZER, False)
        return delay

    async def release(self) -> None:
        await super().release()
        metrics.remove_dataset(self.owner)

    def _deletes_data(self) -> bool:
        return bool(self.body["spec"].get("deletionPolicy") == "Delete")

    async def _delete_data(self, now: datetime) -> bool:
        """Whether that is done or given up. A store that is down must not hold up the deletion of a namespace."""
        waited = now - datetime.fromisoformat(self.body["metadata"]["deletionTimestamp"])
        if (pods := await self.children.all(PODS)) and waited < _KEEP_TRYING_FOR:
            await self.children.delete(PODS, pods)  # an ingest would write new files
            return False
        self._deletion = self._deletion or asyncio.create_task(self._remove_files())
        await asyncio.wait([self._deletion], timeout=1)
        if not self._deletion.done() and waited < _LONGEST_DELETION:
            return False
        deletion, self._deletion = self._deletion, None
        error = deletion.exception() if deletion.done() else "it takes too long"
        if isinstance(error, StoreError) and waited < _KEEP_TRYING_FOR:
            return False
        if error:
            await self.announce(Event("DataKept", f"the data under {folder_of(self.owner.name)} is left: {error}"))
        return True

    async def _remove_files(self) -> None:
        if not (store := await self.services.tenants.store(self.owner.namespace)):
            raise InputError("the operator has no keys for this namespace's store")
        folder = folder_of(self.owner.name)
        # The log goes first, so that an interrupted deletion leaves stray files rather than a table with holes.
        for prefix in (f"{folder}/_delta_log", folder):
            await asyncio.to_thread(store.delete_under, prefix)
