"""Workflows and datasets, from `kubectl apply` to their results."""

import json
import math
import re
import shutil
import tempfile
from operator import itemgetter
from pathlib import Path

import psutil
import pytest
import urllib3
import yaml
from tests.cluster.harness import DATASETS, ROOT, SYSTEM, WORKFLOWS, numbers, python, resource, until, workflow
from tests.examples.figure4_reference import expected_report

from shardflow.api.dataset import folder_of
from shardflow.workspace.kubectl import Kubectl

TRACES = {
    "mpg-driving2.trace": (19_438, 1_228, 57.91),
    "mpg-idling.trace": (51_810, 3_766, 0),
    "python-trace-shorter.json": (1_000, 230, 0),
}
ONE = {"name": "one", "sql": "SELECT 1 AS one"}


@pytest.mark.concurrent
def test_the_quickstart_runs_under_plain_kubectl_with_no_workers_and_only_once(cluster):
    team = cluster.tenant("quickstart")
    team.kubectl("apply", "-f", ROOT / "examples/quickstart.yaml")
    team.kubectl("wait", "--for=condition=Ready", f"{WORKFLOWS}/quickstart", "--timeout=120s")
    assert len(team.rows("station-report")) == 4
    team.watch("station-report", lambda status: status.get("table", {}).get("rows") == 4, kind=DATASETS)
    assert team.is_cleaned_up()
    assert {"Starting", "Succeeded"} <= {event["reason"] for event in team.events()}

    team.kubectl("apply", "-f", ROOT / "examples/quickstart.yaml")
    team.kubectl("patch", WORKFLOWS, "quickstart", "--type=merge", "-p", '{"spec": {"history": {"limit": 3}}}')
    status = team.ends("quickstart")
    assert (len(status["runs"]), status["counts"]["mostWorkers"]) == (1, 0)
    assert re.search(r"quickstart +Succeeded +3/3", team.kubectl("get", "sfwf").stdout)
    assert "by the name it knows them under" in team.kubectl("explain", "sfwf.spec.tasks.inputs").stdout


def test_figure_4_on_real_traces_gets_the_workers_of_the_formula(cluster, shared_data, tmp_path):
    team = cluster.tenant("traces")
    for number, name in enumerate(TRACES):
        target = tmp_path / "generated" / f"driver-{number}" / f"vehicle-{number % 2}" / f"{name}.json"
        target.parent.mkdir(parents=True)
        shutil.copy(shared_data / "openxc" / name, target)
    dataset, figure = yaml.safe_load_all((ROOT / "examples/figure4/figure4.yaml").read_text(encoding="utf-8"))
    dataset["spec"]["partitionSize"] = "1Mi"
    counts = "SELECT driver, vehicle, trace, count(*) AS records, count(*) FILTER (name = 'vehicle_speed') AS speeds"
    counting = {"inputs": {"t": {"dataset": "traces"}}, "map": {}, "sql": f"{counts} FROM t GROUP BY ALL"}
    figure["spec"]["tasks"].append({"name": "counts"} | counting)
    figure["spec"]["outputs"]["counts"] = {"task": "counts", "dataset": "counts"}
    (tmp_path / "figure4.yaml").write_text(yaml.safe_dump_all([dataset, figure]))
    team.shardflow("run", tmp_path / "figure4.yaml")

    tops = {row["trace"]: row["speed"] for row in team.rows("top-speeds")}
    assert {row["trace"]: (row["records"], row["speeds"], tops[row["trace"]]) for row in team.rows("counts")} == TRACES
    by_measure = itemgetter("measure")
    expected = expected_report(tmp_path / "generated")
    assert sorted(team.rows("driving-report"), key=by_measure) == sorted(expected, key=by_measure)
    table = team.ends("traces", kind=DATASETS)["table"]
    assert table["rows"] == sum(records for records, _, _ in TRACES.values())
    assert table["partitions"] > 1
    assert team.is_cleaned_up()

    slow = python("slow", "import time\ndef run(t):\n time.sleep(4)\n return {'rows': len(t)}")
    team.apply(workflow("sized", slow | {"inputs": counting["inputs"], "map": {}}, workers={"runsPerWorker": 3}))
    wanted = math.ceil(table["bytes"] / 2**20 / 3)
    assert wanted > 1
    team.reaches("sized", lambda status: status.get("counts", {}).get("workersWanted") == wanted)
    assert len(team.pods("worker")) == wanted
    team.ends("sized")
    assert team.is_cleaned_up()


@pytest.mark.concurrent
def test_a_failing_task_shows_its_name_key_and_traceback_and_a_fix_resumes(cluster):
    team = cluster.tenant("failing")
    source = "def run(row, n, bad):\n    print('at', n)\n    return {'share': 1 / (n - bad)}\n"
    task = python("divide", source, inputs={"row": {"task": "numbers"}}, map={})
    outputs = {"shares": {"task": "divide", "dataset": "shares"}}
    team.apply(workflow("divide", numbers(4), task, parameters={"bad": 3}, outputs=outputs))
    status = team.ends("divide", "Failed")
    failure = status["failure"]
    assert (failure["task"], "3" in failure["key"]) == ("divide", True)
    assert "1 / (n - bad)" in failure["traceback"] and "shardflow/" not in failure["traceback"]
    assert {c["type"]: c["status"] for c in status["conditions"]} == {"Ready": "False", "Stalled": "True"}
    assert team.is_cleaned_up()
    assert "at 3" in team.shardflow("logs", "divide").stdout

    [resumed] = json.loads(team.shardflow("resume", "divide", "-p", "bad=9", "-o", "json").stdout)
    assert resumed["tasks"]["numbers"]["reused"] == 1
    assert len(team.rows("shares")) == 4


@pytest.mark.concurrent
def test_mistakes_are_named_with_their_fix(cluster):
    team = cluster.tenant("mistakes")
    misspelt = team.apply(workflow("misspelt", {"name": "one", "sqll": "SELECT 1"}), check=False)
    assert 'unknown field "spec.tasks[0].sqll"' in misspelt.stderr
    team.apply(
        workflow("two-bodies", ONE | {"command": ["true"]}),
        workflow("typo", ONE | {"after": ["onee"]}),
        workflow("local", ONE, code="src"),
        workflow("privileged", ONE, workers={"podTemplate": {"spec": {"hostNetwork": True}}}),
        workflow("orphan", ONE | {"inputs": {"x": {"dataset": "nowhere"}}}, workers={"pendingDeadline": "1s"}),
        resource("CollectionalDataset", "relative", keys=["k"], source={"uri": "data/*.csv"}),
    )
    for name, fix in {
        "two-bodies": "set exactly one of sql, python",
        "typo": "did you mean 'one'?",
        "local": "use `kubectl shardflow run`",
        "privileged": "unknown field 'hostNetwork'",
        "orphan": "the dataset 'nowhere' does not exist",
    }.items():
        assert fix in team.ends(name, "Failed")["message"]
    assert "use `kubectl shardflow run`" in team.ends("relative", "Failed", kind=DATASETS)["message"]
    assert not team.leftovers()


@pytest.mark.concurrent
def test_a_workflow_may_be_applied_before_what_it_needs(cluster):
    team = cluster.tenant("early")
    task = {"name": "call", "inputs": {"rows": {"dataset": "made"}}, "workflow": {"name": "summing"}}
    team.apply(workflow("reader", task, outputs={"total": {"task": "call", "dataset": "total"}}))
    team.shows("reader", "MissingDependency")
    add = {"name": "add", "inputs": {"rows": {"input": "rows"}}, "python": {"function": "adding:add"}}
    code = {"adding.py": "def add(rows):\n    return [{'total': rows['n'].sum()}]\n"}
    team.apply(
        workflow("summing", add, outputs={"total": {"task": "add"}}, runOnApply=False, code={"configMap": "code"}),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": code},
        workflow("writer", numbers(5), outputs={"made": {"task": "numbers", "dataset": "made"}}),
    )
    team.ends("reader")
    assert team.rows("total") == [{"total": 10}]
    assert team.status("summing")["runs"] == []


@pytest.mark.concurrent
def test_a_dataset_shows_its_size_or_its_bad_line_and_keeps_its_data_unless_told(cluster):
    team = cluster.tenant("datasets")
    team.apply(resource("CollectionalDataset", "kept", keys=["k"]))
    keys = {"name": "shardflow-store"}
    with team.store() as store, tempfile.TemporaryDirectory() as folder:
        store.put("good/a.csv", b"k,v\n1,2\n2,3\n")
        store.put("bad/a.jsonl", b'{"k": 1}\nnot json\n')
        for name, file in (("good", "a.csv"), ("bad", "a.jsonl")):
            source = {"uri": store.uri(f"{name}/{file}"), "secretRef": keys}
            team.apply(resource("CollectionalDataset", name, keys=["k"], source=source, deletionPolicy="Delete"))
        Path(folder, "more.csv").write_text("k,v\n1,2\n")
        team.shardflow("put", "kept", Path(folder, "more.csv"))

        table = team.ends("good", kind=DATASETS)["table"]
        assert (table["rows"], table["partitions"], table["version"], table["bytes"] > 0) == (2, 1, 0, True)
        assert re.search(r"a\.jsonl.*line 2|a\.jsonl:2", team.ends("bad", "Failed", kind=DATASETS)["message"])
        team.watch("kept", lambda status: status.get("table", {}).get("rows") == 1, kind=DATASETS)
        team.kubectl("delete", DATASETS, "--all", "--timeout=60s")
        assert [name for name in ("good", "kept") if list(store.entries(folder_of(name)))] == ["kept"]


@pytest.mark.concurrent
def test_a_backfill_runs_each_value_on_one_warm_driver(cluster):
    team = cluster.tenant("backfill")
    task = python("day", "import os\ndef run(day):\n    return [{'day': day, 'pod': os.uname().nodename}]")
    outputs = {"days": {"task": "day", "dataset": "days", "mode": "append"}}
    spec = {"parameters": {"day": {"type": "date"}}, "workers": {"keepWarm": "15s"}, "outputs": outputs}
    team.run(workflow("daily", task, **spec), flags=["--each", "day=2026-01-30..2026-02-01"])
    rows = team.rows("days")
    assert sorted(row["day"] for row in rows) == ["2026-01-30", "2026-01-31", "2026-02-01"]
    assert len({row["pod"] for row in rows}) == 1
    assert not any(name.startswith("run.") for name in team.get(WORKFLOWS, "daily")["metadata"].get("annotations", {}))
    assert team.is_cleaned_up()


@pytest.mark.concurrent
def test_a_plain_apply_after_the_plugin_removes_what_was_removed(cluster):
    team = cluster.tenant("edited")
    team.run(workflow("flow", numbers(1), deadline="1h", runOnApply=False))
    assert team.apply(workflow("flow", numbers(1), runOnApply=False)).stderr == ""
    assert "deadline" not in team.get(WORKFLOWS, "flow")["spec"]


def test_a_forwarded_port_outlives_its_kubectl(cluster):
    before = set(psutil.Process().children())
    with Kubectl().forward(SYSTEM, "shardflow-minio-0", 9000) as port:
        [forwarding] = set(psutil.Process().children()) - before
        forwarding.kill()
        until(lambda: not forwarding.is_running())
        retries = urllib3.Retry(20, backoff_factor=0.1, backoff_max=1)
        assert urllib3.request("GET", f"http://127.0.0.1:{port}/minio/health/live", retries=retries).status == 200


@pytest.mark.concurrent
def test_suspend_holds_a_run_and_a_changed_spec_replaces_it(cluster):
    team = cluster.tenant("changes")
    nap = python("nap", "import time\ndef run(seconds):\n    time.sleep(seconds)")
    tidy = python("tidy", "def run(run_phase):\n    print('tidied after', run_phase)")

    def apply(seconds, **spec):
        team.apply(workflow("nap", nap, parameters={"seconds": seconds}, onExit=[tidy], **spec))

    apply(600, suspend=True)
    team.shows("nap", "Suspended")
    assert not team.pods()
    apply(600)
    first = team.reaches("nap", lambda status: status["phase"] == "Running")["run"]
    apply(0)
    status = team.ends("nap")
    assert [(run["run"] == first, run["phase"]) for run in status["runs"]] == [
        (True, "Cancelled"),
        (False, "Succeeded"),
    ]
    assert "tidied after Cancelled" in team.shardflow("logs", "nap", "--run", first).stdout
    apply(600)
    team.reaches("nap", lambda status: status["phase"] == "Running")
    team.kubectl("delete", WORKFLOWS, "nap")
    assert team.is_cleaned_up()


@pytest.mark.concurrent
@pytest.mark.parametrize("pending", ["driver", "worker"])
def test_cancelling_while_pods_are_pending_runs_the_exit_handler_and_leaves_nothing(cluster, pending):
    team = cluster.tenant("pending")
    huge = {"resources": {"requests": {"nvidia.com/gpu": 1}}}
    tidy = python("tidy", "def run(run_phase):\n    print('tidied after', run_phase)")
    task, workers = (ONE, huge) if pending == "driver" else (ONE | huge, {})
    team.apply(workflow("stuck", task, workers=workers, onExit=[tidy]))
    message = team.shows("stuck", "Unschedulable")["message"]
    assert pending in message and "Insufficient nvidia.com/gpu" in message
    team.shardflow("cancel", "stuck")
    team.ends("stuck", "Cancelled")
    assert "tidied after Cancelled" in team.shardflow("logs", "stuck").stdout
    assert team.is_cleaned_up()
