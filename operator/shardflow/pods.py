"""The first process of a run's pods: `python -m shardflow.pods driver|worker|job ARGUMENT…`.

Here streams are joined to the engine, which lies below them. Each role imports only what it needs.
"""

import os
import signal
import sys
from typing import TYPE_CHECKING

from shardflow.startup import without_pandas

if TYPE_CHECKING:
    from shardflow.execution.context import Run
    from shardflow.execution.driver import Driver
    from shardflow.execution.pods.scaling import PodPool


def _new_driver(run: "Run", pool: "PodPool") -> "Driver":
    from shardflow.execution.driver import Driver

    if not (run.request.workflow and run.request.workflow.stream):
        return Driver(run)
    from shardflow.streams.driver import StreamDriver
    from shardflow.streams.pods import PodCrew

    return StreamDriver(run, PodCrew(run, pool))


def _main(role: str, *arguments: str) -> None:
    if role == "driver":
        from shardflow.execution.pods import driver

        driver.main(_new_driver)
    elif role == "worker":
        from shardflow.execution.pods import worker
        from shardflow.streams.plugin import StreamPlugin

        worker.main(StreamPlugin)
    else:
        from shardflow.execution.pods import job

        job.main(*arguments)


if __name__ == "__main__":
    # A container's first process ignores SIGTERM unless told otherwise, and nothing here needs saving.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    without_pandas()
    _main(*sys.argv[1:])
