import numpy as np
import pyarrow as pa
import pytest
from tests.project import python, workflow

from shardflow.execution import fusion
from shardflow.workspace import checking
from shardflow.workspace.laptop import Laptop

ROWS = 6000
N = np.arange(ROWS)
EVENTS = pa.table({"k": N * 7 % 60, "g": N % 11, "f": np.sin(N), "text": [f"w{n % 13} w{n % 5}" for n in N]})
SPLIT = "SELECT k, g, f * $scale AS f, 0.1::DOUBLE AS tenth, unnest(string_split(text, ' ')) AS word FROM t WHERE g > 1"


@pytest.fixture
def events(project, monkeypatch):
    monkeypatch.setattr(fusion, "SMALLEST", 0)
    project.write("events", EVENTS[:4000], ["k"], partition_size="64Ki")
    project.write("events", EVENTS[4000:])
    return project


def chain(*steps, **first_task):
    """Each step is a Map's SQL, or a Reduce's key and SQL."""
    tasks = [
        {"name": f"t{n}", "inputs": {"t": {"task": f"t{n - 1}"} if n else {"dataset": "events"}}}
        | ({"map": {}, "sql": step} if isinstance(step, str) else {"reduce": {"by": step[0]}, "sql": step[1]})
        for n, step in enumerate(steps)
    ]
    return workflow(tasks[0] | first_task, *tasks[1:], parameters={"scale": 3})


@pytest.mark.parametrize(
    "steps",
    [
        [SPLIT, ("word", "SELECT word, count(*) AS n, sum(f) AS f FROM t GROUP BY ALL")],
        [SPLIT, ("word", "SELECT word, list(f) AS all FROM t GROUP BY ALL")],
        [SPLIT, "SELECT k, sum(tenth) AS tenths, sum(f) AS f, last(word) AS word FROM t GROUP BY ALL"],
        [SPLIT, "SELECT k, word, _row AS place FROM t"],
        [SPLIT, "SELECT k, upper(word) AS word, f FROM t WHERE f > $scale / 2", "SELECT k, word || f AS x FROM t"],
        [
            "SELECT k, g, uuid '00000000-0000-0000-0000-00000000000a' AS id FROM t",
            "SELECT k, max(id || 'x') AS id FROM t GROUP BY k",
        ],
        [
            "SELECT k, g, f - lag(f) OVER (PARTITION BY k ORDER BY _row) AS step FROM t",
            ("g", "SELECT g, max(step) AS step FROM t GROUP BY g"),
        ],
        [
            ("g", "SELECT g, a.k, b.f FROM t a JOIN t b USING (g) WHERE a.f > 0.999 AND b.k = 3"),
            ("k", "SELECT k, count(*) AS n, min(f) AS f FROM t GROUP BY k"),
        ],
    ],
)
def test_fused_tasks_give_what_they_give_apart(events, steps):
    fused = events.run(chain(*steps))
    assert [task.fused_into for task in fused.tasks.values()] == [f"t{len(steps) - 1}"] * (len(steps) - 1) + [None]
    assert {task.phase for task in fused.tasks.values()} == {"Succeeded"}
    rows = events.rows()
    assert events.run(chain(*steps, cache=True)).tasks["t0"].fused_into is None
    assert rows and rows == events.rows()


def test_whole_inputs_of_one_name_stay_apart_and_are_never_stale(events):
    flow = chain("SELECT k, label AS first FROM t JOIN d USING (g)", "SELECT DISTINCT k, first || label AS l FROM t, d")
    for n, task in enumerate(flow["spec"]["tasks"]):
        events.write(f"d{n}", pa.table({"g": [1], "label": [str(n)]}), ["g"])
        task.update(inputs=task["inputs"] | {"d": {"dataset": f"d{n}"}}, map={"over": "t"})
    assert events.run(flow).tasks["t0"].fused_into == "t1"
    assert {row["l"] for row in events.rows()} == {"01"}
    events.write("d0", pa.table({"g": [2], "label": ["x"]}))
    events.run(flow)
    assert {row["l"] for row in events.rows()} == {"01", "x1"}


def test_a_long_chain_is_cut_and_a_twice_read_task_runs_once(events):
    """Nested as subqueries, the first of these tasks would run 2**15 times."""
    events.write("events", EVENTS[:50], mode="replace")
    report = events.run(chain(*["SELECT k, g + 1 AS g FROM t a SEMI JOIN t b USING (k, g)"] * 18))
    assert [task.fused_into for task in report.tasks.values()] == [*["t15"] * 15, None, "t17", None]
    assert sorted(row["g"] for row in events.rows()) == sorted(N[:50] % 11 + 18)


def test_a_task_that_a_stream_also_reads_is_stored(events):
    events.file("in/a.txt", "a")
    flow = chain("SELECT k, g FROM t", "SELECT k, count(*) AS n FROM t GROUP BY k")
    inputs = {"file": {"stream": "object"}, "rows": {"task": "t0"}, "counts": {"task": "t1"}}
    each = {"name": "each", "inputs": inputs, "python": python("def run(rows, counts): return len(rows) + len(counts)")}
    report = events.run(workflow(*flow["spec"]["tasks"], each, stream={"source": {"uri": "in/{name}.txt"}}))
    assert (report.tasks["t0"].fused_into, report.tasks["t0"].rows) == (None, ROWS)
    assert events.tuples() == [("a", ROWS + 60)]


def test_fused_partitions_are_reused_with_their_reader(events):
    steps = [SPLIT, "SELECT k, word FROM t"]
    first = events.run(chain(*steps)).tasks["t0"]
    assert (first.partitions > 2, first.reused) == (True, 0)
    assert events.run(chain(*steps)).tasks["t0"].reused == first.partitions
    events.write("events", EVENTS[:1])
    with Laptop(events.store) as laptop:
        manifests = laptop.load([events.manifest(chain(*steps))])
        plan = checking.plan(laptop, manifests, *laptop.requests(manifests, [{}], None, ()))
    assert [task.reused for task in plan.tasks] == [first.partitions - 1] * 2
    assert events.run(chain(*steps)).tasks["t0"].reused == first.partitions - 1
    assert events.run(chain(*steps), scale=4).tasks["t0"].reused == 0


def test_a_failure_names_the_task_at_fault(events):
    bad, good = "SELECT k, text::INT::VARCHAR AS text FROM t", "SELECT k, text FROM t"
    assert events.fail(chain(bad, good)).task == "t0"
    report = events.attempt(chain(good, bad))
    assert (report.failure.task, report.tasks["t0"].phase, report.tasks["t0"].rows) == ("t1", "Succeeded", ROWS)
    assert events.run(chain(good, good + " WHERE true")).tasks["t0"].reused == report.tasks["t0"].partitions


def test_a_published_or_summarising_task_is_stored(events):
    published = chain(SPLIT, "SELECT k, word FROM t")
    published["spec"]["outputs"]["words"] = {"task": "t0", "dataset": "words"}
    assert events.run(published).tasks["t0"].fused_into is None
    assert events.run(chain("SELECT k, max(f) AS f FROM t GROUP BY k", "FROM t")).tasks["t0"].rows == 60


def test_a_failed_run_of_fused_tasks_resumes(events):
    steps = [SPLIT, "SELECT k, CASE WHEN k = $scale THEN error('no') ELSE word END AS word FROM t"]
    assert events.attempt(chain(*steps)).failure.task == "t1"
    events.manifest(chain(SPLIT, "SELECT k, word FROM t"))
    [resumed] = events.json("resume", "flow")
    assert resumed["tasks"]["t0"]["reused"] == resumed["tasks"]["t0"]["partitions"] > 2
    assert len(events.rows()) == 2 * sum(N % 11 > 1)
