"""Sending objects to a stream from a program. They wait in the store, so the stream need not be running."""

import io
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from shardflow.api.stream import Stream
from shardflow.datasets.sources.files import SourceFile, natural_order
from shardflow.errors import InputError
from shardflow.store.objects import Store
from shardflow.streams.sources import Listing, burst_name

_LARGEST_ATTRIBUTES = 64 << 10
_VALUE = re.compile(r"[A-Za-z0-9_.:+-]{1,100}")


class Inbox:
    """One workflow's objects in the store, as a source."""

    def __init__(self, store: Store, workflow: str, keys: list[str]) -> None:
        self.store, self.keys = store, keys
        folder = f"streams/{workflow}"
        self.objects, self.attributes, self.closed = (f"{folder}/{part}" for part in ("objects", "about", "closed"))
        self.end = f"{folder}/end"
        self._taken: dict[str, str] = {}

    def look(self) -> Listing:
        is_last = self.store.exists(self.end)  # signals first: what was sent before them is then in the listing
        closed = frozenset(entry.key.rpartition("/")[2] for entry in self.store.entries(self.closed))
        files = []
        for entry in self.store.entries(self.objects):
            name, fingerprint = entry.key[len(self.objects) + 1 :], f"{entry.etag}-{entry.modified.timestamp()}"
            if self._taken.get(name) != fingerprint:
                captures = dict(part.partition("=")[::2] for part in name.split("/"))
                files.append(SourceFile(name, self.store.uri(entry.key), entry.size, fingerprint, captures))
        self._taken |= {file.name: file.fingerprint for file in files}
        return Listing(sorted(files, key=natural_order), is_last, closed)

    def describe(self, file: SourceFile) -> tuple[str, Mapping[str, Any], str]:
        about = json.loads(self.store.get(f"{self.attributes}/{file.name}"))
        if about["format"] != 1:
            raise InputError("it was sent by a newer Shardflow: upgrade to process it")
        return file.name + about["suffix"], about["attributes"] | {"time": datetime.fromisoformat(about["time"])}, ""


class Sender:
    """Writes to one workflow's inbox."""

    def __init__(self, store: Store, workflow: str, stream: Stream | None) -> None:
        if not stream or not stream.source.producer:
            raise InputError(f"workflow '{workflow}' takes no objects from producers: set stream.source.producer")
        self._burst_keys = list(stream.burst_keys)
        self._inbox = Inbox(store, workflow, stream.source.producer.keys)
        self._has_sent = False

    def send(
        self, data: bytes | Path | np.ndarray, /, attributes: Mapping[str, Any] | None = None, **keys: int | str
    ) -> None:
        """Returns once the object is stored. An array arrives as a .npy file. Equal keys replace the earlier object."""
        inbox, given = self._inbox, dict(attributes or {})
        name = "/".join(f"{key}={value}" for key, value in zip(inbox.keys, _values(inbox.keys, keys), strict=True))
        content, suffix, layout = _content(data)
        moment = given.pop("time", None) or datetime.now(UTC)
        if not isinstance(moment, datetime):
            raise InputError("the attribute 'time' must be a datetime")
        try:
            document = {"format": 1, "suffix": suffix, "time": moment.isoformat(), "attributes": layout | given}
            about = json.dumps(document, default=_from_numpy)
        except (TypeError, ValueError) as error:
            raise InputError(f"attributes must be what JSON can hold: {error}") from None
        if len(about) > _LARGEST_ATTRIBUTES:
            raise InputError(f"attributes may take {_LARGEST_ATTRIBUTES >> 10} KiB: send the rest as data")
        if not self._has_sent:
            inbox.store.delete([inbox.end])
            self._has_sent = True
        inbox.store.put(f"{inbox.attributes}/{name}", about.encode())
        inbox.store.put(f"{inbox.objects}/{name}", content)

    def close_burst(self, **keys: int | str) -> None:
        """Says that the burst is complete, so that its commit does not wait for `closeAfter`."""
        name = burst_name(self._burst_keys, _values(self._burst_keys, keys))
        self._inbox.store.put(f"{self._inbox.closed}/{name}", b"")

    def discard(self, **keys: int | str) -> None:
        """Frees the stored objects that have these keys. Their committed results stay."""
        inbox = self._inbox
        wanted = {f"{key}={value}" for key, value in keys.items()}
        _values([key for key in inbox.keys if key in keys], keys)
        for folder in (inbox.objects, inbox.attributes):
            inbox.store.delete([e.key for e in inbox.store.entries(folder) if wanted <= set(e.key.split("/"))])

    def end(self) -> None:
        """Lets the run finish what was sent and succeed. Sending again opens the stream for another run."""
        self._inbox.store.put(self._inbox.end, b"")
        self._has_sent = False


def _values(names: list[str], keys: Mapping[str, object]) -> list[str]:
    if set(names) != keys.keys():
        raise InputError(f"give the keys {', '.join(names) or '(none)'}, not {', '.join(keys) or '(none)'}")
    for name in names:
        if not _VALUE.fullmatch(str(keys[name])):
            raise InputError(f"key {name}={keys[name]!r}: use an integer, or at most 100 letters, digits and _ . : + -")
    return [str(keys[name]) for name in names]


def _from_numpy(value: object) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"one is a {type(value).__name__}")
    return value.tolist()


def _content(data: object) -> tuple[bytes | memoryview | Path, str, dict[str, Any]]:
    """What to store, its suffix, and the attributes that it implies."""
    if isinstance(data, np.ndarray) and not data.dtype.hasobject:
        np.save(buffer := io.BytesIO(), data)
        return buffer.getvalue(), ".npy", {"layout": {"format": "npy", "shape": data.shape, "dtype": str(data.dtype)}}
    if isinstance(data, Path):
        if not data.is_file():
            raise InputError(f"{data} is not a file")
        return data, "".join(data.suffixes[-2:]), {}
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data), "", {}
    raise InputError(f"cannot send a {type(data).__name__}: give bytes, a pathlib.Path or a NumPy array of numbers")
