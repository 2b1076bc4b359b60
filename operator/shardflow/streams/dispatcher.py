"""Tier one: places objects by the loads that workers last reported, and keeps the ledger that lets none be lost.

Like the workers' schedulers it does no I/O. An object stays in the ledger until its first result arrives, and any later
one is dropped: that is what makes results appear exactly once, whatever was run twice.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from shardflow.api.runs import Failure
from shardflow.streams.messages import (
    ActiveObject,
    Assign,
    Claim,
    Effort,
    Finished,
    Load,
    Roster,
    Send,
    SetAside,
    Stage,
)

_LARGEST_ASSIGN = 256
_QUIET_SECONDS = 5
_BLAME_WHILE_QUEUED = 0.25  # reports lag, so an object that seemed only to wait may be what killed its worker
_GIVEN_UP_HOPS = 1 << 20  # more than a copy that is still on its way can have made


@dataclass(slots=True)
class _Entry:
    item: ActiveObject
    most_losses: int
    owner: str | None = None
    hops: int = 0
    losses: float = 0
    is_missed: bool = False


@dataclass
class _Member:
    group: str
    slots: int
    load: Load = field(default_factory=lambda: Load(0, (), 0, 0, 0, {}))
    owns: set[int] = field(default_factory=set)
    unreported: dict[int, int] = field(default_factory=dict)
    """The sizes of the assignments that its last report did not yet cover, by serial."""

    @property
    def depth(self) -> int:
        return self.load.depth + sum(self.unreported.values())


class Dispatcher:
    def __init__(self, migration: bool) -> None:
        self.migrations = self.moved_bytes = self.control_messages = 0
        self.efforts: defaultdict[Stage, Effort] = defaultdict(Effort)
        self._migration = migration
        self._members: dict[str, _Member] = {}
        self._ledger: dict[int, _Entry] = {}
        self._unplaced: dict[int, _Entry] = {}
        self._roster = Roster(0, {})
        self._serial = 0
        self._busy_until = 0.0
        self._is_roster_stale = False

    def __len__(self) -> int:
        return len(self._ledger)

    @property
    def queues(self) -> dict[str, int]:
        return {name: member.depth for name, member in self._members.items()}

    def join(self, worker: str, group: str, slots: int) -> None:
        self._members[worker] = _Member(group, slots)
        self._is_roster_stale = True

    def leave(self, worker: str) -> list[SetAside]:
        """Its objects start over elsewhere. Returns those that have been through too many such losses."""
        member = self._members[worker]
        running, given_up = set(member.load.running), []
        for entry in [self._ledger[number] for number in sorted(member.owns)]:
            entry.losses += 1 if entry.item.id in running else _BLAME_WHILE_QUEUED
            if entry.losses >= 1:  # or whichever object is to blame could take the rest of its lot with it
                entry.item.alone_until = entry.item.steps
            if entry.losses >= entry.most_losses + 1:
                self.forget(entry.item.id)
                failure = Failure(reason="WorkerLost", message=f"its workers kept being lost, most recently {worker}")
                given_up.append(SetAside(entry.item.id, failure))
            else:
                self._recall(entry)
        del self._members[worker]
        self._is_roster_stale = True
        return given_up

    def submit(self, objects: Iterable[ActiveObject], most_losses: int) -> None:
        for item in objects:
            self._ledger[item.id] = self._unplaced[item.id] = _Entry(item, most_losses)

    def forget(self, number: int) -> bool:
        """Says whether the object was unfinished."""
        entry = self._ledger.pop(number, None)
        if entry:
            self._hand(entry, None)
        return entry is not None

    def receive(self, worker: str, message: object) -> list[Send | Finished | SetAside]:
        """What to send, and what has become of objects that were unfinished until now."""
        match message:
            case Finished():
                fresh = [number for number in message.ids if self.forget(number)]
                return [Finished(fresh, message.results)] if fresh else []
            case SetAside():
                return [message] if self.forget(message.id) else []
            case Claim() if worker in self._members:
                self._note_claim(worker, message)
            case Load() if worker in self._members:
                self._note_load(self._members[worker], message)
                if message.inventory is not None and message.roster < self._roster.version:
                    return [Send(worker, self._roster)]
        return []

    def dispatch(self, now: float) -> list[Send]:
        """Each object goes to the worker that seems to have the fewest for each slot."""
        shares: defaultdict[str, list[ActiveObject]] = defaultdict(list)
        if self._unplaced and self._members:
            depths = Counter(self.queues)
            loads = sorted(((depths[name] + 1) / member.slots, name) for name, member in self._members.items())
            for entry in list(self._unplaced.values()):
                name = loads[0][1]
                self._hand(entry, name)
                shares[name].append(replace(entry.item, hops=entry.hops) if entry.hops else entry.item)
                depths[name] += 1
                heapq.heapreplace(loads, ((depths[name] + 1) / self._members[name].slots, name))
        sends = []
        for name, share in shares.items():
            for first in range(0, len(share), _LARGEST_ASSIGN):
                self._serial += 1
                sends.append(Send(name, Assign(self._serial, lot := share[first : first + _LARGEST_ASSIGN])))
                self._members[name].unreported[self._serial] = len(lot)
        return sends + self._announce(now)

    def _announce(self, now: float) -> list[Send]:
        """Workers know no peers between bursts, and so keep quiet."""
        if self._ledger:
            self._busy_until = now + _QUIET_SECONDS
        is_active = self._migration and now < self._busy_until and bool(self._members)
        if is_active == bool(self._roster.groups) and not (is_active and self._is_roster_stale):
            return []
        groups = {name: member.group for name, member in self._members.items() if is_active}
        self._roster, self._is_roster_stale = Roster(self._roster.version + 1, groups), False
        return [Send(name, self._roster) for name in self._members]

    def _note_claim(self, worker: str, claim: Claim) -> None:
        entries = ((self._ledger.get(number), hops) for number, hops in claim.hops.items())
        moved = [(entry, hops) for entry, hops in entries if entry and hops > entry.hops]
        for entry, hops in moved:
            entry.hops = hops
            self._hand(entry, worker)
        self.migrations += len(moved)
        self.moved_bytes += claim.weight if moved else 0

    def _note_load(self, member: _Member, load: Load) -> None:
        self.control_messages += load.control_messages - member.load.control_messages
        for stage, effort in load.efforts.items():
            total, before = self.efforts[stage], member.load.efforts.get(stage, Effort())
            total.done += effort.done - before.done
            total.retried += effort.retried - before.retried
            total.seconds += effort.seconds - before.seconds
        member.load = load
        if load.inventory is None:
            member.unreported = {serial: n for serial, n in member.unreported.items() if serial > load.last_assign}
            return
        member.unreported = {}
        held = set(load.inventory)
        for entry in [self._ledger[number] for number in sorted(member.owns)]:
            was_missed, entry.is_missed = entry.is_missed, entry.item.id not in held
            if was_missed and entry.is_missed:  # once could mean only that it is on its way
                self._recall(entry)

    def _recall(self, entry: _Entry) -> None:
        self._hand(entry, None)
        entry.hops += _GIVEN_UP_HOPS
        self._unplaced[entry.item.id] = entry

    def _hand(self, entry: _Entry, owner: str | None) -> None:
        if entry.owner is None:
            self._unplaced.pop(entry.item.id, None)
        else:
            self._members[entry.owner].owns.remove(entry.item.id)
        if owner is not None:
            self._members[owner].owns.add(entry.item.id)
        entry.owner, entry.is_missed = owner, False
