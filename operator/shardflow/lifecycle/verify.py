"""What can be proved about a net within a time limit. A property that is neither proved nor refuted stays null.

A net with finitely many markings is searched whole. For any other, the start of that search supplies counterexamples
and their traces, and proofs come from the capped state space of just the places that each property depends on.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from shardflow.api.base import Model
from shardflow.api.lifecycle import LifecycleSpec
from shardflow.lifecycle.placenet import PlaceNet, unfold
from shardflow.lifecycle.statespace import MOST_CELLS, OutOfBudget, StateSpace, influences

_FIRST_SAMPLE = 200
_ROUNDS = 4


class Verdict(Model):
    bounded: bool | None = None
    """Whether there are finitely many markings. A model that replicates without limit is rightly unbounded."""
    growing_places: list[str]
    """Places that one repeatable sequence of transitions fills without limit."""
    states: int | None = None
    edges: int | None = None
    deadlock: bool | None = None
    """Whether a marking can be reached in which nothing is enabled, other than by terminating."""
    deadlock_trace: list[str] | None = None
    """A shortest sequence of transitions that leads to one."""
    dead_transitions: list[str] | None = None
    """The transitions that can never fire."""
    live: bool | None = None
    """Whether every transition can always fire again. No life cycle that can terminate is."""
    terminable: bool | None = None
    """Whether Terminated can be reached from every marking. Null for a net without that place."""
    unterminable_trace: list[str] | None = None
    """A sequence of transitions after which it cannot."""


@dataclass
class _Goal:
    """That a transition is enabled, or (without a name) that the net has terminated."""

    transition: str | None
    ever: bool | None = None
    always: bool | None = None
    """Whether it stays reachable from every marking."""
    lost_at: int | None = None

    def states(self, space: StateSpace) -> set[int]:
        return set(space.ended) if self.transition is None else space.enabling[self.transition]


def verify_model(spec: LifecycleSpec, seconds: float) -> Verdict:
    return verify(unfold(spec), seconds)


def verify(net: PlaceNet, seconds: float) -> Verdict:
    return _Verification(net, seconds).verdict()


class _Verification:
    def __init__(self, net: PlaceNet, seconds: float) -> None:
        self.net = net
        self.deadline = time.monotonic() + seconds
        self.exact = StateSpace(net, self.deadline - seconds / 3)
        self.firing = [_Goal(name) for name in self.exact.enabling]
        self.ending = _Goal(None)
        self.growing: list[str] = []
        self.deadlock_free = self.not_live = False

    def verdict(self) -> Verdict:
        exact = self.exact
        with suppress(OutOfBudget):
            self._search_while_bounded()
        exact.deadline = self.deadline
        with suppress(OutOfBudget):
            if exact.complete:
                self._note_sightings()
                for goal in self._open_goals():
                    self._judge(goal, exact)
            else:
                self._approximate()
        self._note_sightings()
        dead = [goal.transition for goal in self.firing if goal.ever is False and goal.transition]
        return Verdict(
            bounded=True if exact.complete else False if self.growing else None,
            growing_places=self.growing,
            states=len(exact.states) if exact.complete else None,
            edges=exact.edges if exact.complete else None,
            deadlock=self._deadlock(),
            deadlock_trace=exact.trace(exact.stuck[0]) if exact.stuck else None,
            dead_transitions=None if any(goal.ever is None for goal in self.firing) else dead,
            live=self._live(),
            terminable=self.ending.always,
            unterminable_trace=None if self.ending.lost_at is None else exact.trace(self.ending.lost_at),
        )

    def _search_while_bounded(self) -> None:
        """Stops at a marking that exceeds one on the way to it: the steps between can be repeated for ever."""
        exact = self.exact
        fewest: list[int] = []  # by state, the fewest tokens on the way to it
        while not exact.complete:
            number = exact.expanded
            state = exact.states[number]
            total = sum(state)
            fewest.append(min(total, fewest[exact.parents[number][0]]) if number else total)
            exact.expand()
            if total > fewest[number] and exact.ended[-1:] != [number]:
                for earlier in map(exact.states.__getitem__, exact.ancestors(number)):
                    if all(map(int.__ge__, state, earlier)):
                        self.growing = [
                            p for p, now, was in zip(exact.places, state, earlier, strict=True) if now > was
                        ]
                        return

    def _approximate(self) -> None:
        for attempt in range(_ROUNDS):
            with suppress(OutOfBudget):
                while self.growing and self.exact.expanded < _FIRST_SAMPLE * 8**attempt:
                    self.exact.expand()
            self._note_sightings()
            margin = 3**attempt
            spaces: dict[tuple[str, ...], StateSpace] = {}
            for goal in self._open_goals():
                places = (p for step in self.net.steps if step.name == goal.transition for p in step.takes)
                part = influences(self.net, places)
                if (key := tuple(part.initial)) not in spaces:
                    if sum(space.cells for space in spaces.values()) > MOST_CELLS / 4:
                        spaces.clear()
                    spaces[key] = self._capped_space(part, margin)
                self._judge(goal, spaces[key])
            if self._deadlock() is None:
                self.deadlock_free = not self._capped_space(self.net, margin).stuck
            if self._deadlock() is not None and not any(self._open_goals()):
                return

    def _capped_space(self, net: PlaceNet, margin: int) -> StateSpace:
        space = StateSpace(net, self.deadline, margin)
        while not space.complete:
            space.expand()
        return space

    def _judge(self, goal: _Goal, space: StateSpace) -> None:
        targets = goal.states(space)
        sure = space.reaching(targets, surely=True)
        if 0 in sure or not targets:
            goal.ever = bool(targets)
        if len(sure) == len(space.states):
            goal.always = True
            return
        possible = space.reaching(targets)
        column_of = {place: column for column, place in enumerate(self.exact.places)}
        columns = [column_of[place] for place in space.places]
        for number, state in enumerate(self.exact.states):
            if space.numbers[space.capped(state[column] for column in columns)] not in possible:
                goal.always, goal.lost_at = False, number
                self.not_live |= goal is not self.ending
                return

    def _note_sightings(self) -> None:
        self.not_live |= bool(self.exact.stuck or self.exact.ended)
        for goal in self.firing:
            if goal.states(self.exact):
                goal.ever = True
            elif self.exact.complete:
                goal.ever = goal.always = False
                self.not_live = True

    def _open_goals(self) -> Iterator[_Goal]:
        return filter(self._is_open, (self.ending, *self.firing))

    def _is_open(self, goal: _Goal) -> bool:
        if goal is self.ending:
            return bool(self.net.final) and goal.always is None
        return goal.ever is None or (goal.always is None and not self.not_live)

    def _live(self) -> bool | None:
        if self.not_live:
            return False
        return True if all(goal.always for goal in self.firing) else None

    def _deadlock(self) -> bool | None:
        if self.exact.stuck:
            return True
        proofs = (self.exact.complete, self.deadlock_free, self.ending.always, *(goal.always for goal in self.firing))
        return False if any(proofs) else None
