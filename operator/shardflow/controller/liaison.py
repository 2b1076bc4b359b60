"""One task per namespace that keeps the life-cycle service in step: its store, its triggers and its orders.

Workflows' loops never wait for it, so runs go on as usual while the service is down.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from shardflow.controller import lifecycle_service, orders
from shardflow.controller.kube import NAMESPACES, Kube, is_deleted
from shardflow.controller.orders import Mailbox
from shardflow.controller.settings import Settings
from shardflow.controller.tenants import Tenants
from shardflow.errors import ShardflowError
from shardflow.lifecycle.messages import Orders, RunOrder

_REFRESH_SECONDS = 30
_RETRY_SECONDS = 5
_POLL_SECONDS = 10
_WORKFLOW_GRACE = 10  # a handler's workflow may come just after its model
_NO_STORE = "the life-cycle service has no keys for this namespace's store, so it sees no new data"

log = logging.getLogger(__name__)


class Liaison:
    def __init__(self, settings: Settings, kube: Kube, tenants: Tenants, namespace: str) -> None:
        self._settings, self._kube, self._tenants, self._namespace = settings, kube, tenants, namespace
        self.members: set[Callable[[], None]] = set()
        """Wakes each of the namespace's resources."""
        self.mailboxes: dict[str, Mailbox] = {}
        self.unwanted_models: set[str] = set()
        """Those whose resource was deleted while the service was down."""
        self.is_connected = False
        self.connections = 0
        """Grows whenever the service may have forgotten what it was told."""
        self.failure: str | None = None
        self._has_store = True
        self._uid: str | None = None
        self._refreshed_at = -float("inf")
        self._triggers: dict[str, object] = {}
        self._specs_changed = False
        self._store_changed = False
        self._unclaimed_since: dict[str, float] = {}
        self._woken = asyncio.Event()

    @property
    def trigger_problem(self) -> str | None:
        return self.failure or (None if self._has_store else _NO_STORE)

    async def call(self, operation: str, patience: float = 60, /, **arguments: object) -> Any:
        return await lifecycle_service.call(self._settings.lifecycle, self._namespace, operation, patience, **arguments)

    def wake(self, *, specs_changed: bool = False, store_changed: bool = False) -> None:
        self._specs_changed |= specs_changed
        self._store_changed |= store_changed
        self._woken.set()

    def reconnect(self) -> None:
        self.is_connected = False
        self.wake()

    def leave(self, member: Callable[[], None]) -> None:
        """A resource is gone, perhaps because its namespace is going."""
        self.members.discard(member)
        self._refreshed_at = -float("inf")
        self.wake(specs_changed=True)

    async def run(self) -> None:
        """Ends once the namespace and its log are gone."""
        while True:
            self._woken.clear()
            before = (self.is_connected, self.connections, self.trigger_problem)
            try:
                await self._pass()
                self.failure = None
            except Exception as error:
                if self.failure != (failure := str(error) or repr(error)):
                    trace = None if isinstance(error, ShardflowError) else error
                    log.warning("life cycles of %s: %s", self._namespace, failure, exc_info=trace)
                self.failure, self.is_connected = failure, False
            is_removed = self._uid is None and not self.failure and not self._woken.is_set()
            if not self.members and (is_removed or not self._settings.lifecycle):
                return
            if before != (self.is_connected, self.connections, self.trigger_problem):
                for wake in self.members:
                    wake()
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._woken.wait(), _RETRY_SECONDS if self.failure or self._unclaimed_since else _REFRESH_SECONDS
                )

    async def _pass(self) -> None:
        if self._specs_changed:
            self._specs_changed = False
            self._refuse_cycles()
        if not self.is_connected or time.monotonic() - self._refreshed_at >= _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            if not await self._namespace_lives():
                self.is_connected = False
                return
            await self._connect()
        await self._set_triggers()
        await self._exchange_orders()
        if self._store_changed:
            self._store_changed = False
            with suppress(ShardflowError):  # the service looks by itself too, only later
                await self.call("feed")

    async def _namespace_lives(self) -> bool:
        """Only a namespace that was seen to go loses its log: one that is merely absent may be about to be restored."""
        if self._settings.single_namespace:
            self._uid = self._namespace
            return True
        found = await self._kube.get(NAMESPACES, "", self._namespace)
        uid = found["metadata"]["uid"] if found and not is_deleted(found) else None
        if (uid is None and not self.members) or (uid and self._uid not in (None, uid)):
            await self.call("remove_namespace")
            self._uid, self.is_connected = None, False
        self._uid = uid or self._uid
        return uid is not None

    async def _connect(self) -> None:
        self._triggers = await self.call("triggers")  # as lists, which equal no wish: each is set again
        await self._tenants.prepare(self._namespace)
        if store := await self._tenants.store(self._namespace):
            await self.call("store", url=store.url, variables=store.variables)
        self._has_store = store is not None
        for model in list(self.unwanted_models):
            await self.call("remove", name=model, force=True)
            self.unwanted_models.discard(model)
        self.connections += not self.is_connected
        self.is_connected = True

    def _refuse_cycles(self) -> None:
        refused = orders.cycles(self.mailboxes)
        for name, mailbox in self.mailboxes.items():
            if mailbox.cycle != refused.get(name):
                mailbox.cycle = refused.get(name)
                mailbox.wake()

    async def _set_triggers(self) -> None:
        wishes: dict[str, dict[str, object]] = {name: {} for name in self._triggers.keys() - self.mailboxes.keys()}
        for name, box in self.mailboxes.items():
            if box.spec and box.spec.trigger and box.since and not box.cycle:
                trigger = box.spec.trigger
                wishes[name] = {"datasets": trigger.datasets, "settle": trigger.settle, "since": box.since}
            elif box.spec:
                wishes[name] = {}
        for name, wish in wishes.items():
            if wish != self._triggers.get(name, {}):
                await self.call("set_trigger", workflow=name, **(wish or {"datasets": []}))
                self._triggers[name] = wish

    async def _exchange_orders(self) -> None:
        for name, mailbox in list(self.mailboxes.items()):
            while mailbox.succeeded:
                await self.call("satisfy_trigger", workflow=name, run=mailbox.succeeded[0])
                mailbox.orders, mailbox.succeeded = [], mailbox.succeeded[1:]
            for run, error in list(mailbox.settled()):
                await self.call("finish_order", run=run, error=error)
                mailbox.orders = [order for order in mailbox.orders if order.run != run]
                mailbox.taken.discard(run)
        pending = [RunOrder.model_validate(order) for order in await self.call("run_orders")]
        for name, mailbox in self.mailboxes.items():
            if mailbox.orders != (own := [order for order in pending if order.workflow == name]):
                mailbox.orders = own
                mailbox.wake()
        now, unclaimed = time.monotonic(), [order for order in pending if order.workflow not in self.mailboxes]
        self._unclaimed_since = {order.workflow: self._unclaimed_since.get(order.workflow, now) for order in unclaimed}
        for order in unclaimed:
            if now - self._unclaimed_since[order.workflow] > _WORKFLOW_GRACE:
                error = f"the Workflow '{order.workflow}' does not exist: apply it, then retry this dead letter"
                await self.call("finish_order", run=order.run, error=error)


class Liaisons:
    def __init__(self, settings: Settings, kube: Kube, tenants: Tenants) -> None:
        self._settings, self._kube, self._tenants = settings, kube, tenants
        self._by_namespace: dict[str, Liaison] = {}
        self.tasks: set[asyncio.Task[None]] = set()

    def join(self, namespace: str, wake: Callable[[], None]) -> Liaison:
        if namespace not in self._by_namespace:
            self._by_namespace[namespace] = Liaison(self._settings, self._kube, self._tenants, namespace)
            self.tasks.add(task := asyncio.create_task(self._run(namespace)))
            task.add_done_callback(self.tasks.discard)
        liaison = self._by_namespace[namespace]
        if not liaison.members:  # it may be a new namespace of the same name
            liaison.reconnect()
        liaison.members.add(wake)
        return liaison

    async def await_orders_forever(self) -> None:
        """Wakes the namespaces whose orders have changed, and all of them when the service goes or comes back."""
        known, was_up = Orders(version="", by_namespace={}), True
        while self._settings.lifecycle:
            try:
                arguments = {"seen": known.version if was_up else "", "seconds": _POLL_SECONDS}
                answer = await lifecycle_service.call(
                    self._settings.lifecycle, "", "orders", _POLL_SECONDS + 5, **arguments
                )
                latest, is_up = Orders.model_validate(answer), True
            except (ShardflowError, ValueError):
                latest, is_up = known, False
            for namespace, liaison in self._by_namespace.items():
                if is_up != was_up:
                    liaison.reconnect()
                elif latest.by_namespace.get(namespace) != known.by_namespace.get(namespace):
                    liaison.wake()
            known, was_up = latest, is_up
            await asyncio.sleep(0 if is_up else 0.5)

    async def _run(self, namespace: str) -> None:
        await self._by_namespace[namespace].run()
        del self._by_namespace[namespace]
