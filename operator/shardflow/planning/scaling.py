"""From what a run needs this instant to the workers it should have: up at once, down only after a lull."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

LULL_SECONDS = 10
_PATIENCE_SECONDS = 2


@dataclass
class Demand:
    """For one group of workers."""

    peak: int = 0
    peak_until: float = 0

    def wanted(self, needed: int, connected: int, now: float) -> int:
        """Workers that are already there are kept through a lull. Pods that have not started are not waited for."""
        if needed >= self.peak or now > self.peak_until:
            self.peak, self.peak_until = needed, now + LULL_SECONDS
        return max(needed, min(self.peak, connected))


@dataclass
class Unfinished:
    """One group's jobs, counted as they come and go: the demand is worked out again after every one."""

    cluster_of: dict[str, Hashable] = field(default_factory=dict)
    """Each job's T-cluster, or None if it is a partition of a Map or Reduce."""
    _clusters: Counter[Hashable] = field(default_factory=Counter)
    _waiting_since: dict[str, float] = field(default_factory=dict)

    def add(self, job: str, cluster: Hashable, now: float) -> None:
        self.cluster_of[job] = cluster
        if cluster is not None:
            self._clusters[cluster] += 1
            self._waiting_since[job] = now

    def start(self, job: str) -> None:
        self._waiting_since.pop(job, None)

    def remove(self, job: str) -> None:
        self.start(job)
        if (cluster := self.cluster_of.pop(job)) is not None:
            self._clusters[cluster] -= 1
            if not self._clusters[cluster]:
                del self._clusters[cluster]

    def overdue_clusters(self, now: float) -> int:
        """All clusters with work, once a task has waited for about as long as a pod takes to start."""
        longest = now - next(iter(self._waiting_since.values()), now)
        return len(self._clusters) if longest > _PATIENCE_SECONDS else 0


def more_memory(current: int, cap: int) -> int | None:
    """The memory for the next try after running out, unless the cap has been reached."""
    return min(2 * current, cap) if current < cap else None
