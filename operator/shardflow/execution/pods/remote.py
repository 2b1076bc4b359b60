"""What the driver calls on a worker. Jobs and results cross as bytes, so that Dask neither walks nor hashes them."""

import pickle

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
