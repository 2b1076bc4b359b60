"""Leaving a large query's partitions for its one reader to compute, so that its rows are never stored or sorted."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardflow.datasets.blobs import holds_files
from shardflow.datasets.collection import Collection, Partition, Piece
from shardflow.datasets.schema import plain
from shardflow.datasets.tokens import Placement
from shardflow.execution.feeds import Feed
from shardflow.execution.records import Record, Results
from shardflow.execution.tracking import Tally
from shardflow.execution.units import Unit

SMALLEST = 16 << 20
"""Less input than this is cheap to store, and a stored result survives an edit of the task that reads it."""
_LONGEST_CHAIN = 16  # each fused task nests its reader's SQL and pickle deeper, and both have a limit


def deferred(units: Sequence[Unit], records: Sequence[Record], placement: Placement, size: int) -> Collection | None:
    """The units' results as pieces that are computed when they are read. None if they are better stored."""
    first = units[0] if units else None
    if not (first and first.query and size >= SMALLEST) or first.query.summarises:
        return None
    if _tasks_within(first.feeds.values()) + 1 >= _LONGEST_CHAIN:
        return None
    schema = plain(first.query.schema.empty_table()).schema
    partitions = []
    for unit, record in zip(units, records, strict=True):
        split = [unit.feeds[name] for name in unit.node.over]
        guess = sum(feed.size for feed in split) or size // len(units)
        piece = Piece(record.key, sum(feed.rows for feed in split), guess, compute=unit.query_call())
        partitions.append(Partition(unit.span, (piece,)))
    rows = Collection(schema, tuple(partitions), first.partition_size, first.keys, placement)
    return None if holds_files(schema) else rows


def _tasks_within(feeds: Iterable[Feed]) -> int:
    calls: list[Any] = [piece.compute for feed in feeds for piece in feed.pieces[:1] if piece.compute]
    return max((1 + _tasks_within(call.feeds.values()) for call in calls), default=0)


def is_deferred(results: Results) -> bool:
    return any(piece.compute for rows in results.values() for piece in rows.pieces[:1])


def pieces_computed(feeds: Iterable[Feed]) -> set[str]:
    """The deferred pieces that reading these feeds computes, however far upstream."""
    calls: Mapping[str, Any] = {piece.digest: piece.compute for feed in feeds for piece in feed.pieces if piece.compute}
    return {*calls, *(digest for call in calls.values() for digest in pieces_computed(call.feeds.values()))}


def count(tally: Tally, results: Results, computed: set[str], reader: str) -> None:
    """A partition counts as reused if its reader's work was, so that nobody had to compute it."""
    pieces = [piece for rows in results.values() for piece in rows.pieces]
    tally.partitions = tally.done = len(pieces)
    tally.reused, tally.fused_into = sum(piece.digest not in computed for piece in pieces), reader
