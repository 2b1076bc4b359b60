"""How runs fail, stop, go on and publish."""

import signal
import subprocess
from functools import partial

import psutil
import pytest
from tests.project import dataset, python, workflow
from tests.support import wait_until

from shardflow.execution.journal import Journal, Verdict, history
from shardflow.store.objects import Store
from shardflow.workspace.laptop import Laptop

ROWS = {"t": {"dataset": "rows"}}


@pytest.fixture
def project(project):
    project.write("rows", [{"k": k, "x": k * 10} for k in range(6)], ["k"], partition_size=1)
    return project


def mapped(name, source, **fields):
    return {"name": name, "inputs": ROWS, "map": {}, "python": python(source), **fields}


def exit_handler(project):
    script = 'echo "$PARAM_RUN_PHASE: $PARAM_RUN_MESSAGE" >> "$0"'
    return [{"name": "notify", "command": ["sh", "-c", script, str(project.folder / "notified")]}]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_failure_shows_task_key_and_only_the_users_traceback(project):
    body = mapped(
        "divide", "def ratio(x):\n    return 1 / x\ndef run(t, k):\n    print('at', k)\n    return ratio(k - 3)"
    )
    errors = project.cli("run", project.manifest(workflow(body)), code=1)
    assert "task 'divide' at key k=3: ZeroDivisionError: division by zero" in errors
    frames = [line.strip() for line in errors.splitlines() if line.strip().startswith("File")]
    assert frames == ['File "<task divide>", line 5, in run', 'File "<task divide>", line 2, in ratio']
    assert "return 1 / x" in project.cli("status", "flow")
    assert "[divide] at 3\n[divide] Traceback" in project.cli("logs", "flow")
    assert "has no data yet" in project.cli("get", "out", code=2)


@pytest.mark.parametrize(
    ("statement", "reason", "message"),
    [
        ("os._exit(3)", "Crashed", "exited with code 3"),
        ("ctypes.string_at(0)", "Crashed", "SIGSEGV"),
        ("sys.exit(0)", "TaskFailed", "SystemExit"),
        ("re.match('(a*)*b', 'a' * 99)", "Timeout", "timeout of 2s"),
    ],
)
def test_a_crash_or_hang_fails_its_task_and_nothing_else(project, statement, reason, message):
    source = f"import ctypes, os, re, sys\ndef run(k):\n    if k == 2: {statement}"
    report = project.attempt(workflow(mapped("bad", source, timeout="2s"), mapped("good", "def run(k): return k")))
    assert (report.failure.reason, report.failure.task, report.failure.key) == (reason, "bad", "k=2")
    assert message in report.failure.message
    assert (report.tasks["good"].phase, report.tasks["good"].retried) == ("Succeeded", 0)


def test_a_timeout_stops_commands_with_their_children_and_queries(project):
    pid = project.folder / "pid"
    report = project.attempt(
        workflow(
            {"name": "shell", "timeout": "1s", "command": ["sh", "-c", 'sleep 600 & echo $! > "$0"; wait', str(pid)]},
            {"name": "query", "timeout": "1s", "sql": "SELECT sum(hash(n)) FROM range(10000000000000) AS t(n)"},
        )
    )
    assert [task.phase for task in report.tasks.values()] == ["Failed", "Failed"]
    assert report.failure.reason == "Timeout"
    wait_until(lambda: has_ended(int(pid.read_text())))


def test_a_timeout_stops_a_container(project, shell_image):
    from shardflow.execution.bodies.programs import container_engine

    body = {"name": "t", "timeout": "3s", "container": {"image": shell_image, "command": ["sleep", "612"]}}
    assert project.fail(workflow(body)).reason == "Timeout"
    wait_until(lambda: "612" not in subprocess.check_output([container_engine(), "ps"], text=True))


def test_retries_repeat_only_the_failing_partition(project):
    source = f"""
        import pathlib
        def run(k):
            with open("{project.folder}/tries-%d" % k, "a+") as tries:
                tries.write("x")
                assert k != 4 or tries.tell() > 2
    """
    report = project.run(workflow(mapped("flaky", source, retries={"limit": 2, "backoff": "10ms"})))
    assert report.tasks["flaky"].retried == 2
    assert [len((project.folder / f"tries-{k}").read_text()) for k in range(6)] == [1, 1, 1, 1, 3, 1]
    always = mapped("never", "def run(k): assert k != 4", retries={"limit": 1, "backoff": "10ms"})
    assert project.attempt(workflow(always)).tasks["never"].retried == 1


def test_parallelism_limits_partitions_at_once(project):
    script = 'mkdir "$0" && sleep 0.05 && rmdir "$0"'
    body = {"name": "t", "inputs": ROWS, "map": {}, "command": ["sh", "-c", script, str(project.folder / "lock")]}
    assert project.run(workflow(body | {"parallelism": 1}), workers=3).tasks["t"].done == 6


def test_a_resumed_run_repeats_no_finished_partition_and_keeps_its_inputs(project):
    calls, fixed = project.folder / "calls", project.folder / "fixed"
    source = f"""
        import os
        def run(k, label):
            assert k != 3 or os.path.exists("{fixed}")
            with open("{calls}", "a") as file:
                file.write(str(k))
            return label
    """
    flow = workflow(mapped("t", source), parameters={"label": "default"})
    project.fail(flow, workers=1, label="first")
    finished = len(calls.read_text()) if calls.exists() else 0
    project.write("rows", [{"k": 99, "x": 0}], mode="replace")
    project.cli("gc", "--keep", "1", "--grace", "0s")
    fixed.touch()
    [resumed] = project.json("resume", "flow")
    assert resumed["tasks"]["t"]["reused"] == finished > 0
    assert sorted(calls.read_text()) == list("012345")
    assert project.tuples() == [(k, "first") for k in range(6)]
    assert "nothing to resume" in project.cli("resume", "flow", code=2)
    assert not list((project.folder / "store/results").rglob("*.json"))


@pytest.mark.parametrize("how", ["command", "interrupt", "deadline"])
def test_stopping_a_run_ends_its_work_runs_exit_handlers_and_publishes_nothing(project, how):
    pid = project.folder / "pid"
    body = {"name": "slow", "command": ["sh", "-c", 'echo $$ > "$0"; sleep 600', str(pid)]}
    flow = workflow(body, onExit=exit_handler(project), **({"deadline": "4s"} if how == "deadline" else {}))
    # A shell's background jobs ignore Ctrl-C, and so would ours if these tests were one.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    running = project.start("run", project.manifest(flow), preexec_fn=interruptible)
    wait_until(lambda: pid.exists() and pid.read_text())
    if how == "command":
        project.cli("cancel", "flow")
    elif how == "interrupt":
        running.send_signal(signal.SIGINT)
    running.communicate(timeout=60)
    phase = "Failed" if how == "deadline" else "Cancelled"
    assert (running.returncode, project.json("status", "flow")["phase"]) == (1, phase)
    assert (project.folder / "notified").read_text().startswith(f"{phase}: ")
    wait_until(lambda: has_ended(int(pid.read_text())))
    assert not (project.folder / "store/datasets/out").exists()


def test_killing_the_driver_ends_its_tasks_and_leaves_a_resumable_run(project):
    pid, fixed = project.folder / "pid", project.folder / "fixed"
    body = {"name": "slow", "command": ["sh", "-c", 'echo $$ > "$0"; test -e "$1" || sleep 600', str(pid), str(fixed)]}
    first = mapped("first", "def run(k): return k")
    running = project.start("run", project.manifest(workflow(body | {"after": ["first"]}, first)))
    wait_until(lambda: pid.exists() and pid.read_text())
    assert Laptop(project.store).reports("flow")[0].phase in ("Pending", "Running")
    running.kill()
    running.communicate()
    wait_until(lambda: has_ended(int(pid.read_text())))
    assert Laptop(project.store).reports("flow")[0].failure.reason == "DriverLost"
    fixed.touch()
    assert project.json("resume", "flow")[0]["tasks"]["first"]["reused"] == 6


def test_exit_handlers_see_how_the_run_ended(project):
    project.run(workflow({"name": "t", "sql": "SELECT 1"}, onExit=exit_handler(project)))
    project.fail(workflow({"name": "t", "command": ["false"]}, onExit=exit_handler(project)))
    lines = (project.folder / "notified").read_text().splitlines()
    assert lines == ["Succeeded: ", "Failed: task 't': the command exited with code 1"]
    failure = project.fail(
        workflow({"name": "t", "sql": "SELECT 2 AS n"}, onExit=[{"name": "h", "command": ["false"]}])
    )
    assert (failure.reason, project.tuples()) == ("ExitHandlerFailed", [(2,)])


def test_exactly_one_verdict_wins_and_a_replaced_driver_is_fenced_out(any_store):
    journal, success = Journal(any_store, "flow", "one"), Verdict(phase="Succeeded")
    assert journal.take_over(1) is None
    assert journal.settle(success, 0).phase == "Fenced"
    assert journal.cancel("stop").phase == "Cancelled"
    assert journal.settle(success, 1).phase == "Cancelled"
    decided = Journal(any_store, "flow", "two")
    decided.settle(success, 0)
    assert decided.cancel("too late") == decided.take_over(2) == success


def test_history_is_limited_by_count_and_age(project):
    body = {"name": "t", "sql": "SELECT $n AS n"}
    runs = [project.run(workflow(body, parameters={"n": n}, history={"limit": 2})).run for n in range(5)]
    assert [report.run for _, report in history(Store(project.store), "flow")] == runs[:-3:-1]
    assert len(list((project.folder / "store/results").rglob("*.json"))) == 2
    project.run(workflow(body, parameters={"n": 0}, history={"ttl": "1ms"}))
    project.cli("gc")
    assert history(Store(project.store), "flow") == []


def test_output_modes(project):
    def write(mode, low, **more):
        body = {"name": "t", "inputs": ROWS, "map": {}, "sql": "SELECT k, $low AS low FROM t WHERE k >= $low"}
        outputs = {"out": {"task": "t", "dataset": "out", "mode": mode, **more}}
        return project.attempt(workflow(body, parameters={"low": low}, outputs=outputs)).failure

    assert not write("replace", 4)
    assert not write("append", 5)
    assert project.tuples() == [(4, 4), (5, 4), (5, 5)]
    assert not write("replaceWhere", 5, where="k >= $low")
    assert project.tuples() == [(4, 4), (5, 5)]
    assert "do not meet the replaceWhere condition" in write("replaceWhere", 3, where="k > 3").message
    assert not write("replaceWhere", 9, where="k = 4")
    assert project.tuples() == [(5, 5)]
    assert project.tuples(version=1) == [(4, 4), (5, 4), (5, 5)]


def test_a_workflow_does_not_overwrite_what_another_filled_unless_it_says_so(project):
    body = {"name": "t", "sql": "SELECT 1 AS k"}
    assert "written by put" in project.fail(workflow(body, outputs={"o": {"task": "t", "dataset": "rows"}})).message
    project.run(workflow(body, name="other"))
    assert "workflow/other" in project.fail(workflow(body)).message
    project.run(workflow(body, outputs={"o": {"task": "t", "dataset": "rows", "mode": "replace"}}))
    assert project.tuples("rows") == [(1,)]


def test_a_run_publishes_all_its_outputs_or_none(project):
    outputs = {name: {"task": "t", "dataset": name} for name in ("first", "second")}
    flow = workflow({"name": "t", "sql": "SELECT 1 AS n"}, outputs=outputs)
    assert "key 'missing' is not a column" in project.fail(dataset("second", ["missing"]), flow).message
    assert [each["name"] for each in project.json("describe")] == ["rows"]


def test_an_output_is_sharded_as_its_dataset_says(project):
    project.write("many", [{"a": n % 40, "b": n % 7, "n": n} for n in range(2000)], ["a", "b"], 2000)
    body = {"name": "t", "inputs": {"t": {"dataset": "many"}}, "map": {}, "sql": "FROM t"}
    count = {"name": "t", "inputs": {"t": {"dataset": "out"}}, "map": {}, "sql": "SELECT b, list(n) FROM t GROUP BY b"}
    project.run(
        workflow(count, name="reader", outputs={"o": {"task": "t", "dataset": "lists"}}),
        dataset("out", ["b"], partitionSize=3000),
        workflow(body),
    )
    assert project.tuples("lists") == [(b, sorted(range(b, 2000, 7), key=lambda n: n % 40)) for b in range(7)]


def test_resuming_after_a_fix_to_the_code_repeats_no_side_effect(project):
    calls = project.folder / "calls"
    code = f"def send(k, j):\n    print(k, file=open('{calls}', 'a'))\n    return repr(j)\ndef check(t): return "
    project.file("src/steps.py", code + "1 / 0")
    project.write("few", [{"k": k} for k in range(3)], ["k"])
    send = {"name": "send", "inputs": {"t": {"dataset": "few"}}, "map": {}, "python": {"function": "steps:send"}}
    check = {"name": "check", "inputs": {"t": {"task": "send"}}, "python": {"function": "steps:check"}}
    project.fail(workflow(send, check, code="src", parameters={"j": {"type": "json"}}), workers=3, j='"123"')
    project.file("src/steps.py", code + "t['value'][0]")
    project.cli("resume", "flow")
    assert sorted(calls.read_text().split()) == ["0", "1", "2"]
    assert project.tuples() == [("'123'",)]


def test_a_failed_backfill_says_how_to_do_the_rest(project):
    manifest = project.manifest(
        workflow({"name": "t", "sql": "SELECT 1 WHERE $n <> 2 OR error('no')"}, parameters={"n": 0})
    )
    errors = project.cli("run", manifest.name, "--each", "n=1..4", code=1)
    assert "error: flow n=2: task 't'" in errors
    assert "run manifest.yaml --workflow flow --each n=3,4" in errors


def test_a_backfill_may_start_with_empty_days(project):
    body = {"name": "t", "python": python("def run(n): return [{'day': n}] * (n == 3)")}
    outputs = {"out": {"task": "t", "dataset": "out", "mode": "replaceWhere", "where": "day = $n"}}
    project.cli("run", project.manifest(workflow(body, parameters={"n": 0}, outputs=outputs)), "--each", "n=1..4")
    assert project.rows() == [{"day": 3}]
