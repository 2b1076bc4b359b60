import os
import select
import signal
import sys
import textwrap
from pathlib import Path

from tests.project import python, workflow

from shardflow.execution import spawner
from shardflow.execution.head_start import glance_at
from shardflow.execution.machine import threads_per_job
from shardflow.execution.spawner import spawner_for


def after(*sources):
    """Tasks that run one after the other."""
    tasks = [{"name": f"t{n}", "python": python(source)} for n, source in enumerate(sources)]
    return workflow(tasks[0], *(task | {"after": [f"t{n}"]} for n, task in enumerate(tasks[1:])))


def test_a_variable_that_one_task_sets_does_not_reach_the_next(project):
    sets = "import os\ndef run(): os.environ['MINE'] = '1'; del os.environ['PATH']"
    reads = "import os\ndef run(): return {'mine': 'MINE' in os.environ, 'path': 'PATH' in os.environ}"
    project.run(after(sets, reads), workers=1)
    assert project.rows() == [{"mine": False, "path": True}]


def test_each_task_s_env_holds_for_what_is_read_only_once(project):
    source = """
        import os, time
        import polars as pl

        MOOD = os.environ["MOOD"]

        def run():
            return {"mood": MOOD, "threads": pl.thread_pool_size(), "hour": time.localtime(0).tm_hour}
    """
    project.file("moody.py", textwrap.dedent(source))
    given = {"a": {"POLARS_MAX_THREADS": "3", "TZ": "JST-9"}, "b": {"POLARS_MAX_THREADS": "3", "TZ": "UTC0"}}
    tasks = [
        {"name": name, "python": {"function": "moody:run"}}
        | {"env": [{"name": n, "value": value} for n, value in (variables | {"MOOD": name}).items()]}
        for name, variables in given.items()
    ]
    outputs = {name: {"task": name, "dataset": name} for name in given}
    project.run(workflow(*tasks, outputs=outputs, code={"path": "moody.py"}), workers=1)
    assert project.tuples("a") + project.tuples("b") == [("a", 3, 9), ("b", 3, 0)]


def test_arrow_knows_pandas_once_a_task_imports_it(project):
    source = """
        import sys
        import pyarrow as pa

        def run():
            pa.array([1])
            before = "pandas" in sys.modules
            import pandas as pd
            return {"before": before, "nulls": pa.array(pd.Series([1.0, float("nan")])).null_count}
    """
    project.run(after(source))
    assert project.rows() == [{"before": False, "nulls": 1}]


def test_sandboxes_share_no_random_numbers_and_follow_the_environment(project, monkeypatch):
    source = """
        import os, random
        import numpy as np, polars as pl

        def run():
            drawn = pl.int_range(10**6, eager=True).sample(3).to_list()
            return {"python": random.random(), "numpy": np.random.rand(), "polars": str(drawn),
                    "threads": pl.thread_pool_size(), "mood": os.environ.get("MOOD")}
    """
    rows = []
    for workers in (1, 64):
        project.run(after(source), workers=workers)
        rows += project.rows()
    assert all(rows[0][library] != rows[1][library] for library in ("python", "numpy", "polars"))
    assert [row["threads"] for row in rows] == [len(os.sched_getaffinity(0)), 1]
    monkeypatch.setenv("MOOD", "new")
    project.run(after(source))
    assert project.rows()[0]["mood"] == "new"


def test_a_lost_spawner_is_replaced(project):
    project.run(after("def run(): return 1"), workers=1)
    process = spawner_for(Path(sys.executable), threads_per_job(1), {}).process
    process.send_signal(signal.SIGKILL)
    process.wait()
    project.run(after("def run(): return 2"), workers=1)
    assert project.tuples() == [(2,)]


def test_a_glance_at_a_manifest_starts_the_spawner_that_its_run_uses(project, monkeypatch):
    monkeypatch.setattr(spawner, "_spawners", started := {})
    glance_at([str(project.manifest(workflow({"name": "t", "sql": "SELECT 1"}))), "no such file"])
    assert not started
    flow = after("import os, polars\ndef run(): return {'parent': os.getppid(), 'threads': polars.thread_pool_size()}")
    glance_at([str(project.manifest(flow))])
    [early] = started.values()
    project.run(flow, workers=1)
    assert project.tuples() == [(early.process.pid, threads_per_job(1))]


def test_busy_code_ends_with_a_killed_run(project):
    fifo = project.folder / "alive"
    os.mkfifo(fifo)
    source = f"import re\ndef run():\n held = open({str(fifo)!r}, 'w'); re.match('(a+)+$', 'a' * 32 + 'b')"
    with project.start("run", project.manifest(after(source))) as process, fifo.open() as alive:
        process.kill()
        assert select.select([alive], [], [], 10)[0] and not alive.read()


def test_libraries_that_cannot_be_imported_show_why(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.file("broken/pyarrow.py", "raise OSError('no such symbol')").parent))
    failure = project.fail(after("def run(): return 1"))
    assert failure.reason == "Crashed" and "exited with code 1" in failure.message
    assert "no such symbol" in project.cli("logs", "flow")
