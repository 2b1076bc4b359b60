"""The files of a Delta table's current version, with what only its log knows about their rows."""

import hashlib
import os
from collections.abc import Mapping
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError

from shardflow.datasets.sources.buckets import source_options
from shardflow.datasets.sources.files import SourceFile
from shardflow.datasets.sources.template import Template
from shardflow.errors import InputError, StoreError, one_line

# These leave a file's rows as they are, or are checked one by one below.
_READABLE_FEATURES = {
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "columnMapping",
    "deletionVectors",
    "variantType",
}


def list_delta(template: Template, credentials: Mapping[str, str]) -> list[SourceFile]:
    if template.literal is None and template.rest != "**":
        raise InputError(f"{template.prefix}{template.rest} has a wildcard: `format: delta` takes one table's folder")
    folder = f"{template.literal}/" if template.literal else ""
    root = template.prefix + folder
    remote = root.startswith("s3://")
    if not remote:
        root = os.path.abspath(root) + "/"
    try:
        if not remote and not os.path.isdir(root + "_delta_log"):
            raise TableNotFoundError
        table = DeltaTable(root, storage_options=source_options(root, credentials) if remote else None)
        _require_readable(table, root)
        schema = pa.schema(table.schema().to_arrow())
        actions = pa.table(table.get_add_actions(flatten=True))
    except TableNotFoundError:
        raise InputError(f"{root} is not a Delta table: give the folder that holds _delta_log") from None
    except (DeltaError, OSError) as error:
        kind = StoreError if isinstance(error, OSError) else InputError
        cause = one_line(error)
        raise kind(f"cannot read the Delta table {root}: {cause}") from None
    if not len(actions):
        raise InputError(f"the Delta table {root} has no rows")
    partition_columns = table.metadata().partition_columns
    wanted = ["path", "size_bytes", "modification_time", *(f"partition.{name}" for name in partition_columns)]
    columns = str([(field.name, field.type) for field in schema])
    files = []
    for action in actions.select(wanted).to_pylist():
        path = unquote(action["path"])
        if path.startswith(("/", "file:")) or "://" in path or ".." in path.split("/"):
            raise InputError(f"the Delta table {root} has files outside its folder, as a shallow clone has: copy it")
        partition = {name: action[f"partition.{name}"] for name in partition_columns}
        fingerprint = hashlib.sha256(f"{action}{columns}".encode()).hexdigest()[:32]
        files.append(SourceFile(folder + path, root + path, action["size_bytes"], fingerprint, {}, schema, partition))
    return files


def _require_readable(table: DeltaTable, root: str) -> None:
    features = set(table.protocol().reader_features or ())
    unreadable = features - _READABLE_FEATURES
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        unreadable.add("columnMapping")
    if '"type":"variant"' in table.schema().to_json():
        unreadable.add("variantType")
    if not unreadable and "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
        unreadable.add("deletionVectors")
    if unreadable:
        raise InputError(
            f"the Delta table {root} uses {', '.join(sorted(unreadable))}, which Shardflow cannot read: "
            "rewrite the table without, or export it as Parquet"
        )
