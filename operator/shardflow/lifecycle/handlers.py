"""Runs a model's handlers: one at a time, in log order, each at least once.

What a handler does inside the log (publish, order a run) commits together with the record that it was done, so it
happens exactly once. A handler that is waiting to retry holds up its own model and no other.
"""

import math
import re
import sqlite3
from functools import partial
from typing import Any

from shardflow.api.lifecycle import CREATE, CREATED, Handler
from shardflow.api.quantities import duration_in_seconds
from shardflow.errors import InputError
from shardflow.lifecycle import letters, orders, queries
from shardflow.lifecycle.actions import act_on_object, post_webhook
from shardflow.lifecycle.batch import Batch
from shardflow.lifecycle.log import head
from shardflow.lifecycle.messages import DeadLetter, Event, Snapshot
from shardflow.lifecycle.models import RUNS, applied_nets, find_net, run_item
from shardflow.lifecycle.net import Net, Refused, heirs
from shardflow.lifecycle.service import Service

_LONGEST_BACKOFF = 300
_LONGEST_CHAIN = 100
_STEPS_PER_TURN = 50
_LONGEST_RESCAN = 500


def backoff_seconds(first: float, tries: int) -> float:
    return float(min(first * 2 ** (tries - 1), _LONGEST_BACKOFF))


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def run_handlers(service: Service) -> float:
    """Gives each model a turn, and returns the time at which there is more to do."""
    with service.log.reading() as db:
        names = [name for name, net in applied_nets(db) if net.spec.handlers]
        if not names and not letters.retrying(db, None):
            return math.inf
    with service.log.lock("handlers"):
        with service.log.reading() as db:
            marked = letters.retrying(db, None)
        for letter in marked:
            _retry_letter(service, letter)
        return min((_take_turn(service, name) for name in names), default=math.inf)


def _take_turn(service: Service, model: str) -> float:
    for _ in range(_STEPS_PER_TURN):
        with service.log.reading() as db:
            if (net := find_net(db, model)) is None:
                return math.inf
            query = "SELECT handled, handler, tries, retry_at FROM models WHERE name = ?"
            handled, title, tries, retry_at = db.execute(query, [model]).fetchone()
            event, last = queries.next_unhandled(db, model, net), head(db)
        if event is None:
            if last - handled > _LONGEST_RESCAN:
                with service.log.writing() as db:
                    _advance(db, model, last, [])
            return math.inf
        if retry_at > service.clock():
            return float(retry_at)
        _step(service, event, _remaining(net, event, title) or _remaining(net, event, None), tries)
    return 0


def _remaining(net: Net, event: Event, title: str | None) -> list[Handler]:
    """The event's handlers, from the one with this title on."""
    tags = tuple(event.tags)
    fitting = [
        h for h in net.spec.handlers if h.transition == event.transition and (not h.guard or h.guard.admits(tags))
    ]
    starts = [index for index, handler in enumerate(fitting) if title in (None, handler.title)]
    return fitting[starts[0] :] if starts else []


def _step(service: Service, event: Event, remaining: list[Handler], tries: int) -> None:
    try:
        if remaining:
            _act_outside(service, remaining[0], event)
        with service.batch() as batch:
            if remaining:
                _act_inside(batch, remaining[0], event)
            _advance(batch.db, event.model, event.sequence, remaining[1:])
    except Exception as error:
        if not remaining:
            raise
        handler = remaining[0]
        hopeless = isinstance(error, InputError) and getattr(error, "reason", None) != "Throttled"
        with service.batch() as batch:
            if hopeless or tries >= handler.retries:
                _give_up(batch, handler, event, error)
                _advance(batch.db, event.model, event.sequence, [])
            else:
                again = batch.now + backoff_seconds(duration_in_seconds(handler.backoff), tries + 1)
                query = "UPDATE models SET tries = ?, retry_at = ?, error = ? WHERE name = ?"
                batch.db.execute(query, [tries + 1, again, f"{handler.title}: {describe(error)}", event.model])


def _advance(db: sqlite3.Connection, model: str, sequence: int, remaining: list[Handler]) -> None:
    position = (sequence - 1, remaining[0].title) if remaining else (sequence, None)
    query = """UPDATE models SET handled = max(handled, ?), handler = ?, tries = 0, retry_at = 0, error = NULL
               WHERE name = ?"""
    db.execute(query, [*position, model])


def _give_up(batch: Batch, handler: Handler, event: Event, error: Exception) -> None:
    message = describe(error)
    if handler.on_failure:
        try:
            _publish_next(batch, event, handler.on_failure, {"error": message[:2000]})
        except Refused as refusal:
            message += f"; onFailure was refused: {refusal}"
    letters.bury(batch.db, handler.title, event, message)


def _retry_letter(service: Service, letter: DeadLetter) -> None:
    """One more try of its handler and of those that waited behind it."""
    assert letter.event
    with service.log.reading() as db:
        net = find_net(db, letter.event.model)
    remaining, title, failure = _remaining(net, letter.event, letter.handler) if net else [], letter.handler, None
    try:
        if not remaining:
            raise InputError("the model no longer has this handler: discard the letter")
        for handler in remaining:
            title = handler.title
            _act_outside(service, handler, letter.event)
            with service.batch() as batch:
                _act_inside(batch, handler, letter.event)
    except Exception as error:
        failure = describe(error)
    with service.log.writing() as db:
        letters.discard(db, letter.id)
        if failure:
            letters.bury(db, title, letter.event, failure)


def _act_outside(service: Service, handler: Handler, event: Event) -> None:
    if handler.webhook:
        post_webhook(handler.webhook, event, service.settings.webhooks)
    elif handler.locations:
        key = _key_of(service.show(event.model, event.item, history=False), event)
        seen = act_on_object(handler, key, service.store, partial(_last_seen, service))
        with service.log.writing() as db:
            for uri, etag in seen.items():
                if etag is None:
                    db.execute("DELETE FROM copied WHERE uri = ?", [uri])
                else:
                    db.execute("INSERT OR REPLACE INTO copied VALUES (?, ?, ?)", [uri, etag, event.model])


def _last_seen(service: Service, uri: str) -> str | None:
    with service.log.reading() as db:
        row = db.execute("SELECT etag FROM copied WHERE uri = ?", [uri]).fetchone()
    return row[0] if row else None


def _key_of(item: Snapshot, event: Event) -> str:
    return str((item.attributes | event.attributes).get("key", event.item))


def _act_inside(batch: Batch, handler: Handler, event: Event) -> None:
    if handler.publish:
        _publish_next(batch, event, handler.publish, None)
    elif handler.workflow:
        item = queries.snapshot(batch.db, event.model, event.item, history=False)
        values: dict[str, Any] = {
            "item": event.item,
            "key": _key_of(item, event),
            "replica": event.replica,
            "attributes": item.attributes | event.attributes,
            "links": [link.document() for link in item.links],
        }
        cause = f"event {event.sequence}: {event.transition} of {event.model} '{event.item}'"
        run = orders.place(batch.db, handler.workflow, cause, event.time.timestamp(), values, event)
        batch.link(event.model, event.item, RUNS, run_item(handler.workflow, run))


def _publish_next(batch: Batch, event: Event, name: str, attributes: dict[str, Any] | None) -> None:
    """For the event's replica, unless the event left that on no place that `name` takes from."""
    depth = int(match[1]) + 1 if (match := re.match(r"handler/(\d{1,9})/", event.id or "")) else 1
    if depth > _LONGEST_CHAIN:
        raise Refused("TooLarge", f"handlers have published {_LONGEST_CHAIN} transitions in a row: they form a loop")
    transitions = batch.net(event.model).transitions
    fired, following = transitions.get(event.transition), transitions.get(name)
    landed = [CREATED] if event.transition == CREATE else []
    if fired:
        carried = zip(fired.targets, heirs(fired.from_, fired.targets), strict=True)
        landed = [place for place, heir in carried if heir is not None]
    batch.publish(
        {
            "model": event.model,
            "item": event.item,
            "transition": name,
            "replica": event.replica if following and set(landed) & set(following.from_) else None,
            "attributes": attributes,
            "id": f"handler/{depth}/{event.sequence}/{name}",
        }
    )
