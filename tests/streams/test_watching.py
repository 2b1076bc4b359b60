import signal
import time

import psutil
import yaml
from tests.project import workflow
from tests.streams.support import BOTH, READ, TOTAL, frames, reported, rows_become, running, step, stream
from tests.support import wait_until

import shardflow
from shardflow.api.stream import StreamSource
from shardflow.store.objects import Store
from shardflow.streams.sources import Files


def test_bursts_late_files_deadlines_and_injection(project):
    source = f"""
        import os, time
        def run(x):
            while x.stem == "99" and not os.path.exists("{project.folder}/go"):
                time.sleep(0.05)
            return {{"n": int(x.read_text())}}
    """
    burst = {"by": ["shot"], "closeAfter": "300ms", "deadline": "1s"}
    with running(
        project,
        stream(step("read", source, retries=0), TOTAL, watch=True, burst=burst, outputs=BOTH, workers={"min": 2}),
    ) as process:
        reported(project, lambda stream: True)
        frames(project, 1, [1, 2])
        frames(project, 2, [99])
        rows_become(project, [(1, 3)], "totals")
        reported(project, lambda stream: stream.missed_deadlines > sum(each.missed_deadline for each in stream.bursts))
        project.file("go", "")
        assert not [each for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]

        frames(project, 1, [3])
        project.file("in/1/1.txt", "10")
        project.file("in/1/4.txt", "not a number")
        project.file("in/x/1.txt", "1")
        rows_become(project, [(1, 15), (2, 99)], "totals")
        assert project.tuples() == [(1, 1, 10), (1, 2, 2), (1, 3, 3), (2, 99, 99)]
        found = reported(project, lambda stream: stream.set_aside == 2 and not stream.bursts_open)
        assert {burst.burst: burst.missed_deadline for burst in found.bursts}["shot=2"] and found.missed_deadlines
        assert "1/4.txt failed in task 'read': ValueError" in project.cli("status", "flow")

        project.file("in/1/4.txt", "4")
        outputs = {"out": {"task": "square", "dataset": "squares"}}
        analysis = workflow(
            step("square", "def run(x: dict): return x['n'] ** 2", "read"), name="look", outputs=outputs
        )
        path = project.file("look.yaml", yaml.safe_dump(analysis))
        assert "did you mean 'shot'" in project.cli("inject", "flow", path, "--only", "shoot=1", code=2)
        project.cli("inject", "flow", path, "--only", "shot=1")
        frames(project, 1, [5])
        rows_become(project, [(1, 1, 100), (1, 2, 4), (1, 3, 9), (1, 4, 16), (1, 5, 25)], "squares")
        rows_become(project, [(1, 24), (2, 99)], "totals")

        divide = step("square", "def run(x: dict): return 60 // (x['n'] - 2)", "read", retries=0)
        project.file("look.yaml", yaml.safe_dump(workflow(divide, name="look", outputs=outputs)))
        assert "injected look@2" in project.cli("inject", "flow", path, "--only", "shot=1")
        rows_become(project, [(1, 1, 7), (1, 3, 60), (1, 4, 30), (1, 5, 20)], "squares")
        found = reported(project, lambda stream: stream.bursts[-1].burst == "look@2/shot=1")
        assert [problem.subject for problem in found.problems] == ["x/1.txt", "look@2/1/2.txt"]
        assert (found.set_aside, found.bursts[-1].objects) == (1, 4)
        project.cli("inject", "flow", "--remove", "look")
        found = reported(project, lambda stream: stream.injected == {"look": "Removed", "look@2": "Removed"})
        assert [problem.subject for problem in found.problems] == ["x/1.txt"]

        project.cli("cancel", "flow")
        assert process.wait(30) == 1
    assert "no running stream" in project.cli("inject", "flow", path, code=2)


def test_a_bucket_without_bursts_commits_as_it_goes(project, minio, monkeypatch):
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    bucket = Store(f"s3://test/{project.folder.name}")
    with running(project, stream(READ, source={"uri": bucket.uri("{frame}.txt"), "watch": True}, burst=False)):
        bucket.put("1.txt", b"1")
        rows_become(project, [(1, 1)])
        bucket.put("2.txt", b" " * 100_000 + b"2")
        rows_become(project, [(1, 1), (2, 2)])


def test_a_producer_closes_a_burst_early_and_ends_the_run(project):
    source, burst = {"producer": {"keys": ["shot", "frame"]}}, {"by": ["shot"], "closeAfter": "1h"}
    with running(project, stream(READ, source=source, burst=burst)) as process:
        wait_until(lambda: Store(project.store).exists("resources/workflow/flow.json"))
        with shardflow.Producer("flow", store=project.store) as producer:
            producer.send(b"1", shot=1, frame=1)
            producer.send(b"2", shot=2, frame=1)
            producer.close_burst(shot=2)
            rows_become(project, [(2, 1, 2)])
            producer.end()
        assert process.wait(30) == 0
    assert project.tuples() == [(1, 1, 1), (2, 1, 2)]


def test_a_killed_driver_resumes_with_each_result_once(project):
    frames(project, 1, range(4))
    frames(project, 2, range(30))
    source = f"""
        import os, time
        def run(x, shot):
            open(f"{project.folder}/ran-{{shot}}-{{x.stem}}", "w").close()
            time.sleep(0.1)  # quick objects would all run in one lot with the one that waits, where none can be stolen
            while shot == 2 and x.stem == "0" and not os.path.exists("{project.folder}/go"):
                time.sleep(0.05)
            return {{"n": int(x.read_text())}}
    """
    with running(project, stream(step("read", source), TOTAL, outputs=BOTH, workers={"min": 2})) as process:
        reported(project, lambda stream: stream.bursts_committed and stream.moved_bytes)
        sandboxes = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in sandboxes))
    for trace in project.folder.glob("ran-*"):
        trace.unlink()
    project.file("go", "")
    [run] = project.json("resume", "flow")
    assert project.tuples() == [(1, n, n) for n in range(4)] + [(2, n, n) for n in range(30)]
    assert project.tuples("totals") == [(1, 6), (2, 435)]
    assert not list(project.folder.glob("ran-1-*"))
    assert run["tasks"]["read"]["reused"] + len(list(project.folder.glob("ran-2-*"))) == 34


def test_a_file_that_changes_while_it_waits_has_only_its_new_result(project):
    source = f"""
        import os, time
        def run(x, shot):
            while shot == 1 and x.stem == "1" and not os.path.exists("{project.folder}/go"):
                time.sleep(0.05)
            return x.read_text()
    """
    tasks = step("wait", source), step("read", "def run(x): return {'n': int(x)}", "wait")
    frames(project, 1, range(30))
    with running(project, stream(*tasks, watch=True, workers={"max": 1})):
        reported(project, lambda stream: stream.objects == 30)
        project.file("in/1/29.txt", "100")
        reported(project, lambda stream: stream.objects == 31)
        project.file("go", "")
        rows_become(project, [(1, n, n) for n in range(29)] + [(1, 29, 100)])


def test_half_written_files_are_not_taken(tmp_path):
    uri = f"{tmp_path}/*"
    source = Files(StreamSource(uri=uri, watch=True, settle="100ms"), uri, {})

    def taken():
        first = source.look().files
        time.sleep(0.11)
        return [file.name for file in (*first, *source.look().files)]

    (tmp_path / "download.part").write_text("half")
    with (tmp_path / "open").open("w", buffering=1) as file:
        file.write("half\n")
        assert taken() == []
    assert taken() == ["open"]
    for _ in range(3):
        with (tmp_path / "growing").open("a") as file:
            file.write("more")
        assert not source.look().files
        time.sleep(0.11)
    assert taken() == ["growing"]
    assert taken() == []
