"""Cutting a Map's or Reduce's inputs into partitions of whole groups: as they lie if possible, else by a shuffle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from shardflow.api.source import ReadOptions
from shardflow.datasets.collection import Collection, Partition, Piece
from shardflow.datasets.regrouping import keeps_groups_together, regroup
from shardflow.datasets.shuffle import Spill, histogram, shares_of
from shardflow.datasets.spans import WHOLE_RING, Span, cut, with_gaps
from shardflow.datasets.tokens import Placement
from shardflow.execution.feeds import Feed, Filter


@dataclass(frozen=True)
class Source:
    """One input of a task, and the part of it that the body needs."""

    rows: Collection
    schema: pa.Schema
    options: ReadOptions
    where: Filter | None = None
    is_ordered: bool = True
    """Whether the body could tell one order of the rows from another."""

    def feed(self, pieces: Sequence[Piece], group_keys: tuple[str, ...] = ()) -> Feed:
        """Within a group, rows come by primary key, and within a key as they arrived."""
        rows = self.rows
        order = self._order(group_keys)
        is_sorted = len(pieces) < 2 and order == rows.keys[: len(order)]
        scalar = rows.scalar if set(rows.keys) <= set(group_keys) and (rows.keys or not group_keys) else None
        return Feed(
            self.schema,
            tuple(pieces),
            sort_by=() if is_sorted else order,
            where=self.where,
            keys=rows.keys,
            scalar=scalar,
            is_open=rows.is_open,
            skipped=rows.skipped,
            options=self.options,
        )

    def shuffled_feed(self, spills: Sequence[Spill], span: Span, group_keys: tuple[str, ...]) -> Feed:
        feed = self.feed((), group_keys)
        return replace(feed, shares=shares_of(spills, span), sort_by=self._order(group_keys), where=None)

    def _order(self, group_keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*group_keys, *self.rows.keys))) if self.is_ordered else ()


@dataclass(frozen=True)
class Split:
    placement: Placement
    feeds: Mapping[Span, Mapping[str, Feed]]

    @property
    def largest(self) -> int:
        return max((sum(feed.size for feed in own.values()) for own in self.feeds.values()), default=0)


def split_in_place(sources: Mapping[str, Source], keys: tuple[str, ...], partition_size: int) -> Split | None:
    """None when the groups are scattered over partitions."""
    found = [_as_they_lie(source, keys) for source in sources.values()]
    layouts = {(each[0], tuple(partition.span for partition in each[1])) if each else None for each in found}
    if len(layouts) == 1 and (first := found[0]):
        placement = first[0]
        pieces = [{partition.span: partition.pieces for partition in each[1]} for each in found if each]
    elif sum(source.rows.size for source in sources.values()) <= partition_size:
        placement = Placement(keys, keys)
        pieces = [{WHOLE_RING: source.rows.pieces} for source in sources.values()]
    else:
        return None
    feeds = {
        span: {name: source.feed(own[span], keys) for (name, source), own in zip(sources.items(), pieces, strict=True)}
        for span in pieces[0]
        if any(own[span] for own in pieces)
    }
    return Split(placement, feeds)


def _as_they_lie(source: Source, keys: tuple[str, ...]) -> tuple[Placement, Sequence[Partition]] | None:
    rows = source.rows
    if any(name in rows.schema.names and rows.schema.field(name) != source.schema.field(name) for name in keys):
        return None  # a key converted for a join hashes differently
    if keeps_groups_together(rows, keys):
        return rows.placement, rows.partitions
    partitions = regroup(rows, keys)
    return None if partitions is None else (Placement(rows.placement.token, keys), partitions)


def anchor_of(sources: Mapping[str, Source], keys: tuple[str, ...]) -> tuple[str, Source] | None:
    """The largest input of a join, if it lies by exactly these keys, so that only the others need to move."""
    name = max(sources, key=lambda name: sources[name].rows.size)
    found = _as_they_lie(sources[name], keys)
    if found is None or set(found[0].spread) != set(keys):
        return None
    return name, replace(
        sources[name], rows=replace(sources[name].rows, placement=found[0], partitions=tuple(found[1]))
    )


def split_around(
    anchor: tuple[str, Source],
    sources: Mapping[str, Source],
    spills: Mapping[str, Sequence[Spill]],
    keys: tuple[str, ...],
    partition_size: int,
) -> Split | None:
    """None if the other inputs would crowd one of the anchor's partitions."""
    name, source = anchor
    pieces = {partition.span: partition.pieces for partition in source.rows.partitions}
    positions, sizes = histogram([spill for own in spills.values() for spill in own])
    if any(sizes[span.within(positions)].sum() > 2 * partition_size for span in pieces):
        return None
    gaps = (gap for gap in with_gaps(list(pieces)) if gap not in pieces)
    spans = sorted([*pieces, *(span for gap in gaps for span in cut(gap, positions, sizes, partition_size))])
    # Rows in the anchor's order make a hash join a quarter faster, which only integers are cheap enough to sort for.
    order = keys if all(pa.types.is_integer(source.schema.field(key).type) for key in keys) else ()

    def moved(other: str, span: Span) -> Feed:
        feed = sources[other].shuffled_feed(spills[other], span, keys)
        return replace(feed, sort_by=feed.sort_by or order)

    feeds = {
        span: {n: source.feed(pieces.get(span, ()), keys) if n == name else moved(n, span) for n in sources}
        for span in spans
    }
    return _occupied(source.rows.placement, feeds)


def split_spills(
    sources: Mapping[str, Source],
    spills: Mapping[str, Sequence[Spill]],
    keys: tuple[str, ...],
    placement: Placement,
    partition_size: int,
) -> Split:
    spans = cut(WHOLE_RING, *histogram([spill for own in spills.values() for spill in own]), partition_size)
    feeds = {span: {n: source.shuffled_feed(spills[n], span, keys) for n, source in sources.items()} for span in spans}
    return _occupied(placement, feeds)


def _occupied(placement: Placement, feeds: Mapping[Span, Mapping[str, Feed]]) -> Split:
    return Split(placement, {s: own for s, own in feeds.items() if any(f.shares or f.pieces for f in own.values())})
