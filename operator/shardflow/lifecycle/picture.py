"""Directed graphs as SVG, laid out in columns so that no other program is needed, or as Graphviz text."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from statistics import fmean
from typing import Literal

from shardflow.api.lifecycle import LifecycleSpec
from shardflow.errors import InputError
from shardflow.lifecycle.placenet import PlaceNet, outline

_ROW = 84
_CHARACTER = 7.2
_RADIUS = 20
_MOST_STOPS = 100_000
Point = tuple[float, float]


@dataclass(frozen=True)
class Node:
    shape: Literal["circle", "bar", "box", "oval"]
    label: str
    note: str = ""
    """A second line under the label."""
    inside: str = ""
    """Within a circle."""

    @property
    def width(self) -> float:
        return max(2 * _RADIUS, _CHARACTER * max(len(self.label), len(self.note)) + 16)

    @property
    def reach(self) -> float:
        """From its centre to its left and right edge."""
        return {"circle": _RADIUS, "bar": 5}.get(self.shape, self.width / 2)


@dataclass(frozen=True)
class Graph:
    title: str
    nodes: Mapping[str, Node]
    edges: Mapping[tuple[str, str], str]
    """Each edge's label."""


def net_graph(title: str, source: LifecycleSpec | PlaceNet, counts: Mapping[str, int] | None = None) -> Graph:
    net = source if isinstance(source, PlaceNet) else outline(source)
    counts = net.initial if counts is None else counts
    nodes = {f"p {place}": Node("circle", place, inside=str(counts.get(place) or "")) for place in net.initial}
    edges = {}
    for step in net.steps:
        nodes[f"t {step.name}"] = Node("bar", step.name)
        for place, weight in step.takes.items():
            edges[f"p {place}", f"t {step.name}"] = str(weight) if weight > 1 else ""
        for place, weight in step.puts.items():
            edges[f"t {step.name}", f"p {place}"] = str(weight) if weight > 1 else ""
    for t in () if isinstance(source, PlaceNet) else source.transitions:
        notes = [f"after {t.after}"] if t.after else []
        notes += [f"{t.limit.count} per {t.limit.per}"] if t.limit else []
        notes += [f"if {tag}" for tag in t.guard.tagged] + [f"unless {t}" for t in t.guard.untagged] if t.guard else []
        notes += [f"+{tag}" for tag in t.tag] + [f"-{tag}" for tag in t.untag]
        nodes[f"t {t.name}"] = Node("bar", t.name, ", ".join(notes))
        if t.compose:
            nodes[f"m {t.compose}"] = Node("box", t.compose, "model")
            edges[f"t {t.name}", f"m {t.compose}"] = ""
    return Graph(title, nodes, edges)


def as_dot(graph: Graph) -> str:
    ids = {key: f"n{number}" for number, key in enumerate(graph.nodes)}
    shapes = {"circle": "circle", "bar": "box, style=filled", "box": "box", "oval": "box, style=rounded"}
    lines = [f"digraph {_quoted(graph.title)} {{", "  rankdir=LR;"]
    for key, node in graph.nodes.items():
        lines.append(f"  {ids[key]} [shape={shapes[node.shape]}, label={_quoted(node.label, node.note, node.inside)}];")
    lines += [f"  {ids[tail]} -> {ids[head]} [label={_quoted(text)}];" for (tail, head), text in graph.edges.items()]
    return "\n".join([*lines, "}", ""])


def _quoted(*lines: str) -> str:
    return '"' + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"') for line in lines if line) + '"'


def as_svg(graph: Graph) -> str:
    points, routes = _lay_out(graph)
    width = max((x + graph.nodes[key].width / 2 for key in graph.nodes for x, _ in [points[key]]), default=0) + 20
    height = max((y for _, y in points.values()), default=0) + _ROW * 0.75
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="sans-serif" font-size="12" text-anchor="middle">',
        f"<title>{escape(graph.title)}</title>",
        f'<rect width="{width:.0f}" height="{height:.0f}" fill="white"/>',
    ]
    for (tail, head), text in graph.edges.items():
        route = [points[stop] for stop in routes[tail, head]]
        shift = math.copysign(7, route[0][0] - route[-1][0]) if (head, tail) in graph.edges else 0
        parts.append(_arrow(route, graph.nodes[tail].reach, graph.nodes[head].reach, shift, text))
    parts += [_shape(node, *points[key]) for key, node in graph.nodes.items()]
    return "\n".join([*parts, "</svg>", ""])


def _columns(graph: Graph) -> dict[Hashable, int]:
    """Each node's column: right of all its predecessors, except along the edges that close a cycle."""
    successors = defaultdict(list)
    for tail, head in graph.edges:
        successors[tail].append(head)
    finished: list[str] = []
    seen: set[str] = set()
    stack = [(key, False) for key in reversed(list(graph.nodes))]
    while stack:
        key, done = stack.pop()
        if done:
            finished.append(key)
        elif key not in seen:
            seen.add(key)
            stack += [(key, True), *((head, False) for head in reversed(successors[key]))]
    columns: dict[Hashable, int] = dict.fromkeys(graph.nodes, 0)
    for key in reversed(finished):
        seen.remove(key)
        for head in seen.intersection(successors[key]):
            columns[head] = max(columns[head], columns[key] + 1)
    return columns


def _lay_out(graph: Graph) -> tuple[dict[Hashable, Point], dict[tuple[str, str], list[Hashable]]]:
    """A long edge gets a stop of its own in each column it crosses, so that it runs through no node."""
    column_of = _columns(graph)
    if sum(abs(column_of[head] - column_of[tail]) for tail, head in graph.edges) > _MOST_STOPS:
        raise InputError(f"{graph.title} is too large to lay out: use -o dot, or draw less of it")
    routes: dict[tuple[str, str], list[Hashable]] = {}
    neighbours = defaultdict(list)
    for tail, head in graph.edges:
        step = 1 if column_of[head] > column_of[tail] else -1
        stops = {(tail, head, column): column for column in range(column_of[tail] + step, column_of[head], step)}
        column_of.update(stops.items())
        routes[tail, head] = [tail, *stops, head]
        for one, other in pairwise(routes[tail, head]):
            neighbours[one].append(other)
            neighbours[other].append(one)
    columns: list[list[Hashable]] = [[] for _ in set(column_of.values())]
    for key, column in column_of.items():
        columns[column].append(key)
    rows: dict[Hashable, float] = dict.fromkeys(column_of, 0)
    for sweep in (columns, columns[::-1]) * 3:
        for keys in sweep:
            keys.sort(key=lambda key: fmean([rows[other] for other in neighbours[key]] or [0]))
            rows.update((key, row - (len(keys) - 1) / 2) for row, key in enumerate(keys))
    points, left, top = {}, 20.0, min(rows.values(), default=0)
    for keys in columns:
        width = max((graph.nodes[key].width for key in keys if isinstance(key, str)), default=0)
        points.update({key: (left + width / 2, (rows[key] - top + 0.5) * _ROW) for key in keys})
        left += width + 44
    return points, routes


def _arrow(route: list[Point], tail_reach: float, head_reach: float, shift: float, text: str) -> str:
    way = math.copysign(1, route[-1][0] - route[0][0])
    route = [(x, y + shift) for x, y in route]
    route[0] = (route[0][0] + way * tail_reach, route[0][1])
    tip_x, tip_y = route[-1][0] - way * head_reach, route[-1][1]
    route[-1] = (base := tip_x - way * 8, tip_y)
    path = f"M{route[0][0]:.0f},{route[0][1]:.0f}"
    for (x0, y0), (x1, y1) in pairwise(route):
        path += f" C{(x0 + x1) / 2:.0f},{y0:.0f} {(x0 + x1) / 2:.0f},{y1:.0f} {x1:.0f},{y1:.0f}"
    head = f"{tip_x:.0f},{tip_y:.0f} {base:.0f},{tip_y - 4:.0f} {base:.0f},{tip_y + 4:.0f}"
    label = _text((route[0][0] + route[1][0]) / 2, (route[0][1] + route[1][1]) / 2 + (14 if shift > 0 else -5), text)
    return f'<path d="{path}" fill="none" stroke="#667"/><polygon points="{head}" fill="#667"/>{label}'


def _shape(node: Node, x: float, y: float) -> str:
    if node.shape == "circle":
        fill = "#cfe3ff" if node.inside else "white"
        border = f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{_RADIUS}" fill="{fill}" stroke="#223"/>'
    else:
        fill = {"bar": "#223", "box": "#fff3d6", "oval": "#cfe3ff"}[node.shape]
        border = (
            f'<rect x="{x - node.reach:.0f}" y="{y - _RADIUS:.0f}" width="{2 * node.reach:.0f}" height="{2 * _RADIUS}" '
            f'rx="{14 if node.shape == "oval" else 0}" fill="{fill}" stroke="#223"/>'
        )
    line = y + _RADIUS + 14 if node.shape in ("circle", "bar") else y - 3
    return border + _text(x, y + 4, node.inside) + _text(x, line, node.label) + _text(x, line + 14, node.note, "#556")


def _text(x: float, y: float, text: str, colour: str = "black") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}">{escape(text)}</text>' if text else ""
