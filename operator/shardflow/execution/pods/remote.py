"""What the driver calls on a worker. Jobs and results cross as bytes, so that Dask neither walks nor hashes them."""

import os
import pickle
import signal

from shardflow.execution.bench import Bench

_benches: list[Bench] = []


def install(bench: Bench) -> None:
    _benches.append(bench)


def execute(job: bytes) -> bytes:
    try:
        return pickle.dumps(_benches[0].execute(pickle.loads(job)))
    except Exception as error:
        return pickle.dumps(error)


def stop(name: str) -> None:
    _benches[0].stop(name)


def exit_on_termination() -> None:
    """A container's first process ignores SIGTERM unless told otherwise, and nothing here needs saving."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
