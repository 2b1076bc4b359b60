"""What a stream tells its users: counts, the latest commits, and whatever went wrong."""

from collections import deque
from itertools import islice

from shardflow.api.runs import Failure
from shardflow.api.stream import MOST_LISTED, BurstReport, Problem, StreamReport
from shardflow.streams.dispatcher import Dispatcher


class Scoreboard:
    def __init__(self) -> None:
        self.objects = self.produced_bytes = self.bursts_committed = self.missed_deadlines = 0
        self.bursts: deque[BurstReport] = deque(maxlen=MOST_LISTED)
        self.set_aside: dict[str, Failure] = {}
        """By file name. An object that comes again, changed, is taken off."""
        self.unlogged: list[str] = []
        self.failed_bursts: dict[str, Failure] = {}
        self.source_failure: Failure | None = None
        self.injected: dict[str, str] = {}

    def put_aside(self, subject: str, failure: Failure) -> None:
        self.set_aside[subject] = failure
        self.unlogged.append(f"set aside {subject}: {failure.summary()}\n")

    def committed(self, burst: BurstReport) -> None:
        self.bursts.append(burst)
        self.bursts_committed += 1

    def report(self, dispatcher: Dispatcher, backlog: int, bursts_open: int, queues: dict[str, int]) -> StreamReport:
        latest = [
            *([("the source", self.source_failure)] if self.source_failure else []),
            *islice(reversed(self.failed_bursts.items()), MOST_LISTED),
            *islice(reversed(self.set_aside.items()), MOST_LISTED),
        ]
        return StreamReport(
            objects=self.objects,
            backlog=backlog,
            set_aside=len(self.set_aside),
            bursts_open=bursts_open,
            bursts_committed=self.bursts_committed,
            bursts_failed=len(self.failed_bursts),
            missed_deadlines=self.missed_deadlines,
            last_burst_seconds=self.bursts[-1].seconds if self.bursts else None,
            control_messages=dispatcher.control_messages,
            produced_bytes=self.produced_bytes,
            moved_bytes=dispatcher.moved_bytes,
            extra_traffic=dispatcher.moved_bytes / max(self.produced_bytes, 1),
            queues=queues,
            bursts=list(self.bursts),
            problems=[Problem(subject=name, task=why.task, message=why.message) for name, why in latest[:MOST_LISTED]],
            injected=dict(self.injected),
        )

    def verdict(self, spared: tuple[str, ...]) -> Failure | None:
        """Why a stream that has ended did not succeed. Subjects that start with one of `spared` do not count."""
        for reason, what, failures in (
            ("BurstsFailed", "not committed", self.failed_bursts),
            ("ObjectsSetAside", "set aside", self.set_aside),
        ):
            if subjects := [subject for subject in failures if not subject.startswith(spared)]:
                first, others = failures[subjects[0]], f", as were {len(subjects) - 1} more" * (len(subjects) > 1)
                message = f"{subjects[0]} was {what}{others}, and the rest is committed: {first.message}"
                return first.model_copy(update={"reason": reason, "message": message})
        return None
