"""The graph of tasks, coloured by T-cluster: with names while they fit, and as a map of dots beyond."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from unicodedata import east_asian_width

from shardflow.cli.page.markup import Content, Markup, duration, joined, section, shortened, tag, visible
from shardflow.cli.page.vocabulary import CLUSTER_COLOURS, cluster_colour, state_class
from shardflow.cli.text import counted
from shardflow.report.analysis import Analysis
from shardflow.report.layout import Layout, Needs, Point, columns_of, layered, packed
from shardflow.report.tasks import TaskView

_PAGE_WIDTH = 1100
_BOX_WIDTH, _BOX_HEIGHT = 176, 46
_COLUMN, _ROW = 216, 58
_MARGIN = 4
_NAME_LENGTH = 23
_LEAST_SCALE = 0.64
_MOST_NAMED_COLUMNS, _MOST_NAMED_ROWS = 16, 24
_DOT, _DOT_PITCH = 8, 11
_MOST_DOT_ROWS = 50
_MOST_EDGES = 30_000
_MARKS = {"Failed": "✕ failed", "Running": "running", "Cancelled": "cancelled", "Skipped": "skipped"}


def graph(run: Analysis) -> Content:
    if not run.tasks:
        return None
    needs = {name: task.needs for name, task in run.tasks.items()}
    path = [link.name for link in run.path if link.is_task]
    columns = columns_of(needs)
    is_named = len(columns) <= _MOST_NAMED_COLUMNS and max(map(len, columns)) <= _MOST_NAMED_ROWS
    drawing = _boxes(run, layered(needs), path) if is_named else _dots(run, needs, path)
    clusters = sorted({task.cluster: task for task in run.tasks.values() if task.cluster}.items())
    legend: list[Content] = (
        [tag(f"li.key.{cluster_colour(task)}", f"Cluster {number}") for number, task in clusters]
        if len(clusters) <= CLUSTER_COLOURS
        else [tag("li", f"{len(clusters):,} clusters, in {CLUSTER_COLOURS} colours")]
    )
    return section(
        "graph",
        "Graph",
        "Tasks of one colour form a T-cluster, and prefer the same worker. Click a task to find it in the timeline.",
        drawing,
        tag("ul.legend", legend, tag("li.path-key", "Critical path") if path else None),
    )


def _boxes(run: Analysis, layout: Layout, path: list[str]) -> Markup:
    def corner(place: Point) -> Point:
        return _MARGIN + place[0] * _COLUMN, _MARGIN + place[1] * _ROW

    def edge(producer: str, task: str) -> str:
        stops = [corner(place) for place in (layout.places[producer], *layout.routes[producer, task])]
        steps = [f"M{stops[0][0]:.0f} {stops[0][1] + _BOX_HEIGHT / 2:.0f}"]
        for (x, y), (next_x, next_y) in pairwise([*stops, corner(layout.places[task])]):
            middle, y, next_y = (x + _BOX_WIDTH + next_x) / 2, y + _BOX_HEIGHT / 2, next_y + _BOX_HEIGHT / 2
            steps.append(f"h{_BOX_WIDTH}C{middle:.0f} {y:.0f} {middle:.0f} {next_y:.0f} {next_x:.0f} {next_y:.0f}")
        return "".join(steps)

    def box(task: TaskView) -> Markup:
        x, y = corner(layout.places[task.name])
        took = _MARKS.get(task.state) or (duration(_seconds(run, task)) if task.has_run else task.state.lower())
        took = "fused" if task.report.fused_into and task.state == "Succeeded" else took
        return tag(
            f"g.{_classes(task, task.name in path)}",
            tag("rect.backing", width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=7),
            tag("rect.box", width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=7),
            tag(
                "svg",  # clips a name of wide letters
                tag("text.name", _label(task.name), x=10, y=19),
                tag("text.detail", task.kind, x=10, y=36),
                width=_BOX_WIDTH - 4,
                height=_BOX_HEIGHT,
            ),
            tag("text.detail.took", took, x=_BOX_WIDTH - 10, y=36),
            transform=f"translate({x:.0f} {y:.0f})",
            data_task=task.name,
            data_tip=_tip(run, task),
            tabindex=0,
            role="button",
        )

    places = [*layout.places.values(), *(place for route in layout.routes.values() for place in route)]
    right, bottom = corner((max(x for x, _ in places), max(y for _, y in places)))
    width, height = right + _BOX_WIDTH + _MARGIN, bottom + _BOX_HEIGHT + _MARGIN
    fits = width * _LEAST_SCALE <= _PAGE_WIDTH
    drawing = tag(
        "svg.graph" + ".fitted" * fits,
        _edges({pair: edge(*pair) for pair in layout.routes}, path),
        map(box, run.tasks.values()),
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=width if fits else width * _LEAST_SCALE,
    )
    return joined([tag("div.scroll", drawing), None if fits else tag("p.note", "Scroll sideways for the rest.")])


def _dots(run: Analysis, needs: Needs, path: list[str]) -> Markup:
    clusters = {name: task.cluster for name, task in run.tasks.items()}
    layout, on_path = packed(needs, clusters, _PAGE_WIDTH // _DOT_PITCH, _MOST_DOT_ROWS), set(path)
    columns, rows = (1 + max(place[axis] for place in layout.places.values()) for axis in (0, 1))
    pitch = min(_COLUMN / 2, _PAGE_WIDTH / columns)
    centres = {
        name: (round((x + 0.5) * pitch), round((y + 0.5) * _DOT_PITCH)) for name, (x, y) in layout.places.items()
    }
    drawn = layout.routes if len(layout.routes) <= _MOST_EDGES else layout.routes.keys() & set(pairwise(path))
    lines = {(a, b): "M{} {}L{} {}".format(*centres[a], *centres[b]) for a, b in drawn}
    dots = (
        tag(
            f"circle.{_classes(task, name in on_path)}",
            cx=centres[name][0],
            cy=centres[name][1],
            r=_DOT / 2,
            data_task=name,
            data_tip=_tip(run, task),
        )
        for name, task in run.tasks.items()
    )
    width, height = round(columns * pitch), round(rows * _DOT_PITCH)
    return tag("svg.graph.fitted.dots", _edges(lines, path), dots, viewBox=f"0 0 {width} {height}", width=width)


def _edges(lines: dict[tuple[str, str], str], path: list[str]) -> Iterator[Markup]:
    critical = set(pairwise(path))
    yield tag("path.edge", d="".join(line for pair, line in lines.items() if pair not in critical))
    yield tag("path.edge.critical", d="".join(line for pair, line in lines.items() if pair in critical))


def _label(name: str) -> str:
    """Only the browser knows the font, so the width of a letter is a guess."""
    name = visible(name)
    widths = (1.9 if east_asian_width(each) == "W" else 1.25 if each.isupper() else 1 for each in name)
    return shortened(name, round(_NAME_LENGTH / fmean(widths)))


def _classes(task: TaskView, is_critical: bool) -> str:
    return f"node.{cluster_colour(task)}.{state_class(task.state)}" + ".critical" * is_critical


def _seconds(run: Analysis, task: TaskView) -> float:
    """A stream's tasks are open from its start to its end, so only their work tells them apart."""
    return task.report.task_seconds if run.is_stream else task.report.makespan_seconds


def _tip(run: Analysis, task: TaskView) -> str:
    report = task.report
    about = [task.kind, f"cluster {task.cluster:,}" * bool(task.cluster)]
    counts = [
        counted(report.partitions, "object" if run.is_stream else "partition") * bool(report.partitions),
        f"ran inside {report.fused_into}" * bool(report.fused_into),
        f"{report.reused:,} reused" * bool(report.reused),
        f"{report.retried:,} retried" * bool(report.retried),
        f"{counted(report.rows, 'row')} out" * bool(report.rows),
    ]
    ended = [task.state, duration(_seconds(run, task)) * bool(_seconds(run, task))]
    return "\n".join(filter(None, (", ".join(filter(None, line)) for line in ([task.name], about, ended, counts))))
