"""A child process for users' code, so that a crash, an exit or a hang costs one partition and nothing else.

It lives as long as it behaves, so a chain of small tasks pays for its start once.
"""

import mmap
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from shutil import rmtree
from typing import Any

from shardflow.api.protocol import STORE_VARIABLE
from shardflow.lifecycle.access import TASK_VARIABLES

MARKER_BYTES = 8
_TICK_SECONDS = 0.5
_PROGRAM = "from shardflow import startup; startup.{}(); from shardflow.execution import sandboxed; sandboxed.main()"


class Ended(Exception):
    """The process is gone. `code` is None when its time ran out."""

    def __init__(self, code: int | None) -> None:
        self.code = code


class Sandbox:
    def __init__(
        self, python: Path, code: Sequence[Path], folder: Path, settings: Mapping[str, Any], has_python: bool
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="sandbox-", dir=folder))
        for entry in (entry for tree in code for entry in tree.iterdir()):
            with suppress(FileExistsError):
                (self._folder / entry.name).symlink_to(entry)
        self._channel, theirs = Pipe()
        program = _PROGRAM.format("hurry" if has_python else "without_pandas")
        environment = {n: v for n, v in os.environ.items() if n in TASK_VARIABLES or not n.startswith("SHARDFLOW_")}
        environment["PATH"] = f"{python.parent}{os.pathsep}{environment.get('PATH', os.defpath)}"
        environment[STORE_VARIABLE] = settings["store"]  # so that `shardflow.read` in a task finds the run's store
        environment.setdefault("POLARS_MAX_THREADS", str(settings["threads"]))
        with theirs, tempfile.TemporaryFile(dir=folder) as shared:
            shared.truncate(MARKER_BYTES)
            self._marker = memoryview(mmap.mmap(shared.fileno(), MARKER_BYTES)).cast("q")
            passed = (theirs.fileno(), shared.fileno())
            self.process = subprocess.Popen(
                [python, "-uP", "-X", "faulthandler", "-c", program, *map(str, passed)],
                stdin=subprocess.PIPE,  # closes when we die, which tells it to
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=passed,
                cwd=self._folder,
                env=environment,
                start_new_session=True,
            )
        assert self.process.stdout
        self._output = self.process.stdout.fileno()
        os.set_blocking(self._output, False)
        self._channel.send({**settings, "code": code})
        self._is_ready = False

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
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_TICK_SECONDS)
            self.kill()
            raise Ended(self.process.wait()) from None
        finally:
            self._drain(on_output)
        if isinstance(result, BaseException):
            raise result
        return result

    def _receive(self, timeout: float | None, on_output: Callable[[bytes], None]) -> Any:
        deadline = time.monotonic() + (timeout or float("inf"))
        while self._channel not in wait([self._channel, self._output], min(_TICK_SECONDS, deadline - time.monotonic())):
            self._drain(on_output)
            if self.process.poll() is not None:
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
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self.process, self._channel:
            rmtree(self._folder, ignore_errors=True)
