"""The choices in a migration: whom to ask, whom to take from, and which objects are worth moving."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from random import Random

from shardflow.streams.messages import ActiveObject, Pace, Stage

PEERS_ASKED = 4
MOST_BYTES_MOVED = 256 << 20
LATENCY = 0.002
_REMEMBERED_OBJECTS = 64
_MOST_SLOWDOWN = 8  # one freak object must not keep a worker from ever being given another


class Costs:
    """The seconds that each step has lately taken for one object."""

    def __init__(self) -> None:
        self.means: dict[Stage, float] = {}
        self._counts: dict[Stage, int] = {}

    def learn(self, stage: Stage, objects: int, seconds: float) -> None:
        before = min(self._counts.get(stage, 0), _REMEMBERED_OBJECTS)
        self.means[stage] = (self.means.get(stage, 0) * before + seconds) / (before + objects)
        self._counts[stage] = before + objects


def time_left(expected: float, elapsed: float) -> float:
    """For work in hand. The longer it overruns, the longer it is likely to go on."""
    return max(expected - elapsed, elapsed / 2)


def peers_to_ask(near: Sequence[str], far: Sequence[str], random: Random) -> list[str]:
    """Everyone in a small pool. In a large one a few, all but one of them from the asker's own group."""
    own = random.sample(near, min(len(near), PEERS_ASKED - bool(far)))
    return own + random.sample(far, min(len(far), PEERS_ASKED - len(own)))


def choose_donor(offers: Mapping[str, int], near: Collection[str]) -> str | None:
    """The longest queue in the asker's own group, or else anywhere."""
    return max((peer for peer in offers if offers[peer]), key=lambda peer: (peer in near, offers[peer]), default=None)


def worth_moving(
    bursts: Iterable[tuple[float, Iterable[ActiveObject]]],
    cost: Callable[[Stage], float],
    in_hand: float,
    slots: int,
    thief: Pace,
) -> Iterator[ActiveObject]:
    """Those whose wait shrinks by more than their transfer takes.

    `bursts` has the donor's seconds of work and its candidates for each, in the order in which it would run them.
    """
    work, their_work, moved = in_hand, thief.seconds_of_work, 0
    for seconds, candidates in bursts:
        work += seconds
        for item in candidates:
            stages = [(item.plan, step) for step in range(item.step, item.steps)]
            here = sum(map(cost, stages))
            there = min(sum(thief.costs.get(stage) or cost(stage) for stage in stages), _MOST_SLOWDOWN * here)
            saved = (work - here) / slots + here - (their_work / thief.slots + there)
            if saved > LATENCY + (moved + item.weight) / thief.bytes_per_second:
                yield item
                work, their_work, moved = work - here, their_work + there, moved + item.weight
                if moved > MOST_BYTES_MOVED:
                    return
