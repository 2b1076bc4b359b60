"""A run's steps as a tree. Runs are graphs, so a step hangs under the last step it needs and names the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shardflow.api.runs import RunRequest
from shardflow.planning.graph import build_graph

Needs = Mapping[str, Sequence[str]]

_DEEPEST = 8


@dataclass(frozen=True)
class Branch:
    name: str
    guide: str
    """The lines that lead to it."""
    also_after: Sequence[str]


def needs_of(request: RunRequest) -> Needs:
    """What each step waits for, by the names that a report gives them."""
    if not request.workflow:
        return {}
    graph = build_graph(request.workflow, request.called)
    needs = {f"publish {out.dataset}": [out.task] for out in request.workflow.outputs.values() if out.dataset}
    callers = {
        inner.name: node.name for node in graph.nodes.values() if node.inner for inner in node.inner.steps.values()
    }
    for name, node in graph.nodes.items():
        prefix = name.removesuffix(node.task.name)
        ingests = [f"ingest {source.dataset}" for source in node.task.inputs.values() if source.dataset]
        tasks = [prefix + needed for needed in node.needs] or ([callers[name]] if name in callers else [])
        needs[name] = [*dict.fromkeys(ingests), *tasks]
    return needs


def branches(shown: Sequence[str], needs: Needs) -> Iterator[Branch]:
    """`shown` has each step after those it needs. A step whose needs are not shown, or too deep, starts a new tree."""
    depths: dict[str, int] = {}
    children: dict[str | None, list[str]] = {}
    for name in shown:
        parent = max((n for n in needs.get(name, ()) if n in depths), key=depths.__getitem__, default=None)
        if parent is not None and depths[parent] == _DEEPEST:
            parent = None
        depths[name] = 0 if parent is None else depths[parent] + 1
        children.setdefault(parent, []).append(name)

    def below(parent: str | None, guide: str) -> Iterator[Branch]:
        for name in children.get(parent, ()):
            fork, onward = (
                ("", "") if parent is None else ("└ ", "  ") if name == children[parent][-1] else ("├ ", "│ ")
            )
            yield Branch(name, guide + fork, [needed for needed in needs.get(name, ()) if needed != parent])
            yield from below(name, guide + onward)

    return below(None, "")
