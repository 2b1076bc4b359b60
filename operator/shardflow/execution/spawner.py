"""A process that has imported what tasks need, and forks a sandbox in milliseconds. It never runs users' code itself.

It outlives a run, so that a backfill, a notebook or a warm pod pays for the imports once.
"""

import os
import re
import socket
import struct
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from shardflow.lifecycle.access import TASK_VARIABLES

NUMBER = struct.Struct("q")
"""How a sandbox's process id is reported, and later its exit code."""
REQUEST = struct.Struct("?q")
"""Whether Polars is needed, and how many threads it gets."""

_PROGRAM = "from shardflow import startup; startup.hurry(); from shardflow.execution import forking; forking.main()"
_MOST_KEPT = 2
_READ_ON_IMPORT = re.compile(r"POLARS_\w+|\w+_NUM_THREADS")  # by the libraries that a spawner holds

_lock = threading.Lock()
_spawners: dict[str, "Spawner"] = {}


class Spawner:
    def __init__(self, python: Path, environment: dict[str, str]) -> None:
        self._control, theirs = socket.socketpair()
        self.threads: int | None = None
        weakref.finalize(self, self._control.close)  # which tells it to end with its last sandbox
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the process)
        with theirs:
            self.process = subprocess.Popen(
                [python, "-uP", "-X", "faulthandler", "-c", _PROGRAM],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                cwd="/",
                env=environment,
                start_new_session=True,
            )

    def ask(self, has_python: bool, descriptors: Sequence[int] = ()) -> None:
        """For a sandbox with these descriptors. Without any, only to get ready."""
        with suppress(ConnectionError):  # the asker finds it dead, and why
            socket.send_fds(self._control, [REQUEST.pack(has_python, self.threads)], descriptors)

    def last_words(self) -> bytes:
        return os.pread(self._errors.fileno(), 1 << 16, 0)


def spawner_for(python: Path, threads: int | None, task_variables: Mapping[str, str]) -> Spawner:
    """Libraries read the environment as they are imported, so a changed one needs another process.

    One that is started before its `threads` are known goes to the first who asks with a number.
    """
    environment = {n: v for n, v in os.environ.items() if n in TASK_VARIABLES or not n.startswith("SHARDFLOW_")}
    environment |= {name: value for name, value in task_variables.items() if _READ_ON_IMPORT.fullmatch(name)}
    environment["PATH"] = f"{python.parent}{os.pathsep}{environment.get('PATH', os.defpath)}"
    environment["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"  # or macOS aborts a fork that uses a system library
    key, unclaimed = (repr([python, environment, count]) for count in (threads, None))
    with _lock:
        spawner = _spawners.pop(key, None) or _spawners.pop(unclaimed, None)
        _spawners[key] = spawner if spawner and spawner.process.poll() is None else Spawner(python, environment)
        _spawners[key].threads = threads
        if len(_spawners) > _MOST_KEPT:
            del _spawners[next(iter(_spawners))]
        return _spawners[key]
