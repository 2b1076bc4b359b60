"""How a run shares out this machine's cores."""

import os

from shardflow.api.runs import RunRequest
from shardflow.api.workflow import Workers
from shardflow.planning.sizing import within_bounds


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slots_for(request: RunRequest) -> int:
    workers = request.workflow.workers if request.workflow else Workers(max=cores())
    return request.options.workers or max(1, within_bounds(cores(), workers))


def threads_per_job(slots: int) -> int:
    return max(1, cores() // slots)
