"""Command bodies, and container bodies on a laptop: one program per group, never through a shell."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from shardflow.api.protocol import JOB_FOLDER
from shardflow.api.runs import Failure
from shardflow.api.task import Container
from shardflow.errors import InputError
from shardflow.execution.bodies.calls import Call
from shardflow.execution.bodies.staging import Staging
from shardflow.execution.failures import TaskError


def prepare_command(call: Call, argv: Sequence[str]) -> Callable[[int], Any]:
    staging = Staging(call, call.scratch.new_folder())
    code = [entry for entry in Path.cwd().iterdir() if entry.is_symlink()]

    def run(group: int) -> Any:
        staging.stage(group)
        workplace = staging.folder / "group/work"
        workplace.mkdir()
        for entry in code:
            (workplace / entry.name).symlink_to(entry.readlink())
        _execute(argv, staging.variables(group, PurePosixPath(staging.folder)), workplace)
        return staging.collect()

    return run


def prepare_container(call: Call, body: Container) -> Callable[[int], Any]:
    staging = Staging(call, call.scratch.new_folder())
    engine = container_engine()
    if engine is None:
        raise InputError("a container body needs Docker or Podman on a laptop: install one, or run it on a cluster")

    def run(group: int) -> Any:
        staging.stage(group)
        variables = staging.variables(group, PurePosixPath(JOB_FOLDER))
        argv = [
            engine,
            "run",
            "--rm",
            f"--name={container_name(os.getpid())}",
            f"--volume={staging.folder}:{JOB_FOLDER}:z",
        ]
        if Path(engine).name == "docker":  # so that we can read and remove what it writes
            argv.append(f"--user={os.getuid()}:{os.getgid()}")
        argv += [f"--env={name}" for name in (*variables, *call.environments[call.node.name])]
        command = body.command or []
        argv += [*(f"--entrypoint={program}" for program in command[:1]), body.image, *command[1:], *(body.args or [])]
        _execute(argv, variables, staging.folder)
        return staging.collect()

    return run


def container_engine() -> str | None:
    return shutil.which("podman") or shutil.which("docker")


def container_name(process: int) -> str:
    return f"shardflow-{process}"


def _execute(argv: Sequence[str], variables: Mapping[str, str], folder: Path) -> None:
    try:
        code = subprocess.run(argv, env=os.environ | dict(variables), cwd=folder, stdin=subprocess.DEVNULL).returncode
    except OSError as error:
        is_a_line = len(argv) == 1 and " " in argv[0]
        fix = (
            "give one list item per argument, or [sh, -c, LINE]" if is_a_line else "ship it with spec.code or the image"
        )
        raise InputError(f"cannot start '{argv[0]}': {error.strerror}; {fix}") from None
    if code:
        raise TaskError(Failure(reason="Crashed" if code < 0 else "TaskFailed", message=f"the command {ending(code)}"))


def ending(code: int) -> str:
    """How a process with this return code ended."""
    if code >= 0:
        return f"exited with code {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    return f"was killed by {name} ({signal.strsignal(-code)})"
