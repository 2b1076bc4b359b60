from shardflow.planning.scaling import Unfinished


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
