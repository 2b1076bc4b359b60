import pytest

from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import InputError
from shardflow.planning.graph import build_graph


def spec(*tasks, **fields):
    bodies = [task if "workflow" in task else {"sql": "SELECT 1", **task} for task in tasks]
    return WorkflowSpec.model_validate({"tasks": bodies, **fields})


def uses(task, **more):
    return {"inputs": {"t": {"task": task, **more}}}


DATA = {"inputs": {"t": {"dataset": "d"}}}
CALLED = {
    "mapping": spec({"name": "m", "inputs": {"t": {"input": "t"}}, "map": {}}),
    "loop": spec({"name": "again", "workflow": {"name": "loop"}}),
}


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([{"name": "a", **uses("b")}, {"name": "b", "after": ["a"]}], "tasks form a cycle: a → b → a"),
        ([{"name": "load"}, {"name": "b", **uses("laod")}], "task 'b': unknown task 'laod': did you mean 'load'?"),
        ([{"name": "a"}, {"name": "a"}], "two tasks are named 'a'"),
        ([{"name": "a"}, {"name": "b", **uses("a", port="x")}], "task 'a' has no output 'x'"),
        ([{"name": "a", **DATA, "map": {"over": "tt"}}], "map.over: unknown input 'tt': did you mean 't'?"),
        ([{"name": "a", "inputs": {"x": {"dataset": "d"}, "y": {"dataset": "d"}}, "map": {}}], "set map.over"),
        ([{"name": "a"}, {"name": "b", **uses("a"), "map": {}}], "give that task `keys`"),
        ([{"name": "a", **DATA, "map": {}, "workflow": {"name": "mapping"}}], "may not contain another Map or Reduce"),
        ([{"name": "a", "workflow": {"name": "mapping"}}], "the calling task has no input 't'"),
        ([{"name": "a", "workflow": {"name": "loop"}}], "may not call themselves: loop → loop"),
        ([{"name": "a", "workflow": {"name": "absent"}}], "unknown workflow 'absent'"),
    ],
)
def test_mistakes_are_named(tasks, message):
    with pytest.raises(InputError) as raised:
        build_graph(spec(*tasks), CALLED)
    assert message in str(raised.value)


def test_called_workflows_contribute_their_tasks_and_inherit_settings():
    graph = build_graph(spec({"name": "call", **DATA, "retries": 2, "workflow": {"name": "mapping"}}), CALLED)
    assert {name: node.task.retries.limit for name, node in graph.nodes.items()} == {"call": 2, "call/m": 2}


def test_calls_that_multiply_are_refused():
    called = {
        f"w{n}": spec(*({"name": str(m), "workflow": {"name": f"w{n + 1}"}} for m in range(30))) for n in range(8)
    }
    with pytest.raises(InputError, match="over 20000 tasks"):
        build_graph(called["w0"], called | {"w8": spec({"name": "leaf"})})
