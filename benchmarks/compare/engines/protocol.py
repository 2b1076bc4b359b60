"""How `benchmarks.peers` drives one engine through one workload: ENGINE.py WORKLOAD WARM_UP DATA OUT."""

import sys
import time
from collections.abc import Callable


def serve(run: Callable[[str, str, str], None]) -> None:
    """`run(workload, data, out)` goes first over a little data, so that neither start-up nor compiling is timed."""
    workload, warm_up, data, out = sys.argv[1:]
    run(workload, warm_up, f"{out}-warm-up")
    print("ready", flush=True)
    started = time.perf_counter()
    run(workload, data, out)
    print(time.perf_counter() - started, flush=True)


def above_mean(values) -> float:
    """The function that every engine applies to each group's NumPy array."""
    return float((values > values.mean()).sum())
