"""Dead letters: what a handler gave up on stays visible, with its event, until someone retries or discards it."""

import sqlite3
from typing import Any

from shardflow.lifecycle.messages import DeadLetter, Event
from shardflow.lifecycle.net import Refused

_MOST_ERROR_CHARACTERS = 2000
_COLUMNS = "id, handler, subscription, event, error, retrying"


def bury(db: sqlite3.Connection, handler: str, event: Event, error: str, subscription: str | None = None) -> None:
    db.execute(
        "INSERT INTO dead_letters (handler, subscription, event, error) VALUES (?, ?, ?, ?)",
        [handler, subscription, event.model_dump_json(), error[:_MOST_ERROR_CHARACTERS]],
    )


def bury_order(db: sqlite3.Connection, run: str, error: str) -> None:
    query = """INSERT INTO dead_letters (handler, event, error, run_order)
               SELECT 'workflow ' || workflow, event, ?, run_order FROM orders WHERE run = ?"""
    db.execute(query, [error[:_MOST_ERROR_CHARACTERS], run])


def listing(db: sqlite3.Connection, after: int) -> list[DeadLetter]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM dead_letters WHERE id > ? ORDER BY id LIMIT 100", [after])
    return [_as_letter(row) for row in rows]


def retrying(db: sqlite3.Connection, subscription: str | None) -> list[DeadLetter]:
    query = f"SELECT {_COLUMNS} FROM dead_letters WHERE retrying AND subscription IS ? ORDER BY id LIMIT 100"
    return [_as_letter(row) for row in db.execute(query, [subscription])]


def retry(db: sqlite3.Connection, letter: int) -> None:
    """A run goes back into the queue; any other letter is marked for the one who runs its handler."""
    if not db.execute("UPDATE dead_letters SET retrying = 1 WHERE id = ?", [letter]).rowcount:
        raise Refused("Invalid", f"there is no dead letter {letter}")
    query = """INSERT OR IGNORE INTO orders
               SELECT json_extract(run_order, '$.run'), json_extract(run_order, '$.workflow'), run_order, event
               FROM dead_letters WHERE id = ? AND run_order IS NOT NULL"""
    db.execute(query, [letter])
    db.execute("DELETE FROM dead_letters WHERE id = ? AND run_order IS NOT NULL", [letter])


def discard(db: sqlite3.Connection, letter: int) -> None:
    db.execute("DELETE FROM dead_letters WHERE id = ?", [letter])


def _as_letter(row: Any) -> DeadLetter:
    number, handler, subscription, event, error, marked = row
    parsed = Event.model_validate_json(event) if event else None
    return DeadLetter(id=number, handler=handler, subscription=subscription, event=parsed, error=error, retrying=marked)
