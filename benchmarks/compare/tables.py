"""The results as Markdown. Bold marks a missed target, or a loss where there is no target."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.compare.plan import WORKLOADS
from benchmarks.compare.results import PEERS, Cell, Results, Timing

PEER_NAMES = {"daft": "Daft", "spark": "Spark", "dask": "Dask", "ray": "Ray Data"}
_LIMIT_TARGET = 1.5
_GROWTH_TARGET = 11


@dataclass(frozen=True)
class Lead:
    """The fastest peer's time over ours."""

    ratio: float
    is_bound: bool
    """Every peer was stopped, so the truth is higher."""

    def __str__(self) -> str:
        digits = 1 if self.ratio >= 1 else 2
        rounded_down = math.floor(self.ratio * 10**digits) / 10**digits  # so that a near miss never reads as a hit
        return f"{'over ' * self.is_bound}{rounded_down:.{digits}f}x" if rounded_down else "under 0.01x"


def lead(results: Results, cell: Cell, by_makespan: bool = False) -> Lead | None:
    peers = [found for peer in PEERS if (found := results.cells.get(cell.on(peer))) and not found.excuse]
    ours = results.cells.get(cell)
    if not (peers and ours and (taken := ours.makespan if by_makespan else ours.seconds)):
        return None
    best = min(peers, key=lambda timing: timing.seconds)
    return Lead(best.seconds / taken, best.is_stopped)


def leads(results: Results, cell: Cell) -> list[Lead | None]:
    """Of the whole command, of its makespan, and from Python."""
    return [lead(results, cell), lead(results, cell, by_makespan=True), lead(results, cell.on("python"))]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns with nothing in them are left out."""
    rows = list(rows)
    kept = [column for column in range(len(header)) if any(row[column] is not None for row in rows)]
    lines = [[("-" if row[column] is None else str(row[column])) for column in kept] for row in (header, *rows)]
    lines.insert(1, ["---" if column == 0 else "--:" for column in kept])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def size(rows: int) -> str:
    return f"{rows / 1e6:g}M" if rows >= 1e6 else f"{rows:,}"


def seconds(value: float | None) -> str | None:
    return None if value is None else f"{value:.{2 if value < 10 else 1}f}"


def marked(text: object, is_miss: bool) -> str:
    return f"**{text}**" if is_miss else str(text)


def versus(results: Results, cells: Sequence[Cell], target: float = 1) -> str:
    """A row for each of these cells of the command line, which are all of one size."""

    def row(cell: Cell) -> list[object]:
        times = [_time(results.cells.get(cell.on(engine))) for engine in ("python", *PEERS)]
        shown = [each and marked(each, each.ratio < target) for each in leads(results, cell)]
        ours = results.cells[cell]
        return [WORKLOADS[cell.workload].title, _time(ours), seconds(ours.makespan), *times, *shown]

    measured = [cell for cell in cells if cell in results.cells]
    what = f"{size(cells[0].rows)} rows, {cells[0].mode}"
    header = [what, "Command", "Makespan", "Python", *map(PEER_NAMES.get, PEERS), "Lead", "By makespan", "From Python"]
    return table(header, map(row, measured))


def verdict(results: Results, cells: Sequence[Cell]) -> str:
    rows = []
    columns = zip(*(leads(results, cell) for cell in cells), strict=True)
    for how, column in zip(("As a whole command", "By makespan", "From Python"), columns, strict=True):
        if ratios := [found.ratio for found in column if found]:
            twice, slower = sum(ratio >= 2 for ratio in ratios), sum(ratio < 1 for ratio in ratios)
            rows.append([how, twice, len(ratios) - twice - slower, slower])
    return table(["Workloads, against the fastest peer", "Twice as fast", "Less far ahead", "Slower"], rows)


def limits(results: Results, cells: Sequence[Cell]) -> str:
    def pair(ours: float, limit: float) -> list[object]:
        return [seconds(ours), seconds(limit), _at_most(ours / limit, _LIMIT_TARGET)]

    rows = [
        [WORKLOADS[cell.workload].title, *pair(ours.seconds, limit.seconds), *pair(ours.makespan, limit.makespan)]
        for cell in cells
        if (ours := results.cells.get(cell)) and (limit := results.cells.get(cell.on("limit")))
    ]
    header = ["Command", "The limit's process", "Ratio", "Makespan", "The limit's work alone", "Ratio"]
    return table([f"{size(cells[0].rows)} rows", *header], rows)


def growth(results: Results, cells: Sequence[Cell], smaller: int) -> str:
    rows = []
    for cell in cells:
        if (large := results.cells.get(cell)) and (small := results.cells.get(replace(cell, rows=smaller))):
            before, after = (timing.makespan or timing.seconds for timing in (small, large))
            times = f"{seconds(before)} to {seconds(after)}", _at_most(after / before, _GROWTH_TARGET)
            memory = f"{small.memory >> 20:,} to {large.memory >> 20:,}", f"{large.memory / small.memory:.1f}x"
            rows.append([WORKLOADS[cell.workload].title, *times, *memory])
    return table([f"{size(smaller)} to {size(cells[0].rows)} rows", "Seconds", "Ratio", "Peak MiB", "Ratio"], rows)


def kubectl(results: Results, sizes: Sequence[int]) -> str:
    lines: dict[str, dict[int, str]] = {}
    for cell, timing in results.cells.items():
        if cell.engine == "kubectl":
            title = WORKLOADS[cell.workload].title + (", from raw files" if cell.mode == "raw" else "")
            makespan = f" ({seconds(timing.makespan)})" if timing.makespan else ""
            lines.setdefault(title, {})[cell.rows] = f"{seconds(timing.seconds)}{makespan}"
    header = ["`kubectl shardflow` (and the makespan), by rows", *map(size, sizes)]
    return table(header, ([title, *map(line.get, sizes)] for title, line in lines.items()))


def startup(results: Results) -> str:
    rows = [
        [
            each["what"],
            seconds(each["seconds"]),
            f"`import {each['libraries']}`",
            seconds(each["floor"]),
            _at_most(each["seconds"] / each["floor"], each["target"]),
            f"{each['target']}x",
        ]
        for each in results.parts.get("startup", ())
    ]
    starts = [f"{PEER_NAMES[peer]} {took:.1f} s" for peer in PEERS if (took := results.parts.get(f"start of {peer}"))]
    peers = f"\n\nThe peers' start-up, which none of their times include: {', '.join(starts)}." if starts else ""
    return table(["What", "Seconds", "Against", "Seconds", "Ratio", "Target"], rows) + peers


def scaling(figures: dict[str, list[dict[str, Any]]]) -> str:
    lines: dict[str, dict[int, str | None]] = {}
    for point in figures["computing"]:
        line = lines.setdefault(f"Computing: Figure 4, {size(point['rows'])} rows", {})
        line[point["workers"]] = seconds(point["seconds"])
    for point in figures["waiting"]:
        line = lines.setdefault(f"Waiting: {point['drivers']} drivers", {})
        line[point["workers"]] = f"{seconds(point['seconds'])} ({seconds(point['ideal'])})"
    workers = sorted({count for line in lines.values() for count in line})
    header = ["Makespan (and the ideal), by workers", *map(str, workers)]
    return table(header, ([name, *map(line.get, workers)] for name, line in lines.items()))


def _time(timing: Timing | None) -> str | None:
    if timing is None:
        return None
    return timing.excuse or (f"over {timing.seconds:.1f}" if timing.is_stopped else seconds(timing.seconds))


def _at_most(ratio: float, target: float) -> str:
    return marked(f"{math.ceil(ratio * 10) / 10:.1f}x", ratio > target)
