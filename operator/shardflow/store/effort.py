"""Where one job's time went, measured in the process that does the work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

Doing = Literal["reading", "computing", "shuffling", "writing"]


class Effort(NamedTuple):
    rows: int = 0
    bytes: int = 0
    """What it took in."""
    reading: float = 0
    computing: float = 0
    shuffling: float = 0
    writing: float = 0


class Stopwatch:
    """Each moment counts once: for the innermost `timing` of the job's own thread, or else as computing."""

    def __init__(self) -> None:
        self._rows = self._bytes = 0
        self._seconds: dict[Doing, float] = {}
        self._doing: Doing = "computing"
        self._since = time.perf_counter()
        self._thread = threading.get_ident()

    @contextmanager
    def timing(self, doing: Doing) -> Iterator[None]:
        before = self._switch(doing)
        try:
            yield
        finally:
            self._switch(before)

    def count_input(self, rows: int, size: int) -> None:
        self._rows += rows
        self._bytes += size

    def effort(self) -> Effort:
        self._switch(self._doing)
        return Effort(self._rows, self._bytes, **self._seconds)

    def _switch(self, doing: Doing) -> Doing:
        before, now = self._doing, time.perf_counter()
        if threading.get_ident() == self._thread:
            self._seconds[before] = self._seconds.get(before, 0) + now - self._since
            self._doing, self._since = doing, now
        return before
