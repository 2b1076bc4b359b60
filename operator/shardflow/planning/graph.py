"""A workflow's tasks as a checked graph: every name resolved, no cycle, and each construct given its input."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from shardflow.api.task import DEFAULT_PORT, Input, Task
from shardflow.api.workflow import MOST_TASKS, WorkflowSpec
from shardflow.errors import InputError, suggest
from shardflow.planning.streaming import Level, check_outputs, level_of

MOST_NESTED_CALLS = 10
EXIT_PARAMETERS = ("run_id", "run_phase", "run_message")
_INHERITED = ("retries", "timeout", "resources", "cache")


@dataclass(frozen=True)
class Node:
    name: str
    """The task's name, after those of the tasks that call its workflow."""
    task: Task
    needs: tuple[str, ...]
    """The tasks of its own workflow that must end first."""
    over: tuple[str, ...]
    """The inputs that Map or Reduce splits."""
    ports: tuple[str, ...]
    inner: "Graph | None" = None
    level: Level = "once"

    def port(self, named: str | None) -> str:
        return named or self.ports[0]


@dataclass(frozen=True)
class Graph:
    spec: WorkflowSpec
    steps: dict[str, Node]
    """By the task's own name, in topological order."""
    handlers: dict[str, Node] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """Every task that runs on its own, called workflows' and exit handlers included, by full name."""
        return {node.name: node for node in self._walk()}

    def _walk(self) -> Iterator[Node]:
        for node in (*self.steps.values(), *self.handlers.values()):
            yield node
            if node.inner and not node.task.is_split:
                yield from node.inner._walk()


def all_nodes(nodes: Iterable[Node]) -> list[Node]:
    """The nodes and those of the workflows they call, even under a Map or Reduce."""
    return [each for node in nodes for each in (node, *all_nodes(node.inner.steps.values() if node.inner else ()))]


def build_graph(spec: WorkflowSpec, called: Mapping[str, WorkflowSpec]) -> Graph:
    """Raises InputError, naming the task, unless the workflow can run."""
    builder = _Builder(called)
    steps = builder.steps(spec, spec.tasks, _Caller())
    if spec.stream:
        check_outputs(spec.outputs, {name: node.level for name, node in steps.items()}, spec.stream)
        if all(node.level == "once" for node in steps.values()):
            raise InputError("no task reads the stream: give one an input {stream: object}")
    graph = Graph(spec, steps, builder.steps(spec.model_copy(update={"stream": None}), spec.on_exit, _Caller()))
    if len(graph.nodes) != sum(1 for _ in graph._walk()):
        [(name, _)] = Counter(node.name for node in graph._walk()).most_common(1)
        raise InputError(f"two tasks are named '{name}': rename one")
    return graph


@dataclass(frozen=True)
class _Caller:
    """The `workflow` task, if any, whose workflow is being built."""

    task: Task | None = None
    prefix: str = ""
    stack: tuple[str, ...] = ()
    is_split: bool = False


@dataclass
class _Builder:
    called: Mapping[str, WorkflowSpec]
    count: int = 0

    def steps(self, spec: WorkflowSpec, tasks: Sequence[Task], caller: _Caller) -> dict[str, Node]:
        self.count += len(tasks)
        if self.count > MOST_TASKS:
            raise InputError(f"with the workflows it calls, this one has over {MOST_TASKS} tasks: use Map instead")
        nodes: dict[str, Node] = {}
        for task in _in_order(tasks, caller.prefix):
            try:
                if caller.is_split and (task.timeout or task.retries.limit):
                    raise InputError(
                        "under Map or Reduce, timeout and retries belong on the task that calls this workflow"
                    )
                nodes[task.name] = self._node(spec, _inherit(task, caller.task), nodes, caller)
            except InputError as error:
                raise InputError(f"task '{task.name}': {error}") from None
        if tasks is spec.tasks:
            for name, output in spec.outputs.items():
                if output.task not in nodes:
                    raise InputError(f"output '{name}': unknown task '{output.task}': {suggest(output.task, nodes)}")
                _check_port(nodes[output.task], output.port, f"output '{name}'")
        return nodes

    def _node(self, spec: WorkflowSpec, task: Task, earlier: Mapping[str, Node], caller: _Caller) -> Node:
        if caller.is_split:
            _check_inside_construct(task)
        for name, source in task.inputs.items():
            if name in spec.parameters:
                raise InputError(f"'{name}' is both an input and a parameter: rename one")
            if source.task:
                _check_port(earlier[source.task], source.port, f"input '{name}'")
            if source.input and caller.task and source.input not in caller.task.inputs:
                raise InputError(
                    f"the calling task has no input '{source.input}': {suggest(source.input, caller.task.inputs)}"
                )
        level = level_of(task, (earlier[name].level for name in _needs(task)), spec.stream)
        if level == "object":
            task, caller = task.model_copy(update={"map": None}), replace(caller, is_split=True)
        inner = self._inner(task, caller) if task.workflow else None
        ports = tuple(inner.spec.outputs if inner else task.outputs) or (DEFAULT_PORT,)
        return Node(caller.prefix + task.name, task, _needs(task), _over(task, earlier), ports, inner, level)

    def _inner(self, task: Task, caller: _Caller) -> Graph:
        assert task.workflow
        name, stack = task.workflow.name, (*caller.stack, task.workflow.name)
        if name in caller.stack:
            raise InputError(f"workflows may not call themselves: {' → '.join(stack[stack.index(name) :])}")
        if len(stack) > MOST_NESTED_CALLS:
            raise InputError(f"workflows call each other more than {MOST_NESTED_CALLS} deep: flatten them")
        if name not in self.called:
            raise InputError(f"unknown workflow '{name}': apply it too, with runOnApply: false")
        spec = self.called[name]
        for parameter in task.workflow.parameters.keys() - spec.parameters.keys():
            raise InputError(f"workflow '{name}' has no parameter '{parameter}': {suggest(parameter, spec.parameters)}")
        if spec.stream:
            raise InputError(f"workflow '{name}' is a stream, which only runs on its own")
        if spec.on_exit:
            raise InputError(f"workflow '{name}' has exit handlers, which only a run has: move them to this workflow")
        inside = _Caller(task, f"{caller.prefix}{task.name}/", stack, caller.is_split or task.is_split)
        return Graph(spec, self.steps(spec, spec.tasks, inside))


def _needs(task: Task) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*(source.task for source in task.inputs.values() if source.task), *task.after]))


def _in_order(tasks: Sequence[Task], prefix: str) -> list[Task]:
    """Topological order, and otherwise the manifest's."""
    by_name: dict[str, Task] = {}
    for task in tasks:
        if by_name.setdefault(task.name, task) is not task:
            raise InputError(f"two tasks are named '{prefix}{task.name}': rename one")
    for task in tasks:
        for needed in _needs(task):
            if needed not in by_name:
                raise InputError(f"task '{task.name}': unknown task '{needed}': {suggest(needed, by_name)}")
    sorter = TopologicalSorter({task.name: _needs(task) for task in tasks})
    try:
        sorter.prepare()
    except CycleError as cycle:
        raise InputError(f"tasks form a cycle: {' → '.join(cycle.args[1])}; remove one of these links") from None
    written = {name: index for index, name in enumerate(by_name)}
    ordered: list[Task] = []
    while ready := sorted(sorter.get_ready(), key=written.__getitem__):
        ordered += [by_name[name] for name in ready]
        sorter.done(*ready)
    return ordered


def _inherit(task: Task, caller: Task | None) -> Task:
    """Settings on a `workflow` task are defaults for the tasks it stands for."""
    if caller is None:
        return task
    unset = [
        name
        for name in _INHERITED
        if getattr(task, name) == Task.model_fields[name].get_default(call_default_factory=True)
    ]
    return task.model_copy(update={name: getattr(caller, name) for name in unset} | {"env": caller.env + task.env})


def _check_port(producer: Node, port: str | None, what: str) -> None:
    if port is None and len(producer.ports) > 1:
        raise InputError(
            f"{what}: task '{producer.name}' has several outputs: set port to one of {', '.join(producer.ports)}"
        )
    if port is not None and port not in producer.ports:
        raise InputError(f"{what}: task '{producer.name}' has no output '{port}': {suggest(port, producer.ports)}")


def _check_inside_construct(task: Task) -> None:
    if task.is_split:
        raise InputError("a workflow under Map or Reduce may not contain another Map or Reduce: move this task out")
    if task.container:
        raise InputError(
            "a workflow under Map or Reduce runs inside a worker: put the Map on this container task instead"
        )
    if any(source.dataset or source.file for source in task.inputs.values()):
        raise InputError(
            "a workflow under Map or Reduce gets all its data from its caller: pass this with {input: NAME}"
        )


def _over(task: Task, earlier: Mapping[str, Node]) -> tuple[str, ...]:
    if not task.is_split:
        return ()
    construct = "map" if task.map else "reduce"
    named = [task.map.over] if task.map and task.map.over else task.reduce.over if task.reduce else None
    candidates = named or [name for name, source in task.inputs.items() if _may_be_keyed(source, earlier)]
    candidates = candidates or list(task.inputs)
    for name in candidates:
        if name not in task.inputs:
            raise InputError(f"{construct}.over: unknown input '{name}': {suggest(name, task.inputs)}")
    if not candidates:
        raise InputError(f"{construct} needs an input to split: add one under inputs")
    if not named and len(candidates) > 1:
        raise InputError(f"set {construct}.over to the input to split: one of {', '.join(candidates)}")
    source = task.inputs[candidates[0]]
    if task.map and source.task and not _may_be_keyed(source, earlier) and not _makes_files(earlier[source.task].task):
        raise InputError(f"map needs a collection, but task '{source.task}' makes a plain table: give that task `keys`")
    return tuple(dict.fromkeys(candidates))


def _may_be_keyed(source: Input, earlier: Mapping[str, Node]) -> bool:
    if source.task and earlier[source.task].level == "object":
        return True
    producer = earlier[source.task].task if source.task else None
    return not source.file if producer is None else bool(producer.is_split or producer.keys or producer.workflow)


def _makes_files(task: Task) -> bool:
    return "file" in task.outputs.values() or (not task.outputs and task.sql is None)
