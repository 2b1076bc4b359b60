"""Which source files a dataset's rows came from, so that only new and changed ones are read again."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardflow.api.dataset import folder_of
from shardflow.datasets.pieces import digest_of
from shardflow.datasets.sources.listing import SourceFile
from shardflow.datasets.spans import WHOLE_RING, Span
from shardflow.store.objects import Store


class Read(NamedTuple):
    origin: int
    fingerprint: str
    low: int
    high: int
    """The positions between which its rows lie."""


@dataclass(frozen=True)
class Ledger:
    uri: str = ""
    recipe: str = ""
    """Stands for the settings that the files were read with."""
    placement: str = ""
    """Stands for the columns and types that gave the positions."""
    files: Mapping[str, Read] = field(default_factory=dict)

    def stale(self, listed: Sequence[SourceFile], recipe: str) -> list[SourceFile]:
        known = self.files if recipe == self.recipe else {}
        return [file for file in listed if file.name not in known or known[file.name].fingerprint != file.fingerprint]

    def spans(self, placement: str) -> dict[str, Read]:
        """The files, with spans that hold under `placement`."""
        if placement == self.placement:
            return dict(self.files)
        return {name: Read(read.origin, read.fingerprint, *WHOLE_RING) for name, read in self.files.items()}


def origins_of(files: Mapping[str, Read], names: Collection[str]) -> dict[int, Span]:
    return {read.origin: Span(read.low, read.high) for name in names if (read := files.get(name))}


def load_ledger(store: Store, key: str | None) -> Ledger:
    if key is None:
        return Ledger()
    stored = json.loads(store.get(key))
    files = {name: Read(*read) for name, read in stored["files"].items()}
    return Ledger(stored["uri"], stored["recipe"], stored["placement"], files)


def save_ledger(store: Store, dataset: str, ledger: Ledger) -> str:
    content = json.dumps({"format": 1, **vars(ledger)}).encode()
    key = f"{folder_of(dataset)}/_sources/{digest_of(content)}.json"
    store.put(key, content)
    return key
