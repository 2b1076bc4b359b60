"""T-Cluster: which tasks prefer the same worker, so that their data need not move."""

from collections.abc import Mapping, Sequence


def consumers_of(producers: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    consumers: dict[str, list[str]] = {task: [] for task in producers}
    for task, needed in producers.items():
        for producer in needed:
            consumers[producer].append(task)
    return consumers


def t_cluster(producers: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Each task's cluster, from 1, given each task's producers in topological order.

    A task hands its cluster to its first unassigned consumer and opens one for each other. Unlike in the paper, an
    entry task always opens its own: otherwise the entries of a wide fan-in would all share one worker.
    """
    clusters: dict[str, int] = {}
    opened = 0
    for task, consumers in consumers_of(producers).items():
        if task not in clusters:
            opened += 1
            clusters[task] = opened
        for nth, consumer in enumerate(consumer for consumer in consumers if consumer not in clusters):
            opened += nth > 0
            clusters[consumer] = opened if nth else clusters[task]
    return clusters


def remaining_paths(producers: Mapping[str, Sequence[str]], seconds: Mapping[str, float]) -> dict[str, float]:
    """The time from each task's start to the end of the longest path after it. Unknown tasks take the average."""
    usual = sum(seconds.values()) / len(seconds) if seconds else 1.0
    remaining: dict[str, float] = {}
    for task, consumers in reversed(consumers_of(producers).items()):
        remaining[task] = seconds.get(task, usual) + max((remaining[consumer] for consumer in consumers), default=0)
    return remaining
