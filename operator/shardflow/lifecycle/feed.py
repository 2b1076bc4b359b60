"""Feeds the built-in models from what the store holds anyway, so that no writer must report and no commit is missed.

How far each dataset and run has been read is saved in the transaction that publishes its events.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from shardflow.api.lifecycle import CREATE
from shardflow.api.runs import ENDED, RunReport
from shardflow.lifecycle import orders
from shardflow.lifecycle.batch import Batch, batch_in
from shardflow.lifecycle.log import Log
from shardflow.lifecycle.models import RUNS, VERSIONS, run_item, version_item
from shardflow.store.objects import Store

_COMMITS_AT_ONCE = 200
_ENDINGS = dict(zip(ENDED, ("succeed", "fail", "cancel"), strict=True))
_MOST_PARAMETERS, _LONGEST_VALUE = 40, 200


def feed(log: Log, clock: Callable[[], float], store: Store) -> None:
    with log.lock("feed"):
        reader = _Feed(log, clock, store)
        with log.reading() as db:
            known = [source.partition("/")[2] for source in _positions(db, "datasets/")]
        jobs = [(reader.dataset, "dataset", name) for name in sorted({*known, *store.folders("datasets")})]
        jobs += [(reader.workflow, "workflow", name) for name in store.folders("runs")]
        for job, kind, name in jobs:
            problem = None
            try:
                job(name)
            except (ValueError, KeyError, TypeError) as error:
                problem = f"its records in the store are damaged or from a newer Shardflow: {error!r:.500}"
            log.note_problem(f"feed of {kind} {name}", problem)


def _positions(db: sqlite3.Connection, prefix: str) -> dict[str, Any]:
    rows = db.execute("SELECT source, position FROM fed WHERE source > ?1 AND source < ?1 || char(1114111)", [prefix])
    return {source: json.loads(position) for source, position in rows}


def _save(batch: Batch, source: str, position: object) -> None:
    if position is None:
        batch.db.execute("DELETE FROM fed WHERE source = ?", [source])
    else:
        batch.db.execute("INSERT OR REPLACE INTO fed VALUES (?, ?)", [source, json.dumps(position)])


def _publish(batch: Batch, model: str, item: str, transition: str, attributes: dict[str, Any] | None = None) -> None:
    known = {name: value for name, value in (attributes or {}).items() if value is not None}
    batch.publish({"model": model, "item": item, "transition": transition, "attributes": known})


@dataclass(frozen=True)
class _Feed:
    log: Log
    clock: Callable[[], float]
    store: Store

    def dataset(self, name: str) -> None:
        source = f"datasets/{name}"
        with self.log.reading() as db:
            row = db.execute("SELECT position FROM fed WHERE source = ?", [source]).fetchone()
            triggered = [workflow for workflow, datasets in orders.triggers(db).items() if name in datasets]
        table = self._table_identity(name)
        position = json.loads(row[0]) if row else None
        if position and position["table"] != table:
            with batch_in(self.log, self.clock) as batch:
                _retire(batch, name, position["next"])
                _save(batch, source, position := None)
        position = position or {"table": table, "next": 0, "epoch": None}
        while table and (commits := self._commits(name, position["next"])):
            ingesters = [self._ingesting_workflow(commit, triggered) for commit in commits]
            with batch_in(self.log, self.clock) as batch:
                for commit, ingester in zip(commits, ingesters, strict=True):
                    _add_version(batch, name, commit, position, ingester)
                _save(batch, source, position)

    def _table_identity(self, name: str) -> str | None:
        """Differs for a table made again under the same name: the first commit opens with its time."""
        try:
            return hashlib.sha256(self.store.get_range(_commit_key(name, 0), 0, 4096)).hexdigest()
        except FileNotFoundError:
            return None

    def _commits(self, name: str, first: int) -> list[dict[str, Any]]:
        commits: list[dict[str, Any]] = []
        with suppress(FileNotFoundError):
            for version in range(first, first + _COMMITS_AT_ONCE):
                actions = map(json.loads, filter(bytes.strip, self.store.get(_commit_key(name, version)).splitlines()))
                commits.append(next((action["commitInfo"] for action in actions if "commitInfo" in action), {}))
        return commits

    def _ingesting_workflow(self, commit: dict[str, Any], candidates: list[str]) -> str | None:
        state = commit.get("shardflow", {})
        if state.get("writer") != "source" or not state.get("run"):
            return None
        return next((name for name in candidates if self.store.exists(f"runs/{name}/{state['run']}/report.json")), None)

    def workflow(self, name: str) -> None:
        with self.log.reading() as db:
            positions = _positions(db, f"runs/{name}/")
        listed = {f"runs/{name}/{run}": run for run in self.store.folders(f"runs/{name}")}
        for source, run in listed.items():
            if positions.get(source) != "ended":
                self._run(source, run_item(name, run), positions.get(source))
        if pruned := positions.keys() - listed.keys():
            with batch_in(self.log, self.clock) as batch:
                for source in pruned:
                    _save(batch, source, None)

    def _run(self, source: str, item: str, position: str | None) -> None:
        try:
            report = RunReport.model_validate_json(self.store.get(f"{source}/report.json"))
        except FileNotFoundError:
            return
        inputs = None
        if position != "pinned":
            with suppress(FileNotFoundError):
                inputs = json.loads(self.store.get(f"{source}/inputs.json"))["datasets"]
        reached = "ended" if report.phase in ENDED else position or "started" if inputs is None else "pinned"
        if reached == position:
            return
        document = report.document()
        parameters = {name: text[:_LONGEST_VALUE] for name, text in list(report.parameters.items())[:_MOST_PARAMETERS]}
        with batch_in(self.log, self.clock) as batch:
            if batch.item(RUNS, item) is None:
                _publish(batch, RUNS, item, CREATE, {"workflow": report.name, "run": report.run})
                _publish(batch, RUNS, item, "start", {"phase": "Running", "startedAt": document.get("startedAt")})
            for dataset, version in (inputs or {}).items():
                batch.link(VERSIONS, version_item(dataset, version), RUNS, item)
            marking = batch.marking(RUNS, item)
            if reached == "ended" and marking and marking.tokens[0].place == "Running":
                failure = report.failure and report.failure.summary()[:2000]
                ending = {"phase": report.phase, "finishedAt": document.get("finishedAt"), "failure": failure}
                _publish(batch, RUNS, item, _ENDINGS[report.phase], ending | {"parameters": parameters})
            _save(batch, source, reached)


def _commit_key(dataset: str, version: int) -> str:
    return f"datasets/{dataset}/_delta_log/{version:020}.json"


def _add_version(
    batch: Batch, dataset: str, commit: dict[str, Any], position: dict[str, Any], ingester: str | None
) -> None:
    version, state = position["next"], commit.get("shardflow", {})
    item, time = version_item(dataset, version), commit.get("timestamp", batch.now * 1000) / 1000
    facts = {
        "dataset": dataset,
        "version": version,
        "committedAt": datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds"),
        "operation": state.get("operation") or commit.get("operation"),
        "writer": state.get("writer"),
        "run": state.get("run"),
    }
    _publish(batch, VERSIONS, item, CREATE)
    _publish(batch, VERSIONS, item, "commit", facts)
    if version:
        _publish(batch, VERSIONS, version_item(dataset, version - 1), "supersede")
        if state.get("epoch", position["epoch"]) == position["epoch"]:  # it keeps rows of the version before
            batch.link(VERSIONS, version_item(dataset, version - 1), VERSIONS, item)
    kind, _, workflow = (facts["writer"] or "").partition("/")
    if kind == "workflow" and facts["run"]:
        batch.link(RUNS, run_item(workflow, facts["run"]), VERSIONS, item)
    if facts["operation"] not in ("schema", "compact"):
        orders.note_commit(batch.db, dataset, min(time, batch.now), ingester)
    position.update(next=version + 1, epoch=state.get("epoch", position["epoch"]))


def _retire(batch: Batch, dataset: str, versions: int) -> None:
    """Ends a deleted table's versions, and moves them to NAME@VERSION~TIME so that a new table can have the names."""
    items = [version_item(dataset, version) for version in range(versions)]
    for item in items:
        _publish(batch, VERSIONS, item, "drop" if item == items[-1] else "forget")
    batch.flush()
    renames = [(f"{item}~{datetime.fromtimestamp(batch.now, UTC):%Y%m%d-%H%M%S.%f}", VERSIONS, item) for item in items]
    batch.db.executemany("UPDATE items SET item = ? WHERE model = ? AND item = ?", renames)
    batch.db.executemany("UPDATE links SET item = ? WHERE model = ? AND item = ?", renames)
    batch.db.executemany("UPDATE links SET to_item = ? WHERE to_model = ? AND to_item = ?", renames)
