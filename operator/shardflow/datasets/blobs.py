"""Opaque files: stored once under their SHA-256, and listed as rows so that they shard like any other data."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from shardflow.errors import InputError
from shardflow.store.cache import Scratch
from shardflow.store.objects import Store

BLOBS = "blobs"

# `path` is unique in a collection. `root` is the file or folder that the row is part of: `path` itself, or a parent.
FILE_SCHEMA = pa.schema({"path": pa.string(), "root": pa.string(), "size": pa.int64(), "sha256": pa.string()})


def holds_files(schema: pa.Schema) -> bool:
    return all(column in schema for column in FILE_SCHEMA)


def store_files(store: Store, files: Iterable[tuple[Path, str, str]]) -> pa.Table:
    """Uploads each (local file, path, root), and returns their rows."""
    rows = []
    for file, path, root in files:
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        store.put(f"{BLOBS}/{digest}", file)
        rows.append({"path": path, "root": root, "size": file.stat().st_size, "sha256": digest})
    return pa.Table.from_pylist(rows, FILE_SCHEMA)


def store_tree(store: Store, local: Path, root: str) -> pa.Table:
    """Uploads a file or folder under the name `root`."""
    files = [local] if local.is_file() else sorted(file for file in local.rglob("*") if file.is_file())
    return store_files(store, ((file, str(root / file.relative_to(local)), root) for file in files))


def restore_files(scratch: Scratch, rows: pa.Table, folder: Path) -> None:
    """Copies the files out, so that whoever gets them may change them."""
    for path, digest in zip(rows["path"].to_pylist(), rows["sha256"].to_pylist(), strict=True):
        target = (folder / (path or "")).resolve()
        if folder.resolve() not in target.parents or not (digest or "").isalnum():
            raise InputError(f"the row with path {path!r} does not describe a stored file below its folder")
        if target.exists():
            raise InputError(f"{target} would be overwritten: two files share that path, or the folder is not empty")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(scratch.fetch(f"{BLOBS}/{digest}"), target)
