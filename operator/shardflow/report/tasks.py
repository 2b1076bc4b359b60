"""A run's tasks as one flat graph, with called workflows opened up and each task's T-cluster."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shardflow.api.runs import ENDED, RunReport, RunRequest, TaskReport
from shardflow.errors import InputError
from shardflow.planning.clusters import t_cluster
from shardflow.planning.graph import Node, build_graph

_BODIES = {"sql": "SQL", "python": "Python", "command": "command", "container": "container", "workflow": "workflow"}


@dataclass(frozen=True)
class TaskView:
    name: str
    report: TaskReport
    state: str
    needs: tuple[str, ...] = ()
    cluster: int = 0
    """From 1, or 0 for a task that the stored workflow does not explain."""
    kind: str = ""
    is_handler: bool = False

    @property
    def has_run(self) -> bool:
        return self.state not in ("Pending", "Not run")


def task_views(report: RunReport, request: RunRequest | None) -> dict[str, TaskView]:
    """In topological order. Tasks injected into a stream, or of a graph that is not valid, come last, unconnected."""
    views: dict[str, TaskView] = {}
    try:
        graph = build_graph(request.workflow, request.called) if request and request.workflow else None
    except InputError:
        graph = None
    if graph:
        flattener = _Flattener(report)
        views = {view.name: view for view in flattener.views(graph.steps, (), False)}
        views |= {view.name: view for view in flattener.views(graph.handlers, _last_of(graph.steps), True)}
    return views | {
        name: TaskView(name, task, _state(task, report)) for name, task in report.tasks.items() if name not in views
    }


@dataclass
class _Flattener:
    report: RunReport
    clusters_taken: int = 0

    def views(self, nodes: Mapping[str, Node], before: tuple[str, ...], is_handler: bool) -> Iterator[TaskView]:
        """A calling task stands after the tasks it calls, and they after what it needs."""
        clusters, taken = t_cluster({name: node.needs for name, node in nodes.items()}), self.clusters_taken
        self.clusters_taken += max(clusters.values(), default=0)
        for name, node in nodes.items():
            needs = tuple(nodes[needed].name for needed in node.needs) or before
            if node.inner and not node.task.is_split and node.level != "object":
                yield from self.views(node.inner.steps, needs, is_handler)
                needs = _last_of(node.inner.steps)
            report = self.report.tasks.get(node.name) or TaskReport()
            kind = "exit handler" if is_handler else _kind(node)
            yield TaskView(
                node.name, report, _state(report, self.report), needs, taken + clusters[name], kind, is_handler
            )


def _state(task: TaskReport, run: RunReport) -> str:
    """A run that lost its driver ended without saying what became of its tasks."""
    if run.phase not in ENDED:
        return task.phase
    if task.phase == "Pending" or (task.phase == "Cancelled" and not task.makespan_seconds):
        return "Not run"
    return "Cancelled" if task.phase == "Running" else task.phase


def _last_of(nodes: Mapping[str, Node]) -> tuple[str, ...]:
    needed = {name for node in nodes.values() for name in node.needs}
    return tuple(node.name for name, node in nodes.items() if name not in needed)


def _kind(node: Node) -> str:
    task = node.task
    body = next(label for field, label in _BODIES.items() if getattr(task, field) is not None)
    construct = "per object" if node.level == "object" else "Map" if task.map else "Reduce" if task.reduce else ""
    return f"{body} {construct}".strip()
