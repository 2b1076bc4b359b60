"""Finished work in the store, so that a retried, resumed or later run can skip it."""

import json
from base64 import b64decode, b64encode
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shardflow.datasets.collection import Collection, Partition, Piece
from shardflow.datasets.pieces import digest_of
from shardflow.datasets.shuffle import Spill
from shardflow.datasets.spans import Span
from shardflow.datasets.tokens import Placement
from shardflow.store.objects import Store

RESULTS = "results"
SHARED = "shared"
"""Stands in place of a run's id for results that any run may reuse."""

Results = dict[str, Collection]

_FORMAT = 1
_SPILL_ARRAYS = ("lows", "highs", "offsets", "sample_positions", "sample_sizes")


def fingerprint(*parts: object) -> str:
    return digest_of(json.dumps([_FORMAT, parts], default=_identify, sort_keys=True).encode())


def _identify(part: Any) -> object:
    if isinstance(part, pa.Schema):
        return [(column.name, str(column.type)) for column in part]
    return vars(part) if hasattr(part, "__dataclass_fields__") else repr(part)


@dataclass(frozen=True)
class Record:
    folder: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.folder}/{self.name}.json"

    def save(self, store: Store, done: Results | list[Spill]) -> None:
        store.put(self.key, self._encode(done))

    def create(self, store: Store, done: Results) -> bool:
        """Saves it unless another is there already."""
        return store.create(self.key, self._encode(done))

    @staticmethod
    def _encode(done: Results | list[Spill]) -> bytes:
        if isinstance(done, dict):
            content: Any = {"ports": {port: encode_collection(rows) for port, rows in done.items()}}
        else:
            content = {"spills": [_encode_spill(spill) for spill in done]}
        return json.dumps({"format": _FORMAT, **content}).encode()

    def load(self, store: Store, present: Container[str] | None = None) -> Any:
        """The finished work, or None when the record, or a file of it that should be `present`, is missing."""
        try:
            content = json.loads(store.get(self.key))
        except (FileNotFoundError, ValueError):
            return None
        if "ports" in content:
            done: Any = {port: decode_collection(rows) for port, rows in content["ports"].items()}
        else:
            done = [_decode_spill(spill) for spill in content["spills"]]
        return done if present is None or all(key in present for key in keys_of(done)) else None


def keys_of(done: Results | list[Spill]) -> Iterator[str]:
    stored = (piece for rows in done.values() for piece in rows.pieces) if isinstance(done, dict) else done
    return (each.key for each in stored if each.key)


def encode_collection(rows: Collection) -> dict[str, Any]:
    partitions = [
        [*part.span, [[p.digest, p.rows, p.size, p.key, _text(p.inline)] for p in part.pieces]]
        for part in rows.partitions
    ]
    placement = [rows.placement.token, rows.placement.spread]
    return vars(rows) | {"schema": _text(rows.schema.serialize()), "partitions": partitions, "placement": placement}


def decode_collection(stored: dict[str, Any]) -> Collection:
    partitions = tuple(
        Partition(
            Span(low, high),
            tuple(Piece(d, rows, size, key, b64decode(inline)) for d, rows, size, key, inline in pieces),
        )
        for low, high, pieces in stored["partitions"]
    )
    placement = Placement(*map(tuple, stored["placement"]))
    decoded: dict[str, Any] = {"schema": _schema(stored["schema"]), "partitions": partitions, "placement": placement}
    decoded["keys"] = tuple(stored["keys"])
    return Collection(**stored | decoded)


def _encode_spill(spill: Spill) -> dict[str, Any]:
    arrays = {name: _text(getattr(spill, name).astype("<i8").tobytes()) for name in _SPILL_ARRAYS}
    return vars(spill) | arrays | {"inline": _text(spill.inline)}


def _decode_spill(stored: dict[str, Any]) -> Spill:
    arrays: dict[str, Any] = {name: np.frombuffer(b64decode(stored[name]), "<i8") for name in _SPILL_ARRAYS}
    return Spill(stored["digest"], stored["key"], b64decode(stored["inline"]), **arrays)


def _text(content: bytes) -> str:
    return b64encode(content).decode()


def _schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(b64decode(text)))
