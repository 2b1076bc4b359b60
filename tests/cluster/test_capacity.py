"""Pods that cannot start, run out of memory or exceed a quota."""

import pytest
from tests.cluster.harness import DATASETS, PAUSE, numbers, paused_pod, python, resource, until, workflow

pytestmark = pytest.mark.concurrent

ONE = {"name": "one", "sql": "SELECT 1"}
ABSENT_IMAGE = "localhost/absent:none"


def test_a_pod_that_cannot_start_shows_kubernetes_reason_and_fails_at_the_deadline(cluster):
    team, soon = cluster.tenant("stuck"), {"pendingDeadline": "20s"}
    secret = {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "key"}}}]}
    cases = {
        "image": (ONE, {"image": ABSENT_IMAGE}, "ImagePull"),
        "secret": ({"name": "one", "command": ["true"]} | secret, {}, 'secret "absent" not found'),
        "cpu": (ONE | {"resources": {"requests": {"cpu": 900}}}, {}, "Insufficient cpu"),
        "container": ({"name": "one", "container": {"image": ABSENT_IMAGE}}, {}, "ImagePull"),
    }
    source = {"uri": "s3://bucket/a.csv", "secretRef": {"name": "absent"}}
    team.apply(
        *(workflow(name, task, workers=workers | soon) for name, (task, workers, _) in cases.items()),
        workflow("foreign", ONE, workers={"image": cluster.minio_image}),
        resource("CollectionalDataset", "source", keys=["k"], source=source),
    )
    team.watch("source", lambda status: 'secret "absent" not found' in status["message"], kind=DATASETS)
    for name, (_, _, reason) in cases.items():
        failure = team.ends(name, "Failed")["failure"]
        assert (failure["reason"], reason in failure["message"]) == ("PendingDeadlineExceeded", True), failure
        events = [event for event in team.events() if event["involvedObject"]["name"] == name]
        assert any(reason in e["message"] and e["reason"] not in ("Stopping", failure["reason"]) for e in events)
    assert "No module named 'shardflow'" in team.ends("foreign", "Failed")["message"]
    team.kubectl("delete", DATASETS, "source")
    assert team.is_cleaned_up()


@pytest.mark.parametrize(("megabytes", "phase"), [(450, "Succeeded"), (2000, "Failed")])
def test_a_task_out_of_memory_gets_more_up_to_the_cap(cluster, megabytes, phase):
    team = cluster.tenant("memory")
    hungry = python("hungry", f"def run():\n    return len(b'x' * {megabytes} * 2**20)")
    team.apply(workflow("hungry", hungry, workers={"resources": {"limits": {"memory": "400Mi"}}, "maxMemory": "800Mi"}))
    status = team.ends("hungry", phase)
    assert status["counts"]["partitionsRetried"] + status["runs"][0]["attempt"] > 0
    if phase == "Failed":
        assert (status["failure"]["reason"], status["failure"]["task"]) == ("OutOfMemory", "hungry")
        assert "800.0 MiB" in status["message"]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_whole_pod_killed_for_its_memory_comes_back_with_more(cluster, workers):
    """Each of these processes is smaller than the pod's first, which is therefore the one that the kernel kills."""
    team = cluster.tenant("pod-memory")
    script = "for n in $(seq 20); do dd if=/dev/zero bs=20M count=1 | sleep 6 & done; wait"
    memory = {"resources": {"limits": {"memory": "450Mi"}}, "min": workers}
    team.apply(workflow("crowd", {"name": "crowd", "command": ["sh", "-c", script]}, workers=memory))
    until(lambda: str(900 * 2**20) in str([pod["spec"]["containers"][0]["resources"] for pod in team.pods()]), pause=1)
    status = team.ends("crowd")
    assert (status["runs"][0]["attempt"], status["counts"]["partitionsRetried"]) == (1 - workers, workers)


def test_a_quota_of_two_pods_where_eight_workers_are_wanted_finishes_and_says_why(cluster):
    team = cluster.tenant("quota")
    team.kubectl("create", "quota", "small", "--hard=pods=2")
    until(lambda: team.get("quota", "small").get("status"))
    held = python("held", PAUSE + "def run():\n    pause('map')", inputs={"row": {"task": "numbers"}}, map={})
    team.apply(workflow("wide", numbers(40), held, partitionSize=16, workers={"runsPerWorker": 1}))
    message = team.reaches("wide", lambda status: "1 of 8 workers" in status["message"])["message"]
    assert "exceeded quota: small" in message
    assert len(team.pods()) == 2
    with team.store() as store:
        store.put("go-map", b"")
    assert team.ends("wide")["counts"]["mostWorkers"] == 1


def test_two_runs_whose_drivers_would_fill_a_quota_both_finish(cluster):
    team = cluster.tenant("crowded")
    team.kubectl("create", "quota", "small", "--hard=pods=2")
    until(lambda: team.get("quota", "small").get("status"))
    copy = {"name": "copy", "inputs": {"row": {"task": "numbers"}}, "map": {}, "sql": "FROM row"}
    team.apply(*(workflow(name, numbers(40), copy, partitionSize=16) for name in "ab"))
    for name in "ab":
        team.ends(name)


def test_scale_down_removes_pending_workers_first_and_drains_the_rest(cluster):
    team = cluster.tenant("shrinking")
    wide = python("wide", PAUSE + "def run():\n    pause('wide')", inputs={"row": {"task": "numbers"}}, map={})
    narrow = python("narrow", PAUSE + "def run():\n    pause('narrow')", after=["wide"])
    worker = {"labelSelector": {"matchLabels": {"app.kubernetes.io/component": "worker"}}}
    spread = {"maxSkew": 1, "minDomains": 1000, "topologyKey": "kubernetes.io/os", "whenUnsatisfiable": "DoNotSchedule"}
    only_one_fits = {"spec": {"topologySpreadConstraints": [spread | worker]}}
    workers = {"max": 3, "runsPerWorker": 1, "podTemplate": only_one_fits}
    team.apply(workflow("shrinks", numbers(8), wide, narrow, partitionSize=16, workers=workers))
    with team.store() as store:
        working = paused_pod(store, "wide")
        assert sorted(pod["status"]["phase"] for pod in team.pods("worker")) == ["Pending", "Pending", "Running"]
        store.put("go-wide", b"")
        assert paused_pod(store, "narrow") == working
        until(lambda: team.pod_names("worker") == [working])
        team.reaches("shrinks", lambda status: status["counts"]["workersWanted"] == 0)
        assert team.pod_names("worker") == [working]
        store.put("go-narrow", b"")
    assert team.ends("shrinks")["counts"]["partitionsRetried"] == 0
