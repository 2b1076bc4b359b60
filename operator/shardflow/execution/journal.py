"""A run's durable record: its frozen request and inputs, its report, and the one object that decides how it ends.

Each driver attempt has one verdict object, which can be created once. Success, failure and cancellation compete for
it, and a new driver fences out the old ones by filling theirs.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from shardflow.api.base import Model, is_resource_name
from shardflow.api.runs import ENDED, Failure, RunReport, RunRequest
from shardflow.errors import InputError, among_those_that_have, suggest
from shardflow.execution.timeline import DRIVER_LOST, Timeline
from shardflow.store.locks import locked, was_released
from shardflow.store.objects import Store

RUNS, INGESTS = "runs", "ingests"
SILENCE = timedelta(minutes=10)
"""A driver saves its report far more often than this, so a run that has been silent for longer has lost it."""

M = TypeVar("M", bound=Model)


class Inputs(Model):
    format: Literal[1] = 1
    lineage: str
    """The first of the runs that resume one another."""
    parameters: dict[str, Any]
    datasets: dict[str, int]
    """The version read of each."""
    width: int = 0
    """How many workers a lone partition's groups are shared among."""
    software: str = ""
    """Stands for the code, requirements and image."""
    earlier_software: dict[str, str] = Field(default_factory=dict)
    """The same for each task that a resumed run finished. A fix to the code must not repeat its side effects."""


class Verdict(Model):
    format: Literal[1] = 1
    phase: Literal["Succeeded", "Failed", "Cancelled", "Fenced"]
    failure: Failure | None = None
    outputs: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each output's files. Whoever finds this verdict can publish them."""


class Uses(Model):
    format: Literal[1] = 1
    records: list[str]


@dataclass(frozen=True)
class Journal:
    store: Store
    name: str
    run: str
    root: str = RUNS

    @classmethod
    def of(cls, store: Store, request: RunRequest) -> "Journal":
        return cls(store, request.name, request.run, RUNS if request.workflow else INGESTS)

    @property
    def folder(self) -> str:
        return f"{self.root}/{self.name}/{self.run}"

    @property
    def logs(self) -> str:
        return f"{self.folder}/logs"

    def save(self, document: RunRequest | RunReport | Timeline | Uses) -> None:
        self.store.put(self._key(type(document)), document.model_dump_json(exclude_none=True).encode())

    def load(self, kind: type[M], suffix: object = "") -> M | None:
        try:
            content = self.store.get(self._key(kind, suffix))
        except FileNotFoundError:
            return None
        try:
            return kind.model_validate_json(content)
        except ValueError:
            raise InputError(
                f"{self.store.uri(self._key(kind, suffix))} is damaged or from a newer Shardflow"
            ) from None

    def settle(self, document: M, suffix: object = "") -> M:
        """Stores the document unless one is there already, and returns the one that counts."""
        content = document.model_dump_json(exclude_none=True).encode()
        if self.store.create(self._key(type(document), suffix), content):
            return document
        return self.load(type(document), suffix) or document

    def take_over(self, attempt: int) -> Verdict | None:
        """Fences out earlier drivers. Returns the verdict if the run has one already."""
        earlier = (self.settle(Verdict(phase="Fenced"), n) for n in range(attempt))
        return next((verdict for verdict in earlier if verdict.phase != "Fenced"), None)

    def cancel(self, message: str) -> Verdict:
        cancelled = Verdict(phase="Cancelled", failure=Failure(reason="Cancelled", message=message))
        return next(verdict for n in count() if (verdict := self.settle(cancelled, n)).phase != "Fenced")

    def verdict(self) -> Verdict | None:
        verdicts = (self.load(Verdict, n) for n in count())
        return next(verdict for verdict in verdicts if verdict is None or verdict.phase != "Fenced")

    def attended(self) -> AbstractContextManager[object]:
        """For a driver on the machine that has the store's folder, so that its death shows at once."""
        return locked(self._lock) if self._lock else nullcontext()

    def report(self) -> RunReport | None:
        """The last report saved. A run whose driver died or fell silent has failed."""
        report = self.load(RunReport)
        if is_left := report and report.phase not in ENDED and self._lock and was_released(self._lock):
            report = self.load(RunReport)  # it may have ended just now
        if report and report.started_at and report.phase not in ENDED:
            last_heard = report.started_at + timedelta(seconds=report.makespan_seconds)
            if is_left or datetime.now(UTC) - last_heard > SILENCE:
                failure = Failure(reason=DRIVER_LOST, message="its driver stopped without ending it: resume it")
                return report.model_copy(update={"phase": "Failed", "failure": failure, "finished_at": last_heard})
        return report

    @property
    def _lock(self) -> Path | None:
        return self.store.folder and self.store.folder / self.folder / "driver.lock"

    def _key(self, kind: type[Model], suffix: object = "") -> str:
        return f"{self.folder}/{kind.__name__.removeprefix('Run').lower()}{f'-{suffix}' if suffix != '' else ''}.json"


def history(store: Store, name: str, root: str = RUNS) -> list[tuple[Journal, RunReport]]:
    """The kept runs, newest first."""
    journals = (
        [Journal(store, name, run, root) for run in store.folders(f"{root}/{name}")] if is_resource_name(name) else []
    )
    with ThreadPoolExecutor(1 if store.folder else 16) as threads:
        reports = zip(journals, threads.map(Journal.report, journals), strict=True)
    started = [(journal, report) for journal, report in reports if report]
    return sorted(started, key=lambda run: run[1].started_at or datetime.now(UTC), reverse=True)


def all_histories(store: Store, root: str = RUNS) -> Iterator[list[tuple[Journal, RunReport]]]:
    return filter(None, (history(store, name, root) for name in store.folders(root)))


def find_run(store: Store, name: str, run: str | None = None) -> tuple[Journal, RunReport]:
    """A workflow's run, or else a dataset's ingest: the latest unless `run` names one."""
    runs = history(store, name) or history(store, name, INGESTS)
    if not runs:
        fix = among_those_that_have(name, store.folders(RUNS), "start one with `run`")
        raise InputError(f"workflow '{name}' has no runs{fix}")
    for journal, report in runs:
        if run in (None, journal.run):
            return journal, report
    raise InputError(
        f"workflow '{name}' has no run '{run}': {suggest(run or '', [journal.run for journal, _ in runs])}"
    )
