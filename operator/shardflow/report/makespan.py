"""Where the makespan went. Every moment is counted once, so the parts add up to the whole.

While jobs run, a moment is shared equally among them, and each job's part is split as its own time was. A moment
without any goes to what the run was waiting for.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

from shardflow.execution.timeline import Entry, Timeline
from shardflow.report.setbacks import Setback

Use = Literal[
    "driver",
    "waiting",
    "ingest",
    "starting",
    "reading",
    "shuffling",
    "computing",
    "container",
    "writing",
    "publish",
    "retrying",
    "unfinished",
]
USES: tuple[Use, ...] = get_args(Use)
_WHEN_IDLE: tuple[Use, ...] = ("waiting", "retrying", "ingest", "publish")
_DISPATCH_SECONDS = 0.5
"""A shorter wait is the time it takes to hand a job to a worker that is there already."""


def uses_of(entry: Entry) -> dict[Use, float]:
    """One try's seconds."""
    if entry.outcome != "done":
        return {"retrying" if entry.outcome in ("failed", "lost") else "unfinished": entry.seconds}
    if entry.kind in ("ingest", "publish", "container"):
        return {entry.kind: entry.seconds}
    return {
        "starting": max(0, entry.seconds - entry.measured),
        "reading": entry.reading,
        "shuffling": entry.shuffling,
        "computing": entry.computing,
        "writing": entry.writing,
    }


def breakdown(timeline: Timeline, setbacks: Sequence[Setback], makespan: float) -> dict[Use, float]:
    """Seconds by use, in the order of USES, without those that took none."""
    spans: list[tuple[str, float, float]] = [
        ("driver", 0, makespan),
        *(("running", entry.start, entry.end) for entry in timeline.entries),
        *(("waiting", entry.queued, entry.start) for entry in timeline.entries),
        *(("retrying", setback.entry.end, setback.resumed) for setback in setbacks),
        *((period.kind, period.start, period.end) for period in timeline.periods if period.kind != "task"),
    ]
    changes = sorted(change for what, start, end in spans for change in ((start, 1, what), (end, -1, what)))
    seconds: defaultdict[Use, float] = defaultdict(float)
    going: Counter[str] = Counter()
    share_until: dict[float, float] = {}  # what a job would have been given, had it run from the very start
    share = before = 0.0
    for moment, step, what in changes:
        if going["running"] > 0:
            share += (moment - before) / going["running"]
        elif moment > before:
            seconds[_idle_use(going, moment - before)] += moment - before
        going[what] += step
        share_until[moment], before = share, moment
    for entry in timeline.entries:
        uses = uses_of(entry)
        if whole := sum(uses.values()):
            for use, part in uses.items():
                seconds[use] += (share_until[entry.end] - share_until[entry.start]) * part / whole
    return {use: seconds[use] for use in USES if seconds[use] > 0}


def _idle_use(going: Counter[str], seconds: float) -> Use:
    use: Use = next((use for use in _WHEN_IDLE if going[use] > 0), "driver")
    return "starting" if use == "waiting" and seconds < _DISPATCH_SECONDS else use
