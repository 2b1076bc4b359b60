"""Cutting the ring into ranges of about one partition each."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from shardflow.datasets.tokens import FIRST_POSITION, LAST_POSITION, SPREAD_BITS, Int64s

_HALVINGS = 8


class Span(NamedTuple):
    """Positions from `low` to `high`, both included."""

    low: int
    high: int

    def overlaps(self, other: "Span") -> bool:
        return self.low <= other.high and other.low <= self.high

    def within(self, sorted_positions: Int64s) -> slice:
        return slice(
            int(np.searchsorted(sorted_positions, self.low)), int(np.searchsorted(sorted_positions, self.high, "right"))
        )


WHOLE_RING = Span(FIRST_POSITION, LAST_POSITION)
SLACK = 1.5
"""How far a partition may outgrow its size: where cutting it would divide a token, or follow every append."""


def cut(span: Span, positions: Int64s, sizes: Int64s, limit: int) -> list[Span]:
    """Spans that tile `span`, with like shares of the `sizes` at the sorted `positions`, each at most `limit`.

    A token stays whole up to SLACK times the limit, and a key over the limit gets a span of its own.
    """
    inside = span.within(positions)
    cuts = _cuts(positions[inside], sizes[inside], limit, SPREAD_BITS)
    edges = sorted({span.low, span.high + 1, *(edge for edge in cuts if span.low < edge <= span.high)})
    return [Span(low, end - 1) for low, end in pairwise(edges)]


def _cuts(positions: Int64s, sizes: Int64s, limit: int, bits: int) -> Iterator[int]:
    if sizes.sum() <= limit:
        return
    units, firsts = np.unique(positions >> bits, return_index=True)
    totals = np.add.reduceat(sizes, firsts)
    for first, end in _pack_evenly(totals, limit):
        unit, oversized = int(units[first]), totals[first] > limit * (SLACK if bits else 1)
        if first or oversized:
            yield unit << bits
        if oversized:
            yield (unit + 1) << bits
            if bits:
                rows = slice(firsts[first], firsts[end] if end < len(firsts) else None)
                yield from _cuts(positions[rows], sizes[rows], limit, 0)


def _pack_evenly(sizes: Int64s, limit: int) -> list[tuple[int, int]]:
    """Ranges of like size, so that the last is no sliver. Of an odd number, the last would leave a core idle."""
    best, too_low = list(pack(sizes, limit)), 0
    most = len(best) + len(best) % 2
    for _ in range(_HALVINGS):
        middle = (too_low + limit) // 2
        ranges = list(islice(pack(sizes, middle), most + 1))
        if len(ranges) <= most:
            best, limit = ranges, middle
        else:
            too_low = middle
    return best


def pack(sizes: Sequence[int] | Int64s, limit: int) -> Iterator[tuple[int, int]]:
    """Index ranges of neighbours that together stay within `limit`. An item over it stands alone."""
    ends = np.cumsum(sizes)
    first = 0
    while first < len(ends):
        end = max(first + 1, int(np.searchsorted(ends, ends[first] - sizes[first] + limit, "right")))
        yield first, end
        first = end


def with_gaps(spans: Sequence[Span]) -> list[Span]:
    """The sorted, disjoint `spans` and the gaps between them: a tiling of the ring."""
    edges = sorted({FIRST_POSITION, LAST_POSITION + 1, *(s.low for s in spans), *(s.high + 1 for s in spans)})
    return [Span(low, end - 1) for low, end in pairwise(edges)]
