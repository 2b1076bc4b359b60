"""Where life cycles are: with the service that the environment names, or else in a log in the store's folder."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shardflow.api.protocol import STORE_VARIABLE
from shardflow.errors import InputError
from shardflow.lifecycle.access import NAMESPACE_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE
from shardflow.lifecycle.background import Background, catch_up
from shardflow.lifecycle.client import Client, Lifecycles
from shardflow.lifecycle.service import Service, Settings
from shardflow.store.objects import Store

_FOLDER = "lifecycle"
_DEFAULT_STORE = Path(".shardflow")


def client_from_environment() -> Client | None:
    if not (url := os.environ.get(URL_VARIABLE)):
        return None
    if not (token := os.environ.get(TOKEN_VARIABLE)):
        raise InputError(f"{URL_VARIABLE} is set, so set {TOKEN_VARIABLE} too")
    return Client(url, token, os.environ.get(NAMESPACE_VARIABLE))


def open_local(store: Store) -> Service:
    """SQLite needs a local disk, so the log of an s3:// store lies below the working folder."""
    beside = _DEFAULT_STORE.resolve() / f"{_FOLDER}-{hashlib.sha256(store.url.encode()).hexdigest()[:12]}"
    return Service(store.folder / _FOLDER if store.folder else beside, store, Settings.from_environment())


@contextmanager
def connect(store: str | Path | None = None) -> Iterator[Lifecycles]:
    """A local log has its timers, handlers and collectors run for as long as it is open. Its runs stay queued."""
    if store is None and (client := client_from_environment()):
        with client:
            yield client
        return
    with open_local(Store(store or os.environ.get(STORE_VARIABLE) or _DEFAULT_STORE)) as service:
        catch_up(service)
        with Background(service):
            yield service
        catch_up(service)
