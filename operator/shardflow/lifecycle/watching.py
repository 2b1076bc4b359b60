"""Finds what has changed in a folder or bucket. Listing is the truth; a bucket's notifications only make it prompt."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from shardflow.api.lifecycle import Collector, LifecycleSpec
from shardflow.api.quantities import duration_in_seconds
from shardflow.errors import InputError, suggest
from shardflow.lifecycle.actions import Site, is_folder
from shardflow.lifecycle.client import Lifecycles
from shardflow.lifecycle.messages import Change

_CHANGES_AT_ONCE = 500
_RECONNECT_SECONDS = 30
_logger = logging.getLogger(__name__)


class Found(NamedTuple):
    etag: str | None
    """None for a file that is still being written."""
    size: int


def listing_period(collector: Collector) -> float:
    return duration_in_seconds(collector.every or ("1s" if is_folder(collector.watch or "") else "30s"))


def folder_collector(spec: LifecycleSpec, folder: Path) -> tuple[Collector, str]:
    """The model's only folder collector or, of several, the one that names `folder`; and its location."""
    collectors = {c.watch: c for c in spec.collectors if c.watch and is_folder(c.watch)}
    for location, collector in collectors.items():
        if len(collectors) == 1 or Path(location).resolve() == folder.resolve():
            return collector, location
    raise InputError(f"the model has no collector that watches {folder}: {suggest(str(folder), collectors)}")


def list_folder(folder: Path, collector: Collector) -> dict[str, Found]:
    """Leaves out hidden files and links. A folder that cannot be read is an error, never a list of removals."""
    if not folder.is_dir():
        raise InputError(f"the watched folder {folder} does not exist: create it")
    settled = time.time() - duration_in_seconds(collector.settle)
    found, folders = {}, [(str(folder), "")]
    for path, prefix in folders:
        for entry in os.scandir(path):
            if entry.name.startswith(".") or entry.is_symlink():
                continue
            if entry.is_dir():
                folders.append((entry.path, f"{prefix}{entry.name}/"))
            elif entry.is_file():
                stat = entry.stat()
                etag = f"{stat.st_mtime_ns:x}-{stat.st_size:x}" if stat.st_ctime <= settled else None
                found[prefix + entry.name] = Found(etag, stat.st_size)
    return found


def list_site(site: Site) -> dict[str, Found]:
    entries = site.store.entries(site.prefix)
    return {entry.key.removeprefix(site.prefix): Found(entry.etag.strip('"'), entry.size) for entry in entries}


def differences(known: Mapping[str, str], found: Mapping[str, Found]) -> Iterator[Change]:
    for key in sorted(known.keys() - found.keys()):
        yield Change(key=key, was=known[key], etag=None)
    for key in sorted(key for key, (etag, _) in found.items() if etag not in (None, known.get(key))):
        yield Change(key=key, was=known.get(key), etag=found[key].etag, size=found[key].size)


def collect(lifecycles: Lifecycles, model: str, location: str, listing: Callable[[], dict[str, Found]]) -> None:
    """What is known is read before the listing, so that a slow watcher cannot undo a faster one's news."""
    known: dict[str, str] = {}
    while page := lifecycles.observed(model, location, next(reversed(known), "")):
        known |= page
    found = listing()
    unusable = [key for key in found if not Change.accepts(key)]
    changes = list(differences(known, {key: found[key] for key in found.keys() - unusable}))
    parts = (changes[start : start + _CHANGES_AT_ONCE] for start in range(0, len(changes), _CHANGES_AT_ONCE))
    if problems := [problem for part in parts if (problem := lifecycles.observe(model, location, part))]:
        raise InputError(problems[0])
    if unusable:
        raise InputError(f"{unusable[0]!a} cannot name an item, being too long or not plain text: rename it")


def await_notifications(site: Site, notify: Callable[[], None], stop: threading.Event) -> None:
    """Calls `notify` whenever MinIO reports a change below the site. Other servers have no such stream."""
    import urllib3
    from minio import Minio

    options = site.store.options
    if "aws_endpoint_url" not in options or "aws_access_key_id" not in options:
        return
    endpoint = urlsplit(options["aws_endpoint_url"])
    bucket, _, prefix = site.uri("").removeprefix("s3://").partition("/")
    client = Minio(
        endpoint.netloc,
        options["aws_access_key_id"],
        options["aws_secret_access_key"],
        options.get("aws_session_token"),
        secure=endpoint.scheme == "https",
        region=options["aws_region"],
        http_client=urllib3.PoolManager(timeout=urllib3.Timeout(connect=10, read=120), retries=False),
    )
    kinds = ("s3:ObjectCreated:*", "s3:ObjectRemoved:*")
    while not stop.is_set():
        try:
            with client.listen_bucket_notification(bucket, prefix, events=kinds) as notifications:
                for _ in notifications:
                    if stop.is_set():
                        return
                    notify()
        except Exception as error:
            _logger.debug("no notifications from %s: %s", site.store.url, error)
        stop.wait(_RECONNECT_SECONDS)
