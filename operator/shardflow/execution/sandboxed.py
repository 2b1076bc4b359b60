"""The inside of a sandbox: takes work from its parent, one piece at a time."""

import mmap
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path

import shardflow.execution.units  # noqa: F401  (before any work arrives, and before users' code can shadow a library)
from shardflow.errors import ShardflowError
from shardflow.execution.failures import TaskError, failure_of
from shardflow.execution.sandbox import MARKER_BYTES
from shardflow.store.cache import FileCache
from shardflow.store.objects import Store


def main() -> None:
    channel_descriptor, marker_descriptor = map(int, sys.argv[1:])
    del sys.argv[1:]  # users' code may parse it
    os.set_inheritable(channel_descriptor, False)
    channel = Connection(channel_descriptor)
    marker = memoryview(mmap.mmap(marker_descriptor, MARKER_BYTES)).cast("q")
    threading.Thread(target=_follow_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    settings = channel.recv()
    cache = FileCache(Store(settings["store"], settings["variables"]), settings["folder"])
    sys.path[:0] = map(str, settings["code"])
    home = Path.cwd()
    channel.send(True)
    while True:
        work = channel.recv()
        os.chdir(home)
        try:
            with cache.scratch() as scratch:
                result = work(scratch, marker)
        except (ShardflowError, FileNotFoundError) as error:
            result = error
        except Exception as error:
            result = TaskError(failure_of(error))
        channel.send(result)


def _follow_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)
