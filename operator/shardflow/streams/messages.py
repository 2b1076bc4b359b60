"""Active objects, and everything that the dispatcher and the workers' schedulers say to each other.

Any message may come late, twice or never. That can cost repeated work, but no object.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from shardflow.api.runs import Failure

DISPATCHER = ""
"""The address that is no worker's."""

Lane = tuple[int, int]
"""One burst of one analysis. Lower ones go first."""
AFTER_ALL: Lane = (2, 0)
Stage = tuple[str, int]
"""One step of one plan."""
Port = tuple[str, str]
"""A task and one of its outputs."""
Keys = tuple[int | str, ...]


class Reference(NamedTuple):
    """Where to find content too large to carry."""

    location: str
    fingerprint: str


@dataclass(slots=True)
class ActiveObject:
    id: int
    lane: Lane
    plan: str
    """The reference to its code."""
    steps: int
    name: str = ""
    keys: Keys = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    size: int = 0
    data: bytes | Reference = b""
    step: int = 0
    """The steps from this one on remain."""
    results: dict[Port, bytes] = field(default_factory=dict)
    """The intermediate results that something still needs."""
    failures: int = 0
    """Of its current step."""
    alone_until: int = 0
    """It was among those in hand when a process died, so it takes the steps before this one alone."""
    hops: int = 0
    """Rises with each change of owner, so that news of an earlier one is known to be old."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Several times quicker than pickle's own way with slots."""
        return ActiveObject, _ALL_FIELDS(self)

    @property
    def is_suspect(self) -> bool:
        return self.step < self.alone_until

    @property
    def weight(self) -> int:
        """The bytes that move with it. Data that it refers to is read from the source, wherever it runs."""
        return (len(self.data) if isinstance(self.data, bytes) else 0) + sum(map(len, self.results.values()))


_ALL_FIELDS = attrgetter(*(each.name for each in fields(ActiveObject)))


class Send(NamedTuple):
    to: str
    message: Any


@dataclass(frozen=True)
class Roster:
    version: int
    groups: Mapping[str, str]
    """Each worker's group. It is empty while there is nothing to take from one."""


@dataclass(frozen=True)
class Assign:
    serial: int
    objects: Sequence[ActiveObject]


@dataclass(slots=True)
class Effort:
    done: int = 0
    retried: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Load:
    """A worker's periodic report. Its counts are totals, so the next makes up for a lost one."""

    depth: int
    running: Sequence[int]
    last_assign: int
    roster: int
    control_messages: int
    efforts: Mapping[Stage, Effort]
    inventory: Sequence[int] | None = None
    """Now and then, every object it holds."""


@dataclass(frozen=True)
class Pace:
    """What a donor must know to judge whether an object would be finished sooner by the one who asks."""

    before: Lane
    """It asks only for objects more urgent than this."""
    slots: int
    seconds_of_work: float
    """What it would finish before them."""
    costs: Mapping[Stage, float]
    bytes_per_second: float


@dataclass(frozen=True)
class Idle:
    round: int
    pace: Pace


@dataclass(frozen=True)
class Offer:
    round: int
    queued: int
    """The length of its queue, or 0 if nothing in it is worth moving."""


@dataclass(frozen=True)
class Steal:
    round: int
    pace: Pace


@dataclass(frozen=True)
class Give:
    round: int
    objects: Sequence[ActiveObject]


@dataclass(frozen=True)
class Claim:
    """Tells the dispatcher what the sender has been given."""

    hops: Mapping[int, int]
    """By object."""
    weight: int


@dataclass(frozen=True)
class Finished:
    ids: Sequence[int]
    results: Any


@dataclass(frozen=True)
class SetAside:
    id: int
    failure: Failure
