"""Tier two: the scheduler in each worker. A state machine without I/O or a clock: events in, instructions out.

Below its threshold a worker says Idle to a few peers, each answers with an Offer, it sends Steal to one of them, and
that one Gives half its queue. The donor lets go at once: if the gift is lost, the dispatcher's audit finds out.
A worker about to go on to a later burst asks too, for what is left of earlier ones.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from math import inf
from random import Random
from typing import Any

from shardflow.streams import stealing
from shardflow.streams.backlog import SHORT_LOT_SECONDS, Backlog
from shardflow.streams.messages import (
    AFTER_ALL,
    DISPATCHER,
    ActiveObject,
    Assign,
    Claim,
    Effort,
    Finished,
    Give,
    Idle,
    Lane,
    Load,
    Offer,
    Pace,
    Roster,
    Send,
    SetAside,
    Stage,
    Steal,
)

_REPORT_SECONDS, _AUDIT_SECONDS = 0.25, 3
_OFFER_SECONDS, _GIVE_SECONDS = 0.25, 5
_USUAL_PAUSE, _LONGEST_PAUSE = 0.1, 10
_SAMPLED_FOR_OFFER = 64
_MEASURABLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Turn:
    """The instruction to take these objects through their next step, which is the same for all."""

    serial: int
    stage: Stage
    objects: Sequence[ActiveObject]
    started: float
    patience: float
    """After so many seconds no further object is begun, since they are slower than was thought."""


@dataclass
class TurnEnded:
    serial: int
    seconds: float = 0
    advanced: list[ActiveObject] = field(default_factory=list)
    untouched: list[ActiveObject] = field(default_factory=list)
    postponed: list[tuple[float, ActiveObject]] = field(default_factory=list)
    """To be tried again after so many seconds."""
    set_aside: list[SetAside] = field(default_factory=list)
    results: Any = None
    """After the last step, those of the advanced objects."""


@dataclass
class _Round:
    number: int
    asked: Sequence[str]
    since: float
    before: Lane
    offers: dict[str, int] = field(default_factory=dict)
    donor: str | None = None

    @property
    def deadline(self) -> float:
        return self.since + (_GIVE_SECONDS if self.donor else _OFFER_SECONDS)


class Scheduler:
    def __init__(self, name: str, slots: int, seed: int | None = None) -> None:
        self.name, self.slots = name, slots
        self.held: set[int] = set()
        self._backlog, self._costs, self._random = Backlog(), stealing.Costs(), Random(seed)
        self._turns: dict[int, Turn] = {}
        self._postponed: list[tuple[float, int, ActiveObject]] = []
        self._steps: dict[str, int] = {}
        self._efforts: defaultdict[Stage, Effort] = defaultdict(Effort)
        self._serials = count()
        self._near: list[str] = []
        self._far: list[str] = []
        self._bytes_per_second = {True: 200e6, False: 20e6}  # from a peer of its own group, and from another
        self._round: _Round | None = None
        self._caught_up: Lane | None = None
        """Its peers last had nothing to give that was more urgent than this."""
        self._pause = self._ask_at = self._report_at = self._audit_at = self._now = 0.0
        self._roster = self._last_assign = self._control_messages = 0
        self._has_news = False
        self._out: list[Send | Turn] = []

    @property
    def wake_at(self) -> float:
        """When it next needs an event, if only None."""
        asking = self._round.deadline if self._round else self._ask_at if self._wants_before else inf
        retry = self._postponed[0][0] if self._postponed else inf
        return min(asking, retry, self._audit_at, self._report_at if self._has_news else inf)

    def handle(self, event: object, now: float, sender: str = DISPATCHER) -> list[Send | Turn]:
        self._now, self._out = now, []
        self._has_news |= event is not None
        match event:
            case Roster() if event.version > self._roster:
                self._meet(event)
            case Assign():
                self._last_assign = max(self._last_assign, event.serial)
                self._admit(event.objects)
            case TurnEnded():
                self._end_turn(event)
            case Idle():
                is_worthwhile = any(self._share(event.pace, _SAMPLED_FOR_OFFER))
                self._control(sender, Offer(event.round, len(self._backlog) * is_worthwhile))
            case Offer() if self._round and self._round.number == event.round:
                self._round.offers[sender] = event.queued
            case Steal():
                self._give(sender, event)
            case Give():
                self._take(sender, event)
        self._start_turns()
        self._seek_work()
        if now >= self._audit_at or (self._has_news and now >= self._report_at):
            self._report()
        return self._out

    def _meet(self, roster: Roster) -> None:
        self._roster, own = roster.version, roster.groups.get(self.name)
        self._near = [peer for peer, group in roster.groups.items() if group == own and peer != self.name]
        self._far = [peer for peer, group in roster.groups.items() if group != own]
        self._ask_soon()

    def _admit(self, objects: Sequence[ActiveObject]) -> None:
        for item in objects:
            if item.id not in self.held:
                self.held.add(item.id)
                self._steps[item.plan] = item.steps
                self._backlog.add(item)

    def _start_turns(self) -> None:
        while self._postponed and self._postponed[0][0] <= self._now:
            self._backlog.add(heapq.heappop(self._postponed)[2])
        while self._backlog and len(self._turns) < self.slots:
            lot = self._backlog.next_lot(self._costs.means, self.slots)
            stage = lot[0].plan, lot[0].step
            patience = 2 * max(len(lot) * self._cost(stage), SHORT_LOT_SECONDS)
            turn = Turn(next(self._serials), stage, lot, self._now, patience)
            self._turns[turn.serial] = turn
            self._out.append(turn)

    def _end_turn(self, ended: TurnEnded) -> None:
        stage = self._turns.pop(ended.serial).stage
        effort = self._efforts[stage]
        effort.done += len(ended.advanced)
        effort.retried += len(ended.postponed)
        effort.seconds += ended.seconds
        if ended.advanced:
            self._costs.learn(stage, len(ended.advanced), ended.seconds)
        finished = [item.id for item in ended.advanced if item.step == item.steps]
        for item in (*ended.untouched, *(() if finished else ended.advanced)):
            self._backlog.add(item)
        for delay, item in ended.postponed:
            heapq.heappush(self._postponed, (self._now + delay, item.id, item))
        self.held.difference_update(finished, (aside.id for aside in ended.set_aside))
        if finished or ended.set_aside:
            self._report()  # first, so that the counts are whole when the last result ends the run
        self._out += [Send(DISPATCHER, aside) for aside in ended.set_aside]
        if finished:
            self._out.append(Send(DISPATCHER, Finished(finished, ended.results)))
        self._ask_soon()

    def _report(self) -> None:
        is_audit = self._now >= self._audit_at
        running = [item.id for turn in self._turns.values() for item in turn.objects]
        efforts = {stage: replace(effort) for stage, effort in self._efforts.items()}
        load = Load(len(self.held), running, self._last_assign, self._roster, self._control_messages, efforts)
        self._out.append(Send(DISPATCHER, replace(load, inventory=list(self.held)) if is_audit else load))
        self._has_news, self._report_at = False, self._now + _REPORT_SECONDS
        if is_audit:
            self._audit_at = self._now + _AUDIT_SECONDS

    @property
    def _wants_before(self) -> Lane | None:
        """It would take objects that are more urgent than this."""
        if not (self._near or self._far):
            return None
        waiting = len(self._backlog) + sum(len(turn.objects) - 1 for turn in self._turns.values())
        if waiting < self.slots:
            return AFTER_ALL
        lane = self._backlog.first_lane if self._backlog else None
        return None if lane == self._caught_up else lane

    def _seek_work(self) -> None:
        asking = self._round
        if asking and not asking.donor and (len(asking.offers) == len(asking.asked) or self._now >= asking.deadline):
            asking.donor, asking.since = stealing.choose_donor(asking.offers, self._near), self._now
            if asking.donor:
                self._control(asking.donor, Steal(asking.number, self._pace(asking.donor, asking.before)))
            else:
                self._caught_up = asking.before
                self._ask_later()
        elif asking and self._now >= asking.deadline:
            self._ask_later()
        if not self._round and self._now >= self._ask_at and (before := self._wants_before):
            peers = stealing.peers_to_ask(self._near, self._far, self._random)
            self._round = _Round(next(self._serials), peers, self._now, before)
            for peer in peers:
                self._control(peer, Idle(self._round.number, self._pace(peer, before)))

    def _ask_soon(self) -> None:
        self._pause, self._ask_at = 0, self._now

    def _ask_later(self) -> None:
        """Pauses grow to half the time of an object, since little changes sooner."""
        longest = min(max(sum(self._costs.means.values()) / 2, _USUAL_PAUSE), _LONGEST_PAUSE)
        self._pause = min(max(2 * self._pause, longest / 4), longest)
        self._round, self._ask_at = None, self._now + self._pause

    def _give(self, thief: str, request: Steal) -> None:
        share = list(self._share(request.pace, None))
        for item in share:
            self._backlog.remove(item)
            self.held.remove(item.id)
            item.hops += 1
        self._out.append(Send(thief, Give(request.round, share)))

    def _take(self, donor: str, gift: Give) -> None:
        """Objects are welcome however late they come."""
        weight = sum(item.weight for item in gift.objects)
        if self._round and self._round.number == gift.round:
            if weight >= _MEASURABLE_BYTES:
                self._bytes_per_second[donor in self._near] = weight / max(self._now - self._round.since, 1e-6)
            self._ask_later()
        if gift.objects:
            self._admit(gift.objects)
            self._control(DISPATCHER, Claim({item.id: item.hops for item in gift.objects}, weight))
            self._ask_soon()

    def _control(self, to: str, message: object) -> None:
        self._control_messages += 1
        self._out.append(Send(to, message))

    def _share(self, thief: Pace, most: int | None) -> Iterator[ActiveObject]:
        halves = islice(self._backlog.halves(thief.before), most)
        bursts = ((self._work_waiting(lane), islice(half, most)) for lane, half in halves)
        return stealing.worth_moving(bursts, self._cost, self._work_in_hand(), self.slots, thief)

    def _pace(self, peer: str, before: Lane) -> Pace:
        work = self._work_in_hand() + sum(map(self._work_waiting, self._backlog.lanes(before)))
        return Pace(before, self.slots, work, dict(self._costs.means), self._bytes_per_second[peer in self._near])

    def _cost(self, stage: Stage) -> float:
        """A step that has never ended here may take as long as the oldest turn has so far."""
        ages = (self._now - turn.started for turn in self._turns.values())
        return self._costs.means.get(stage) or max(ages, default=0)

    def _cost_from(self, plan: str, first: int) -> float:
        return sum(self._cost((plan, step)) for step in range(first, self._steps[plan]))

    def _work_waiting(self, lane: Lane) -> float:
        """In seconds of one slot."""
        return sum(self._cost_from(*stage) * waiting for stage, waiting in self._backlog.stages(lane).items())

    def _work_in_hand(self) -> float:
        total = 0.0
        for turn in self._turns.values():
            (plan, step), lot = turn.stage, len(turn.objects)
            total += stealing.time_left(lot * self._cost(turn.stage), self._now - turn.started)
            total += lot * self._cost_from(plan, step + 1)
        return total
