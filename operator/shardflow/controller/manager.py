"""Gives each resource its loop, passes watch events on, and checks that both still work."""

import asyncio
import logging
import time
from typing import Any

from shardflow.api.base import GROUP
from shardflow.controller import metrics
from shardflow.controller.admission import Admission
from shardflow.controller.children import Owner
from shardflow.controller.datasets import DatasetLoop
from shardflow.controller.kube import Api, Kube, Object, label_of, name_of
from shardflow.controller.liaison import Liaisons
from shardflow.controller.lifecycles import LifecycleLoop
from shardflow.controller.resource_loop import ResourceLoop, Services
from shardflow.controller.run_loop import RunLoop
from shardflow.controller.settings import Settings
from shardflow.controller.tenants import Tenants
from shardflow.controller.workflows import WorkflowLoop

LOOP_TYPES: tuple[type[ResourceLoop[Any]], ...] = (DatasetLoop, WorkflowLoop, LifecycleLoop)

_RESYNC_EVERY = 15
_LONGEST_PASS = 300
_LONGEST_MISSED_EVENT = 180  # longer than it takes to reopen a silent watch

log = logging.getLogger(__name__)


class Manager:
    def __init__(self, settings: Settings, kube: Kube) -> None:
        admission = Admission(settings.max_runs, settings.max_runs_per_namespace, self._wake)
        tenants = Tenants(kube, settings)
        self.services = Services(settings, kube, tenants, admission, Liaisons(settings, kube, tenants))
        self._loops = self.services.loops
        self._tasks: dict[ResourceLoop[Any], asyncio.Task[None]] = {}
        self._watched: dict[str, str] = {}
        """By UID, the version that the watch last delivered."""
        self._watch_behind_since: dict[str, float] = {}
        self._resynced_at = time.monotonic()
        for loop_type in LOOP_TYPES:
            metrics.RECONCILE_ERRORS.labels(loop_type.kind.name)

    async def start(self) -> None:
        """Counts the runs that are going before any loop can start another."""
        kube, namespace = self.services.kube, self.services.settings.watched_namespace
        found = [(each, await kube.find(Api.of(each.kind), namespace)) for each in LOOP_TYPES]
        for loop_type, bodies in found:
            for body in bodies:
                loop = self._loop_of(loop_type, body)
                loop.observe(body)
                if isinstance(loop, RunLoop):
                    loop.report_to_queue()

    async def stop(self) -> None:
        tasks = [*self.services.liaisons.tasks, *self._tasks.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def resource_event(self, loop_type: type[ResourceLoop[Any]], body: Object, deleted: bool) -> None:
        self._watch_behind_since.pop(loop_type.kind.name, None)
        metadata = body["metadata"]
        self._watched[metadata["uid"]] = metadata["resourceVersion"]
        loop = self._loop_of(loop_type, body)
        if deleted or loop.version != metadata["resourceVersion"]:
            loop.changed()

    def child_event(self, api: Api, child: Object) -> None:
        for loop_type in LOOP_TYPES:
            name = label_of(child, f"{GROUP}/{loop_type.kind.name.lower()}")
            if name and (loop := self._loops.get((loop_type.kind.name, child["metadata"]["namespace"], name))):
                loop.changed(api)

    async def resync_forever(self) -> None:
        """Lists the resources now and then, which makes up for lost events and shows up a dead watch."""
        while True:
            await asyncio.sleep(_RESYNC_EVERY)
            for loop_type in LOOP_TYPES:
                try:
                    await self.resync(loop_type)
                except Exception as error:
                    self._watch_behind_since.clear()  # no watch can work now, and a restart would not help
                    metrics.RECONCILE_ERRORS.labels(loop_type.kind.name).inc()
                    log.error("cannot list %s: %r", loop_type.kind.plural, error)
            self._resynced_at = time.monotonic()

    async def resync(self, loop_type: type[ResourceLoop[Any]]) -> None:
        kind, namespace = loop_type.kind, self.services.settings.watched_namespace
        unlisted = {loop for loop in self._loops.values() if isinstance(loop, loop_type)}
        behind = False
        for body in await self.services.kube.find(Api.of(kind), namespace, metadata_only=True):
            loop, metadata = self._loop_of(loop_type, body), body["metadata"]
            unlisted.discard(loop)
            behind |= self._watched.get(metadata["uid"]) != metadata["resourceVersion"]
            if loop.version != metadata["resourceVersion"]:
                loop.changed()
        for loop in unlisted:
            loop.changed()
        if behind:
            self._watch_behind_since.setdefault(kind.name, time.monotonic())
        else:
            self._watch_behind_since.pop(kind.name, None)

    def illness(self, now: float) -> str | None:
        """What a restart might cure, at the monotonic time `now`."""
        for loop in self._loops.values():
            if loop.busy_since is not None and now - loop.busy_since > _LONGEST_PASS:
                return f"a pass over {loop.owner.kind} {loop.owner.namespace}/{loop.owner.name} is stuck"
        for kind, since in self._watch_behind_since.items():
            if now - since > _LONGEST_MISSED_EVENT:
                return f"the watch on {kind} delivers nothing, though resources have changed"
        return "the periodic listing is stuck" if now - self._resynced_at > _LONGEST_PASS else None

    def _loop_of(self, loop_type: type[ResourceLoop[Any]], body: Object) -> ResourceLoop[Any]:
        """One loop per name. If the name now belongs to another resource, the old loop finds out and hands over."""
        owner = Owner(loop_type.kind.name, body["metadata"]["namespace"], name_of(body), body["metadata"]["uid"])
        key = (owner.kind, owner.namespace, owner.name)
        if key not in self._loops:
            loop = self._loops[key] = loop_type(self.services, owner)
            self._tasks[loop] = asyncio.create_task(self._run(loop))
        return self._loops[key]

    async def _run(self, loop: ResourceLoop[Any]) -> None:
        await loop.run()
        owner = loop.owner
        del self._loops[owner.kind, owner.namespace, owner.name], self._tasks[loop]
        self._watched.pop(owner.uid, None)
        if loop.successor:
            self._loop_of(type(loop), loop.successor)

    def _wake(self, owner: Owner) -> None:
        if loop := self._loops.get((owner.kind, owner.namespace, owner.name)):
            loop.wake()
