"""One task per resource, which makes a pass whenever it is woken and writes status at most once in each."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, Generic, TypeVar

import aiohttp
from pydantic import ValidationError

from shardflow.api.base import Model
from shardflow.api.crds import Kind
from shardflow.controller import metrics
from shardflow.controller.admission import Admission
from shardflow.controller.children import Children, Owner
from shardflow.controller.kube import EVENTS, Api, ApiError, Kube, Object
from shardflow.controller.liaison import Liaisons
from shardflow.controller.outcome import Event
from shardflow.controller.settings import Settings
from shardflow.controller.tenants import Tenants

StatusT = TypeVar("StatusT", bound=Model)

_LONGEST_BACKOFF = 5
_REREAD_AFTER = 10
_MOST_EVENTS_PER_PASS = 5

log = logging.getLogger(__name__)


@dataclass
class Services:
    """What the resources of one operator share."""

    settings: Settings
    kube: Kube
    tenants: Tenants
    admission: Admission
    liaisons: Liaisons
    loops: dict[tuple[str, str, str], "ResourceLoop[Any]"] = field(default_factory=dict)
    """By kind, namespace and name."""


class ResourceLoop(ABC, Generic[StatusT]):
    kind: ClassVar[Kind]
    status_type: type[StatusT]

    def __init__(self, services: Services, owner: Owner) -> None:
        self.services = services
        self.owner = owner
        self.children = Children(services.kube, owner)
        self.liaison = services.liaisons.join(owner.namespace, self.wake)
        self.body: Object = {}
        self.status = self.status_type()
        """The working copy. It may be ahead of `written`."""
        self.written = self.status_type()
        self.busy_since: float | None = None
        self.successor: Object | None = None
        """Once the resource is gone, another that has its name."""
        self._is_gone = False
        self._is_stale = True
        self._all_read_at = time.monotonic()
        self._woken = asyncio.Event()

    @abstractmethod
    async def reconcile(self, now: datetime) -> float | None:
        """Makes one pass, and returns the seconds until the next if nothing happens before."""

    @abstractmethod
    async def release(self) -> None:
        """Lets go of whatever the operator's memory holds for the resource."""

    @property
    def version(self) -> str | None:
        return self.body["metadata"]["resourceVersion"] if self.body else None

    def wake(self) -> None:
        self._woken.set()

    def changed(self, api: Api | None = None) -> None:
        """The resource has changed, or those of its children that `api` serves."""
        if api:
            self.children.forget(api)
        else:
            self._is_stale = True
        self.wake()

    def observe(self, body: Object) -> None:
        """Takes the stored status, unless it is the last one written from here: then the working copy is newer."""
        self.body = body
        try:
            stored = self.status_type.model_validate(body.get("status") or {})
        except ValidationError:
            log.warning("%s has a status that this version cannot read; starting afresh", self.owner)
            stored = self.written
        if stored != self.written:
            self.written, self.status = stored, stored.model_copy(deep=True)

    async def run(self) -> None:
        failures = 0
        try:
            while True:
                self._woken.clear()
                self.busy_since = started = time.monotonic()
                try:
                    delay, failures = await self._pass(), 0
                except Exception as error:
                    delay, failures = min(0.05 * 2 ** min(failures, 10), _LONGEST_BACKOFF), failures + 1
                    self._recover_from(error)
                took, self.busy_since = time.monotonic() - started, None
                metrics.RECONCILE_TIME.labels(self.kind.name).observe(took)
                if self._is_gone:
                    if not self._woken.is_set():
                        return
                    self._is_gone, self._is_stale = False, True  # a successor may have come in the meantime
                # Under a stream of events, no resource takes more than half of the operator's time.
                await asyncio.sleep(delay if failures and delay else min(took, 1))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), 0 if failures else delay)
        finally:
            await self.release()
            self.liaison.leave(self.wake)

    async def write_status(self, events: list[Event]) -> None:
        """Fails with a conflict if the resource has changed since it was read."""
        status = self.status.model_copy(deep=True)
        change: list[Object] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.version},
            {"op": "add", "path": "/status", "value": status.document()},
        ]
        self.body = await self._patch(f"{self.owner.name}/status", change)
        self.written = status
        metrics.STATUS_WRITES.labels(self.kind.name).inc()
        await asyncio.gather(*map(self.announce, events[-_MOST_EVENTS_PER_PASS:]))

    async def patch_metadata(self, change: Object) -> None:
        self.body = await self._patch(self.owner.name, {"metadata": change | {"resourceVersion": self.version}})

    async def set_finalizer(self, finalizer: str, wanted: bool) -> None:
        finalizers = self.body["metadata"].get("finalizers", [])
        if wanted != (finalizer in finalizers):
            others = [name for name in finalizers if name != finalizer]
            await self.patch_metadata({"finalizers": [*others, finalizer] if wanted else others})

    async def announce(self, event: Event) -> None:
        log.info(
            "%s %s/%s: %s: %r", self.owner.kind, self.owner.namespace, self.owner.name, event.reason, event.message
        )
        now = datetime.now(UTC).isoformat(timespec="seconds")
        manifest = {
            "metadata": {"generateName": f"{self.owner.name}-"},
            "involvedObject": self.owner.reference() | {"namespace": self.owner.namespace},
            "source": {"component": "shardflow"},
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(ApiError):  # as in a namespace that is being deleted
            await self.services.kube.create(EVENTS, self.owner.namespace, manifest)

    async def _patch(self, path: str, change: Object | list[Object]) -> Object:
        return await self.services.kube.patch(Api.of(self.kind), self.owner.namespace, path, change)

    async def _pass(self) -> float | None:
        if time.monotonic() - self._all_read_at > _REREAD_AFTER:  # so that an active run gets by even without watches
            self._forget()
        if self._is_stale:
            self._is_stale = False
            body = await self.services.kube.get(Api.of(self.kind), self.owner.namespace, self.owner.name)
            if body is None or body["metadata"]["uid"] != self.owner.uid:
                self._is_gone, self.successor = True, body
                return None
            self.observe(body)
        return await self.reconcile(datetime.now(UTC))

    def _forget(self) -> None:
        self._is_stale, self._all_read_at = True, time.monotonic()
        self.children.forget()

    def _recover_from(self, error: Exception) -> None:
        self._forget()
        if isinstance(error, ApiError) and error.status in (404, 409):
            return  # someone else changed or deleted it first
        metrics.RECONCILE_ERRORS.labels(self.kind.name).inc()
        expected = isinstance(error, ApiError | aiohttp.ClientError | TimeoutError)
        log.error("%s: %r", self.owner, error, exc_info=None if expected else error)
