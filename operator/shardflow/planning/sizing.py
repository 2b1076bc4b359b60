"""How many workers the data needs: the paper's type-B formula."""

from math import ceil

from shardflow.api.workflow import Workers

_FEW_GROUPS = 10_000


def workers_for(size: int, partition_size: int, workers: Workers) -> int:
    """Data that fits one partition needs none: the driver executes it sooner than a pod could start."""
    needed = ceil(size / partition_size / workers.runs_per_worker) if size > partition_size else 0
    return within_bounds(needed, workers)


def is_worth_combining(rows: int, groups: int) -> bool:
    """Whether aggregating a partition ahead of a shuffle saves more than it costs."""
    return groups <= max(rows // 2, _FEW_GROUPS)


def within_bounds(count: int, workers: Workers) -> int:
    return max(workers.min, min(count, workers.max))
