import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardflow.api.workflow import Workers
from shardflow.errors import InputError
from shardflow.planning.clusters import remaining_paths, t_cluster
from shardflow.planning.dispatch import Dispatcher, Worker
from shardflow.planning.scaling import Unfinished
from shardflow.planning.selection import parameter_sets
from shardflow.planning.sizing import workers_for


def test_a_chain_is_one_cluster_and_a_wide_fan_in_is_many():
    assert t_cluster({"a": [], "b": ["a"], "c": ["b"]}) == {"a": 1, "b": 1, "c": 1}
    assert t_cluster({"a": [], "b": [], "c": [], "all": ["a", "b", "c"]}) == {"a": 1, "b": 2, "c": 3, "all": 1}


def test_the_longest_remaining_path_uses_known_times_and_their_average_for_the_rest():
    producers = {"a": [], "b": [], "c": ["a"], "d": ["a", "b"]}
    assert remaining_paths(producers, {"a": 1, "b": 2, "c": 9}) == {"a": 10, "b": 6, "c": 9, "d": 4}


@pytest.mark.parametrize(
    ("size", "settings", "wanted"),
    [
        (100, {}, 0),
        (101, {}, 1),
        (400, {}, 1),
        (401, {}, 2),
        (10**6, {}, 8),
        (0, {"min": 2}, 2),
        (300, {"runsPerWorker": 1}, 3),
    ],
)
def test_workers_follow_the_papers_formula(size, settings, wanted):
    assert workers_for(size, 100, Workers.model_validate(settings)) == wanted


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([None, "a", "b", "gone"])), max_size=12))
def test_no_slot_idles_while_work_waits_and_priority_goes_first(work):
    dispatcher = Dispatcher()
    dispatcher.workers = {"a": Worker("", 2), "b": Worker("", 1), "gpu": Worker("train", 1)}
    for priority, preferred in work:
        dispatcher.submit(priority, "", priority, preferred)
    started = list(dispatcher.assign())
    assert len(started) == min(3, len(work))
    for _, worker in started:
        assert worker != "gpu"
        dispatcher.release(worker)
        started += dispatcher.assign()
    assert [priority for priority, _ in started] == sorted((priority for priority, _ in work), reverse=True)


def test_work_goes_where_its_data_is():
    dispatcher = Dispatcher()
    dispatcher.workers = {"a": Worker("", 1), "b": Worker("", 1)}
    for name in ("b", "b", "a"):
        dispatcher.submit(name, "", 0, name)
    assert sorted(dispatcher.assign()) == [("a", "a"), ("b", "b")]


def test_each_multiplies_ranges_and_lists():
    sets = parameter_sets({"x": "1"}, {"day": "2026-02-28..2026-03-01", "n": "-1..0", "who": "a"})
    assert [(each["day"][5:], each["n"]) for each in sets] == [
        ("02-28", "-1"),
        ("02-28", "0"),
        ("03-01", "-1"),
        ("03-01", "0"),
    ]
    assert [each["n"] for each in parameter_sets({}, {"n": "09..10"})] == ["09", "10"]
    assert [each["n"] for each in parameter_sets({}, {"n": "20260131..20260201"})] == ["20260131", "20260201"]
    for text in ("5..1", "a..b", "1..99999999999"):
        with pytest.raises(InputError, match="--each"):
            parameter_sets({}, {"n": text})


def test_clusters_ask_for_workers_only_while_a_task_has_waited_long():
    jobs = Unfinished()
    jobs.add("partition", None, 0)
    for name, cluster, now in (("a", "one", 10), ("b", "one", 11), ("c", "two", 12)):
        jobs.add(name, cluster, now)
    assert [jobs.overdue_clusters(now) for now in (12, 12.5)] == [0, 2]
    jobs.start("a")
    assert [jobs.overdue_clusters(now) for now in (12.5, 13.5)] == [0, 2]
    jobs.remove("a")
    jobs.remove("c")
    assert jobs.overdue_clusters(13.5) == 1
    jobs.remove("b")
    assert (jobs.overdue_clusters(99), list(jobs.cluster_of)) == (0, ["partition"])
