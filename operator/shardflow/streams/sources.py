"""The files of a stream as they arrive: whole, and each version once."""

import fcntl
import os
import re
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.stream import Stream, StreamSource
from shardflow.datasets.sources.files import NoMatch, SourceFile
from shardflow.datasets.sources.folders import fingerprint_of
from shardflow.datasets.sources.listing import list_source
from shardflow.datasets.sources.template import captured_names, is_web, parse
from shardflow.errors import InputError, suggest

PATH_KEY = "path"
_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart", "~")


@dataclass(frozen=True)
class Listing:
    files: Sequence[SourceFile]
    """Those that are new or have changed."""
    is_last: bool
    closed: frozenset[str] = field(default_factory=frozenset)
    """The bursts that a producer has said are complete, by `burst_name`."""
    awaited: str | None = None
    """A file that keeps the source from ending."""


class Source(Protocol):
    def look(self) -> Listing:
        """Blocks."""

    def describe(self, file: SourceFile) -> tuple[str, Mapping[str, Any], str]:
        """The name that steps see, the attributes it came with, and a fingerprint to check copies by. Blocks."""


def key_names(stream: Stream) -> list[str]:
    """What the uri captures and, unless that tells any two files apart, their path."""
    source = stream.source
    names = list(source.producer.keys) if source.producer else captured_names(source.uri or "")
    if source.uri and (not names or _has_globs(source.uri)):
        if PATH_KEY in map(str.lower, names):
            raise InputError(f"stream.source.uri has globs, so '{PATH_KEY}' holds each file's name: rename the capture")
        names.append(PATH_KEY)
    for key in stream.burst_keys:
        if key not in names:
            raise InputError(f"stream.burst.by: objects have no key '{key}': {suggest(key, names)}")
    if source.watch and is_web(source.uri or ""):
        raise InputError("stream.source: only a folder or s3:// can be watched")
    return names


def check_source(stream: Stream) -> None:
    """What can be known of a source without credentials."""
    key_names(stream)
    if (uri := stream.source.uri) and "://" not in uri and not stream.source.watch:
        list_source(uri, {}, "file")


def burst_name(names: Sequence[str], values: Sequence[object]) -> str:
    return ",".join(f"{name}={value}" for name, value in zip(names, values, strict=True)) or "all"


def _has_globs(uri: str) -> bool:
    template = parse(uri)
    is_folder = any(segment.pattern is None for segment in template.segments)
    return is_folder or bool(re.search(r"[*?]", re.sub(r"\\.", "", template.rest)))


class Files:
    """A folder or a bucket prefix. A bucket shows only whole objects; in a folder, a file has to come to rest."""

    def __init__(self, spec: StreamSource, uri: str, credentials: Mapping[str, str]) -> None:
        self._uri, self._credentials, self._watch = uri, credentials, spec.watch
        self._is_folder = "://" not in uri
        self._settle = duration_in_seconds(spec.settle) if spec.watch and self._is_folder else 0
        self._skipped = tuple(suffix for suffix in _UNFINISHED if spec.watch and not uri.endswith(suffix))
        self._taken: dict[str, str] = {}
        self._resting: dict[str, tuple[str, float]] = {}

    def look(self) -> Listing:
        try:
            listed = list_source(self._uri, self._credentials, "file")
        except NoMatch:
            if not self._watch:
                raise
            listed = []
        if not self._watch and self._resting:  # only those that were still being written are left
            listed = [file for file in listed if file.name in self._resting]
        now, before, ready = time.monotonic(), self._resting, []
        self._resting = {}
        for file in listed:
            if self._taken.get(file.name) == file.fingerprint or file.name.endswith(self._skipped):
                continue
            fingerprint, since = before.get(file.name, ("", now))
            since = since if fingerprint == file.fingerprint else now
            if now - since < self._settle or (self._is_folder and is_being_written(file.location)):
                self._resting[file.name] = file.fingerprint, since
            else:
                self._taken[file.name] = file.fingerprint
                ready.append(file)
        awaited = None if self._watch else next(iter(self._resting), None)
        return Listing(ready, is_last=not self._watch and not awaited, awaited=awaited)

    def describe(self, file: SourceFile) -> tuple[str, Mapping[str, Any], str]:
        return file.name, {}, file.fingerprint if self._is_folder else ""


def require_unchanged(status: os.stat_result, fingerprint: str) -> None:
    if fingerprint_of(status) != fingerprint:
        raise InputError("its file changed after it was taken")


def is_being_written(path: str) -> bool:
    """Linux refuses a lease on a file that is open for writing. Where it cannot be asked, the answer is no."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # a writer coming now would else kill us with SIGIO
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
