"""What a stream tells its users: counts, the latest commits, and whatever went wrong."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from shardflow.api.runs import Failure
from shardflow.api.stream import MOST_LISTED, BurstReport, Problem, StreamReport
from shardflow.streams.dispatcher import Dispatcher


@dataclass
class Troubles:
    """Of one analysis."""

    set_aside: dict[str, Failure] = field(default_factory=dict)
    """By file name. An object that comes again, changed, is taken off."""
    failed_bursts: dict[str, Failure] = field(default_factory=dict)


class Scoreboard:
    def __init__(self) -> None:
        self.objects = self.produced_bytes = self.bursts_committed = self.missed_deadlines = 0
        self.bursts: deque[BurstReport] = deque(maxlen=MOST_LISTED)
        self.own = Troubles()
        """The workflow's, which alone are counted and can fail the run."""
        self.troubles = defaultdict(Troubles, {"": self.own})
        """By each analysis's prefix."""
        self.unlogged: list[str] = []
        self.source_failure: Failure | None = None
        self.injected: dict[str, str] = {}

    def put_aside(self, prefix: str, name: str, failure: Failure) -> None:
        self.troubles[prefix].set_aside[name] = failure
        self.unlogged.append(f"set aside {prefix}{name}: {failure.summary()}\n")

    def committed(self, burst: BurstReport) -> None:
        self.bursts.append(burst)
        self.bursts_committed += 1

    def report(self, dispatcher: Dispatcher, backlog: int, bursts_open: int, queues: dict[str, int]) -> StreamReport:
        return StreamReport(
            objects=self.objects,
            backlog=backlog,
            set_aside=len(self.own.set_aside),
            bursts_open=bursts_open,
            bursts_committed=self.bursts_committed,
            bursts_failed=len(self.own.failed_bursts),
            missed_deadlines=self.missed_deadlines,
            last_burst_seconds=self.bursts[-1].seconds if self.bursts else None,
            control_messages=dispatcher.control_messages,
            produced_bytes=self.produced_bytes,
            moved_bytes=dispatcher.moved_bytes,
            extra_traffic=dispatcher.moved_bytes / max(self.produced_bytes, 1),
            queues=queues,
            bursts=list(self.bursts),
            problems=list(islice(self._problems(), MOST_LISTED)),
            injected=dict(self.injected),
        )

    def _problems(self) -> Iterator[Problem]:
        """The workflow's before injected analyses', and the latest first."""
        if self.source_failure:
            yield Problem(subject="the source", message=self.source_failure.message)
        for prefix, troubles in self.troubles.items():
            for failures in (troubles.failed_bursts, troubles.set_aside):
                for name, why in reversed(failures.items()):
                    yield Problem(subject=prefix + name, task=why.task, message=why.message)

    def verdict(self) -> Failure | None:
        """Why a stream that has ended did not succeed."""
        for reason, what, failures in (
            ("BurstsFailed", "not committed", self.own.failed_bursts),
            ("ObjectsSetAside", "set aside", self.own.set_aside),
        ):
            for subject, first in failures.items():
                others = f", as were {len(failures) - 1} more" * (len(failures) > 1)
                message = f"{subject} was {what}{others}, and the rest is committed: {first.message}"
                return first.model_copy(update={"reason": reason, "message": message})
        return None
