"""Whatever is killed or frozen, the output equals an undisturbed run's and nothing hangs."""

import time
from contextlib import contextmanager

import psutil
import pytest
from tests.cluster.harness import (
    DATASETS,
    PAUSE,
    WORKFLOWS,
    numbers,
    paused_pod,
    process_of,
    python,
    resource,
    until,
    workflow,
)

from shardflow.api.dataset import folder_of
from shardflow.datasets import table

COUNT, GROUPS = 60, 5
EXPECTED = [{"g": g, "total": sum(n * n for n in range(g, COUNT, GROUPS))} for g in range(GROUPS)]
SQUARE = PAUSE + "def run(n):\n    n == 30 and pause('map')\n    return {'g': n % 5, 'square': n * n}"
TOTAL = PAUSE + "def run(rows, g):\n    g == 2 and pause('shuffle')\n    return {'total': rows['square'].sum()}"


def squares(outputs=1, workers=1):
    """It appends, so a commit that happened twice would show."""
    return workflow(
        "squares",
        numbers(COUNT),
        python("square", SQUARE, inputs={"row": {"task": "numbers"}}, map={}),
        python("total", TOTAL, inputs={"rows": {"task": "square"}}, reduce={"by": "g"}),
        partitionSize=80,
        workers={"min": workers, "max": workers},
        outputs={f"o{n:02}": {"task": "total", "dataset": f"o{n:02}", "mode": "append"} for n in range(outputs)},
    )


def assert_undisturbed(team, store, outputs=1):
    assert sorted(team.rows("o00"), key=lambda row: row["g"]) == EXPECTED
    reports = [table.require(store, f"o{n:02}").report() for n in range(outputs)]
    assert {(report.version, report.rows) for report in reports} == {(0, GROUPS)}


def open_gates(store, *gates):
    for gate in gates:
        store.put(f"go-{gate}", b"")


def stop_between_commits(driver, store, outputs):
    """Lets the driver run in short steps, until it has published some of its outputs."""
    while True:
        driver.suspend()
        if is_published(store, "o00"):
            assert not is_published(store, f"o{outputs - 1:02}")
            return
        driver.resume()
        time.sleep(0.02)


def is_published(store, dataset):
    return store.exists(f"{folder_of(dataset)}/_delta_log/{0:020}.json")


@contextmanager
def undeletable(team, pod):
    """As on a node that is cut off: the pod lives on, whatever the operator does."""
    api = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": team.name}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": f"request.name != '{pod}'"}],
    }
    team.apply(
        api | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        api
        | {
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": team.name, "validationActions": ["Deny"]},
        },
    )
    try:
        until(lambda: team.kubectl("delete", "pod", pod, "--dry-run=server", check=False).returncode)
        yield
    finally:
        team.kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", team.name)


@pytest.mark.concurrent
@pytest.mark.parametrize("role", ["worker", "driver"])
def test_a_frozen_pod_s_work_moves_within_a_minute_and_it_changes_nothing_when_it_wakes(cluster, role):
    team = cluster.tenant(f"frozen-{role}")
    team.apply(squares(workers=1 if role == "worker" else 0))
    with team.store() as store:
        open_gates(store, "map")
        pod = paused_pod(store, "shuffle")
        assert role in pod
        first = process_of(pod)
        processes = [first, *first.children(recursive=True)]
        with undeletable(team, pod):
            for process in processes:
                process.suspend()
            frozen_at = time.monotonic()
            until(lambda: paused_pod(store, "shuffle") != pod)
            assert time.monotonic() - frozen_at < 60
            open_gates(store, "shuffle")
            team.ends("squares")
            report = team.report("squares")
            for process in processes:
                process.resume()
            until(lambda: not first.is_running() or first.status() == psutil.STATUS_ZOMBIE)
        assert_undisturbed(team, store)
        assert team.report("squares") == report


@pytest.mark.parametrize(
    "victims",
    [
        *(pytest.param(one, marks=pytest.mark.concurrent) for one in ("worker", "driver")),
        *(
            pytest.param(some, marks=pytest.mark.concurrent("no operator"))
            for some in ("operator", "worker driver operator")
        ),
    ],
)
def test_force_deleting_mid_map_mid_shuffle_and_mid_commit(cluster, victims):
    team, outputs = cluster.tenant("killed"), 12

    def kill():
        for role in victims.split():
            place = cluster.system if role == "operator" else team
            if names := place.pod_names(role):
                place.force_delete(*names)

    team.apply(squares(outputs))
    with team.store() as store:
        paused_pod(store, "map")
        kill()
        open_gates(store, "map")
        pod = paused_pod(store, "shuffle")
        kill()
        if victims != "operator":
            until(lambda: paused_pod(store, "shuffle") != pod)
        [name] = team.pod_names("driver")
        driver = process_of(name)
        open_gates(store, "shuffle")
        stop_between_commits(driver, store, outputs)
        kill()
        if "driver" not in victims:
            driver.resume()
        status = team.ends("squares")
        assert_undisturbed(team, store, outputs)
    assert [run["attempt"] for run in status["runs"]] == [3 if "driver" in victims else 0]
    assert team.is_cleaned_up()


def test_a_store_that_is_down_holds_up_neither_deletions_nor_for_ever_a_run(cluster):
    team, doomed = cluster.tenant("restart"), cluster.tenant("doomed")
    erased = resource("CollectionalDataset", "erased", keys=["k"], deletionPolicy="Delete")
    team.apply(squares(), erased)
    doomed.apply(erased, workflow("nap", python("nap", "import time\ndef run():\n    time.sleep(600)")))
    doomed.reaches("nap", lambda status: status["phase"] == "Running")
    with team.store() as store:
        paused_pod(store, "map")
    cluster.system.kubectl("scale", "statefulset/shardflow-minio", "--replicas=0")
    try:
        cluster.system.kubectl("wait", "--for=delete", "pod/shardflow-minio-0")
        doomed.kubectl("delete", "namespace", doomed.name, "--wait=false")
        team.kubectl("delete", DATASETS, "erased", "--timeout=60s")
        assert "DataKept" in {event["reason"] for event in team.events()}
        until(lambda: not doomed.kubectl("get", f"{DATASETS},{WORKFLOWS}", "-o", "name").stdout, timeout=60)
    finally:
        cluster.system.kubectl("scale", "statefulset/shardflow-minio", "--replicas=1")
    cluster.system.kubectl("rollout", "status", "statefulset/shardflow-minio")
    with team.store() as store:
        open_gates(store, "map", "shuffle")
        team.ends("squares")
        assert_undisturbed(team, store)
    doomed.kubectl("wait", "--for=delete", f"namespace/{doomed.name}", "--timeout=60s")
