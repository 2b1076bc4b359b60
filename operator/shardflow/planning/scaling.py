"""From what a run needs this instant to the workers it should have: up at once, down only after a lull."""

from dataclasses import dataclass

LULL_SECONDS = 10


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


def more_memory(current: int, cap: int) -> int | None:
    """The memory for the next try after running out, unless the cap has been reached."""
    return min(2 * current, cap) if current < cap else None
