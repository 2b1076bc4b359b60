"""A run recomputes exactly what its changes affect."""

import pytest
from tests.project import dataset, python, workflow

from shardflow.workspace.laptop import Laptop

SOURCE = dataset("rows", ["k"], partitionSize=1, source={"uri": "in/{k}.csv"})
ROWS = {"t": {"dataset": "rows"}}


@pytest.fixture
def project(project):
    for k in range(5):
        project.file(f"in/{k}.csv", "x\n" + "".join(f"{k * n}\n" for n in range(5000)))
    project.file("scale.csv", "factor\n2\n")
    project.file("src/steps.py", "def run(t, a): return t['x'].sum() + a")
    return project


def flow(first="sum(x) + $a", **spec):
    scaled = "SELECT k, v * factor AS v FROM t, s"
    return workflow(
        {"name": "first", "inputs": ROWS, "map": {}, "sql": f"SELECT k, {first} AS v FROM t GROUP BY k"},
        {"name": "other", "inputs": ROWS, "map": {}, "sql": "SELECT k, x + $b AS x FROM t"},
        {"name": "cached", "inputs": ROWS, "map": {}, "cache": True, "python": {"function": "steps:run"}},
        {"name": "python", "inputs": ROWS, "map": {}, "python": python("def run(t): return len(t)")},
        {"name": "scaled", "inputs": {"t": {"task": "first"}, "s": {"file": "scale.csv"}}, "map": {}, "sql": scaled},
        parameters={"a": 0, "b": 0},
        code="src",
        **spec,
    )


def recomputed(project, *resources, **parameters):
    tasks = project.run(SOURCE, *resources, **parameters).tasks
    assert tasks.pop("python").reused == 0
    return {name: task.partitions - task.reused for name, task in tasks.items() if task.partitions > task.reused}


def test_each_change_invalidates_exactly_what_depends_on_it(project, monkeypatch):
    everything = dict.fromkeys(("first", "other", "cached", "scaled"), 5)
    assert recomputed(project, flow()) == everything
    assert recomputed(project, flow()) == {}
    assert [task["reused"] for task in project.json("plan", "manifest.yaml")[0]["tasks"]] == [5, 5, 5, 0, 5]
    project.file("in/3.csv", "x\n1\n")
    assert recomputed(project, flow()) == dict.fromkeys(everything, 1)
    assert project.tuples()[2:4] == [(2, 2 * 2 * sum(range(5000))), (3, 2)]
    assert recomputed(project, flow(), b=1) == {"other": 5}
    assert recomputed(project, flow(), a=1) == {"first": 5, "cached": 5, "scaled": 5}
    project.file("scale.csv", "factor\n3\n")
    assert recomputed(project, flow(), a=1) == {"scaled": 5}
    project.file("src/steps.py", "def run(t, a): return a")
    assert recomputed(project, flow("max(x)"), a=1) == {"first": 5, "cached": 5, "scaled": 5}
    monkeypatch.setattr(Laptop, "image", "another image")
    assert recomputed(project, flow("max(x)"), a=1) == everything


@pytest.mark.parametrize("expression", ["random()", "epoch(now())", "(SELECT count(*) FROM read_csv('{}/scale.csv'))"])
def test_sql_that_may_not_repeat_is_never_reused(project, expression):
    sql = f"SELECT k, max(x) + {expression.format(project.folder)} AS v FROM t GROUP BY k"
    body = workflow({"name": "t", "inputs": ROWS, "map": {}, "sql": sql, "cache": True})
    assert [project.run(SOURCE, body).tasks["t"].reused for _ in range(2)] == [0, 0]


def test_a_missing_cached_file_is_a_miss(project):
    body = workflow({"name": "t", "inputs": ROWS, "map": {}, "sql": "SELECT k, x + 1 AS x FROM t"})
    project.run(SOURCE, body)
    rows = project.tuples()
    next((project.folder / "store/results").rglob("*.parquet")).unlink()
    assert project.run(SOURCE, body).tasks["t"].reused == 4
    assert project.tuples() == rows


def test_where_skips_files_and_filters_rows(project):
    inputs = {"t": {"dataset": "rows", "where": "k IN (1, $k) AND x < 3"}}
    body = {"name": "t", "inputs": inputs, "map": {}, "python": python("def run(t): return {'xs': t['x'].to_list()}")}
    assert project.run(SOURCE, workflow(body, parameters={"k": 2})).tasks["t"].partitions == 2
    assert project.tuples() == [(1, [0, 1, 2]), (2, [0, 2])]


def test_a_skipped_input_is_not_an_empty_one(project):
    look = {"inputs": {"t": {"task": "maybe"}}, "cache": True, "python": python("def run(t): return t is None")}
    body = workflow(
        {"name": "maybe", "when": "$go", "sql": "SELECT 1 LIMIT 0"}, {"name": "look", **look}, parameters={"go": True}
    )
    for go in (True, False):
        project.run(body, go=go)
        assert project.tuples() == [(not go,)]


def test_a_result_cut_under_one_partition_key_is_not_reused_under_another(project):
    def sharded(*partition_key):
        return dataset("e", ["a", "b"], partitionKey=list(partition_key), partitionSize="4Ki")

    expand = workflow({"name": "t", "inputs": {"t": {"dataset": "e"}}, "map": {}, "sql": "FROM t, range(40)"})
    for definition in (sharded("a"), sharded("a", "b")):
        project.run(definition)
        project.write("e", [{"a": n % 8, "b": n % 5} for n in range(40)], mode="replace")
        assert project.run(expand).tasks["t"].reused == 0


def test_a_plan_computes_nothing(project):
    touch = {"name": "touch", "command": ["touch", str(project.folder / "touched")]}
    project.manifest(workflow(touch, {"name": "query", "sql": "SELECT 1 AS one"}))
    for _ in range(2):
        assert [task["reused"] for task in project.json("plan", "manifest.yaml")[0]["tasks"]] == [0, 0]
    assert not (project.folder / "touched").exists()
