"""When and where each try of each job ran: what `shardflow report` draws. docs/report.md gives the stored format."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from shardflow.api.base import Model
from shardflow.store.effort import Effort

MOST_ENTRIES = 40_000
DRIVER_LOST = "DriverLost"

Kind = Literal["task", "shuffle", "container", "ingest", "publish", "other"]
Outcome = Literal["done", "failed", "lost", "cancelled", "running", "waiting"]


class Entry(NamedTuple):
    """One try. Times are seconds since the run started; `task`, `worker` and `reason` are places in `names`."""

    task: int
    kind: Kind
    job: int
    """The same for all tries of one piece of work."""
    worker: int
    slot: int
    queued: float
    start: float
    end: float
    outcome: Outcome
    reason: int = 0
    rows: int = 0
    bytes: int = 0
    reading: float = 0
    computing: float = 0
    shuffling: float = 0
    writing: float = 0
    tries: int = 1
    """More than one where a huge run's entries were merged."""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def measured(self) -> float:
        """Without the time to reach its worker and start a sandbox."""
        return self.reading + self.computing + self.shuffling + self.writing


class Period(NamedTuple):
    """From when a task, an ingest or a publication could start until it ended."""

    task: int
    kind: Kind
    start: float
    end: float


class Timeline(Model):
    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal[1] = 1
    seconds: float = 0
    """How far into the run it was saved."""
    names: list[str] = Field(default_factory=lambda: [""])
    periods: list[Period] = Field(default_factory=list)
    entries: list[Entry] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_entries(self) -> Self:
        places = {period.task for period in self.periods}.union(*((e.task, e.worker, e.reason) for e in self.entries))
        if not places <= set(range(len(self.names))):
            raise ValueError("it refers to a name that it does not list")
        if any(entry.tries < 1 or entry.slot < 0 for entry in self.entries):
            raise ValueError("an entry has no try or no slot")
        return self

    def abandoned(self) -> "Timeline":
        """As it stands once its driver is lost, and with it what the driver had in hand."""
        names = list(dict.fromkeys([*self.names, DRIVER_LOST]))
        lost = names.index(DRIVER_LOST)
        entries = [
            entry._replace(outcome="lost", reason=lost) if entry.outcome in ("running", "waiting") else entry
            for entry in self.entries
        ]
        return self.model_copy(update={"names": names, "entries": entries})


@dataclass(eq=False, slots=True)
class Try:
    task: int
    kind: Kind
    job: int
    queued: float
    worker: int = 0
    """None yet, which is the empty name."""
    slot: int = 0
    start: float = 0
    effort: Effort = field(default_factory=Effort)


class Recorder:
    """Belongs to the driver's event loop."""

    def __init__(self, most_entries: int = MOST_ENTRIES) -> None:
        self.jobs = count()
        self._most_entries = most_entries
        self._origin = time.monotonic()
        self._names = {"": 0}
        self._entries: list[Entry] = []
        self._periods: dict[tuple[int, Kind], tuple[float, float | None]] = {}
        self._open: dict[Try, None] = {}
        self._busy: defaultdict[int, set[int]] = defaultdict(set)
        self._never_started: set[int] = set()

    def carry_on(self, started_at: datetime, earlier: Timeline | None) -> None:
        """Continues the record of a lost driver."""
        self._origin = time.monotonic() - (datetime.now(UTC) - started_at).total_seconds()
        if earlier:
            earlier = earlier.abandoned()
            self._names = {name: n for n, name in enumerate(earlier.names)}
            self._entries = earlier.entries
            self._periods = {(task, kind): (start, end) for task, kind, start, end in earlier.periods}
            self.jobs = count(1 + max((entry.job for entry in self._entries), default=0))

    def begin_period(self, task: str, kind: Kind) -> None:
        key = self._name(task), kind
        self._periods[key] = self._periods[key][0] if key in self._periods else self._now(), None

    def end_period(self, task: str, kind: Kind) -> None:
        if (key := (self._name(task), kind)) in self._periods:
            self._periods[key] = self._periods[key][0], self._now()

    def queue(self, task: str, kind: Kind, job: int) -> Try:
        queued = Try(self._name(task), kind, job, self._now())
        self._open[queued] = None
        return queued

    def start(self, one: Try, worker: str) -> None:
        one.worker, one.start = self._name(worker), self._now()
        busy = self._busy[one.worker]
        one.slot = next(slot for slot in count() if slot not in busy)
        busy.add(one.slot)

    def end(self, one: Try, outcome: Outcome, reason: str = "") -> None:
        del self._open[one]
        self._busy[one.worker].discard(one.slot)
        if not one.worker:  # one entry says that the task waited in vain
            if one.task in self._never_started:
                return
            self._never_started.add(one.task)
        self._entries.append(self._entry(one, outcome, reason))
        if len(self._entries) > self._most_entries:
            self._entries = thinned(self._entries)

    def timeline(self) -> Timeline:
        waiting = {one.task: one for one in reversed(self._open) if not one.worker}
        unfinished = [
            *(self._entry(one, "running") for one in self._open if one.worker),
            *(self._entry(one, "waiting") for one in waiting.values()),
        ]
        now = self._now()
        periods = [Period(*key, start, now if end is None else end) for key, (start, end) in self._periods.items()]
        return Timeline.model_construct(
            seconds=now, names=list(self._names), periods=periods, entries=self._entries + unfinished
        )

    def _entry(self, one: Try, outcome: Outcome, reason: str = "") -> Entry:
        now, effort = self._now(), one.effort
        where = one.task, one.kind, one.job, one.worker, one.slot
        when = one.queued, one.start if one.worker else now, now
        reading, computing, shuffling, writing = (round(seconds, 5) for seconds in effort[2:])
        return Entry(*where, *when, outcome, self._name(reason), *effort[:2], reading, computing, shuffling, writing)

    def _name(self, name: str) -> int:
        return self._names.setdefault(name, len(self._names))

    def _now(self) -> float:
        return round(time.monotonic() - self._origin, 5)


def thinned(entries: list[Entry]) -> list[Entry]:
    """A quarter fewer entries with the same totals. Short, like neighbours in a slot merge first, so the odd stay."""
    ordered = sorted(entries, key=lambda entry: (entry.worker, entry.slot, entry.start))
    pairs = sorted(zip(ordered[::2], ordered[1::2], strict=False), key=lambda pair: _unlikeness(*pair))
    half = len(pairs) // 2
    kept = [entry for pair in pairs[half:] for entry in pair]
    return [*(_merged(*pair) for pair in pairs[:half]), *kept, *ordered[2 * len(pairs) :]]


def _unlikeness(first: Entry, second: Entry) -> tuple[bool, bool, bool, float]:
    return (
        (first.worker, first.slot) != (second.worker, second.slot),
        (first.outcome, second.outcome) != ("done", "done"),
        (first.task, first.kind) != (second.task, second.kind),
        second.end - first.start,
    )


def _merged(first: Entry, second: Entry) -> Entry:
    longer = max(first, second, key=lambda entry: entry.seconds)
    return longer._replace(
        queued=min(first.queued, second.queued),
        start=min(first.start, second.start),
        end=max(first.end, second.end),
        **{name: round(getattr(first, name) + getattr(second, name), 5) for name in (*Effort._fields, "tries")},
    )
