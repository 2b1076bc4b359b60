"""The HTTP interface. `POST /v1/NAME` calls the service's operation NAME with the JSON object's fields."""

import asyncio
import hashlib
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field
from pydantic_core import from_json, to_json

from shardflow.api.base import Model
from shardflow.errors import InputError, StoreError
from shardflow.lifecycle import access, cloudevents
from shardflow.lifecycle.messages import Orders
from shardflow.lifecycle.metrics import Metrics
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.operations import NEEDS_ADMIN
from shardflow.lifecycle.service import HEARTBEAT_SECONDS, Service, Settings
from shardflow.lifecycle.tenants import StoreAccess, Tenants

R = TypeVar("R")
Route = Callable[[web.Request], Awaitable[web.StreamResponse]]

MOST_BODY_BYTES = 8 << 20
_MOST_FOLLOWERS = 200  # of each namespace
_THREADS_PER_NAMESPACE = 4
_STATUS = {"UnknownModel": 404, "UnknownItem": 404, "Forbidden": 403, "Throttled": 429, "Expired": 410}
_STATUS |= {"Invalid": 400, "TooLarge": 413, "Unauthorized": 401, "Unavailable": 503}


class _Wait(Model):
    seen: str = ""
    seconds: float = Field(20, ge=0, le=60)


class Routes:
    def __init__(self, folder: Path, admin_token: str, settings: Settings) -> None:
        self._admin_token = admin_token
        self._loop = asyncio.get_running_loop()
        self._closing = False
        self._order_waiters: set[asyncio.Event] = set()
        self._followers: Counter[str] = Counter()
        self._turns: dict[Path, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_THREADS_PER_NAMESPACE))
        self.tenants = Tenants(folder, settings, self._wake_order_waiters)
        self._metrics = Metrics(self.tenants)

    def application(self) -> web.Application:
        app = web.Application(client_max_size=MOST_BODY_BYTES)
        app.on_shutdown.append(self._end_waits)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/metrics", self._scrape)
        routes: list[tuple[str, str, Route]] = [
            ("POST", "follow", self._follow),
            ("POST", "cloudevents/{model}", self._cloud_events),
            ("GET", "backup", self._back_up),
            ("PUT", "backup", self._restore),
            ("POST", "store", self._register_store),
            ("POST", "remove_namespace", self._remove_namespace),
            ("POST", "orders", self._orders),
            *(("POST", name, self._operation) for name in NEEDS_ADMIN),
        ]
        for method, path, route in routes:
            app.router.add_route(method, f"/v1/{path}", self._answering(path.partition("/")[0], route))
        return app

    def _answering(self, name: str, route: Route) -> Route:
        async def answer(request: web.Request) -> web.StreamResponse:
            start, outcome = time.perf_counter(), "Error"
            try:
                response, outcome = await route(request), "OK"
                return response
            except web.HTTPRequestEntityTooLarge:
                outcome, message = "TooLarge", f"a request may take {MOST_BODY_BYTES >> 20} MiB: send smaller batches"
            except web.HTTPUnauthorized:
                outcome, message = "Unauthorized", "the life-cycle token is missing or wrong"
            except InputError as error:
                outcome, message = error.reason if isinstance(error, Refused) else "Invalid", str(error)
            except StoreError as error:
                outcome, message = "Unavailable", str(error)
            finally:
                self._metrics.requests.labels(name, outcome).inc()
                if name not in ("follow", "orders"):
                    self._metrics.seconds.labels(name).observe(time.perf_counter() - start)
            return web.json_response({"reason": outcome, "message": message}, status=_STATUS.get(outcome, 409))

        return answer

    def _authorize(self, request: web.Request, admin: bool) -> str | None:
        """The namespace that the token stands for; None for the admin token."""
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if access.same_token(self._admin_token, token):
            return None
        if (namespace := access.namespace_of(self._admin_token, token)) is None:
            raise web.HTTPUnauthorized
        if admin:
            raise Refused("Forbidden", "only the operator may do this: use kubectl on the resource, or the admin token")
        if request.headers.get(access.NAMESPACE_HEADER, namespace) != namespace:
            raise Refused("Forbidden", f"this token is for the namespace '{namespace}' alone")
        return namespace

    def _namespace(self, request: web.Request, admin: bool) -> str:
        namespace = self._authorize(request, admin) or request.headers.get(access.NAMESPACE_HEADER, "")
        if not access.is_namespace(namespace):
            raise InputError(
                f"name a namespace in {access.NAMESPACE_VARIABLE}, or the {access.NAMESPACE_HEADER} header"
            )
        return namespace

    async def _service(self, request: web.Request, admin: bool = False) -> Service:
        namespace = self._namespace(request, admin)
        return self.tenants.services.get(namespace) or await asyncio.to_thread(self.tenants.open, namespace)

    async def _in_turn(self, service: Service, work: Callable[[], R]) -> R:
        """One busy namespace cannot occupy every thread."""
        async with self._turns[service.log.folder]:
            return await self._loop.run_in_executor(None, work)

    async def _operation(self, request: web.Request) -> web.Response:
        name = request.path.rpartition("/")[2]
        service, body = await self._service(request, NEEDS_ADMIN[name]), await request.read()
        return _json(await self._in_turn(service, lambda: to_json(getattr(service, name)(**_arguments(body)))))

    async def _follow(self, request: web.Request) -> web.StreamResponse:
        """One page to a line, sent as soon as the log grows."""
        service, arguments = await self._service(request), _arguments(await request.read())
        namespace, grown = service.log.folder.name, asyncio.Event()
        if self._followers[namespace] >= _MOST_FOLLOWERS:
            raise Refused("TooLarge", f"{_MOST_FOLLOWERS} subscribers are connected already: stop some")

        def wake() -> None:
            self._loop.call_soon_threadsafe(grown.set)

        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        service.log.listeners.add(wake)
        self._followers[namespace] += 1
        sent, lagged = -HEARTBEAT_SECONDS, False
        try:
            while not self._closing:
                grown.clear()
                page = await self._in_turn(service, lambda: service.read(**arguments))
                arguments["after"] = page.cursor
                await response.prepare(request)
                if page.events or time.monotonic() - sent >= HEARTBEAT_SECONDS or (lagged and not page.more):
                    await response.write(to_json(page) + b"\n")
                    sent = time.monotonic()
                if not (lagged := page.more):
                    await _until(grown, HEARTBEAT_SECONDS)
        except (ConnectionError, InputError, StoreError):
            if not response.prepared:
                raise
        finally:
            service.log.listeners.discard(wake)
            self._followers[namespace] -= 1
        return response  # the client connects again, and is told if something is wrong

    async def _cloud_events(self, request: web.Request) -> web.Response:
        service, body, model = await self._service(request), await request.read(), request.match_info["model"]

        def collect() -> list[int]:
            spec, events = service.model(model), cloudevents.parse_request(request.content_type, request.headers, body)
            return service.append([p for event in events for p in cloudevents.as_publications(model, spec, event)])

        return _json(to_json(await self._in_turn(service, collect)))

    async def _back_up(self, request: web.Request) -> web.StreamResponse:
        service = await self._service(request)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "backup")
            await self._in_turn(service, lambda: service.back_up(path))
            response = web.StreamResponse(headers={"Content-Type": "application/vnd.sqlite3"})
            response.content_length = path.stat().st_size
            await response.prepare(request)
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    await response.write(chunk)
            return response

    async def _restore(self, request: web.Request) -> web.Response:
        service = await self._service(request, admin=True)
        with tempfile.NamedTemporaryFile() as file:
            async for chunk in request.content.iter_any():
                file.write(chunk)
            file.flush()
            await self._in_turn(service, lambda: service.log.restore(Path(file.name)))
        return _json(b"null")

    async def _register_store(self, request: web.Request) -> web.Response:
        namespace = self._namespace(request, admin=True)
        store = StoreAccess.parse(_arguments(await request.read()), "store")
        await asyncio.to_thread(self.tenants.register_store, namespace, store)
        return _json(b"null")

    async def _remove_namespace(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self.tenants.remove, self._namespace(request, admin=True))
        return _json(b"null")

    async def _orders(self, request: web.Request) -> web.Response:
        self._authorize(request, admin=True)
        wait = _Wait.parse(_arguments(await request.read()), "orders")
        deadline, changed = time.monotonic() + wait.seconds, asyncio.Event()
        self._order_waiters.add(changed)
        try:
            while True:
                changed.clear()
                orders = await asyncio.to_thread(self._pending_orders)
                if orders.version != wait.seen or time.monotonic() >= deadline or self._closing:
                    return _json(to_json(orders))
                await asyncio.sleep(0.05)  # however fast others publish
                await _until(changed, deadline - time.monotonic())
        finally:
            self._order_waiters.discard(changed)

    def _pending_orders(self) -> Orders:
        services = sorted(self.tenants.services.items())
        pending = {namespace: orders for namespace, service in services if (orders := service.run_orders())}
        return Orders(version=hashlib.sha256(to_json(pending)).hexdigest()[:16], by_namespace=pending)

    def _wake_order_waiters(self) -> None:
        for waiter in list(self._order_waiters):
            if not waiter.is_set():
                self._loop.call_soon_threadsafe(waiter.set)

    async def _end_waits(self, _: web.Application) -> None:
        self._closing = True
        self._wake_order_waiters()
        for service in list(self.tenants.services.values()):
            service.log.notify()

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _scrape(self, _: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, self._metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def _arguments(body: bytes) -> dict[str, Any]:
    try:
        arguments = from_json(body or b"{}", allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise InputError(f"the request is not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise InputError("the request must be a JSON object")
    return arguments


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")


async def _until(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
