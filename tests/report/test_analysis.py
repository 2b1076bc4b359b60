"""What the report concludes from a run's record."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.report.made_up import MadeUp, task

from shardflow.execution.timeline import thinned
from shardflow.report.layout import layered, packed

DIAMOND = (task("a"), task("quick", "a"), task("slow", "a"), task("z", "quick", "slow"))


def test_each_moment_goes_to_what_ran_or_to_what_the_run_waited_for():
    run = MadeUp(task("a"), task("b"))
    run.period("ingest d", 1, 3, "ingest")
    run.job("ingest d", 1, 1, 2, kind="ingest")
    run.job("a", 3, 8, 12, reading=1, computing=2, writing=1)
    run.job("b", 3, 10, 14, slot=1, shuffling=2, computing=0)
    run.job("b", 14, 14, 15, "failed", job=9)
    run.job("b", 17, 17.25, 18, job=9)
    run.period("publish d", 18, 19, "publish")
    assert run.analysis(20).uses == pytest.approx(
        {
            "driver": 2,
            "waiting": 5,
            "ingest": 2,
            "starting": 1.5 + 0.25,
            "reading": 0.75,
            "shuffling": 1.5,
            "computing": 1.5 + 0.75,
            "writing": 0.75,
            "publish": 1,
            "retrying": 3,
        }
    )


@given(st.lists(st.tuples(st.lists(st.integers(0, 50), min_size=3, max_size=3), st.sampled_from(["done", "lost"]))))
def test_the_parts_add_up_to_the_makespan_even_of_merged_entries(jobs):
    run = MadeUp(task("a"))
    for times, outcome in jobs:
        run.job("a", *sorted(times), outcome, job=times[0])
    assert sum(run.analysis(50).uses.values()) == pytest.approx(50)
    run.entries = thinned(run.entries)
    assert sum(run.analysis(50).uses.values()) == pytest.approx(50)


def test_the_critical_path_follows_what_ended_last_not_what_ran_longest():
    run = MadeUp(*DIAMOND, onExit=[task("tidy")])
    run.period("ingest d", 0, 1, "ingest")
    for name, queued, start, end in [("a", 1, 1, 2), ("slow", 2, 2, 7), ("quick", 2, 7, 8), ("z", 8, 8, 9)]:
        run.period(name, queued, end)
        run.job(name, queued, start, end)
    run.period("publish d", 9, 10, "publish")
    run.period("tidy", 10, 11)
    assert [(link.name, link.seconds, link.waited) for link in run.analysis(11).path] == [
        ("ingest d", 1, 0),
        ("a", 1, 0),
        ("quick", 6, 5),
        ("z", 1, 0),
        ("publish d", 1, 0),
        ("tidy", 1, 0),
    ]


def test_without_a_timeline_the_critical_path_is_the_longest_chain():
    run = MadeUp(*DIAMOND)
    for name, seconds in {"a": 1, "quick": 1, "slow": 5, "z": 2}.items():
        run.period(name, 0, seconds)
    analysis = run.analysis(9, has_timeline=False)
    assert [(link.name, link.start, link.end) for link in analysis.path] == [("a", 0, 1), ("slow", 1, 6), ("z", 6, 8)]
    assert not analysis.uses


def test_called_and_fused_tasks_count_once_on_the_critical_path():
    inner = {"tasks": [task("x"), task("y", "x")]}
    run = MadeUp(task("a"), task("call", "a", workflow={"name": "inner"}), called={"inner": inner})
    for name, start, end in [("a", 0, 1), ("call", 1, 5), ("call/x", 1, 5), ("call/y", 1, 5)]:
        run.period(name, start, end)
    run.job("call/y", 1, 1, 5)
    analysis = run.analysis(5)
    assert {name: (view.needs, view.cluster) for name, view in analysis.tasks.items()} == {
        "a": ((), 1),
        "call/x": (("a",), 2),
        "call/y": (("call/x",), 2),
        "call": (("call/y",), 1),
    }
    assert [(link.name, link.seconds) for link in analysis.path] == [
        ("a", 1),
        ("call/x", 0),
        ("call/y", 4),
        ("call", 0),
    ]


def test_skew_tells_a_large_key_from_a_slow_one_and_ignores_a_sandbox_s_start():
    run = MadeUp(task("large"), task("slow"), task("even"))
    for n in range(1000):
        is_odd = n == 999
        run.job("large", 0, n, n + (90 if is_odd else 1), rows=900 if is_odd else 10)
        run.job("slow", 0, n, n + (60 if is_odd else 1), rows=10, worker=f"pod-{n % 4}", slot=1)
        run.job("even", 0, n, n + (80 if is_odd else 1), computing=1, slot=2)
    for _ in range(2):
        assert [(s.task, s.jobs, s.ratio, s.matters, s.is_from_data) for s in run.analysis(100).skews] == [
            ("large", 1000, 90, True, True),
            ("slow", 1000, 60, True, False),
            ("even", 1000, 1, False, False),
        ]
        run.entries = thinned(run.entries)
    assert run.analysis(100).skews[1].slowest_worker == "pod-3"


@pytest.mark.parametrize(("firsts", "rows", "matters"), [([9, 8, 8], 1, False), ([9, 1, 1], 1, True), ([9], 50, True)])
def test_imports_in_each_slot_s_first_job_are_not_skew(firsts, rows, matters):
    run = MadeUp(task("a"))
    for slot, seconds in enumerate(firsts):
        run.job("a", 0, 0, seconds, slot=slot, rows=rows)
        for start in range(seconds, seconds + 5):
            run.job("a", 0, start, start + 1, slot=slot, rows=1)
    [skew] = run.analysis(14).skews
    assert (skew.ratio, skew.matters) == (9, matters)


def test_a_lost_try_has_moved_and_a_failed_one_is_retried():
    run = MadeUp(task("a"))
    run.job("a", 0, 0, 1, "lost", job=1, reason="WorkerLost")
    run.job("a", 1, 1, 2, "failed", "pod-b", job=1, reason="Timeout")
    run.job("a", 2, 2, 3, "failed", "pod-c", job=1, reason="Crashed")
    run.job("a", 0, 0, 4, "running", "pod-d")
    told = [("WorkerLost", "moved"), ("Timeout", "retried"), ("Crashed", None)]
    assert [(s.reason, s.sequel) for s in run.analysis(4, "Running").setbacks] == told
    assert [(s.reason, s.sequel) for s in run.analysis(4, "Failed").setbacks] == [*told, ("DriverLost", None)]


def test_no_task_is_still_running_once_its_driver_is_lost():
    run = MadeUp(task("a"), task("b", "a"))
    run.period("a", 0, 0, phase="Running")
    assert [view.state for view in run.analysis(1, "Running").tasks.values()] == ["Running", "Pending"]
    assert [view.state for view in run.analysis(1, "Failed").tasks.values()] == ["Cancelled", "Not run"]


def test_the_time_until_a_new_driver_takes_over_is_not_planning():
    run = MadeUp(task("a"))
    run.job("a", 0, 0, 1, "lost", reason="DriverLost")
    run.job("a", 9, 9, 10)
    assert run.analysis(10).uses == {"computing": 1, "retrying": 9}


@given(st.lists(st.sets(st.integers(0, 30), max_size=3), min_size=1, max_size=30))
def test_no_two_tasks_are_drawn_in_one_place_and_edges_point_right(picks):
    needs = {str(n): sorted({str(pick % n) for pick in own} if n else ()) for n, own in enumerate(picks)}
    for layout in (layered(needs), packed(needs, dict.fromkeys(needs, 1), 6, 4)):
        assert layout.places.keys() == needs.keys()
        assert all(a[0] != b[0] or abs(a[1] - b[1]) > 0.999 for a, b in combinations(layout.places.values(), 2))
        assert all(layout.places[a][0] < layout.places[b][0] for a, b in layout.routes)
