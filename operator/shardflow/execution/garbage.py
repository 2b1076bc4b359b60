"""Freeing what no kept version, running run or resumable run needs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from shardflow.api.dataset import folder_of
from shardflow.api.runs import ENDED
from shardflow.datasets import table
from shardflow.datasets.blobs import BLOBS, holds_files
from shardflow.datasets.collection import Collection
from shardflow.datasets.pieces import read_pieces
from shardflow.datasets.table import Snapshot, Version
from shardflow.datasets.writing import STAGING
from shardflow.execution.journal import all_histories
from shardflow.execution.records import RESULTS, Record
from shardflow.execution.retention import resumable
from shardflow.store.cache import FileCache
from shardflow.store.objects import Entry, Store

_DIGESTS = pa.schema({"sha256": pa.string()})


@dataclass(frozen=True)
class _Needs:
    versions: Mapping[str, set[int]]
    since: datetime
    """When the oldest running run started. It may yet fix on anything that was current then."""


def find_garbage(cache: FileCache, keep: Mapping[str, int], grace: timedelta) -> list[Entry]:
    """`keep` is each dataset's number of versions to keep. What a writer could still commit is left for `grace`."""
    store = cache.store
    needs = _needs(store)
    abandoned = min(needs.since, datetime.now(UTC) - grace)
    garbage = [entry for entry in store.entries(STAGING) if entry.modified < abandoned]
    live = list(_results(store))
    for name in table.dataset_names(store):
        newest = table.load(store, name)
        versions = table.history(newest) if newest else []
        numbers = kept_versions(versions, keep[name], needs.since) | needs.versions.get(name, set())
        kept = [snapshot for number in numbers if (snapshot := table.load(store, name, number))]
        live += [snapshot.collection() for snapshot in kept]
        garbage += _dead_files(store, name, versions, kept, abandoned)
    marked = _blobs_in(cache, live)
    return garbage + [entry for entry in store.entries(BLOBS) if entry.key not in marked and entry.modified < abandoned]


def kept_versions(newest_first: Sequence[Version], count: int, since: datetime) -> set[int]:
    with_rows = [version for version in newest_first if version.state.operation != "schema"]
    recent = sum(version.committed_at >= since for version in with_rows) + 1
    return {version.version for version in (*newest_first[:1], *with_rows[: max(count, recent)])}


def _needs(store: Store) -> _Needs:
    versions: dict[str, set[int]] = defaultdict(set)
    since = datetime.now(UTC)
    for runs in all_histories(store):
        since = min([since, *(r.started_at for _, r in runs if r.phase not in ENDED and r.started_at)])
        for _, inputs in resumable(runs):
            for name, version in inputs.datasets.items() if inputs else ():
                versions[name].add(version)
    return _Needs(versions, since)


def _dead_files(
    store: Store, name: str, versions: Sequence[Version], kept: Sequence[Snapshot], abandoned: datetime
) -> Iterator[Entry]:
    """A file is named after the version it was written for. Once that exists, the file is in it or never will be."""
    settled = next((version.version for version in versions if version.state.operation != "schema"), -1)
    needed = {key for snapshot in kept for key in (snapshot.state.ledger, *(f.piece.key for f in snapshot.files))}
    past_ledgers = {version.state.ledger for version in versions}
    for entry in store.entries(folder_of(name)):
        data = re.search(r"/part-(\d+)-[^/]*$", entry.key)
        if entry.key not in needed and (data or "/_sources/" in entry.key):
            is_past = int(data[1]) <= settled if data else entry.key in past_ledgers
            if is_past or entry.modified < abandoned:
                yield entry


def _results(store: Store) -> Iterator[Collection]:
    for entry in store.entries(RESULTS):
        if entry.key.endswith(".json"):
            folder, _, name = entry.key.removesuffix(".json").rpartition("/")
            if isinstance(done := Record(folder, name).load(store), dict):
                yield from done.values()


def _blobs_in(cache: FileCache, collections: Sequence[Collection]) -> set[str]:
    pieces = {piece.digest: piece for rows in collections if holds_files(rows.schema) for piece in rows.pieces}
    marked: set[str] = set()
    for piece in pieces.values():
        with cache.scratch() as scratch, suppress(FileNotFoundError):
            marked.update(
                f"{BLOBS}/{digest}" for digest in read_pieces(scratch, [piece], _DIGESTS)["sha256"].to_pylist()
            )
    return marked
