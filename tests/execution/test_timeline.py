"""What a run records of its jobs."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from tests.project import python, workflow

from shardflow.api.runs import Failure, RunRequest
from shardflow.api.workflow import Workers
from shardflow.execution.failures import WorkerLost
from shardflow.execution.journal import Journal
from shardflow.execution.local import local_pool
from shardflow.execution.pool import DRIVER
from shardflow.execution.stepping import Step
from shardflow.execution.timeline import Recorder, Timeline
from shardflow.execution.tracking import Tracker
from shardflow.planning.dispatch import Worker
from shardflow.store.effort import Effort, Stopwatch
from shardflow.store.objects import Store


def timeline_of(project, report):
    return Journal(Store(project.store), report.name, report.run).load(Timeline)


def test_every_try_leaves_an_entry_measured_where_it_ran(project):
    project.write("rows", [{"k": k, "g": k % 2} for k in range(6)], ["k"], partition_size=1)
    source = f"""
        import pathlib, time
        def run(t, g):
            time.sleep(0.05)
            if g == 1 and not (flag := pathlib.Path({str(project.folder / "flag")!r})).exists():
                flag.touch()
                raise ValueError("once")
            return len(t)
    """
    task = {"name": "count", "inputs": {"t": {"dataset": "rows"}}, "reduce": {"by": ["g"]}, "python": python(source)}
    report = project.run(workflow(task | {"retries": {"limit": 1, "backoff": "1ms"}}), workers=2)
    timeline = timeline_of(project, report)
    names, entries = timeline.names, timeline.entries
    assert {(names[e.task], e.kind) for e in entries} == {
        ("count", "shuffle"),
        ("count", "task"),
        ("publish out", "publish"),
    }
    assert all(0 <= e.queued <= e.start <= e.end <= timeline.seconds for e in entries)
    assert {names[e.worker] for e in entries} == {"driver"}
    assert {e.slot for e in entries} == {0, 1}
    [failed] = [e for e in entries if e.outcome != "done"]
    assert (failed.outcome, names[failed.reason]) == ("failed", "TaskFailed")
    assert [e.outcome for e in entries if e.job == failed.job] == ["failed", "done"]
    units = [e for e in entries if e.kind == "task" and e.outcome == "done"]
    assert sum(e.rows for e in units) == sum(e.rows for e in entries if e.kind == "shuffle") == 6
    assert all(e.computing >= 0.05 and e.shuffling and e.writing for e in units)


def test_a_failed_run_keeps_its_timeline_until_it_is_pruned(project):
    flow = workflow({"name": "no", "command": ["false"]}, history={"limit": 1})
    first = project.attempt(flow)
    assert [e.outcome for e in timeline_of(project, first).entries] == ["failed"]
    project.attempt(flow)
    assert timeline_of(project, first) is None


def test_a_job_whose_worker_is_lost_shows_on_both_workers(store):
    tracker = Tracker(RunRequest(name="flow", run="one"))

    async def run(pool):
        async def vanish(job):
            pool.dispatcher.workers["pod"].accepting, pool.dispatcher.workers[DRIVER].accepting = False, True
            raise WorkerLost(Failure(reason="WorkerLost", message="gone"))

        pool.add_worker("pod", Worker("", 1), vanish)
        pool.dispatcher.workers[DRIVER].accepting = False
        return await Step(pool, tracker, Workers(), tracker.start("a")).map([lambda scratch: 7], 0, 1)

    with local_pool(store, 1) as pool:
        assert asyncio.run(run(pool)) == [7]
    timeline = tracker.recorder.timeline()
    tries = [(e.job, timeline.names[e.worker], e.outcome) for e in timeline.entries]
    assert tries == [(0, "pod", "lost"), (0, "driver", "done")]


def test_a_running_task_reports_its_time_so_far():
    tracker = Tracker(RunRequest(name="flow", run="one"))
    tracker.expect(["a", "b"])
    tracker.start("a")
    assert [task.makespan_seconds > 0 for task in tracker.report().tasks.values()] == [True, False]


def test_nested_timings_count_each_moment_once(monkeypatch):
    clock = iter([0, 1, 3, 7, 15, 31])
    monkeypatch.setattr("shardflow.store.effort.time.perf_counter", lambda: next(clock))
    stopwatch = Stopwatch()
    with stopwatch.timing("shuffling"), stopwatch.timing("reading"):
        pass
    assert stopwatch.effort() == Effort(reading=4, computing=1 + 16, shuffling=2 + 8)


def test_a_huge_run_is_bounded_but_keeps_its_totals_and_its_failures():
    recorder = Recorder(most_entries=100)
    for job in range(3000):
        one = recorder.queue(f"task {job // 1000}", "task", job)
        recorder.start(one, f"worker {job % 3}")
        one.effort = Effort(rows=2, computing=0.5)
        recorder.end(one, "failed" if job % 500 == 7 else "done")
    entries = recorder.timeline().entries
    assert len(entries) <= 100
    assert (sum(e.tries for e in entries), sum(e.rows for e in entries)) == (3000, 6000)
    assert sum(e.computing for e in entries) == pytest.approx(1500)
    assert [e.tries for e in entries if e.outcome == "failed"] == [1] * 6


def test_a_new_driver_carries_on_the_record():
    first, second = Recorder(), Recorder()
    first.start(first.queue("a", "task", next(first.jobs)), "pod")
    for _ in range(50):
        first.queue("a", "task", next(first.jobs))
    saved = Timeline.model_validate_json(first.timeline().model_dump_json())
    assert Counter(e.outcome for e in saved.entries) == {"running": 1, "waiting": 1}
    second.carry_on(datetime.now(UTC) - timedelta(seconds=60), saved)
    second.start(second.queue("a", "task", next(second.jobs)), "other pod")
    lost, _, running = second.timeline().entries
    assert (lost.outcome, running.outcome, running.task) == ("lost", "running", lost.task)
    assert running.start >= 60
    assert running.job != lost.job
