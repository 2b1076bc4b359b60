"""What handlers do outside the log: post to a webhook, and copy, verify or delete an object."""

import hashlib
import http.client
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from shardflow.api.lifecycle import STORE_SCHEME, Handler, LifecycleSpec
from shardflow.errors import InputError, StoreError
from shardflow.lifecycle.cloudevents import STRUCTURED, as_cloud_event
from shardflow.lifecycle.messages import Event
from shardflow.lifecycle.net import Refused
from shardflow.store.objects import Store

WEBHOOKS_VARIABLE = "SHARDFLOW_WEBHOOKS"
_TIMEOUT_SECONDS = 10
_OWN_PREFIXES = ("blobs", "datasets", "ingests", "lifecycle", "results", "resources", "uploads", "runs", "staging")


class Site(NamedTuple):
    store: Store
    prefix: str

    def uri(self, key: str) -> str:
        return self.store.uri(self.prefix + key)

    def etag(self, key: str) -> str | None:
        return self.store.etag(self.prefix + key)


def is_folder(location: str) -> bool:
    return "://" not in location


def open_site(location: str, store: Store | None) -> Site:
    if is_folder(location):
        return Site(Store(location), "")
    if store is None:
        raise StoreError(f"cannot use {location}: this namespace's store has not been registered")
    if location.startswith(STORE_SCHEME):
        return Site(store, location.removeprefix(STORE_SCHEME) + "/")
    return Site(Store(location, store.variables, patience=_TIMEOUT_SECONDS), "")


def check_handlers(spec: LifecycleSpec, webhooks: Sequence[str], folders: bool) -> None:
    for index, handler in enumerate(spec.handlers):
        if handler.webhook:
            _check_webhook(handler.webhook, webhooks)
        for location in handler.locations:
            if is_folder(location) and not folders:
                raise Refused("Forbidden", f"handlers[{index}]: '{location}' is a folder: use store:// or s3:// here")
            if location.startswith(STORE_SCHEME) and location.split("/")[2] in _OWN_PREFIXES:
                raise Refused("Forbidden", f"handlers[{index}]: {location} is Shardflow's own: choose another prefix")


def _check_webhook(url: str, allowed: Sequence[str]) -> None:
    try:
        covered = any(_covers(urlsplit(prefix), urlsplit(url)) for prefix in allowed)
    except ValueError:
        covered = False
    if not covered:
        fix = f"add a prefix of it to {WEBHOOKS_VARIABLE} or, on a cluster, the chart's lifecycle.webhooks"
        raise Refused("Forbidden", f"the webhook {url} is not on the allow-list: {fix}")


def _covers(prefix: SplitResult, url: SplitResult) -> bool:
    path = unquote(url.path)
    return (
        (url.scheme, url.netloc.lower()) == (prefix.scheme, prefix.netloc.lower())
        and f"{url.path}/".startswith(prefix.path.rstrip("/") + "/")
        and not any(trick in path for trick in ("..", "\\", "%"))
    )


def post_webhook(url: str, event: Event, allowed: Sequence[str]) -> None:
    """Follows no redirect, uses no proxy and reads no answer but the status."""
    _check_webhook(url, allowed)
    parts = urlsplit(url)
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    with closing(connect(parts.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        connection.request("POST", target, as_cloud_event(event), {"Content-Type": STRUCTURED})
        if not 200 <= (status := connection.getresponse().status) < 300:
            raise StoreError(f"the webhook answered {status}")


def act_on_object(
    handler: Handler, key: str, store: Store | None, last_seen: Callable[[str], str | None]
) -> dict[str, str | None]:
    """Returns the ETags, by URI, of what it copied or verified (None: deleted). `last_seen` gives earlier answers."""
    if {"", ".", ".."} & set(key.split("/")):
        raise InputError(f"'{key}' is not an object's key: it must be a relative path with no '.' or '..'")
    sites = [open_site(location, store) for location in handler.locations]
    if handler.delete:
        _delete(sites[0], key, last_seen(sites[0].uri(key)))
        return {sites[0].uri(key): None}
    source, target = sites
    if source.uri("") == target.uri(""):
        raise InputError(f"from and to are both {source.uri('')}: a copy needs a place of its own")
    seen = {source.uri(key): source.etag(key)}  # before reading, so that a write in between counts as a change
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "object")
        source.store.download(source.prefix + key, path)
        if handler.copy_:
            target.store.put(target.prefix + key, path)
        seen[target.uri(key)] = target.etag(key)
        if handler.verify:
            original = _digest(path)
            target.store.download(target.prefix + key, path)
            if _digest(path) != original:
                raise StoreError(f"{target.uri(key)} differs from its original")
    return {uri: etag or "" for uri, etag in seen.items()}


def _delete(site: Site, key: str, expected: str | None) -> None:
    if (found := site.etag(key)) is None:
        return
    if expected not in (None, found):
        raise InputError(
            f"{site.uri(key)} was overwritten after it was last copied or verified, so it is kept: "
            "have it copied again before you retry this letter, or discard the letter"
        )
    site.store.delete([site.prefix + key])


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
