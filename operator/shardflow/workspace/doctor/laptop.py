"""Whether this machine can run workflows."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from shardflow.api.manifests import Manifests
from shardflow.api.quantities import format_size
from shardflow.api.runs import RunOptions
from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import RunFailed
from shardflow.execution.bodies.programs import container_engine
from shardflow.execution.machine import cores
from shardflow.store.cache import scratch_folder
from shardflow.store.objects import Store
from shardflow.workspace.doctor.findings import Finding, attempt, probe_store
from shardflow.workspace.glancing import ImpatientLaptop
from shardflow.workspace.laptop import Laptop

_LEAST_FREE_BYTES = 2 << 30
_FOLDER_FIX = "set --store or SHARDFLOW_STORE to a folder that you may write to, on a file system with hard links"
_BUCKET_FIX = (
    "check AWS_ENDPOINT_URL, AWS_REGION and the keys. The bucket must exist on a server with conditional PUT, "
    "and the keys must allow GetObject, PutObject, DeleteObject and ListBucket"
)
_TRIAL = {
    "tasks": [
        {"name": "sql", "sql": "SELECT 1 AS one"},
        {"name": "python", "inputs": {"rows": {"task": "sql"}}, "python": {"source": "def run(rows): return rows"}},
    ],
    "outputs": {"rows": {"task": "python", "dataset": "trial"}},
}


def examine(laptop: ImpatientLaptop) -> Iterator[Finding]:
    yield attempt("store", lambda: _probe(laptop), _FOLDER_FIX if laptop.folder else _BUCKET_FIX)
    if laptop.folder:
        yield _room("store space", _nearest_existing(laptop.folder), "run `shardflow gc`, or move the store")
    yield _room("scratch space", Path(tempfile.gettempdir()), "set TMPDIR to a folder with more room")
    yield attempt("trial run", _trial_run, "install Shardflow again, in a virtual environment of its own")
    if engine := container_engine():
        yield Finding("containers", "ok", f"container bodies will use {engine}")
    else:
        fix = "install one of them, if you need container bodies"
        yield Finding("containers", "warning", "neither podman nor docker is on PATH", fix)


def _probe(laptop: ImpatientLaptop) -> str:
    if not laptop.folder or laptop.folder.exists():
        return probe_store(laptop.store)
    with tempfile.TemporaryDirectory(dir=_nearest_existing(laptop.folder)) as beside:
        probe_store(Store(beside))
    return f"{laptop.folder} will be made by the first run"


def _nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if os.path.exists(each))


def _room(check: str, folder: Path, fix: str) -> Finding:
    free = shutil.disk_usage(folder).free
    detail = f"{format_size(free)} free in {folder}"
    return Finding(check, "ok", detail) if free >= _LEAST_FREE_BYTES else Finding(check, "warning", detail, fix)


def _trial_run() -> str:
    manifests = Manifests(workflows={"trial": WorkflowSpec.parse(_TRIAL, "the trial")})
    with scratch_folder() as folder, Laptop(folder) as laptop:
        [report] = laptop.run(manifests, [laptop.request(manifests, "trial", RunOptions())])
    if report.failure:
        raise RunFailed(report.failure.summary())
    return f"SQL, Python and a commit work, with {laptop.image} and {cores()} cores"
