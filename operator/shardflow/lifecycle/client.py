"""The service's interface over HTTP."""

import http.client
import inspect
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import urlsplit

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, from_json, to_json

from shardflow.errors import InputError, StoreError
from shardflow.lifecycle.access import NAMESPACE_HEADER
from shardflow.lifecycle.messages import Event, Page, Publication, Selection
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.publisher import Publisher
from shardflow.lifecycle.service import Service

P = ParamSpec("P")
R = TypeVar("R")

_TIMEOUT_SECONDS = 120
_CONNECTION_ERRORS = (OSError, http.client.HTTPException)


def _remote(method: Callable[Concatenate[Service, P], R]) -> Callable[Concatenate["Client", P], R]:
    signature = inspect.signature(method)
    result: Callable[[], TypeAdapter[R]] = cache(lambda: TypeAdapter(signature.return_annotation))

    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        _, *arguments = signature.bind(self, *args, **kwargs).arguments.items()
        return result().validate_json(self._post(method.__name__, dict(arguments)))

    call.__doc__ = method.__doc__
    return call


class Client(Publisher):
    """Safe for several threads. A request is repeated for `patience` seconds, and no transition fires twice."""

    def __init__(
        self, url: str, token: str, namespace: str | None = None, node: str | None = None, patience: float = 30
    ) -> None:
        """A namespace's token says which namespace it is. With the admin token, `namespace` does."""
        super().__init__(node)
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise InputError(f"'{url}' is not the address of a life-cycle service: write http://HOST:PORT")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} | (
            {NAMESPACE_HEADER: namespace} if namespace else {}
        )
        self._patience = patience
        self._idle: list[http.client.HTTPConnection] = []

    append = _remote(Service.append)
    append_one = _remote(Service.append_one)
    show = _remote(Service.show)
    read = _remote(Service.read)
    models = _remote(Service.models)
    model = _remote(Service.model)
    counts = _remote(Service.counts)
    apply = _remote(Service.apply)
    remove = _remote(Service.remove)
    subscribe = _remote(Service.subscribe)
    acknowledge = _remote(Service.acknowledge)
    unsubscribe = _remote(Service.unsubscribe)
    bury = _remote(Service.bury)
    dead_letters = _remote(Service.dead_letters)
    retry = _remote(Service.retry)
    discard = _remote(Service.discard)
    observed = _remote(Service.observed)
    observe = _remote(Service.observe)
    set_trigger = _remote(Service.set_trigger)
    satisfy_trigger = _remote(Service.satisfy_trigger)
    triggers = _remote(Service.triggers)
    run_orders = _remote(Service.run_orders)
    finish_order = _remote(Service.finish_order)
    lineage = _remote(Service.lineage)
    status = _remote(Service.status)

    def _publish_one(self, publication: Publication) -> Event:
        return self.append_one(_with_ids([publication])[0], self.node)

    def publish_batch(self, publications: list[Publication]) -> list[int]:
        return self.append(_with_ids(publications), self.node)

    def follow(self, after: int | None, selections: list[Selection], stop: threading.Event) -> Iterator[Page]:
        while not stop.is_set():
            with self._request("POST", "follow", to_json({"after": after, "selections": selections})) as response:
                for line in _whole_lines(response):
                    yield (page := Page.model_validate_json(line))
                    after = page.cursor
                    if stop.is_set():
                        return

    def back_up(self, target: Path) -> None:
        with self._request("GET", "backup", None) as response, target.open("wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:
                raise StoreError("the life-cycle service broke off the backup: take it again")

    def restore(self, backup: Path) -> None:
        """Needs the admin token."""
        with backup.open("rb") as file, self._request("PUT", "backup", file) as response:
            response.read()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _post(self, route: str, arguments: dict[str, Any]) -> bytes:
        try:
            body = to_json(arguments, inf_nan_mode="strings")
        except PydanticSerializationError as error:
            raise Refused("Invalid", f"attributes must be JSON values: {error}") from None
        connection, _, content = self._send("POST", route, body, whole=True)
        self._idle.append(connection)
        return content

    @contextmanager
    def _request(self, method: str, route: str, body: bytes | IO[bytes] | None) -> Iterator[http.client.HTTPResponse]:
        connection, response, _ = self._send(method, route, body, whole=False)
        with closing(connection):
            yield response

    def _send(
        self, method: str, route: str, body: bytes | IO[bytes] | None, whole: bool
    ) -> tuple[http.client.HTTPConnection, http.client.HTTPResponse, bytes]:
        deadline, pause, headers = time.monotonic() + self._patience, 0.0, self._headers
        while True:
            connection = self._connection()
            try:
                if body and not isinstance(body, bytes):
                    body.seek(0)
                    headers = headers | {"Content-Length": str(os.fstat(body.fileno()).st_size)}
                connection.request(method, f"{self._url.path.rstrip('/')}/v1/{route}", body, headers)
                response = connection.getresponse()
                content = response.read() if whole or response.status != 200 else b""
                if response.status == 200:
                    return connection, response, content
                failure = failure_of(response.status, content)
            except _CONNECTION_ERRORS as error:
                failure = StoreError(f"cannot reach the life-cycle service at {self._url.geturl()}: {error}")
            connection.close()
            if isinstance(failure, Refused) or (pause and time.monotonic() > deadline):
                raise failure
            time.sleep(pause)
            pause = min(2 * pause + 0.02, 1)

    def _connection(self) -> http.client.HTTPConnection:
        try:
            return self._idle.pop()
        except IndexError:
            connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
            return connect(self._url.netloc, timeout=_TIMEOUT_SECONDS)


Lifecycles = Service | Client


def _with_ids(publications: list[Publication]) -> list[Publication]:
    """Ids that rise with time lie together in the log's index."""
    prefix = f"{time.time_ns() // 1_000_000:x}{secrets.token_urlsafe(9)}"
    return [p if p.get("id") else {**p, "id": f"{prefix}{n:04x}"} for n, p in enumerate(publications)]


def _whole_lines(response: http.client.HTTPResponse) -> Iterator[bytes]:
    try:
        while (line := response.readline()).endswith(b"\n"):
            yield line
    except _CONNECTION_ERRORS:
        return


def failure_of(status: int, content: bytes) -> Refused | StoreError:
    try:
        answer = from_json(content)
        return Refused(answer["reason"], answer["message"]) if status < 500 else StoreError(answer["message"])
    except (ValueError, KeyError, TypeError):
        message = f"the life-cycle service answered {status}"
        return Refused("Invalid", message) if status < 500 else StoreError(message)
