"""Mirroring a manifest's local files into the store, where a cluster's pods can reach them."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from shardflow.datasets.sources.listing import SourceFile, list_source
from shardflow.datasets.sources.template import fixed_prefix, parse
from shardflow.store.objects import Store

UPLOADS = "uploads"


def upload_location(owner: str, written: str, template: str) -> tuple[str, str]:
    """The store folder for a path as a manifest wrote it, and the URI that takes its place."""
    folder = f"{UPLOADS}/{owner}/{hashlib.sha256(written.encode()).hexdigest()[:12]}"
    return folder, f"store://{folder}/{parse(template).rest}"


def mirror(store: Store, template: str, folder: str, is_delta: bool = False) -> None:
    """Uploads only what changed, so that the rest keeps its fingerprint and is not ingested again."""
    files = _delta_files(template) if is_delta else list_source(template, {}, "file")
    before: dict[str, str] = {}
    with suppress(FileNotFoundError):
        before = json.loads(store.get(f"{folder}.json"))["files"]
    present = {entry.key for entry in store.entries(folder)}
    wanted = {f"{folder}/{file.name}": file for file in files}
    changed = {
        key: file for key, file in wanted.items() if key not in present or before.get(file.name) != file.fingerprint
    }
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(store.put, changed, (Path(file.location) for file in changed.values())))
    store.delete(present - wanted.keys())
    store.put(f"{folder}.json", json.dumps({"format": 1, "files": {f.name: f.fingerprint for f in files}}).encode())


def _delta_files(template: str) -> list[SourceFile]:
    root = Path(fixed_prefix(template))
    found = (file for file in (root / parse(template).rest).rglob("*") if file.is_file())
    return [
        SourceFile(str(f.relative_to(root)), str(f), f.stat().st_size, str(f.stat().st_mtime_ns), {}) for f in found
    ]
