"""The markings that a net can reach: exactly, or counting each place only up to a cap so that the search ends."""

import time
from collections.abc import Collection, Iterable, Iterator
from itertools import product

from shardflow.lifecycle.placenet import PlaceNet, Step

Counts = tuple[int, ...]
MOST_CELLS = 20_000_000  # of eight bytes each
_EDGES_BETWEEN_CHECKS = 256


class OutOfBudget(Exception):
    """The search has used its time or memory."""


class StateSpace:
    """A breadth-first search, so the path to each state is a shortest one.

    With a `margin`, each place is counted up to a cap that stands for that many or more. The edges then include all
    that the net might do, and those marked `sure` are what it can do whatever the true counts are, since more tokens
    never disable a transition.
    """

    def __init__(self, net: PlaceNet, deadline: float, margin: int | None = None) -> None:
        self.places = list(net.initial)
        self._caps = None if margin is None else _caps(net, margin)
        self.deadline = deadline
        index = {place: position for position, place in enumerate(self.places)}
        self._final = [index[place] for place in net.final]
        self._steps = [
            (
                step.name,
                [(index[place], weight) for place, weight in step.takes.items()],
                [
                    (index[place], change)
                    for place in {*step.takes, *step.puts}
                    if (change := step.puts.get(place, 0) - step.takes.get(place, 0))
                ],
            )
            for step in net.steps
        ]
        self.states = [self.capped(net.initial.values())]
        self.numbers = {self.states[0]: 0}
        self.parents = [(0, "")]
        self.incoming: list[list[tuple[int, bool]]] = [[]]
        self.enabling: dict[str, set[int]] = {step.name: set() for step in net.steps}
        self.ended: list[int] = []
        self.stuck: list[int] = []
        self.edges = 0
        self.expanded = 0

    @property
    def complete(self) -> bool:
        return self.expanded == len(self.states)

    @property
    def cells(self) -> int:
        return len(self.states) * (len(self.places) + 40) + 12 * self.edges

    def capped(self, counts: Iterable[int]) -> Counts:
        return tuple(counts if self._caps is None else map(min, counts, self._caps))

    def check_budget(self) -> None:
        if time.monotonic() > self.deadline or self.cells > MOST_CELLS:
            raise OutOfBudget

    def expand(self) -> None:
        """Follows the edges of the next state."""
        self.check_budget()
        source = self.expanded
        state = self.states[source]
        if any(state[place] for place in self._final):
            self.ended.append(source)
        else:
            fired = False
            for name, takes, changes in self._steps:
                for place, weight in takes:
                    if state[place] < weight:
                        break
                else:
                    fired = True
                    self.enabling[name].add(source)
                    for choice, target in enumerate(self._successors(state, changes)):
                        self._add_edge(source, name, target, sure=choice == 0)
            if not fired:
                self.stuck.append(source)
        self.expanded += 1

    def _add_edge(self, source: int, name: str, target: Counts, sure: bool) -> None:
        number = self.numbers.setdefault(target, len(self.states))
        if number == len(self.states):
            self.states.append(target)
            self.parents.append((source, name))
            self.incoming.append([])
            self.check_budget()
        elif not self.edges % _EDGES_BETWEEN_CHECKS:
            self.check_budget()
        self.incoming[number].append((source, sure))
        self.edges += 1

    def _successors(self, state: Counts, changes: list[tuple[int, int]]) -> Iterator[Counts]:
        """The sure successor first."""
        counts, caps = list(state), self._caps
        vague = []
        for place, change in changes:
            counts[place] += change
            if caps is not None:
                if counts[place] > (cap := caps[place]):
                    counts[place] = cap
                elif state[place] == cap:
                    vague.append((place, range(counts[place], cap + 1)))
        if not vague:
            yield tuple(counts)
            return
        for choice in product(*(options for _, options in vague)):
            for (place, _), count in zip(vague, choice, strict=True):
                counts[place] = count
            yield tuple(counts)

    def reaching(self, goals: Collection[int], surely: bool = False) -> set[int]:
        """The states from which one of `goals` can be reached."""
        if time.monotonic() > self.deadline:
            raise OutOfBudget
        found, queue = set(goals), list(goals)
        while queue:
            for source, sure in self.incoming[queue.pop()]:
                if source not in found and (sure or not surely):
                    found.add(source)
                    queue.append(source)
        return found

    def ancestors(self, state: int) -> Iterator[int]:
        while state:
            state = self.parents[state][0]
            yield state

    def trace(self, state: int) -> list[str]:
        return [self.parents[step][1] for step in [state, *self.ancestors(state)][-2::-1]]


def _caps(net: PlaceNet, margin: int) -> list[int]:
    """Each place's heaviest arc, plus the margin if it can lose tokens: one that cannot loses nothing by its cap."""
    caps = dict.fromkeys(net.initial, 1)
    drained = set()
    for step in net.steps:
        for place, weight in step.takes.items():
            caps[place] = max(caps[place], weight)
            if weight > step.puts.get(place, 0):
                drained.add(place)
    return [cap + margin * (place in drained) for place, cap in caps.items()]


def influences(net: PlaceNet, places: Iterable[str]) -> PlaceNet:
    """The part of the net that decides how `places` are marked. They behave in it exactly as in the whole."""
    changers: dict[str, list[int]] = {place: [] for place in net.initial}
    for number, step in enumerate(net.steps):
        for place in {*step.takes, *step.puts}:
            if step.takes.get(place) != step.puts.get(place):
                changers[place].append(number)
    kept = {*places, *net.final}
    queue = list(kept)
    while queue:
        for number in changers[queue.pop()]:
            queue += net.steps[number].takes.keys() - kept
            kept.update(net.steps[number].takes)
    steps = tuple(
        Step(step.name, step.takes, {place: weight for place, weight in step.puts.items() if place in kept})
        for step in net.steps
        if kept.issuperset(step.takes)
    )
    return PlaceNet({place: count for place, count in net.initial.items() if place in kept}, steps, net.final)
