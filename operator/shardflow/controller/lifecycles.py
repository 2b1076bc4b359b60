"""LifecycleModels: each is handed to the life-cycle service, and verified into its conditions."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta

from shardflow.api.base import GROUP
from shardflow.api.crds import LIFECYCLE
from shardflow.api.lifecycle import LifecycleSpec
from shardflow.api.status import LifecycleStatus
from shardflow.controller.children import Owner
from shardflow.controller.kube import is_deleted
from shardflow.controller.outcome import INVALID_SPEC, Event, Verdict, conditions
from shardflow.controller.resource_loop import ResourceLoop, Services
from shardflow.errors import InputError, ShardflowError, StoreError
from shardflow.lifecycle.findings import findings
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.verify import verify_model

FINALIZER = f"{GROUP}/remove-model"

_IN_FORCE = Event("InForce", "in force")
_UNAVAILABLE = "ServiceUnavailable"
_OWN_CONDITIONS = ("Ready", "Stalled", "Reconciling")
_VERIFY_SECONDS = 5
_RETRY_SECONDS = 2
_REFRESH_SECONDS = 30
_IDLE_SHARE = 100  # counting reads every item, so after t seconds of it, rest for this many times t
_KEEP_TRYING_FOR = timedelta(seconds=20)
_VERIFIER = ThreadPoolExecutor(1)  # a search may take 200 MB


def verdicts_on(spec: LifecycleSpec) -> dict[str, Verdict]:
    try:
        found = findings(verify_model(spec, _VERIFY_SECONDS))
    except InputError as error:
        return {"Verified": Verdict(None, "Undecided", str(error))}
    reasons = {True: "Proved", False: "Refuted", None: "Undecided"}
    return {finding.name: Verdict(finding.holds, reasons[finding.holds], finding.message) for finding in found}


class LifecycleLoop(ResourceLoop[LifecycleStatus]):
    kind = LIFECYCLE
    status_type = LifecycleStatus

    def __init__(self, services: Services, owner: Owner) -> None:
        super().__init__(services, owner)
        self._generation: int | None = None
        self._spec: LifecycleSpec | None = None
        self._state: Event | None = None
        self._verification: asyncio.Future[dict[str, Verdict]] | None = None
        self._connection = 0
        self._due = 0.0

    async def reconcile(self, now: datetime) -> float | None:
        if is_deleted(self.body):
            return await self._remove(now)
        await self.set_finalizer(FINALIZER, True)
        if self._generation != self.body["metadata"]["generation"]:
            await self._read_spec()
        if not self.liaison.is_connected:
            if self._spec and self.liaison.failure:
                self._state = Event(_UNAVAILABLE, self.liaison.failure)
        elif time.monotonic() >= self._due or self._connection != self.liaison.connections:
            await self._apply()
        if self._state:
            await self._conclude(self._state, now)
        return max(self._due - time.monotonic(), _RETRY_SECONDS) if self.liaison.is_connected else None

    async def release(self) -> None:
        if self._verification:
            self._verification.cancel()

    async def _read_spec(self) -> None:
        await self.release()
        self._spec, self._state, self._verification, self._due = None, None, None, 0
        try:
            self._spec = await asyncio.to_thread(LifecycleSpec.parse, self.body["spec"], "spec")
        except InputError as error:
            self._state = Event(INVALID_SPEC, str(error))
        self._generation = self.body["metadata"]["generation"]
        if self._spec and not self._stored_verdicts():
            self._verification = asyncio.wrap_future(_VERIFIER.submit(verdicts_on, self._spec))
            self._verification.add_done_callback(lambda _: self.wake())

    async def _apply(self) -> None:
        """Again and again: the service may have lost its volume, and the tokens that held an edit up may have moved."""
        started, self._connection = time.monotonic(), self.liaison.connections
        try:
            if self._spec:
                await self.liaison.call("apply", name=self.owner.name, spec=self._spec.document())
                self._state, self.status.generation_in_force = _IN_FORCE, self._generation
        except Refused as refusal:
            self._state = Event(refusal.reason, str(refusal))
        except StoreError as error:
            self._state, self._due = Event(_UNAVAILABLE, str(error)), 0
            return
        with suppress(ShardflowError):
            self.status.tokens = await self.liaison.call("counts", model=self.owner.name)
        self._due = time.monotonic() + max(_REFRESH_SECONDS, _IDLE_SHARE * min(time.monotonic() - started, 10))

    def _stored_verdicts(self) -> dict[str, Verdict]:
        return {
            each.type: Verdict({"True": True, "False": False}.get(each.status), each.reason, each.message)
            for each in self.written.conditions
            if each.type not in _OWN_CONDITIONS and each.observed_generation == self._generation
        }

    async def _conclude(self, state: Event, now: datetime) -> None:
        assert self._generation
        status, message = self.status, state.message
        if state == _IN_FORCE:
            status.phase, aspects = "Active", {"Ready": True}
        elif state.reason == _UNAVAILABLE:
            status.phase, aspects = "Pending", {"Ready": False, "Reconciling": True}
        else:
            status.phase, aspects = "Failed", {"Ready": False, "Stalled": True}
            message += "; the earlier model stays in force" * (status.generation_in_force is not None)
        search = self._verification
        verdicts = {aspect: Verdict(holds, state.reason, message) for aspect, holds in aspects.items()}
        verdicts |= search.result() if search and search.done() else self._stored_verdicts()
        status.conditions = conditions(status.conditions, verdicts, self._generation, now)
        status.observed_generation, status.message = self._generation, status.conditions[0].message
        if status != self.written:
            is_news = (status.phase, self._generation) != (self.written.phase, self.written.observed_generation)
            await self.write_status([Event(state.reason, status.message)] * is_news)

    async def _remove(self, now: datetime) -> float | None:
        """A service that is down must not hold up the deletion of a namespace."""
        if FINALIZER not in self.body["metadata"].get("finalizers", ()):
            return None
        try:
            await self.liaison.call("remove", _KEEP_TRYING_FOR.total_seconds(), name=self.owner.name, force=True)
        except StoreError as error:
            if now - datetime.fromisoformat(self.body["metadata"]["deletionTimestamp"]) < _KEEP_TRYING_FOR:
                return _RETRY_SECONDS
            self.liaison.unwanted_models.add(self.owner.name)
            self.liaison.reconnect()
            await self.announce(Event("ModelKept", f"the model will be removed later: {error}"))
        except InputError:
            pass  # it was never in force: it has a built-in model's name, or there is no service
        await self.set_finalizer(FINALIZER, False)
        return None
