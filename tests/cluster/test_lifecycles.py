"""Life cycles, data triggers and lineage through kubectl and its plug-in."""

import json
import tempfile
from pathlib import Path

import pytest
from tests.cluster.harness import MODELS, SYSTEM, WORKFLOWS, command, manifest, python, resource, until, workflow

from shardflow.lifecycle.access import SECRET, TOKEN_VARIABLE
from shardflow.lifecycle.client import Client
from shardflow.lifecycle.net import Refused

concurrent = pytest.mark.concurrent("lifecycles")

SERVICE = "shardflow-lifecycle"
STEPS = [
    {"name": "store", "from": ["Created"], "to": ["Stored"]},
    {"name": "index", "from": ["Stored"], "to": ["Stored"]},
    {"name": "lose", "from": ["Stored"], "to": []},
    {"name": "expire", "from": ["Stored"], "to": ["Terminated"]},
]
FILES = resource("LifecycleModel", "files", places=["Stored"], transitions=STEPS)
INDEX = """
from shardflow.lifecycle.connecting import connect

def run(item, attributes):
    with connect() as lifecycles:
        lifecycles.publish("files", item, "index", attributes={"length": len(attributes.get("note", ""))})
"""


def lifecycle(team, *argv, **options):
    return team.shardflow("lifecycle", *argv, **options)


def shown(team, *argv):
    return json.loads(lifecycle(team, *argv, "-o", "json").stdout)


def model_is(team, phase):
    return team.watch("files", lambda status: status["phase"] == phase, kind=MODELS)


def succeeded(team, name, count):
    return team.watch(name, lambda status: [run["phase"] for run in status["runs"]] == ["Succeeded"] * count)["runs"]


def following(name, source, target):
    task = {"name": "count", "inputs": {"r": {"dataset": source}}, "sql": "SELECT count(*) AS k FROM r"}
    outputs = {"out": {"task": "count", "dataset": target, "mode": "replace"}}
    return workflow(name, task, trigger={"datasets": [source], "settle": "100ms"}, outputs=outputs)


def with_file(name, text, work):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text)
        return work(Path(folder, name))


@concurrent
def test_a_model_is_verified_and_enforced_and_an_edit_cannot_strand_its_tokens(cluster):
    team = cluster.tenant("model")
    editor = f"{team.name}-editor"
    team.kubectl("create", "rolebinding", "edit", "--clusterrole=shardflow-edit", f"--user={editor}")
    cluster.system.kubectl("create", "rolebinding", editor, f"--role={SERVICE}-client", f"--user={editor}")
    with_file("model.yaml", manifest([FILES]), lambda path: team.shardflow("run", path))
    with team.impersonating(editor) as variables:
        lifecycle(team, "create", "files", "a", variables=variables)
    cluster.system.kubectl("delete", "rolebinding", editor)
    refused = lifecycle(team, "publish", "files", "a", "expire", check=False)
    assert refused.returncode == 2 and "Created" in refused.stderr
    lifecycle(team, "publish", "files", "a", "store")
    status = team.watch("files", lambda status: len(status["conditions"]) > 2, kind=MODELS)
    assert {each["type"] for each in status["conditions"] if each["status"] == "True"} == {
        "Ready",
        "Bounded",
        "NoDeadTransitions",
    }
    assert "after store, lose" in next(c["message"] for c in status["conditions"] if c["type"] == "DeadlockFree")

    edit = resource("LifecycleModel", "files", transitions=[{"name": "end", "from": ["Created"], "to": ["Terminated"]}])
    refused = with_file("model.yaml", manifest([edit]), lambda path: team.shardflow("run", path, check=False))
    assert refused.returncode == 2 and "strand live tokens (1 on Stored)" in refused.stderr
    status = model_is(team, "Failed")
    assert (status["generationInForce"], status["tokens"]["Stored"]) == (1, 1)
    lifecycle(team, "publish", "files", "a", "index")
    team.kubectl("delete", MODELS, "files", "--timeout=30s")
    assert "files" not in shown(team, "status")["models"]


@concurrent
def test_a_handler_starts_one_run_for_each_event_and_its_task_publishes(cluster):
    team = cluster.tenant("handled")
    handlers = [{"transition": "store", "workflow": "index"}]
    collectors = [{"watch": "store://incoming", "publish": ["store"], "every": "1h"}]
    parameters = {"item": {"type": "string"}, "attributes": {"type": "json"}}
    team.apply(
        resource("LifecycleModel", "files", **FILES["spec"], handlers=handlers, collectors=collectors),
        workflow("index", python("index", INDEX), parameters=parameters, runOnApply=False, workers={"keepWarm": "1m"}),
    )
    model_is(team, "Active")
    lifecycle(team, "create", "files", "a", "--attr", f"note={'x' * 60_000}")
    lifecycle(team, "publish", "files", "a", "store")
    with team.store() as store:
        store.put("incoming/b", b"found by a notification")
    runs = succeeded(team, "index", 2)
    assert [run["cause"].rpartition(" ")[2] for run in runs] == ["'a'", "'b'"]
    assert len(json.dumps(runs)) < 2000
    events = lifecycle(team, "watch", "files", "--transition=index", "--no-follow", "-o", "json").stdout.splitlines()
    events = list(map(json.loads, events))
    assert [(event["item"], event["attributes"]["length"]) for event in events] == [("a", 60_000), ("b", 0)]
    assert {event["node"] for event in events} == {pod["spec"]["nodeName"] for pod in team.pods()}
    team.kubectl("delete", WORKFLOWS, "index")


@concurrent
def test_new_data_starts_a_run_that_lineage_shows_and_a_cycle_is_refused(cluster):
    team = cluster.tenant("triggered")
    team.apply(resource("CollectionalDataset", "raw", keys=["k"]), following("count", "raw", "counted"))
    assert team.watch("count", lambda status: "trigger" in status)["runs"] == []
    with_file("rows.csv", "k\n1\n2\n", lambda path: team.shardflow("put", "raw", path))
    [run] = succeeded(team, "count", 1)
    assert (run["cause"], team.rows("counted")) == ("new data in raw", [{"k": 2}])
    tree = team.shardflow("lineage", "counted").stdout
    assert run["run"] in tree and "raw@" in tree

    team.apply(following("back", "counted", "raw"))
    assert "forms a cycle" in team.watch("back", lambda status: status["phase"] == "Failed")["message"]
    assert len(team.ends("count")["runs"]) == 1


@concurrent
def test_a_namespace_reads_no_other_s_log_and_its_own_goes_with_it(cluster):
    one, other = cluster.tenant("mine"), cluster.tenant("theirs")
    for team in (one, other):
        team.apply(FILES)
        model_is(team, "Active")
    lifecycle(one, "create", "files", "private")
    assert lifecycle(other, "show", "files", "private", check=False).returncode == 2
    with (
        cluster.system.forwarded(f"service/{SERVICE}", 8080) as address,
        Client(f"http://{address}", other.secret(SECRET)[TOKEN_VARIABLE], one.name) as client,
        pytest.raises(Refused, match=f"for the namespace '{other.name}' alone"),
    ):
        client.show("files", "private")

    def has_log(team):
        metrics = command("kubectl", "get", "--raw", f"/api/v1/namespaces/{SYSTEM}/pods/{SERVICE}-0:8080/proxy/metrics")
        return f'tenant="{team.name}"' in metrics.stdout

    assert has_log(one)
    command("kubectl", "delete", "namespace", one.name, "--wait=false")
    until(lambda: not has_log(one), timeout=60, pause=1)
    assert has_log(other)


def test_without_the_service_runs_go_on_and_afterwards_nothing_is_lost(cluster):
    team, system = cluster.tenant("outage"), cluster.system
    team.apply(FILES)
    model_is(team, "Active")
    lifecycle(team, "create", "files", "kept")
    system.kubectl("scale", f"statefulset/{SERVICE}", "--replicas=0")
    try:
        system.force_delete(f"{SERVICE}-0")
        assert "does not answer" in model_is(team, "Pending")["message"]
        outputs = {"raw": {"task": "one", "dataset": "raw"}}
        fill = workflow("fill", {"name": "one", "sql": "SELECT 1 AS k"}, outputs=outputs)
        team.apply(following("count", "raw", "counted"), fill)
        team.ends("fill")
        assert "does not answer" in team.status("count")["trigger"]["problem"]
    finally:
        system.kubectl("scale", f"statefulset/{SERVICE}", "--replicas=1")
    model_is(team, "Active")
    assert [token["place"] for token in shown(team, "show", "files", "kept")["tokens"]] == ["Created"]
    succeeded(team, "count", 1)
