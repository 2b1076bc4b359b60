"""A child process for users' code, so that a crash, an exit or a hang costs one partition and nothing else.

It lives as long as it behaves, so a chain of small tasks pays for its start once.
"""

import mmap
import os
import signal
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from shutil import rmtree
from typing import Any

from shardflow.execution.spawner import NUMBER, Spawner

MARKER_BYTES = 8
_TICK_SECONDS = 0.5


class Ended(Exception):
    """The process is gone. `code` is None when its time ran out."""

    def __init__(self, code: int | None) -> None:
        self.code = code


class Sandbox:
    def __init__(
        self, spawner: Spawner, code: Sequence[Path], folder: Path, settings: Mapping[str, Any], has_python: bool
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="sandbox-", dir=folder))
        for entry in (entry for tree in code for entry in tree.iterdir()):
            with suppress(FileExistsError):
                (self._folder / entry.name).symlink_to(entry)
        self._spawner = spawner
        self._channel, theirs = Pipe()
        self._reports, report = Pipe()  # closes when we die, which tells the spawner to end it
        self._output, output = os.pipe()
        with theirs, report, tempfile.TemporaryFile(dir=folder) as shared:
            shared.truncate(MARKER_BYTES)
            self._marker = memoryview(mmap.mmap(shared.fileno(), MARKER_BYTES)).cast("q")
            self._channel.send({**settings, "code": code, "home": self._folder})
            self._spawner.ask(has_python, [report.fileno(), theirs.fileno(), shared.fileno(), output])
        os.close(output)
        os.set_blocking(self._output, False)
        self._code: int | None = None
        self.pid = self._next_report()
        self._is_ready = False

    def exit_code(self, patience: float | None = 0) -> int | None:
        """None while it lives."""
        if self._code is None and wait([self._reports], patience):
            reported = self._next_report()
            self._code = self._spawner.process.wait() if reported is None else reported
        return self._code

    def _next_report(self) -> int | None:
        """None if the spawner is gone."""
        content = os.read(self._reports.fileno(), NUMBER.size)
        return NUMBER.unpack(content)[0] if content else None

    @property
    def group_in_hand(self) -> int:
        return int(self._marker[0])

    def run(self, work: object, timeout: float | None, on_output: Callable[[bytes], None]) -> Any:
        """Returns what `work` returns or raises what it raises. `on_output` is called at least every tick."""
        self._marker[0] = -1
        try:
            if not self._is_ready:
                self._is_ready = self._receive(None, on_output)
            self._channel.send(work)
            result = self._receive(timeout, on_output)
        except (EOFError, OSError):
            if not self.pid:
                on_output(self._spawner.last_words())
            self.exit_code(_TICK_SECONDS)
            self.kill()
            raise Ended(self.exit_code(None)) from None
        finally:
            self._drain(on_output)
        if isinstance(result, BaseException):
            raise result
        return result

    def _receive(self, timeout: float | None, on_output: Callable[[bytes], None]) -> Any:
        deadline = time.monotonic() + (timeout or float("inf"))
        while self._channel not in wait([self._channel, self._output], min(_TICK_SECONDS, deadline - time.monotonic())):
            self._drain(on_output)
            if self.exit_code() is not None:
                raise EOFError
            if time.monotonic() > deadline:
                self.kill()
                raise Ended(None)
        return self._channel.recv()

    def _drain(self, on_output: Callable[[bytes], None]) -> None:
        try:
            on_output(os.read(self._output, 1 << 20))
        except BlockingIOError:
            on_output(b"")

    def kill(self) -> None:
        """Ends the process and whatever it started."""
        with suppress(ProcessLookupError, PermissionError):
            if self.pid:
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._channel.close()
        self._reports.close()
        os.close(self._output)
        rmtree(self._folder, ignore_errors=True)
