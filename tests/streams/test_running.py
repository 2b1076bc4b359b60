import shutil
import subprocess
import sys

import numpy as np
import pytest
from tests.project import EXAMPLES, python, workflow
from tests.streams.support import BOTH, OBJECT, READ, TOTAL, frames, step, stream

import shardflow
from shardflow.errors import InputError
from shardflow.workspace import checking
from shardflow.workspace.laptop import Laptop


def test_flame_finds_the_curvature_of_a_circle(project):
    folder = shutil.copytree(EXAMPLES / "flame", project.folder / "flame", ignore=shutil.ignore_patterns("generated"))
    subprocess.run([sys.executable, folder / "generate.py", "--shots=2", "--frames=4"], check=True)
    assert [task["kind"] for task in project.json("plan", folder)[0]["tasks"]][3:] == [
        "each object: python",
        "each burst: reduce by shot: sql",
    ]
    [run] = project.json("run", folder)
    circles = project.rows("flame-frames", where="shot = 0")
    assert [row["median"] for row in circles] == pytest.approx([1 / 60] * 4, rel=0.03)
    assert [row["length"] for row in circles] == pytest.approx([2 * np.pi * 60] * 4, rel=0.02)
    round_shot, wrinkled = project.rows("flame-shots")
    assert wrinkled["spread"] > 5 * round_shot["spread"]
    assert run["stream"]["burstsCommitted"] == 2 and run["datasets"]["flame-shots"]["version"] == 1


def test_synthetic_objects_leave_the_slow_site(project):
    ignored = shutil.ignore_patterns("generated")
    folder = shutil.copytree(EXAMPLES / "synthetic-stream", project.folder / "synthetic", ignore=ignored)
    subprocess.run([sys.executable, folder / "generate.py", "--chunks=40", "--side=8"], check=True)
    [run] = project.json("run", folder, "-p", "unit=0.004", "-p", "slowdown=10")
    rows = project.rows("synthetic-extremes")
    assert [row["chunk"] for row in rows] == list(range(40))
    bend = np.diff(np.load(folder / "generated/0/7.npy"), 2, axis=0)
    assert rows[7]["maxima"] == (np.diff(np.sign(np.diff(bend, axis=0)), axis=0) < 0).sum()
    assert run["migrations"] > 0 and run["stream"]["extraTraffic"] > 0 and run["stream"]["controlMessages"] > 0


@pytest.mark.parametrize("migration", [True, False])
def test_half_processed_objects_go_on_elsewhere_without_repeating_a_step(project, migration):
    frames(project, 1, range(16))
    note = f"import os, time; me = os.environ['SHARDFLOW_WORKER']; trail = open('{project.folder}/trail', 'a', 1)\n"
    first = step("first", note + "def run(x): trail.write('step\\n'); return me")
    second = step(
        "second", note + "def run(x): time.sleep(0.2 * (me == 'worker-1')); return {'a': x, 'b': me}", "first"
    )
    report = project.run(stream(first, second, migration=migration), workers=2)
    rows = project.rows()
    assert len(rows) == 16 == (project.folder / "trail").read_text().count("step")
    assert any(row["a"] != row["b"] for row in rows) == (report.migrations > 0) == migration


def test_every_kind_of_body_and_value(any_project):
    project = any_project
    project.file("in/a/1.csv", "v\n1\n2\n")
    project.file("in/b/2.csv", "v\n" + "5\n" * 10_000)
    project.write("gains", [{"k": 1, "gain": 10}], ["k"])
    tasks = [
        {"name": "gain", "inputs": {"g": {"dataset": "gains"}}, "sql": "SELECT gain FROM g"},
        {
            "name": "sum",
            "inputs": {"rows": OBJECT, "gain": {"task": "gain"}},
            "map": {},
            "sql": "SELECT (sum(v) * $gain + $frame)::BIGINT AS s FROM rows",
        },
        {"name": "lines", "inputs": {"f": OBJECT}, "command": ["sh", "-c", 'wc -l <"$INPUT_F" >"$OUTPUT/$KEY_SHOT"']},
        step("array", "import numpy\ndef run(x): return {'a': numpy.ones((2, 2))}"),
        step("spoil", "def run(x: dict): x['a'][:] = 0", "array"),
        step("maybe", "def run(x): return 'ran'", when="$shot = 'a'"),
        {
            "name": "all",
            "inputs": {name: {"task": name} for name in ("sum", "lines", "array", "maybe")} | {"f": OBJECT},
            "after": ["spoil"],
            "python": python("""
                import pandas as pd
                def run(sum, lines, array: dict[str, object], maybe, f: pd.DataFrame, shot, attributes):
                    return {"s": sum["s"][0], "lines": int((lines / shot).read_text()), "ones": array["a"].sum(),
                            "maybe": maybe, "rows": len(f), "name": attributes["name"]}
            """),
        },
    ]
    outputs = {"out": {"task": "all", "dataset": "out"}, "files": {"task": "lines", "dataset": "files"}}
    project.run(stream(*tasks, source={"uri": "in/{shot}/{frame}.csv"}, outputs=outputs), workers=1)
    assert project.tuples() == [
        ("a", 1, 31, 3, 4.0, "ran", 2, "a/1.csv"),
        ("b", 2, 500_002, 10_001, 4.0, None, 10_000, "b/2.csv"),
    ]
    assert [row["path"] for row in project.rows("files")] == ["a/1/a", "b/2/b"]


def test_a_step_may_fill_its_output_folder_or_return_an_iterator(project):
    frames(project, 1, [3])
    fill = step("fill", "def run(x, output): (output / 'copy').write_text(x.read_text())")
    count = step("count", "def run(x): return map(dict, [{'n': int((x / 'copy').read_text())}] * 2)", "fill")
    project.run(stream(fill, count), workers=1)
    assert project.tuples() == [(1, 3, 3)] * 2


def test_failing_objects_are_retried_then_set_aside_and_resume_tries_only_them(project):
    frames(project, 1, range(200))
    source = f"""
        import os, pathlib, time
        def run(x, frame):
            tries = pathlib.Path("{project.folder}/tries")
            with tries.open("a") as file:
                file.write(f"{{frame}} ")
            if not os.path.exists("{project.folder}/mended"):
                if frame == 50 or (frame == 60 and tries.read_text().split().count("60") == 1):
                    raise ValueError("bad frame, " + os.environ["TOKEN"])
                if frame == 70:
                    os._exit(3)
                if frame == 80:
                    time.sleep(60)
                if frame == 90:
                    return {{"n": object()}}
            return {{"n": frame}}
    """
    env = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "hunter2"}}
    read = step("read", source, retries={"limit": 1, "backoff": "10ms"}, timeout="1s", env=env)
    report = project.attempt(secret, stream(read, TOTAL, outputs=BOTH), workers=2)
    assert (report.phase, report.failure.reason, report.stream.set_aside) == ("Failed", "ObjectsSetAside", 4)
    problems = {problem.subject: problem.message for problem in report.stream.problems}
    assert problems["1/50.txt"] == "ValueError: bad frame, ***"
    assert "code 3" in problems["1/70.txt"] and "timeout" in problems["1/80.txt"] and "store" in problems["1/90.txt"]
    assert [row["n"] for row in project.rows()] == [n for n in range(200) if n not in (50, 70, 80, 90)]
    logs = project.cli("logs", "flow")
    assert "set aside 1/70.txt" in logs and "bad frame" in logs and "hunter2" not in logs and "steps.py" not in logs

    project.file("mended", "")
    project.file("tries", "")
    project.cli("resume", "flow")
    assert sorted((project.folder / "tries").read_text().split()) == ["50", "70", "80", "90"]
    assert [row["n"] for row in project.rows()] == list(range(200))
    assert project.tuples("totals") == [(1, sum(range(200)))]


def test_a_new_run_replaces_its_bursts_and_keeps_the_others(project):
    frames(project, 1, [1, 2])
    frames(project, 2, [3, 4])
    project.run(stream(READ), workers=1)
    shutil.rmtree(project.folder / "in/1")
    (project.folder / "in/2/4.txt").unlink()
    project.run(stream(READ), workers=1)
    assert project.tuples() == [(1, 1, 1), (1, 2, 2), (2, 3, 3)]


def test_without_bursts_all_files_are_one_and_globs_add_the_path(project):
    frames(project, "007", [1, 2])
    frames(project, 8, [1])
    report = project.run(stream(READ, source={"uri": "in/{shot}/*.txt"}, burst=False), workers=1)
    assert project.tuples() == [("007", "007/1.txt", 1), ("007", "007/2.txt", 2), ("8", "8/1.txt", 1)]
    assert report.datasets["out"].version == 0


def test_a_failing_reduce_costs_only_its_burst(project):
    frames(project, 1, [0])
    frames(project, 2, [2])
    total = TOTAL | {"python": python("def run(frames): return {'inverse': 1 / frames['n'].sum()}"), "retries": 0}
    failure = project.fail(stream(READ, total), workers=1)
    assert failure.reason == "BurstsFailed" and "burst shot=1" in failure.message
    assert project.tuples() == [(2, 0.5)]


def test_a_step_that_can_run_for_no_object_ends_even_a_watched_stream(project):
    frames(project, 1, [1])
    failure = project.fail(stream(step("read", "def run(x, fram): pass"), watch=True), workers=1)
    assert "did you mean 'frame'" in failure.message


def test_a_producer_sends_closes_and_ends(any_project):
    project = any_project
    source = """
        import numpy
        def run(x, attributes):
            rank = len(attributes["layout"]["shape"])
            return {"n": int(numpy.load(x).sum()), "at": attributes["position"][1], "rank": rank}
    """
    sent = stream(step("read", source), TOTAL, source={"producer": {"keys": ["shot", "frame"]}}, outputs=BOTH)
    with Laptop(project.store) as laptop:
        laptop.apply(laptop.load([project.manifest(sent)]), [])
    with shardflow.Producer("flow", store=project.store) as producer:
        for frame, side in ((0, 1), (1, 100), (0, 2), (2, 3)):
            producer.send(np.ones((side, side)), shot=7, frame=frame, attributes={"position": np.array([0, frame])})
        producer.discard(frame=2)
        with pytest.raises(InputError, match="give the keys shot, frame"):
            producer.send(b"", shot=7)
        with pytest.raises(InputError, match="letters"):
            producer.send(b"", shot="../x", frame=1)
        producer.end()
    project.run(sent, workers=1)
    assert project.tuples() == [(7, 0, 4, 0, 2), (7, 1, 10_000, 1, 2)]
    assert project.tuples("totals") == [(7, 10_004)]


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (workflow(READ), "spec.stream"),
        (stream({"name": "q", "sql": "SELECT 1"}), "does not depend on the stream"),
        (stream(READ, TOTAL | {"reduce": {"by": ["n"]}}), "add shot to reduce.by"),
        (stream(READ | {"reduce": {"by": ["shot"]}}), "cannot read the object"),
        (stream(READ, burst={"by": ["shoot"]}), "did you mean 'shot'"),
        (stream(READ, source={"uri": "nothing/{shot}.txt"}), "no file matches"),
        (stream(READ, workers={"max": 0}), "workers.max"),
        (stream({"name": "c", "inputs": {"x": OBJECT}, "container": {"image": "x"}}), "use a command"),
    ],
)
def test_mistakes_are_found_before_running(project, resource, message):
    frames(project, 1, [1])
    with pytest.raises(InputError, match=message), Laptop(project.store) as laptop:
        checking.validate(laptop, laptop.load([project.manifest(resource)]), {})
