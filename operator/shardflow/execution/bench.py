"""Where jobs really run, in the driver and in every worker: our own on a thread, users' code in a sandbox."""

import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import Failure
from shardflow.datasets.collection import Collection
from shardflow.datasets.pieces import read_pieces
from shardflow.errors import InputError, StoreError
from shardflow.execution.failures import OutOfMemory, TaskError, failure_of
from shardflow.execution.logs import TaskLog
from shardflow.execution.records import fingerprint
from shardflow.execution.sandbox import Ended, Sandbox
from shardflow.execution.software import Software
from shardflow.execution.spawner import spawner_for
from shardflow.execution.units import Unit
from shardflow.sql.limits import configure
from shardflow.store.cache import FileCache
from shardflow.store.objects import Store

_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


@dataclass(frozen=True)
class Isolation:
    unit: Unit
    software: Software
    logs: str
    """The store folder for its output."""
    hidden: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class Job:
    name: str
    """Unique to this try."""
    work: Callable[..., Any]
    """Takes a Scratch, and in a sandbox also the marker of the group in hand."""
    isolation: Isolation | None = None
    reads: tuple[str, ...] = ()
    """Objects that are worth fetching before it starts."""
    ahead: tuple[str, ...] = ()
    """The `reads` of a job that is likely to follow on the same worker."""


class Bench:
    """Safe to use from many threads."""

    def __init__(self, store: Store, folder: Path, threads_per_job: int = 1, query_memory: int | None = None) -> None:
        configure(query_memory, folder)
        self._cache = FileCache(store, folder)
        self._settings = {"store": store.url, "variables": store.variables, "folder": folder}
        self.is_remote = store.folder is None
        self._threads = threads_per_job
        self._lock = threading.Lock()
        self._idle: list[tuple[str, Sandbox]] = []
        self._busy: dict[str, Sandbox] = {}
        self._stopped: set[str] = set()
        self._fetching: dict[tuple[str, ...], threading.Event] = {}
        self._is_closed = False

    def execute(self, job: Job) -> tuple[Any, float]:
        """The job's result, and the seconds it took."""
        started = time.perf_counter()
        with self._lock:
            if job.ahead and job.ahead not in self._fetching:
                self._fetching[job.ahead] = threading.Event()
                threading.Thread(target=self._fetch, args=[job.ahead], daemon=True).start()
        if fetched := self._fetching.get(job.reads):
            fetched.wait()  # or the same bytes would be fetched twice
        if job.isolation:
            result = self._isolated(job, job.isolation)
        else:
            with self._cache.scratch() as scratch:
                result = job.work(scratch)
        return result, time.perf_counter() - started

    def read(self, rows: Collection) -> pa.Table:
        with self._cache.scratch() as scratch:
            return read_pieces(scratch, rows.pieces, rows.schema)

    def warm(self, software: Software) -> None:
        """Starts a sandbox before it is needed."""
        self._put_back(_kind(software), self._start(software, {}))

    def stop(self, name: str) -> None:
        with self._lock:
            self._stopped.add(name)
            if name in self._busy:
                self._busy[name].kill()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for sandbox in self._busy.values():
                sandbox.kill()
            while self._idle:
                self._idle.pop()[1].close()

    def _fetch(self, keys: tuple[str, ...]) -> None:
        try:
            with suppress(OSError, StoreError), self._cache.scratch() as scratch:  # their own job will meet the error
                for key in takewhile(lambda _: not self._is_closed, keys):
                    scratch.fetch(key)
        finally:
            with self._lock:
                self._fetching.pop(keys).set()

    def _isolated(self, job: Job, isolation: Isolation) -> Any:
        task = isolation.unit.node.task
        log = TaskLog(self._cache.store, isolation.logs, isolation.unit.node.name, isolation.hidden)
        kind = _kind(isolation.software, *isolation.unit.environments.values())
        sandbox = self._take(job.name, kind, isolation)
        oom_kills, is_sound = _oom_kills(), True
        try:
            return sandbox.run(job.work, duration_in_seconds(task.timeout) if task.timeout else None, log.write)
        except Ended as ended:
            is_sound = False
            failure = self._post_mortem(isolation.unit, sandbox, ended.code, _oom_kills() > oom_kills)
            raise (OutOfMemory if failure.reason == "OutOfMemory" else TaskError)(log.explain(failure)) from None
        except (TaskError, InputError) as error:
            failure = failure_of(error, isolation.unit.node.name)
            if failure.reason == "Crashed" and _oom_kills() > oom_kills:
                raise OutOfMemory(log.explain(failure.model_copy(update={"reason": "OutOfMemory"}))) from None
            raise TaskError(log.explain(failure)) from None
        finally:
            with self._lock:
                del self._busy[job.name]
                is_sound &= job.name not in self._stopped
            self._put_back(kind, sandbox) if is_sound else sandbox.close()
            log.save()

    def _post_mortem(self, unit: Unit, sandbox: Sandbox, code: int | None, ran_out_of_memory: bool) -> Failure:
        from shardflow.execution.bodies.programs import container_engine, container_name, ending

        if unit.node.task.container and sandbox.pid and (engine := container_engine()):
            kill = [engine, "kill", container_name(sandbox.pid)]
            subprocess.run(kill, capture_output=True)
        if code == -signal.SIGKILL and ran_out_of_memory:
            return Failure(reason="OutOfMemory", message="it ran out of memory", task=unit.node.name)
        with self._cache.scratch() as scratch:
            key = unit.describe_group(scratch, sandbox.group_in_hand)
        if code is None:
            reason, message = "Timeout", f"it was stopped at its timeout of {unit.node.task.timeout}"
        else:
            reason, message = "Crashed", f"its process {ending(code)}"
        return Failure(reason=reason, message=message, task=unit.node.name, key=key)

    def _take(self, name: str, kind: str, isolation: Isolation) -> Sandbox:
        with self._lock:
            fitting = (n for n, (identity, _) in enumerate(self._idle) if identity == kind)
            identity, sandbox = self._idle.pop(next(fitting, 0)) if self._idle else ("", None)
        if sandbox is None or identity != kind or sandbox.exit_code() is not None:
            if sandbox:
                sandbox.close()
            sandbox = self._start(isolation.software, isolation.unit.environments.get(isolation.unit.node.name, {}))
        with self._lock:
            self._busy[name] = sandbox
            if self._is_closed or name in self._stopped:
                sandbox.kill()
        return sandbox

    def _start(self, software: Software, variables: Mapping[str, str]) -> Sandbox:
        python, code = software.install(self._cache)
        spawner = spawner_for(python, self._threads, variables)
        return Sandbox(spawner, code, self._cache.folder, self._settings, software.has_python)

    def _put_back(self, kind: str, sandbox: Sandbox) -> None:
        with self._lock:
            if not self._is_closed:
                self._idle.append((kind, sandbox))
                return
        sandbox.close()


def _kind(software: Software, *environments: Mapping[str, str]) -> str:
    """Who may share a sandbox. A module keeps what it read from a task's `env` as it was imported."""
    return fingerprint(software.identity, [dict(variables) for variables in environments if variables])


def _oom_kills() -> int:
    for counters in _OOM_COUNTERS:
        with suppress(OSError):
            if found := re.search(r"^oom_kill (\d+)", Path(counters).read_text(), re.MULTILINE):
                return int(found[1])
    return 0
