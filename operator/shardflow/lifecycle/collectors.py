"""Turns the changes that a watcher found in a folder or bucket into transitions, each exactly once."""

import sqlite3
from itertools import count

from shardflow.api.lifecycle import CREATE, Collector
from shardflow.errors import suggest
from shardflow.lifecycle.batch import Batch
from shardflow.lifecycle.messages import Change, Publication
from shardflow.lifecycle.net import Refused

_KEYS_PER_PAGE = 20_000


def observed(db: sqlite3.Connection, model: str, location: str, after: str) -> dict[str, str]:
    query = "SELECT key, etag FROM observed WHERE model = ? AND location = ? AND key > ? ORDER BY key LIMIT ?"
    return dict(db.execute(query, [model, location, after, _KEYS_PER_PAGE]))


def observe(batch: Batch, model: str, location: str, changes: list[Change]) -> str | None:
    """Returns why a change was refused, if one was. The next listing finds that change again."""
    problem = None
    watched = {collector.watch: collector for collector in batch.net(model).spec.collectors if collector.watch}
    if location not in watched:
        raise Refused("Invalid", f"model '{model}' does not watch '{location}': {suggest(location, watched)}")
    where = "FROM observed WHERE model = ? AND location = ? AND key = ?"
    for change in changes:
        slot = [model, location, change.key]
        etag, item = batch.db.execute(f"SELECT etag, item {where}", slot).fetchone() or (None, None)
        if etag != change.was or etag == change.etag:
            continue  # another watcher was first
        try:
            with batch.all_or_nothing():
                item = _follow(batch, model, watched[location], change, item)
        except Refused as refusal:
            problem = problem if refusal.reason == "Throttled" else str(refusal)
        else:
            batch.db.execute(f"DELETE {where}", slot)
            if change.etag is not None:
                batch.db.execute("INSERT INTO observed VALUES (?, ?, ?, ?, ?)", [*slot, change.etag, item])
    return problem


def _follow(batch: Batch, model: str, collector: Collector, change: Change, item: str | None) -> str | None:
    """Returns the item that stands for the object from now on."""
    attributes = {"key": change.key, "uri": f"{collector.watch}/{change.key}", "size": change.size, "etag": change.etag}

    def publish(subject: str, name: str) -> None:
        batch.publish(Publication(model=model, item=subject, transition=name, attributes=attributes))

    marking = batch.marking(model, item) if item else None
    if item and marking and marking.tokens and not marking.terminated:
        if change.etag is not None and collector.changed:
            publish(item, collector.changed)
            return item
        # An object that a handler deleted has moved on already, and its removal is no news.
        if collector.removed and collector.removed in batch.net(model).enabled(marking):
            batch.publish(Publication(model=model, item=item, transition=collector.removed))
    if change.etag is None:
        return None
    names = (change.key if number == 1 else f"{change.key}~{number}" for number in count(1))
    item = next(name for name in names if batch.item(model, name) is None)
    for name in (CREATE, *collector.publish):
        publish(item, name)
    return item
