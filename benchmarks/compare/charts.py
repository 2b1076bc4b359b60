"""The page's two charts, as SVG that brings its own background and follows the reader's light or dark theme."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from benchmarks.compare.tables import Lead

_WIDTH = 760
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --grid: #d1d9e0; --a: #0969da; --b: #bc4c00; --c: #1a7f37 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --grid: #3d444d; --a: #58a6ff; --b: #f0883e; --c: #3fb950 }
}
text { fill: var(--ink); font: 12px sans-serif }
.title { font-weight: bold }
path { fill: none }
"""
_LOWEST, _HIGHEST = 1 / 16, 16


def leads(groups: Mapping[str, Sequence[tuple[str, Lead]]]) -> str:
    """A bar per workload, on a logarithmic axis, from where Shardflow and the fastest peer are level."""

    def x(ratio: float) -> float:
        return 470 + 50 * math.log2(min(max(ratio, _LOWEST), _HIGHEST))

    bars, y = [], 52
    for title, rows in groups.items():
        y += 24
        bars.append(_text(12, y, title, style="title"))
        for name, lead in rows:
            y += 19
            is_win, end = lead.ratio >= 1, x(lead.ratio)
            bars.append(_text(24, y, name))
            bars.append(_line([(x(1), y - 4), (end, y - 4)], "a" if is_win else "b", 13))
            bars.append(_text(max(end, x(1)) + 6, y, str(lead), halo=True))
    axis = [_text(12, 20, "The fastest peer's time over that of Shardflow's whole command", style="title")]
    for power in range(-4, 5):
        at, is_marked = x(2**power), power in (0, 1)
        axis.append(_line([(at, 62), (at, y + 8)], "ink" if is_marked else "grid", dashed=power == 1))
        axis.append(_text(at, 56, f"{2**power}x" if power >= 0 else f"1/{2**-power}", "middle"))
    axis += [_text(x(1) - 10, 39, "← slower", "end"), _text(x(2), 39, "target", "middle"), _text(x(4), 39, "faster →")]
    return _svg(y + 18, [*axis, *bars])


def figure6(points: Sequence[dict[str, Any]]) -> str:
    most, top = max(point["workers"] for point in points), math.ceil(max(point["seconds"] for point in points))

    def at(workers: float, seconds: float) -> tuple[float, float]:
        return 56 + 670 * workers / most, 290 - 240 * seconds / top

    parts = [_text(12, 20, "Makespan in seconds, with tasks that wait instead of computing", style="title")]
    for seconds in range(0, top + 1, math.ceil(top / 8)):
        left, y = at(0, seconds)
        parts += [_line([(left, y), at(most, seconds)], "grid"), _text(left - 8, y + 4, str(seconds), "end")]
    parts += [_text(at(count, 0)[0], 308, str(count), "middle") for count in {point["workers"] for point in points}]
    parts.append(_text(at(most / 2, 0)[0], 326, "workers", "middle"))
    sizes = sorted({point["drivers"] for point in points}, reverse=True)
    for number, (drivers, colour) in enumerate(zip(sizes, "abc", strict=True)):
        line = [point for point in points if point["drivers"] == drivers]
        measured = [at(point["workers"], point["seconds"]) for point in line]
        parts.append(_line([at(point["workers"], point["ideal"]) for point in line], colour, dashed=True))
        parts.append(_line(measured, colour, 2))
        parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" style="fill: var(--{colour})"/>' for x, y in measured]
        left = 300 + 110 * number
        parts += [_line([(left, 36), (left + 24, 36)], colour, 2), _text(left + 30, 40, f"{drivers} drivers")]
    parts += [_line([(630, 36), (654, 36)], "ink", dashed=True), _text(660, 40, "ideal")]
    return _svg(336, parts)


def _svg(height: int, parts: Sequence[str]) -> str:
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" viewBox="0 0 {_WIDTH} {height}">'
    paper = f'<rect width="{_WIDTH}" height="{height}" style="fill: var(--paper)"/>'
    return "\n".join([opening, f"<style>{_STYLE}</style>", paper, *parts, "</svg>\n"])


def _text(x: float, y: float, text: str, anchor: str = "start", style: str = "", halo: bool = False) -> str:
    extra = (
        f' class="{style}"' * bool(style) + ' style="stroke: var(--paper); stroke-width: 5; paint-order: stroke"' * halo
    )
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{extra}>{escape(text)}</text>'


def _line(points: Sequence[tuple[float, float]], colour: str, width: int = 1, dashed: bool = False) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    dashes = ' stroke-dasharray="4 4"' * dashed
    return f'<path d="M{path}" style="stroke: var(--{colour})" stroke-width="{width}"{dashes}/>'
