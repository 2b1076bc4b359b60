"""Opaque files: stored once under their SHA-256, and listed as rows so that they shard like any other data."""

import hashlib
import re
import shutil
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

import pyarrow as pa

from shardflow.errors import InputError
from shardflow.store.cache import Scratch
from shardflow.store.objects import Store

BLOBS = "blobs"

# `path` is unique in a collection. `root` is the file or folder that the row is part of: `path` itself, or a parent.
FILE_SCHEMA = pa.schema({"path": pa.string(), "root": pa.string(), "size": pa.int64(), "sha256": pa.string()})
_MERE_ROWS = {b"shardflow.values": b"no files"}
_DIGESTS_TRIED = 8


def holds_files(schema: pa.Schema) -> bool:
    return all(column in schema for column in FILE_SCHEMA) and schema.field("sha256").metadata != _MERE_ROWS


def told_apart(store: Store, schema: pa.Schema, some_rows: pa.Table) -> pa.Schema:
    """The schema, marked so that `holds_files` is false if these rows have the file columns but name no stored file.

    Neither Delta nor a query keeps a mark, so it is the rows that tell, each time they are taken up.
    """
    digests = some_rows["sha256"].drop_null()[:_DIGESTS_TRIED].to_pylist()
    if not digests or any(re.fullmatch("[0-9a-f]{64}", each) and store.exists(f"{BLOBS}/{each}") for each in digests):
        return schema
    return schema.set(schema.get_field_index("sha256"), schema.field("sha256").with_metadata(_MERE_ROWS))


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
    return store_files(store, ((file, str(root / file.relative_to(local)), root) for file in files_below(local)))


def files_below(local: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """In order of their names, following links to folders, but not round in circles."""
    if not local.is_dir():
        return [local] if local.is_file() else []
    if (real := local.resolve()) in above:
        return []
    return [file for entry in sorted(local.iterdir()) for file in files_below(entry, (*above, real))]


def restore_files(scratch: Scratch, rows: pa.Table, folder: Path, restored: set[Path] | None = None) -> None:
    """Copies the files out, so that whoever gets them may change them. A repeated path becomes `NAME~2.EXT`."""
    restored = set() if restored is None else restored
    for path, digest in zip(rows["path"].to_pylist(), rows["sha256"].to_pylist(), strict=True):
        wanted = (folder / (path or "")).resolve()
        if folder.resolve() not in wanted.parents or not (digest or "").isalnum():
            raise InputError(f"the row with path {path!r} does not describe a stored file below its folder")
        names = chain([wanted], (wanted.with_stem(f"{wanted.stem}~{n}") for n in count(2)))
        target = next(name for name in names if name not in restored)
        if target.exists():
            raise InputError(f"{target} would be overwritten: use an empty folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(scratch.fetch(f"{BLOBS}/{digest}"), target)
        restored.add(target)
