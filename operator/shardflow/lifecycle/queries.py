"""Reads events and life cycles out of the log."""

import sqlite3
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

from shardflow.lifecycle.batch import decode_marking, encode
from shardflow.lifecycle.log import head
from shardflow.lifecycle.messages import Event, Link, Page, Replica, Selection, Snapshot
from shardflow.lifecycle.models import BUILT_IN, RUNS, VERSIONS, load_net
from shardflow.lifecycle.net import Net, Refused

_PAGE_EVENTS = 1000
_PAGE_BYTES = 4 << 20
_PAGE_SCAN = 100_000
_MOST_LINKS = 200
_MOST_HISTORY = 1000  # of each linked item


def as_event(row: Any) -> Event:
    sequence, model, item, transition, replica, tags, time, node, attributes, key = row[:10]
    return Event(
        sequence=sequence,
        model=model,
        item=item,
        transition=transition,
        replica=replica,
        tags=from_json(tags) if tags else [],
        time=datetime.fromtimestamp(time, UTC),
        node=node,
        attributes=from_json(attributes) if attributes else {},
        id=key,
    )


def read_page(db: sqlite3.Connection, after: int | None, selections: Iterable[Selection]) -> Page:
    (pruned,) = db.execute("SELECT pruned FROM bounds").fetchone()
    if after is not None and after < pruned:
        gone = f"events {after + 1} to {pruned} have passed the log's retention"
        raise Refused("Expired", f"{gone}: read from {pruned}, or unsubscribe to start a subscription afresh")
    start, last = pruned if after is None else after, head(db)
    if start > last:
        raise Refused("Expired", f"the log ends at {last}, before {start}: if it was restored, subscribe again")
    end = min(last, start + _PAGE_SCAN)
    filters = [selection.document() for selection in selections]
    wanted = " OR ".join(" AND ".join(f"{field} = ?" for field in fields) or "1" for fields in filters) or "1"
    rows = db.execute(
        f"SELECT * FROM events WHERE sequence > ? AND sequence <= ? AND ({wanted}) ORDER BY sequence",
        [start, end, *(value for fields in filters for value in fields.values())],
    )
    events, size = [], 0
    for row in rows:
        events.append(as_event(row))
        size += len(row[8])
        if len(events) == _PAGE_EVENTS or size > _PAGE_BYTES:
            end = row[0]
            break
    rows.close()
    return Page(events=events, cursor=end, more=end < last)


UNHANDLED = """FROM events WHERE sequence > (SELECT handled FROM models WHERE name = :model)
               AND model = :model AND transition IN (SELECT value FROM json_each(:transitions))"""


def handled_by(model: str, net: Net) -> dict[str, str]:
    """The arguments of UNHANDLED."""
    return {"model": model, "transitions": encode([handler.transition for handler in net.spec.handlers])}


def next_unhandled(db: sqlite3.Connection, model: str, net: Net) -> Event | None:
    if not net.spec.handlers:
        return None
    row = db.execute(f"SELECT * {UNHANDLED} ORDER BY sequence LIMIT 1", handled_by(model, net)).fetchone()
    return as_event(row) if row else None


def item_row(db: sqlite3.Connection, model: str, item: str) -> Any:
    if row := db.execute("SELECT * FROM items WHERE model = ? AND item = ?", [model, item]).fetchone():
        return row
    load_net(db, model)
    raise Refused("UnknownItem", f"{model} '{item}': there is no such item")


def links_of(db: sqlite3.Connection, model: str, item: str) -> list[Link]:
    """Through any number of compositions. Built-in items list their neighbours only: lineage walks the rest."""
    query = """SELECT model, item FROM links WHERE to_model = :model AND to_item = :item
               UNION ALL SELECT to_model, to_item FROM links WHERE model = :model AND item = :item
               AND (to_model != :runs OR model = :versions) LIMIT :most"""
    found = [(model, item)]
    for one in found:
        near = db.execute(
            query, {"model": one[0], "item": one[1], "most": _MOST_LINKS + 1, "runs": RUNS, "versions": VERSIONS}
        ).fetchall()
        found += [other for other in near if other not in found]
        if model in BUILT_IN or len(found) > _MOST_LINKS + 1:
            break
    return [Link(model=linked_model, item=linked_item) for linked_model, linked_item in found[1 : _MOST_LINKS + 2]]


def snapshot(db: sqlite3.Connection, model: str, item: str, history: bool) -> Snapshot:
    row = item_row(db, model, item)
    marking, links = decode_marking(row[2]), links_of(db, model, item)
    chain = """
        WITH RECURSIVE chain AS (
            SELECT * FROM events WHERE sequence = (SELECT last FROM items WHERE model = ? AND item = ?)
            UNION ALL SELECT events.* FROM chain JOIN events ON events.sequence = chain.previous LIMIT ?
        ) SELECT * FROM chain
    """
    members = [Link(model=model, item=item), *links[:_MOST_LINKS]] if history else []
    each = min(_MOST_HISTORY, 10 * _MOST_HISTORY // (len(members) or 1))
    chains = [db.execute(chain, [member.model, member.item, each + 1]).fetchall() for member in members]
    return Snapshot(
        model=model,
        item=item,
        tokens=[
            Replica(replica=t.replica, place=t.place, tags=list(t.tags), arrived=datetime.fromtimestamp(t.arrived, UTC))
            for t in marking.tokens
        ],
        terminated=marking.terminated,
        enabled=load_net(db, model).enabled(marking),
        attributes=from_json(row[3] or "{}"),
        links=links[:_MOST_LINKS],
        history=[as_event(event) for event in sorted(event for events in chains for event in events[:each])],
        truncated=len(links) > _MOST_LINKS or any(len(events) > each for events in chains),
    )
