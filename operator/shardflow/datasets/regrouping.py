"""Whether groups already lie together, so that they need no shuffle."""

from collections.abc import Sequence
from dataclasses import replace

from shardflow.datasets.collection import Collection, Partition
from shardflow.datasets.keys import merged_columns
from shardflow.datasets.spans import Span, pack
from shardflow.datasets.tokens import SPREAD_BITS, SPREAD_MASK
from shardflow.errors import InputError


def keeps_groups_together(rows: Collection, by: Sequence[str]) -> bool:
    """Whether the partitions, exactly as they are, never divide a group."""
    return bool(rows.keys) and set(rows.placement.spread) <= set(by)


def regroup(rows: Collection, by: Sequence[str]) -> list[Partition] | None:
    """Partitions of whole tokens, if those never divide a group and are not far larger than the groups need."""
    token = set(rows.placement.token)
    if not token or not token <= set(by):
        return None
    runs: list[list[Partition]] = []
    for partition in rows.partitions:
        if runs and runs[-1][-1].span.high >> SPREAD_BITS == partition.span.low >> SPREAD_BITS:
            runs[-1].append(partition)
        else:
            runs.append([partition])
    joined = [join(run) for run in runs]
    oversized = any(len(run) > 1 and p.size > 2 * rows.partition_size for run, p in zip(runs, joined, strict=True))
    if oversized and token != set(by):
        return None
    return [Partition(Span(p.span.low & ~SPREAD_MASK, p.span.high | SPREAD_MASK), p.pieces) for p in joined]


def coalesce(partitions: Sequence[Partition], limit: int) -> list[Partition]:
    return [join(partitions[first:end]) for first, end in pack([p.size for p in partitions], limit)]


def union(parts: Sequence[Collection]) -> Collection:
    """The results of one task's partitions, in ring order. Parts of one span become one partition."""
    known = [part for part in parts if not part.is_open] or parts
    if len({part.scalar for part in known}) > 1:
        raise InputError("it returned a scalar for some keys and a table for others: pick one")
    by_span: dict[Span, list[Partition]] = {}
    for partition in (partition for part in known for partition in part.partitions):
        by_span.setdefault(partition.span, []).append(partition)
    schema = merged_columns([part.schema for part in known])
    return replace(known[0], schema=schema, partitions=tuple(map(join, by_span.values())))


def join(neighbours: Sequence[Partition]) -> Partition:
    pieces = tuple(piece for partition in neighbours for piece in partition.pieces)
    return Partition(Span(neighbours[0].span.low, neighbours[-1].span.high), pieces)
