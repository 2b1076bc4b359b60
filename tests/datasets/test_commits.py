"""Racing writers and killed writers lose nothing and repeat nothing."""

import itertools
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.project import workflow

from shardflow.workspace import data
from shardflow.workspace.laptop import Laptop

# Forks once per line of its input, and kills the fork just before or after that line's write to the store.
KILLER = """
import os, signal, sys
import duckdb
from shardflow.cli.main import main
from shardflow.datasets import table
from shardflow.store.objects import Store
import shardflow.cli.progress, shardflow.sql.queries, shardflow.workspace.data, shardflow.workspace.laptop

def fatal(write):
    def wrapped(*arguments, **options):
        countdown()
        result = write(*arguments, **options)
        countdown()
        return result
    return wrapped

def countdown():
    if next(steps) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

for owner, name in [(Store, "put"), (Store, "create"), (Store, "copy"), (table, "commit"), (table, "_widen")]:
    setattr(owner, name, fatal(getattr(owner, name)))
for line in sys.stdin:
    if not (child := os.fork()):
        steps = iter(range(int(line), -1000, -1))
        os.dup2(2, 1)
        main()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def killed_at_each_step(project, *arguments):
    """Runs the command again and again, killed one step later each time, until it gets through."""
    environment = os.environ | {"SHARDFLOW_STORE": project.store}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLER, *arguments], env=environment, **pipes) as killer:
        for step in itertools.count():
            print(step, file=killer.stdin, flush=True)
            code = int(killer.stdout.readline())
            assert code in (0, -signal.SIGKILL)
            yield step
            if code == 0:
                assert step > 5
                return


def test_racing_writers_and_a_compactor(any_project):
    def write(writer):
        for n in range(8):
            any_project.write("d", [{"k": k, "writer": writer, "n": n} for k in range(3)], ["k"])
            if writer == 0:
                data.compact_dataset(Laptop(any_project.store), "d")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    rows = any_project.tuples("d")
    for k, writer in itertools.product(range(3), range(4)):
        assert [n for *owner, n in rows if owner == [k, writer]] == list(range(8))


def test_racing_processes_put_the_same_file_once(any_project):
    file = any_project.file("a.csv", "k\n1\n")
    processes = [any_project.start("put", "d", file, "--keys", "k") for _ in range(3)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    assert any_project.tuples("d") == [(1,)]


def test_a_put_killed_at_any_step_happens_once_or_not_at_all(any_project):
    any_project.write("d", [{"k": 0}], ["k"], partition_size=1)
    file = any_project.folder / "more.csv"
    expected = [0]
    for step in killed_at_each_step(any_project, "put", "d", any_project.file("more.csv", "k,c\n1,x\n2,x\n")):
        assert [row["k"] for row in any_project.rows("d")] in (expected, sorted([*expected, 1, 2]))
        data.put(Laptop(any_project.store), data.Put("d"), [file])
        expected = sorted([*expected, 1, 2])
        assert [row["k"] for row in any_project.rows("d")] == expected
        file.write_text(f"k,c{step}\n1,x\n2,x\n")
    before = any_project.rows("d")
    any_project.cli("gc", "--keep", "1", "--grace", "0s")
    assert any_project.rows("d") == before


def test_a_run_killed_at_any_step_publishes_every_output_once_or_none(any_project):
    outputs = {name: {"task": "t", "dataset": name, "mode": "append"} for name in ("first", "second")}
    flow = workflow({"name": "t", "sql": "SELECT 1 AS n"}, outputs=outputs)
    any_project.run(flow)
    count, landed = 1, set()
    for _ in killed_at_each_step(any_project, "run", any_project.folder / "manifest.yaml"):
        any_project.run(flow)  # the next run finishes what the killed one had decided
        first, second = len(any_project.rows("first")), len(any_project.rows("second"))
        assert first == second
        landed.add(first - count - 1)
        count = first
    assert landed == {0, 1}


@pytest.mark.parametrize("grace", ["0s", "1h"])
def test_gc_keeps_the_kept_versions_whole(project, grace):
    for n in range(5):
        project.write("d", [{"k": n}], ["k"], mode="replace")
    in_flight = project.file(f"store/datasets/d/part-00000005-{'0' * 16}-{'f' * 16}-1-{'0' * 32}.parquet", "")
    assert project.cli("gc", "--keep", "2", "--grace", grace).startswith(f"freed {3 + (grace == '0s')} files")
    assert [project.tuples("d", version=version) for version in (3, 4)] == [[(3,)], [(4,)]]
    assert in_flight.exists() == (grace == "1h")
