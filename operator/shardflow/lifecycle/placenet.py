"""Plain place/transition nets, which verification and PNML work on, and how a life cycle becomes one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from shardflow.api.lifecycle import CREATED, TERMINATED, LifecycleSpec
from shardflow.errors import InputError
from shardflow.lifecycle.net import heirs, retag

_MOST_UNFOLDED_STEPS = 20_000


@dataclass(frozen=True)
class Step:
    """A transition with its arc weights by place. One that guards have split gives several steps of one name."""

    name: str
    takes: Mapping[str, int]
    puts: Mapping[str, int]


@dataclass(frozen=True)
class PlaceNet:
    initial: Mapping[str, int]
    """Every place, with its first token count."""
    steps: tuple[Step, ...]
    final: frozenset[str] = frozenset()
    """A token on one of these places ends the net properly: nothing fires any more, and that is no deadlock."""


def outline(spec: LifecycleSpec) -> PlaceNet:
    """The net as written, without regard to guards."""
    steps = tuple(Step(t.name, Counter(t.from_), Counter(t.targets)) for t in spec.transitions)
    return PlaceNet({place: int(place == CREATED) for place in spec.all_places}, steps, frozenset([TERMINATED]))


def behaviour_of(source: LifecycleSpec | PlaceNet) -> PlaceNet:
    return source if isinstance(source, PlaceNet) else unfold(source)


def unfold(spec: LifecycleSpec) -> PlaceNet:
    """The net that behaves as the life cycle does: a place for each set of guarded tags that can occur on it."""
    guarded = {tag for t in spec.transitions if t.guard for tag in (*t.guard.tagged, *t.guard.untagged)}
    if not guarded:
        return outline(spec)
    colours: dict[str, list[tuple[str, ...]]] = {place: [()] for place in spec.all_places}
    steps: dict[tuple[str, tuple[tuple[str, ...], ...]], Step] = {}
    known, work = -1, 0
    while known < len(steps):
        known = len(steps)
        for t in spec.transitions:
            choices = [[tags for tags in colours[place] if not t.guard or t.guard.admits(tags)] for place in t.from_]
            for taken in product(*choices):
                work += len(t.from_) * len(t.targets) + 1
                if len(steps) > _MOST_UNFOLDED_STEPS or work > 50 * _MOST_UNFOLDED_STEPS:
                    raise InputError("the guards give too many combinations of tags to verify: guard on fewer tags")
                puts: Counter[str] = Counter()
                for place, index in zip(t.targets, heirs(t.from_, t.targets), strict=True):
                    kept = guarded if place != TERMINATED else ()
                    tags = tuple(tag for tag in retag(t, taken[index or 0]) if tag in kept)
                    if tags not in colours[place]:
                        colours[place].append(tags)
                    puts[_coloured(place, tags)] += 1
                steps[t.name, taken] = Step(t.name, Counter(map(_coloured, t.from_, taken)), puts)
    places = [_coloured(place, tags) for place, sets in colours.items() for tags in sets]
    # A transition whose guard nothing can meet keeps one step, which waits on a place that stays empty.
    unfolded = {name for name, _ in steps}
    blocked = [Step(t.name, {f"{t.name}[guard]": 1}, {}) for t in spec.transitions if t.name not in unfolded]
    places += [place for step in blocked for place in step.takes]
    initial = {place: int(place == CREATED) for place in places}
    return PlaceNet(initial, (*steps.values(), *blocked), frozenset([TERMINATED]))


def _coloured(place: str, tags: tuple[str, ...]) -> str:
    return f"{place}[{','.join(tags)}]" if tags else place
