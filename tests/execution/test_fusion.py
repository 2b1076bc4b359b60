import numpy as np
import pyarrow as pa
import pytest
from tests.project import workflow

from shardflow.execution import fusion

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


def test_fused_partitions_are_reused_with_their_reader(events):
    steps = [SPLIT, "SELECT k, word FROM t"]
    first = events.run(chain(*steps)).tasks["t0"]
    assert (first.partitions > 2, first.reused) == (True, 0)
    assert events.run(chain(*steps)).tasks["t0"].reused == first.partitions
    events.write("events", EVENTS[:1])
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
