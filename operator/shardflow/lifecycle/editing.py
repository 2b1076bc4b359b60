"""Changes that reach across a whole log: editing or removing a model, and forgetting old events."""

import sqlite3

from shardflow.api.lifecycle import TERMINATED, LifecycleSpec
from shardflow.lifecycle.log import head
from shardflow.lifecycle.models import applied_nets, find_net, token_counts
from shardflow.lifecycle.net import Net, Refused
from shardflow.lifecycle.queries import next_unhandled

_MOST_MODELS = 1000
_PRUNED_AT_ONCE = 20_000


def apply(db: sqlite3.Connection, name: str, spec: LifecycleSpec) -> bool:
    old, text = find_net(db, name), spec.model_dump_json(exclude_none=True)
    if old is None:
        if db.execute("SELECT count(*) FROM models").fetchone()[0] >= _MOST_MODELS:
            raise Refused("TooLarge", f"there are {_MOST_MODELS} models already: remove some")
        db.execute("INSERT INTO models (name, spec, handled) VALUES (?, ?, ?)", [name, text, head(db)])
        return True
    if old.spec == spec:
        return False
    if gone := set(old.spec.all_places) - set(spec.all_places):
        _refuse_stranding(db, name, gone, "keep those places until a transition has moved their tokens on")
    if next_unhandled(db, name, old) is None:  # new handlers are for new events
        db.execute("UPDATE models SET handled = ? WHERE name = ?", [head(db), name])
    db.execute("UPDATE models SET spec = ?, retry_at = 0 WHERE name = ?", [text, name])
    if _timed(old) != _timed(Net(spec)):
        db.execute("UPDATE items SET due = 0 WHERE model = ?", [name])  # the timers work out the true times
        db.execute("DELETE FROM throttles WHERE model = ? AND ordinal = 0", [name])  # and queue again
    _forget_problems(db, name)
    return True


def remove(db: sqlite3.Connection, name: str, force: bool) -> None:
    if (net := find_net(db, name)) and not force:
        _refuse_stranding(db, name, set(net.spec.all_places) - {TERMINATED}, "terminate them first, or force it")
    db.execute("DELETE FROM models WHERE name = ?", [name])
    db.execute("DELETE FROM links WHERE ?1 IN (model, to_model)", [name])
    for table in ("items", "throttles", "observed", "copied"):
        db.execute(f"DELETE FROM {table} WHERE model = ?", [name])
    _forget_problems(db, name)


def _forget_problems(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM problems WHERE instr(source, ?) = 1", [f"{name}: "])


def _timed(net: Net) -> list[object]:
    return [net.transitions[name] for name in net.delays]


def _refuse_stranding(db: sqlite3.Connection, name: str, places: set[str], fix: str) -> None:
    if stranded := [f"{count} on {place}" for place, count in token_counts(db, name).items() if place in places]:
        raise Refused("Stranded", f"model '{name}': this would strand live tokens ({', '.join(stranded)}): {fix}")


def prune(db: sqlite3.Connection, before: float) -> bool:
    """Deletes some events older than `before`, but none that a handler has yet to see. Says whether it did."""
    oldest = db.execute("SELECT sequence, time FROM events ORDER BY sequence LIMIT ?", [_PRUNED_AT_ONCE])
    end = 0
    for sequence, time in oldest:
        if time >= before:
            break
        end = sequence
    oldest.close()
    for name, net in applied_nets(db) if end else ():
        if event := next_unhandled(db, name, net):
            end = min(end, event.sequence - 1)
    if not db.execute("DELETE FROM events WHERE sequence <= ?", [end]).rowcount:
        return False
    db.execute("UPDATE bounds SET pruned = ?1, floor = max(floor, ?1)", [end])
    return True
