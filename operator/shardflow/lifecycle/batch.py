"""Checks transitions against their models and appends them to the log, all within one transaction."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from shardflow.api.base import is_nested_beyond
from shardflow.api.lifecycle import CREATE, Limit, Transition
from shardflow.api.quantities import duration_in_seconds
from shardflow.lifecycle.log import Log, head, record_problem
from shardflow.lifecycle.messages import MOST_ATTRIBUTE_BYTES, Publication
from shardflow.lifecycle.models import load_net, refuse_built_in
from shardflow.lifecycle.net import Firing, Marking, Net, Refused, Timer, Token, first_marking

_REFUSED_TIMER_RETRY = 10
_DEEPEST = 32

# Python's sqlite3 is slow to bind None, so in these rows '' and 0 stand for absent, and infinity for never due.
ItemRow = tuple[str, str, str, str, int, float]
INSERT_EVENT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
SAVE_ITEM = "INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?, nullif(?, 9e999))"


class _Outcome(NamedTuple):
    """A firing as it is stored. Items of one batch that had the same marking share it."""

    marking: str
    due: float
    replica: int
    tags: str
    special: Transition | None
    """The transition, if it throttles or composes."""


def encode(value: object) -> str:
    return to_json(value, inf_nan_mode="strings").decode()


def _too_deep(attributes: object, text: str) -> bool:
    """Attributes that could be stored but not parsed within a page of events would stop every subscriber."""
    return text.count("[") + text.count("{") > _DEEPEST and is_nested_beyond(attributes, _DEEPEST)


def decode_marking(text: str) -> Marking:
    tokens, replicas = from_json(text)
    return Marking(tuple([Token(n, place, tuple(tags), at, looped) for n, place, tags, at, looped in tokens]), replicas)


@contextmanager
def batch_in(log: Log, clock: Callable[[], float], node: str | None = None) -> Iterator["Batch"]:
    with log.writing() as db:
        batch = Batch(db, clock(), node)
        yield batch
        batch.flush()


class Batch:
    """A publication that is refused leaves no trace, so the caller may go on with others."""

    def __init__(self, db: sqlite3.Connection, now: float, node: str | None) -> None:
        self.db = db
        self.now = now
        self._node = node
        self._sequence = head(db)
        self._nets: dict[str, Net] = {}
        self._items: dict[str, dict[str, ItemRow | None]] = defaultdict(dict)
        self._dirty: dict[tuple[str, str], ItemRow] = {}
        self._events: list[tuple[Any, ...]] = []
        self._ids: dict[str, tuple[Any, ...] | None] = {}
        self._outcomes: dict[tuple[str, str | None, str, int | None], _Outcome] = {}

    def net(self, model: str) -> Net:
        if model not in self._nets:
            self._nets[model] = load_net(self.db, model)
        return self._nets[model]

    def prefetch(self, publications: list[Publication]) -> None:
        """Before any is published: reads what they need in one query for each model."""
        for model in {publication["model"] for publication in publications}:
            self._load_items(model, [p["item"] for p in publications if p["model"] == model])
        self._load_ids([key for publication in publications if (key := publication.get("id"))])

    def _load_items(self, model: str, names: list[str]) -> None:
        query = "SELECT items.* FROM json_each(?) AS wanted CROSS JOIN items ON model = ? AND item = wanted.value"
        self._items[model].update(dict.fromkeys(names))
        self._items[model].update({row[1]: row for row in self.db.execute(query, [encode(names), model])})

    def _load_ids(self, ids: list[str]) -> None:
        query = """SELECT sequence, model, item, transition, events.id
                   FROM json_each(?) AS wanted CROSS JOIN events ON events.id = wanted.value"""
        self._ids.update(dict.fromkeys(ids))
        self._ids.update({row[4]: row for row in self.db.execute(query, [encode(ids)])})

    def item(self, model: str, item: str) -> ItemRow | None:
        if item not in self._items[model]:
            self._load_items(model, [item])
        return self._items[model][item]

    def marking(self, model: str, item: str) -> Marking | None:
        return decode_marking(row[2]) if (row := self.item(model, item)) else None

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Takes back everything published within it if one publication is refused."""
        self.flush()
        sequence = self._sequence
        self.db.execute("SAVEPOINT attempt")
        try:
            yield
        except Refused:
            self.db.execute("ROLLBACK TO attempt")
            self._sequence = sequence
            for cached in (self._items, self._dirty, self._events, self._ids):
                cached.clear()
            raise
        finally:
            self.db.execute("RELEASE attempt")

    def publish(self, publication: Publication, timer: Timer | None = None) -> int:
        """Returns the event's sequence."""
        model, item, name = publication["model"], publication["item"], publication["transition"]
        if (key := publication.get("id")) and (earlier := self._earlier(key)):
            return self._repeated(publication, earlier)
        row = self.item(model, item)
        replica = publication.get("replica")
        outcome = self._outcomes.get((model, row and row[2], name, replica)) if timer is None else None
        if outcome is None:
            outcome = self._fire(model, item, row, name, replica, timer)
        given, merged = "", row[3] if row else ""
        if attributes := publication.get("attributes"):
            given = encode(attributes)
            merged = encode(from_json(merged) | attributes) if merged else given
            if len(merged) > MOST_ATTRIBUTE_BYTES or (len(given) > 2 * _DEEPEST and _too_deep(attributes, given)):
                limits = f"take {MOST_ATTRIBUTE_BYTES >> 10} KiB in all, and be nested {_DEEPEST} deep"
                raise Refused("TooLarge", f"{model} '{item}': an item's attributes may {limits}")
        if outcome.special or publication.get("composeAs"):
            return self._publish_special(publication, row, outcome, given, merged, timer)
        return self._append(model, item, name, row, outcome, given, merged, key)

    def _earlier(self, key: str) -> tuple[Any, ...] | None:
        if key not in self._ids:
            self._load_ids([key])
        return self._ids[key]

    def _repeated(self, publication: Publication, earlier: tuple[Any, ...]) -> int:
        sequence, model, item, fired = earlier[:4]
        asked = self.net(publication["model"]).transitions.get(publication["transition"])
        names = (publication["transition"], asked and asked.limit and asked.limit.otherwise)
        if (model, item) != (publication["model"], publication["item"]) or fired not in names:
            used = f"event id '{publication['id']}' already stands for '{fired}' of {model} '{item}'"
            raise Refused("Exists", f"{used}: give each event an id of its own")
        return int(sequence)

    def _fire(
        self, model: str, item: str, row: ItemRow | None, name: str, replica: int | None, timer: Timer | None
    ) -> _Outcome:
        net = self.net(model)
        try:
            if row is None and name != CREATE:
                raise Refused("UnknownItem", "there is no such item: create it first")
            if row is None:
                firing = Firing(first_marking(self.now), 1, ())
            elif name == CREATE:
                raise Refused("Exists", f"it exists already (marking: {decode_marking(row[2])})")
            elif timer:
                firing = net.fire_timer(decode_marking(row[2]), timer, name, self.now)
            else:
                firing = net.fire(decode_marking(row[2]), name, replica, self.now)
        except Refused as refusal:
            raise Refused(refusal.reason, f"{model} '{item}': {refusal}") from None
        timers = net.timers(firing.marking) if net.delays else None
        transition = net.transitions.get(name)
        outcome = _Outcome(
            encode(firing.marking),
            timers[0].due if timers else math.inf,
            firing.replica,
            encode(firing.tags) if firing.tags else "",
            transition if transition and (transition.limit or transition.compose) else None,
        )
        if timer is None:
            self._outcomes[model, row and row[2], name, replica] = outcome
        return outcome

    def _publish_special(
        self,
        publication: Publication,
        row: ItemRow | None,
        outcome: _Outcome,
        given: str,
        merged: str,
        timer: Timer | None,
    ) -> int:
        model, item, name = publication["model"], publication["item"], publication["transition"]
        limit, target = (outcome.special.limit, outcome.special.compose) if outcome.special else (None, None)
        if publication.get("composeAs") and not target:
            raise Refused("Invalid", f"{model} '{item}': '{name}' composes no model, so it takes no other identifier")
        if limit and (wait := self._throttled_for(model, name, limit)) > 0:
            if not limit.otherwise:
                allowed = f"'{name}' may fire {limit.count} times in {limit.per}"
                raise Refused("Throttled", f"{model} '{item}': {allowed}: try again in {wait:.1f}s")
            instead = publication.copy()
            instead["transition"] = limit.otherwise
            if not self.net(model).transitions[limit.otherwise].compose:
                instead["composeAs"] = None
            return self.publish(instead, timer)
        other = publication.get("composeAs") or item
        if target:
            refuse_built_in(target)
            birth = self._fire(target, other, self.item(target, other), CREATE, None, None)
        if limit:
            self._count_firing(model, name, limit)
        sequence = self._append(model, item, name, row, outcome, given, merged, publication.get("id"))
        if target:
            self._append(target, other, CREATE, None, birth, given, merged, None)
            self.link(model, item, target, other)
        return sequence

    def _throttled_for(self, model: str, name: str, limit: Limit) -> float:
        query = """SELECT time FROM throttles WHERE model = :model AND transition = :name AND ordinal =
                   (SELECT max(ordinal) FROM throttles WHERE model = :model AND transition = :name) - :count + 1"""
        oldest = self.db.execute(query, {"model": model, "name": name, "count": limit.count}).fetchone()
        return float(oldest[0] + duration_in_seconds(limit.per) - self.now) if oldest else 0

    def _count_firing(self, model: str, name: str, limit: Limit) -> None:
        where = "FROM throttles WHERE model = ? AND transition = ?"
        ordinal = (self.db.execute(f"SELECT max(ordinal) {where}", [model, name]).fetchone()[0] or 0) + 1
        self.db.execute("INSERT INTO throttles VALUES (?, ?, ?, ?)", [model, name, ordinal, self.now])
        self.db.execute(f"DELETE {where} AND ordinal <= ?", [model, name, ordinal - limit.count])

    def _append(
        self,
        model: str,
        item: str,
        name: str,
        row: ItemRow | None,
        outcome: _Outcome,
        given: str,
        merged: str,
        key: str | None,
    ) -> int:
        self._sequence = sequence = self._sequence + 1
        marking, due, replica, tags, _ = outcome
        event = (sequence, model, item, name, replica, tags, self.now, self._node, given, key, row[4] if row else 0)
        self._events.append(event)
        self._items[model][item] = self._dirty[model, item] = (model, item, marking, merged, sequence, due)
        if key:
            self._ids[key] = event
        return sequence

    def link(self, model: str, item: str, to_model: str, to_item: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?)", [model, item, to_model, to_item])

    def fire_due(self, row: ItemRow) -> None:
        """Fires the item's first due timer that can fire, or else notes when to look at the item again."""
        model, item = row[:2]
        row = self._items[model].setdefault(item, row) or row
        net, again = self.net(model), []
        for timer in net.timers(decode_marking(row[2])):
            if timer.due > self.now:
                again.append(timer.due)
                continue
            limit, source = net.transitions[timer.transition].limit, f"{model}: timer {timer.transition}"
            if limit and not limit.otherwise and (wait := self._throttled_for(model, timer.transition, limit)) > 0:
                again.append(self._queue(model, timer.transition, limit, wait))
                continue
            try:
                self.publish({"model": model, "item": item, "transition": timer.transition}, timer)
            except Refused as refusal:
                record_problem(self.db, source, str(refusal))
                again.append(self.now + _REFUSED_TIMER_RETRY)
            else:
                record_problem(self.db, source, None)
                return
        self._items[model][item] = self._dirty[model, item] = (*row[:5], min(again, default=math.inf))

    def _queue(self, model: str, name: str, limit: Limit, wait: float) -> float:
        """A time of its own for a throttled timer, or else all that wait would be looked at for each that fires."""
        pace, slot = duration_in_seconds(limit.per) / limit.count, [model, f"{name} queue"]
        if wait < pace / 2:
            return self.now + wait
        last = self.db.execute("SELECT time FROM throttles WHERE model = ? AND transition = ?", slot).fetchone()
        turn = max(self.now + wait, last[0] + pace if last else 0)
        self.db.execute("INSERT OR REPLACE INTO throttles VALUES (?, ?, 0, ?)", [*slot, turn])
        return turn

    def flush(self) -> None:
        self.db.executemany(INSERT_EVENT, self._events)
        self.db.executemany(SAVE_ITEM, self._dirty.values())
        self._events.clear()
        self._dirty.clear()
