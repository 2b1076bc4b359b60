"""Settings of a workflow that only pods can show: requirements, a task's own resources, and suspension."""

import json
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from minio import Minio
from tests.cluster.harness import PAUSE, WORKFLOWS, manifest, numbers, paused_pod, python, until, workflow
from tests.wheels import tiny_wheel

pytestmark = pytest.mark.concurrent

EACH_NUMBER = {"inputs": {"row": {"task": "numbers"}}, "map": {}}


def link_for_pods(team, key):
    keys = team.secret("shardflow-store")
    address, bucket = urlsplit(keys["AWS_ENDPOINT_URL"]).netloc, urlsplit(keys["SHARDFLOW_STORE"]).netloc
    signer = Minio(address, keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"], secure=False, region="us-east-1")
    return signer.presigned_get_object(bucket, key)


def test_pip_requirements_reach_a_read_only_worker_and_a_missing_one_is_named(cluster):
    team = cluster.tenant("pip")
    task = python(
        "ask", "import os, tiny\ndef run():\n    return [{'answer': tiny.ANSWER, 'pod': os.uname().nodename}]"
    )
    outputs = {"answers": {"task": "ask", "dataset": "answers"}}
    team.apply(workflow("without", task))
    with team.store() as store, tempfile.TemporaryDirectory() as folder:
        wheel = tiny_wheel(Path(folder))
        store.put(f"wheels/{wheel.name}", wheel)
    team.apply(
        workflow(
            "with", task, outputs=outputs, workers={"min": 1, "pip": [link_for_pods(team, f"wheels/{wheel.name}")]}
        ),
        workflow("absent", task, workers={"pip": [f"/absent/{wheel.name}"]}),
    )
    team.ends("with")
    [row] = team.rows("answers")
    assert (row["answer"], "driver" in row["pod"]) == (42, False)
    assert "No module named 'tiny'" in team.ends("without", "Failed")["message"]
    message = team.ends("absent", "Failed")["message"]
    assert "workers.pip could not be installed" in message and f"/absent/{wheel.name}" in message


def test_a_task_gets_its_own_resources_and_status_says_why_a_gpu_task_waits(cluster):
    team = cluster.tenant("resources")
    own = {"requests": {"cpu": "30m", "memory": "300Mi"}, "limits": {"memory": "777Mi"}}
    sized = python("sized", PAUSE + "def run():\n    pause('sized')", resources=own)
    plain = python("plain", PAUSE + "def run():\n    pause('plain')", after=["sized"])
    gpu = python("gpu", "def run(): pass", after=["plain"], resources={"limits": {"nvidia.com/gpu": 1}})
    team.apply(workflow("mixed", sized, plain, gpu))

    def resources_at(gate):
        found = team.get("pod", paused_pod(store, gate))["spec"]["containers"][0]["resources"]
        store.put(f"go-{gate}", b"")
        return found

    with team.store() as store:
        assert resources_at("sized") == own
        assert resources_at("plain")["limits"] == {"memory": "2Gi"}
    message = team.shows("mixed", "Unschedulable")["message"]
    assert "'gpu'" in message and "Insufficient nvidia.com/gpu" in message
    headline = team.shardflow("status", "mixed").stdout.splitlines()[0]
    assert "mixed Running" in headline and "Insufficient nvidia.com/gpu" in headline
    team.kubectl("delete", WORKFLOWS, "mixed")


def test_suspending_mid_run_lets_the_partition_in_hand_finish_and_starts_no_other(cluster):
    team = cluster.tenant("suspend")
    source = PAUSE + "def run(n):\n    print('began', n)\n    pause('map')\n    return {'square': n * n}"
    task = python("square", source, parallelism=1, **EACH_NUMBER)
    outputs = {"squares": {"task": "square", "dataset": "squares"}}
    team.apply(workflow("squares", numbers(6), task, partitionSize=8, workers={"max": 1}, outputs=outputs))

    def suspend(value):
        team.kubectl("patch", WORKFLOWS, "squares", "--type=merge", "-p", json.dumps({"spec": {"suspend": value}}))

    with team.store() as store:
        paused_pod(store, "map")
        suspend(True)
        team.shows("squares", "Suspended")
        time.sleep(2)  # status shows it as the driver is being told
        store.put("go-map", b"")
    until(lambda: team.report("squares")["tasks"]["square"]["done"], pause=1)
    time.sleep(4)  # two of the driver's reports, in which nothing may move
    held = team.report("squares")
    assert (held["phase"], held["tasks"]["square"]["done"]) == ("Running", 1)
    assert held["tasks"]["square"]["partitions"] > 1 and "suspended" in held["waiting"]

    suspend(False)
    assert [run["run"] for run in team.ends("squares")["runs"]] == [held["run"]]
    assert team.rows("squares") == [{"n": n, "square": n * n} for n in range(6)]
    assert sorted(team.shardflow("logs", "squares", "square").stdout.splitlines()) == [f"began {n}" for n in range(6)]


def test_a_bare_map_is_refused_however_it_is_applied(cluster):
    team, task = cluster.tenant("bare"), {"name": "one", "sql": "SELECT 1 AS x"}
    team.apply(workflow("client", task | {"map": None}))
    team.kubectl("apply", "--server-side", "-f", "-", stdin=manifest([workflow("server", task | {"reduce": None})]))
    assert "write `map: {}`" in team.ends("client", "Failed")["message"]
    assert "reduce is empty" in team.ends("server", "Failed")["message"]
    team.apply(workflow("client", task))  # which changes nothing but the annotation
    team.watch("client", lambda status: status["phase"] == "Succeeded")
