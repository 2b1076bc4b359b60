"""The firing rule: how one transition changes one item's tokens. It reads no clock and does no I/O."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from shardflow.api.lifecycle import CREATED, TERMINATED, LifecycleSpec, Transition
from shardflow.api.quantities import duration_in_seconds
from shardflow.errors import InputError, suggest

MOST_REPLICAS = 10_000
_MOST_TOKENS_SHOWN = 20

Reason = Literal[
    "UnknownModel",
    "UnknownItem",
    "UnknownTransition",
    "NotEnabled",
    "Terminated",
    "Exists",
    "Throttled",
    "Stranded",
    "Expired",
    "TooLarge",
    "Forbidden",
    "Invalid",
]


class Refused(InputError):
    """The request breaks the model or a limit, and changed nothing."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason: Reason = reason


class Token(NamedTuple):
    replica: int
    place: str
    tags: tuple[str, ...]
    arrived: float
    looped: dict[str, float]
    """When each timed transition last put it back on this place. That restarts only that transition's wait."""


class Marking(NamedTuple):
    tokens: tuple[Token, ...]
    """In the order of their replica numbers."""
    replicas: int
    """How many replicas the item has ever had, so that no number is used twice."""

    @property
    def terminated(self) -> bool:
        return any(token.place == TERMINATED for token in self.tokens)

    def __str__(self) -> str:
        shown = [
            f"replica {token.replica} on {token.place}" + (f" [{', '.join(token.tags)}]" if token.tags else "")
            for token in self.tokens[:_MOST_TOKENS_SHOWN]
        ]
        hidden = len(self.tokens) - len(shown)
        return ", ".join(shown) + (f" and {hidden} more" if hidden else "") or "no replica is left"


class Firing(NamedTuple):
    marking: Marking
    replica: int
    """The replica it acted on."""
    tags: tuple[str, ...]
    """That replica's tags afterwards."""


class Timer(NamedTuple):
    due: float
    transition: str
    replica: int


def first_marking(now: float) -> Marking:
    return Marking((Token(1, CREATED, (), now, {}),), 1)


def heirs(taken: Sequence[str], targets: Sequence[str]) -> list[int | None]:
    """For each target, which taken token goes there (None: a new replica). One that can stay on its place does."""
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for index, place in enumerate(taken):
        waiting[place].append(index)
    staying = [waiting[place].popleft() if waiting[place] else None for place in targets]
    moving = iter(sorted(chain.from_iterable(waiting.values())))
    return [next(moving, None) if index is None else index for index in staying]


def retag(transition: Transition, tags: tuple[str, ...]) -> tuple[str, ...]:
    if not transition.tag and not transition.untag:
        return tags
    return tuple(sorted({*tags, *transition.tag}.difference(transition.untag)))


class Net:
    def __init__(self, spec: LifecycleSpec) -> None:
        self.spec = spec
        self.transitions = {transition.name: transition for transition in spec.transitions}
        self.delays = {t.name: duration_in_seconds(t.after) for t in spec.transitions if t.after}

    @cached_property
    def _heirs(self) -> dict[str, list[tuple[str, int | None]]]:
        return {t.name: list(zip(t.targets, heirs(t.from_, t.targets), strict=True)) for t in self.transitions.values()}

    def fire(self, marking: Marking, name: str, replica: int | None, now: float) -> Firing:
        """Takes `replica` and otherwise the lowest-numbered tokens that fit."""
        transition = self.transitions.get(name)
        if transition is None:
            hint = suggest(name, self.transitions)
            raise Refused("UnknownTransition", f"unknown transition '{name}' (marking: {marking}): {hint}")
        if marking.terminated:
            raise Refused("Terminated", f"cannot publish '{name}': the life cycle has terminated (marking: {marking})")
        taken = _take(marking, transition, replica)
        if taken is None:
            raise Refused("NotEnabled", self._why_not(marking, transition, replica))
        subject = taken[0] if replica is None else next(token for token in taken if token.replica == replica)
        tokens = {token.replica: token for token in marking.tokens}
        for token in taken:
            del tokens[token.replica]
        replicas = marking.replicas
        for place, index in self._heirs[name]:
            parent = taken[index or 0]
            tags = retag(transition, parent.tags)
            if index is None:
                replicas += 1
                tokens[replicas] = Token(replicas, place, tags, now, {})
            elif place != parent.place or transition.restart_clock:
                tokens[parent.replica] = Token(parent.replica, place, tags, now, {})
            else:
                looped = parent.looped | {name: now} if transition.after else parent.looped
                tokens[parent.replica] = Token(parent.replica, place, tags, parent.arrived, looped)
        if len(tokens) > MOST_REPLICAS:
            raise Refused("TooLarge", f"'{name}' would give the item more than {MOST_REPLICAS} replicas")
        after = Marking(tuple(sorted(tokens.values())), replicas)
        return Firing(after, subject.replica, retag(transition, subject.tags))

    def enabled(self, marking: Marking) -> list[str]:
        if marking.terminated:
            return []
        return [name for name, transition in self.transitions.items() if _take(marking, transition, None)]

    def timers(self, marking: Marking) -> list[Timer]:
        """The enabled timed transitions, soonest first."""
        return sorted(self._timers(marking), key=lambda timer: timer.due) if not marking.terminated else []

    def _timers(self, marking: Marking) -> Iterator[Timer]:
        for name, delay in self.delays.items():
            transition = self.transitions[name]
            # A composition keeps its token, and must not start the other life cycle again at every period.
            tokens = [token for token in marking.tokens if not (transition.compose and name in token.looped)]
            waiting = sorted((token.looped.get(name, token.arrived), token) for token in tokens)
            since = {token.replica: start for start, token in waiting}
            if taken := _take(Marking(tuple(token for _, token in waiting), 0), transition, None):
                yield Timer(max(since[token.replica] for token in taken) + delay, name, taken[0].replica)

    def fire_timer(self, marking: Marking, timer: Timer, name: str, now: float) -> Firing:
        """Fires `name` (the timer's transition, or its `otherwise`) with the tokens that have waited longest."""
        waited = sorted(marking.tokens, key=lambda token: token.looped.get(timer.transition, token.arrived))
        firing = self.fire(Marking(tuple(waited), marking.replicas), name, timer.replica, now)
        tokens = tuple(
            token._replace(looped=token.looped | {timer.transition: now})
            if token.replica == timer.replica and token.arrived < now
            else token
            for token in firing.marking.tokens
        )
        return firing._replace(marking=firing.marking._replace(tokens=tokens))

    def _why_not(self, marking: Marking, transition: Transition, replica: int | None) -> str:
        needs = " and ".join(f"{count} on {place}" for place, count in Counter(transition.from_).items())
        if guard := transition.guard:
            needs += "".join(f", tagged {tag}" for tag in guard.tagged)
            needs += "".join(f", not tagged {tag}" for tag in guard.untagged)
        subject = "" if replica is None else f" for replica {replica}"
        return (
            f"'{transition.name}' is not enabled{subject}: it needs {needs} (marking: {marking}); "
            f"enabled: {', '.join(self.enabled(marking)) or 'nothing'}"
        )


def _take(marking: Marking, transition: Transition, replica: int | None) -> list[Token] | None:
    """One token for each of the transition's input places, in their order."""
    guard = transition.guard
    free = [token for token in marking.tokens if guard is None or guard.admits(token.tags)]
    if replica is not None:
        free.sort(key=lambda token: token.replica != replica)
        if not free or free[0].replica != replica or free[0].place not in transition.from_:
            return None
    taken = []
    for place in transition.from_:
        for index, token in enumerate(free):
            if token.place == place:
                taken.append(free.pop(index))
                break
        else:
            return None
    return taken
