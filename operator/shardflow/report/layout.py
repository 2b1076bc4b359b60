"""Where to draw each task: in columns from left to right, so that every edge points right."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from shardflow.planning.clusters import consumers_of

Needs = Mapping[str, Sequence[str]]
Point = tuple[float, float]
"""A column and a row."""

_BEND_HEIGHT = 0.3
_SWEEPS = 3


@dataclass(frozen=True)
class Layout:
    places: dict[str, Point]
    routes: dict[tuple[str, str], list[Point]]
    """The edges to draw, each with the gaps that it passes through."""


def columns_of(needs: Needs) -> list[list[str]]:
    """`needs` is in topological order. A task that needs none stands just before its first consumer."""
    depths: dict[str, int] = {}
    for task, needed in needs.items():
        depths[task] = 1 + max((depths[each] for each in needed), default=-1)
    for task, consumers in consumers_of(needs).items():
        if consumers and not needs[task]:
            depths[task] = min(depths[each] for each in consumers) - 1
    columns: list[list[str]] = [[] for _ in range(1 + max(depths.values(), default=-1))]
    for task, depth in depths.items():
        columns[depth].append(task)
    return columns


def layered(needs: Needs) -> Layout:
    """For a small graph. Each task stands level with its neighbours, and long edges keep clear of other tasks."""
    columns: list[list[Hashable]] = [list(column) for column in columns_of(needs)]
    depths = {task: depth for depth, column in enumerate(columns) for task in column}
    left: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
    right: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
    bends: dict[tuple[str, str], list[tuple[str, int]]] = {}
    for task, needed in needs.items():
        for producer in needed:
            own = bends[producer, task] = [(producer, depth) for depth in range(depths[producer] + 1, depths[task])]
            for bend in (bend for bend in own if bend not in depths):  # a producer's long edges share their way
                depths[bend] = bend[1]
                columns[bend[1]].append(bend)
            for first, second in pairwise([producer, *own, task]):
                right[first].append(second)
                left[second].append(first)
    rows = {item: float(row) for column in columns for row, item in enumerate(column)}
    for order, neighbours in [(columns, left), (columns[::-1], right)] * _SWEEPS + [(columns, left)]:
        for column in order:
            wanted = {item: fmean([rows[each] for each in neighbours[item]] or [rows[item]]) for item in column}
            column.sort(key=wanted.__getitem__)
            heights = [1 if item in needs else _BEND_HEIGHT for item in column]
            rows.update(zip(column, _spread([wanted[item] for item in column], heights), strict=True))
    top = min(rows.values(), default=0)
    places = {item: (depths[item], row - top) for item, row in rows.items()}
    return Layout({task: places[task] for task in needs}, {e: [places[b] for b in own] for e, own in bends.items()})


def _spread(wanted: Sequence[float], heights: Sequence[float]) -> list[float]:
    """The rows nearest to those wanted, in the same order, at which nothing overlaps: an isotonic regression."""
    offsets = [0.0]
    for above, below in pairwise(heights):
        offsets.append(offsets[-1] + (above + below) / 2)
    blocks: list[tuple[float, int]] = []
    for row, offset in zip(wanted, offsets, strict=True):
        total, count = row - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            more, others = blocks.pop()
            total, count = total + more, count + others
        blocks.append((total, count))
    bases = [total / count for total, count in blocks for _ in range(count)]
    return [base + offset for base, offset in zip(bases, offsets, strict=True)]


def packed(needs: Needs, clusters: Mapping[str, int], width: int, height: int) -> Layout:
    """For a large graph. A tall column is folded into several, and a long graph goes on below, like lines of text."""
    places: dict[str, Point] = {}
    bands: dict[str, int] = {}
    x = top = tallest = 0
    for column in columns_of(needs):
        column.sort(key=clusters.__getitem__)
        for first in range(0, len(column), height):
            if x >= width:
                x, top, tallest = 0, top + tallest + 1, 0
            for row, task in enumerate(column[first : first + height]):
                places[task], bands[task] = (x, top + row), top
            x, tallest = x + 1, max(tallest, min(height, len(column) - first))
        x += len(column) > height
    edges = ((producer, task) for task, needed in needs.items() for producer in needed)
    return Layout(places, {edge: [] for edge in edges if bands[edge[0]] == bands[edge[1]]})
