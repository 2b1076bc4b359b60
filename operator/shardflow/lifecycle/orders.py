"""The durable queue of runs that handlers and data triggers ask for, and the triggers themselves."""

import hashlib
import json
import math
import sqlite3
from datetime import UTC, datetime

from pydantic import JsonValue

from shardflow.lifecycle.letters import bury_order
from shardflow.lifecycle.messages import Event, RunOrder
from shardflow.lifecycle.models import RUNS, VERSIONS, run_item, version_item

_MOST_OF_A_WORKFLOW = 20
_LONGEST_SETTLING = 12  # times `settle`: commits that never pause must not put the run off for ever


def place(
    db: sqlite3.Connection, workflow: str, cause: str, time: float, values: dict[str, JsonValue], event: Event | None
) -> str:
    """Returns the run's id."""
    digest = hashlib.sha256(f"{workflow} {cause} {time}".encode()).hexdigest()[:12]
    run = f"{datetime.fromtimestamp(time, UTC):%Y%m%d-%H%M%S}-{digest}"
    order = RunOrder(run=run, workflow=workflow, values=values, cause=cause)
    row = [run, workflow, order.model_dump_json(), event and event.model_dump_json()]
    db.execute("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?)", row)
    return run


def pending(db: sqlite3.Connection) -> list[RunOrder]:
    rows, workflow = [], ""
    while workflow := db.execute("SELECT min(workflow) FROM orders WHERE workflow > ?", [workflow]).fetchone()[0]:
        query = "SELECT rowid, run_order FROM orders WHERE workflow = ? ORDER BY rowid LIMIT ?"
        rows += db.execute(query, [workflow, _MOST_OF_A_WORKFLOW]).fetchall()
    return [RunOrder.model_validate_json(order) for _, order in sorted(rows)]


def finish(db: sqlite3.Connection, run: str, error: str | None) -> None:
    if error is not None:
        bury_order(db, run, error)
    db.execute("DELETE FROM orders WHERE run = ?", [run])


def triggers(db: sqlite3.Connection) -> dict[str, list[str]]:
    return {workflow: json.loads(names) for workflow, names in db.execute("SELECT workflow, datasets FROM triggers")}


def set_trigger(db: sqlite3.Connection, workflow: str, datasets: list[str], settle: float, since: float) -> None:
    """Every commit fed from now on counts, and of those fed already, the ones made from `since` on."""
    if not datasets:
        _disarm(db, workflow)
        db.execute("DELETE FROM triggers WHERE workflow = ?", [workflow])
        return
    added = set(datasets).difference(triggers(db).get(workflow, []))
    query = """INSERT INTO triggers (workflow, datasets, settle) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET datasets = ?2, settle = ?3 WHERE (datasets, settle) != (?2, ?3)"""
    db.execute(query, [workflow, json.dumps(datasets), settle])
    for _, committed in filter(None, (_newest(db, dataset) for dataset in added)):
        if (time := datetime.fromisoformat(committed).timestamp()) >= since:
            _arm(db, workflow, time)


def satisfy(db: sqlite3.Connection, workflow: str, run: str) -> None:
    query = "SELECT 1 FROM links WHERE model = ? AND item = ? AND to_model = ? AND to_item = ?"
    newest = filter(None, (_newest(db, dataset) for dataset in triggers(db).get(workflow, [])))
    if all(db.execute(query, [VERSIONS, item, RUNS, run_item(workflow, run)]).fetchone() for item, _ in newest):
        _disarm(db, workflow)


def note_commit(db: sqlite3.Connection, dataset: str, time: float, by_workflow: str | None) -> None:
    """A run's own ingest of the dataset does not trigger its workflow again: that run reads it."""
    for workflow, datasets in triggers(db).items():
        if dataset in datasets and workflow != by_workflow:
            _arm(db, workflow, time)


def _newest(db: sqlite3.Connection, dataset: str) -> tuple[str, str] | None:
    """The item of the dataset's newest version, and when that was committed."""
    query = """SELECT item, json_extract(attributes, '$.committedAt') FROM items
               WHERE model = ?1 AND item > ?2 AND item < ?2 || 'A' AND NOT instr(item, '~')
               ORDER BY json_extract(attributes, '$.version') DESC LIMIT 1"""
    row: tuple[str, str] | None = db.execute(query, [VERSIONS, version_item(dataset, "")]).fetchone()
    return row


def _arm(db: sqlite3.Connection, workflow: str, time: float) -> None:
    query = """UPDATE triggers SET first = coalesce(first, :time),
               due = max(coalesce(due, 0), min(:time + settle, coalesce(first, :time) + :longest * settle))
               WHERE workflow = :workflow"""
    db.execute(query, {"time": time, "longest": _LONGEST_SETTLING, "workflow": workflow})


def _disarm(db: sqlite3.Connection, workflow: str) -> None:
    db.execute("UPDATE triggers SET first = NULL, due = NULL WHERE workflow = ?", [workflow])
    db.execute("DELETE FROM orders WHERE workflow = ? AND event IS NULL", [workflow])


# While a trigger's last order waits to be started, later commits gather for one further run.
_READY = """FROM triggers WHERE due IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM orders WHERE orders.workflow = triggers.workflow AND event IS NULL)"""


def next_trigger_due(db: sqlite3.Connection) -> float:
    due = db.execute(f"SELECT min(due) {_READY}").fetchone()[0]
    return math.inf if due is None else float(due)


def fire_triggers(db: sqlite3.Connection, now: float) -> None:
    for workflow, names in db.execute(f"SELECT workflow, datasets {_READY} AND due <= ?", [now]).fetchall():
        _disarm(db, workflow)
        place(db, workflow, f"new data in {' or '.join(json.loads(names))}", now, {}, None)
