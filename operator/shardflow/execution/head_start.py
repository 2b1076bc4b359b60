"""What a local run will need and can make on another core while the engine is still being imported."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from shardflow.execution.spawner import spawner_for

if TYPE_CHECKING:
    from shardflow.api.runs import RunRequest

_BODY_IN_A_SANDBOX = re.compile(rb'\b(?:python|command|container)"?:')
_BYTES_GLANCED_AT = 1 << 16


def glance_at(paths: Sequence[str]) -> None:
    """Starts a spawner if the manifests seem to need one, well before they can be parsed. A wrong guess is harmless."""
    with suppress(OSError, ValueError):
        files = (file for path in map(Path, paths) for file in (path.glob("*.y*ml") if path.is_dir() else [path]))
        if any(_mentions_a_body(file) for file in files if file.is_file()):  # a pipe can be read only once
            spawner_for(Path(sys.executable), None, {})


def _mentions_a_body(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_BODY_IN_A_SANDBOX.search(file.read(_BYTES_GLANCED_AT)))


def get_ready_for(request: "RunRequest") -> None:
    from shardflow.execution.machine import slots_for, threads_per_job

    spec, tasks = request.workflow, request.tasks
    needs_sandboxes = any(task.sql is None and not task.workflow for task in tasks)
    if spec and needs_sandboxes and not (spec.workers.pip or spec.stream):
        spawner = spawner_for(Path(sys.executable), threads_per_job(slots_for(request)), {})
        spawner.ask(any(task.python for task in tasks))
    if any(task.sql is not None for task in tasks):
        from shardflow.sql.connection import connect_ahead

        connect_ahead()
