"""Shardflow: Map/Reduce data workflows on Kubernetes and on a laptop.

`read`, `write`, `run` and `Producer` are the Python API. They load on first use, which keeps imports quick.
"""

from typing import TYPE_CHECKING, Any

from shardflow.errors import InputError, RunFailed, ShardflowError

if TYPE_CHECKING:
    from shardflow.workspace.functions import Producer, read, run, write

__all__ = ["InputError", "Producer", "RunFailed", "ShardflowError", "read", "run", "write"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'shardflow' has no attribute '{name}'")
    from shardflow.workspace import functions

    return getattr(functions, name)
