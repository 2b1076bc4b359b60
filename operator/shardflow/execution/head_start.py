"""What a local run will need and can make on another core while the engine is still being imported."""

import sys
from pathlib import Path

from shardflow.api.runs import RunRequest
from shardflow.execution.machine import slots_for, threads_per_job
from shardflow.execution.spawner import spawner_for


def get_ready_for(request: RunRequest) -> None:
    spec, tasks = request.workflow, request.tasks
    needs_sandboxes = any(task.sql is None and not task.workflow for task in tasks)
    if spec and needs_sandboxes and not (spec.workers.pip or spec.stream):
        spawner = spawner_for(Path(sys.executable), threads_per_job(slots_for(request)), {})
        spawner.ask(any(task.python for task in tasks))
    if any(task.sql is not None for task in tasks):
        from shardflow.sql.connection import connect_ahead

        connect_ahead()
