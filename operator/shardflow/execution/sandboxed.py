"""The inside of a sandbox: takes work from its parent, one piece at a time."""

import mmap
import os
import sys
from multiprocessing.connection import Connection
from typing import NoReturn

# Before any work arrives, and before users' code can shadow a library.
import shardflow.execution.bodies.applying
import shardflow.execution.units  # noqa: F401
from shardflow.api.protocol import STORE_VARIABLE
from shardflow.errors import ShardflowError
from shardflow.execution.failures import TaskError, failure_of
from shardflow.execution.sandbox import MARKER_BYTES
from shardflow.store.cache import FileCache
from shardflow.store.objects import Store


def main(channel_descriptor: int, marker_descriptor: int, output: int) -> NoReturn:
    for number, source in enumerate((os.open(os.devnull, os.O_RDONLY), output, output)):
        os.dup2(source, number)
    for descriptor in (channel_descriptor, marker_descriptor, output):
        os.set_inheritable(descriptor, False)
    channel = Connection(channel_descriptor)
    marker = memoryview(mmap.mmap(marker_descriptor, MARKER_BYTES)).cast("q")
    settings = channel.recv()
    os.environ[STORE_VARIABLE] = settings["store"]  # so that `shardflow.read` in a task finds the run's store
    cache = FileCache(Store(settings["store"], settings["variables"]), settings["folder"])
    sys.path[:0] = map(str, settings["code"])
    channel.send(True)
    while True:
        work = channel.recv()
        os.chdir(settings["home"])
        try:
            with cache.scratch() as scratch:
                result = work(scratch, marker)
        except (ShardflowError, FileNotFoundError) as error:
            result = error
        except Exception as error:
            result = TaskError(failure_of(error))
        channel.send(result)
