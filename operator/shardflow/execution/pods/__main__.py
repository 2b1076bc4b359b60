"""The first process of a run's pods: `python -m shardflow.execution.pods driver|worker|job ARGUMENT…`."""

import importlib
import os
import signal
import sys

from shardflow.startup import without_pandas

if __name__ == "__main__":
    # A container's first process ignores SIGTERM unless told otherwise, and nothing here needs saving.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    without_pandas()
    importlib.import_module(f"shardflow.execution.pods.{sys.argv[1]}").main(*sys.argv[2:])
