"""A dataset's versions: reading one from its Delta log, and the one function that commits the next."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from shardflow.api.base import Model, is_resource_name
from shardflow.api.dataset import DATASETS, folder_of
from shardflow.api.runs import DatasetReport
from shardflow.datasets.collection import Collection, Partition
from shardflow.datasets.layout import DataFile, by_span, parse_file
from shardflow.datasets.schema import plain
from shardflow.datasets.tokens import Placement
from shardflow.errors import InputError, StoreError, among_those_that_have, one_line
from shardflow.store.objects import Store

_CONFIGURATION = {
    "delta.checkpointInterval": "10",
    "delta.dataSkippingNumIndexedCols": "-1",
    "delta.logRetentionDuration": "interval 3650 days",  # a version lives until `gc` frees it
}


class Conflict(Exception):
    """Another writer committed first. Nothing of this commit is visible: start over from the new version."""


class State(Model):
    """What Shardflow knows about a version beyond its files. Every commit carries all of it."""

    format: Literal[1] = 1
    keys: tuple[str, ...]
    partition_key: tuple[str, ...]
    partition_size: int
    scalar: str | None = None
    untyped: tuple[str, ...] = ()
    """Columns that have held only nulls. They are stored as text until a value shows their type."""
    origins: int = 0
    """The highest origin number given out."""
    ledger: str | None = None
    """The object that lists the source files read."""
    epoch: int = 0
    """How often all rows were replaced."""
    writers: tuple[str, ...] = ()
    """Whose rows it may hold: `source`, `put` or `workflow/NAME`."""
    writer: str = ""
    operation: str = ""
    run: str | None = None

    @property
    def placement(self) -> Placement:
        return Placement(self.partition_key, self.keys)


@dataclass(frozen=True)
class Snapshot:
    name: str
    uri: str
    version: int
    schema: pa.Schema
    state: State
    files: tuple[DataFile, ...]
    delta: DeltaTable

    @property
    def known_schema(self) -> pa.Schema:
        """The schema as far as values have shown it."""
        return pa.schema(c.with_type(pa.null()) if c.name in self.state.untyped else c for c in self.schema)

    def collection(self) -> Collection:
        state = self.state
        partitions = (Partition(span, tuple(f.piece for f in files)) for span, files in by_span(self.files).items())
        is_open = not self.files and len(state.untyped) == len(self.schema)
        schema = self.known_schema if is_open else self.schema
        return Collection(
            schema, tuple(partitions), state.partition_size, state.keys, state.placement, state.scalar, is_open
        )

    def report(self) -> DatasetReport:
        rows = self.collection()
        return DatasetReport(
            uri=self.uri,
            version=self.version,
            rows=rows.rows,
            bytes=rows.size,
            stored_bytes=sum(file.stored_size for file in self.files),
            files=len(self.files),
            partitions=len(rows.partitions),
        )

    def has_committed(self, identity: str, epoch: int = 0) -> bool:
        """Whether a commit with this identity has landed, in that epoch or since."""
        with _reporting(self.uri):
            landed = self.delta.transaction_version(identity)
        return landed is not None and landed >= epoch


@dataclass(frozen=True)
class Commit:
    state: State
    schema: pa.Schema
    added: Sequence[DataFile]
    removed: Sequence[DataFile] = ()
    replaces_all: bool = False
    identities: Sequence[str] = field(default_factory=tuple)
    """Names by which `has_committed` will know it."""


@dataclass(frozen=True)
class Version:
    version: int
    committed_at: datetime
    state: State


def dataset_names(store: Store) -> list[str]:
    return store.folders(DATASETS)


def load(store: Store, name: str, version: int | None = None) -> Snapshot | None:
    uri = store.uri(folder_of(name))
    if not is_resource_name(name) or (store.folder and not (store.folder / folder_of(name)).exists()):
        return None
    with _reporting(uri):
        try:
            delta = DeltaTable(uri, storage_options=_options(store))
        except TableNotFoundError:
            return None
        if version is not None and version != delta.version():
            if not 0 <= version < delta.version():
                raise InputError(f"dataset '{name}' has no version {version}: the newest is {delta.version()}")
            delta.load_as_version(version)
        actions = pa.table(delta.get_add_actions()).to_pylist()
        commit_info = next(iter(delta.history(1)))
        schema = plain(pa.Table.from_batches([], pa.schema(delta.schema().to_arrow()))).schema
    files = tuple(file for action in actions if (file := parse_file(name, action)))
    if len(files) != len(actions) or "shardflow" not in commit_info:
        raise InputError(
            f"another program wrote version {delta.version()} of dataset '{name}', so its layout is unknown: "
            f"ingest {uri} into a new dataset with format: delta"
        )
    return Snapshot(name, uri, delta.version(), schema, _state(name, commit_info), files, delta)


def require(store: Store, name: str, version: int | None = None) -> Snapshot:
    if snapshot := load(store, name, version):
        return snapshot
    fix = among_those_that_have(name, dataset_names(store), f"nothing in {store.url} has; fill it with `put` or `run`")
    raise InputError(f"dataset '{name}' has no data yet{fix}")


def history(snapshot: Snapshot, limit: int | None = None) -> list[Version]:
    """This version and those before it, newest first."""
    with _reporting(snapshot.uri):
        return [
            Version(info["version"], datetime.fromtimestamp(info["timestamp"] / 1000, UTC), _state(snapshot.name, info))
            for info in snapshot.delta.history(limit)
            if "shardflow" in info
        ]


def _state(name: str, commit_info: Mapping[str, Any]) -> State:
    if commit_info["shardflow"]["format"] != 1:
        raise InputError(f"dataset '{name}' was written by a newer Shardflow: upgrade to use it")
    return State.model_validate(commit_info["shardflow"])


def commit(store: Store, name: str, base: Snapshot | None, change: Commit) -> None:
    """Makes `change` the version after `base`, or raises Conflict.

    Delta's own retries are off: they would miss a concurrent append, and repeat a commit that has already landed.
    """
    uri = store.uri(folder_of(name))
    now = int(time.time() * 1000)
    schema = Schema.from_arrow(change.schema)
    added = [AddAction(file.name, file.stored_size, {}, now, True, file.statistics) for file in change.added]
    properties = _properties(change.state, [Transaction(app, change.state.epoch, now) for app in change.identities])
    with _reporting(uri):
        if base is None:
            try:
                create_table_with_add_actions(
                    uri,
                    schema,
                    added,
                    configuration=_CONFIGURATION,
                    storage_options=_options(store),
                    commit_properties=properties,
                )
            except DeltaError:
                if DeltaTable.is_deltatable(uri, _options(store)):
                    raise Conflict from None
                raise
            return
        _widen(base, schema, change)
        removed = [RemoveAction(file.name, True, now, file.stored_size, {}) for file in change.removed]
        mode = "overwrite" if change.replaces_all else "append"
        base.delta.create_write_transaction([*added, *removed], mode, schema, commit_properties=properties)


def _widen(base: Snapshot, schema: Schema, change: Commit) -> None:
    """Delta takes new features, and columns added to existing rows, only in commits of their own."""
    state = base.state.model_copy(update={"operation": "schema", "writer": change.state.writer, "run": None})
    if '"timestamp_ntz"' in schema.to_json() and "timestampNtz" not in (base.delta.protocol().reader_features or ()):
        base.delta.alter.add_feature(
            TableFeatures.TimestampWithoutTimezone, True, commit_properties=_properties(state, [])
        )
    new = [column for column in schema.fields if column.name not in base.schema.names]
    if new and not change.replaces_all:
        state = state.model_copy(update={"untyped": state.untyped + tuple(column.name for column in new)})
        base.delta.alter.add_columns(new, commit_properties=_properties(state, []))


def _options(store: Store) -> dict[str, str]:
    """Delta's client is as patient as ours, so that a restart of the store fails no commit."""
    retrying = {"max_retries": "1000", "retry_timeout": f"{store.patience:.0f}s", "backoff_config.max_backoff": "2s"}
    return store.options and store.options | retrying


def _properties(state: State, transactions: list[Transaction]) -> CommitProperties:
    return CommitProperties({"shardflow": state.document()}, max_commit_retries=0, app_transactions=transactions)


@contextmanager
def _reporting(uri: str) -> Iterator[None]:
    try:
        yield
    except CommitFailedError:
        raise Conflict from None
    except (DeltaError, OSError) as error:
        cause = one_line(error)
        raise StoreError(f"cannot use {uri}: {cause}") from None
