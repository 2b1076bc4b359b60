"""The state of one burst: which of its objects are unfinished, finished and stored, and when to commit. No I/O."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.stream import Burst as BurstSpec
from shardflow.streams.lots import Lot
from shardflow.streams.messages import Keys, Lane

_CONTINUOUS_SECONDS = 1
_SAVE_SECONDS = 5


class Outcome(NamedTuple):
    fingerprint: str
    keys: Keys
    lot: Lot | None
    """None if it was set aside."""


class Stored(NamedTuple):
    fingerprint: str
    """Empty if it was set aside, so that a resumed run tries it again."""
    keys: Keys
    revision: int


@dataclass(eq=False)
class Burst:
    name: str
    keys: Keys
    lane: Lane
    unfinished: int = 0
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By file name, those not stored yet."""
    stored: dict[str, Stored] = field(default_factory=dict)
    revisions: int = 0
    """How often outcomes were stored: while it goes on, at its end, and for late files."""
    published: int = 0
    """How many of those revisions the datasets hold."""
    opened_at: float | None = None
    """When the first object arrived that no commit has taken up."""
    joined_at: float = 0
    has_missed_deadline: bool = False
    saved_at: float = 0

    def join(self, now: float) -> None:
        self.unfinished += 1
        self.joined_at = now
        if self.opened_at is None:
            self.opened_at, self.saved_at, self.has_missed_deadline = now, now, False

    def is_worth_saving(self, now: float) -> bool:
        return bool(self.outcomes and self.opened_at) and now - self.saved_at >= _SAVE_SECONDS

    def is_due(self, spec: BurstSpec | None, is_complete: bool, listed_at: float, now: float) -> bool:
        """`listed_at` is when the source was last looked at: only up to then is it known to have been quiet."""
        if self.opened_at is None:
            return False
        if is_complete:
            return not self.unfinished
        if spec is None:  # an endless stream without bursts commits as it goes
            return (
                bool(self.outcomes) or self.published < self.revisions
            ) and now - self.opened_at >= _CONTINUOUS_SECONDS
        return not self.unfinished and listed_at - self.joined_at >= duration_in_seconds(spec.close_after)


def is_overdue(spec: BurstSpec | None, seconds: float) -> bool:
    return bool(spec and spec.deadline and seconds > duration_in_seconds(spec.deadline))
