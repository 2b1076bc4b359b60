"""Which tasks could run inside the task that reads them."""

from collections.abc import Mapping

from shardflow.api.task import Task
from shardflow.planning.clusters import consumers_of
from shardflow.planning.graph import Graph, Node


def fusible(nodes: Mapping[str, Node], graph: Graph) -> set[str]:
    """SQL Maps and Reduces whose rows only one other such task splits, and which it alone waits for.

    `nodes` are the part of `graph` that runs together: in a stream, the rest reads their results later.
    """
    kept = {output.task for output in graph.spec.outputs.values()}
    kept.update(needed for name, node in graph.steps.items() if name not in nodes for needed in node.needs)
    readers = consumers_of({name: node.needs for name, node in nodes.items()})
    return {
        name
        for name, node in nodes.items()
        if name not in kept
        and _is_plain_sql(node.task)
        and not (node.task.keys or node.task.outputs or node.task.cache is not None)
        and len(readers[name]) == 1
        and _only_splits(nodes[readers[name][0]], name)
    }


def _is_plain_sql(task: Task) -> bool:
    """Limits that are set for one task must not come to cover two."""
    return task.sql is not None and task.is_split and not (task.timeout or task.resources or task.parallelism)


def _only_splits(reader: Node, name: str) -> bool:
    ports = [port for port, source in reader.task.inputs.items() if source.task == name]
    is_alone = set(reader.needs) == {name} and len(ports) == 1 and ports[0] in reader.over
    return is_alone and _is_plain_sql(reader.task) and not reader.task.when
