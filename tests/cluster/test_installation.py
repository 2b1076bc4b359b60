"""The chart through its life, and an operator that is restarted or cut off. These disturb every tenant."""

import json
import shutil
from datetime import UTC, datetime, timedelta

from tests.cluster.harness import (
    CHART,
    PAUSE,
    SYSTEM,
    WORKFLOWS,
    command,
    paused_pod,
    python,
    until,
    workflow,
)

ONE = {"name": "one", "sql": "SELECT 1 AS k"}
KEPT = {"kept": {"task": "one", "dataset": "kept"}}
HELD = python("one", PAUSE + "def run():\n    pause('held')\n    return [{'k': 1}]")

# Stands between the operator and the API server. While /tmp/down exists it resets every connection, as a restart
# does. Connections opened before /tmp/mute was touched carry nothing more, as behind a balancer that forgot them.
RELAY = """
import asyncio, os, pathlib, time

async def pipe(reader, writer, opened):
    mute = pathlib.Path("/tmp/mute")
    while not os.path.exists("/tmp/down"):
        try:
            data = await asyncio.wait_for(reader.read(65536), 0.2)
        except TimeoutError:
            continue
        except OSError:
            break
        if mute.exists() and mute.stat().st_mtime > opened:
            await asyncio.sleep(3600)
        if not data:
            break
        writer.write(data)
    writer.transport.abort()

async def relay(reader, writer):
    far = await asyncio.open_connection(os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"])
    await asyncio.gather(pipe(reader, far[1], time.time()), pipe(far[0], writer, time.time()))

async def main():
    await (await asyncio.start_server(relay, "127.0.0.1", 6443)).serve_forever()

asyncio.run(main())
"""


def helm(*argv, **options):
    return command("helm", *argv, "--namespace", SYSTEM, **options)


def test_an_upgrade_mid_run_changes_the_crds_and_keeps_credentials_runs_and_slots(cluster, tmp_path):
    team = cluster.tenant("upgrade")
    trigger = {"schedule": "* * * * *", "parameter": "slot", "timeZone": "Asia/Kolkata"}
    slots = {"slots": {"task": "slot", "dataset": "slots", "mode": "append"}}
    slot = python("slot", "def run(slot):\n    return [{'slot': slot}]")
    team.apply(
        workflow("held", HELD, outputs=KEPT, workers={"min": 1}),
        workflow("minutely", slot, parameters={"slot": {"type": "string"}}, trigger=trigger, outputs=slots),
    )
    first = datetime.fromisoformat(team.watch("minutely", lambda status: "schedule" in status)["schedule"]["next"])
    newer = shutil.copytree(CHART, tmp_path / "chart")
    definition = newer / "definitions/workflows.yaml"
    definition.write_text(definition.read_text().replace("A graph of tasks over", "An upgraded graph over"))
    credentials = cluster.system.secret("shardflow-credentials")

    with team.store() as store:
        paused_pod(store, "held")
        pods = [name for name in team.pod_names() if name.startswith("held")]
        cluster.system.kubectl("scale", "deployment/shardflow", "--replicas=0")
        assert "--replicas=1" in team.doctor()["operator"]["fix"]
        until(lambda: datetime.now(UTC) > first, timeout=70)  # the slot passes with no operator
        cluster.install("operator.podAnnotations.upgraded=yes", chart=newer)
        assert "An upgraded graph" in cluster.system.kubectl("get", "crd", WORKFLOWS, "-o", "yaml").stdout
        assert cluster.system.secret("shardflow-credentials") == credentials
        team.watch("minutely", lambda status: status["phase"] == "Succeeded")
        assert [name for name in team.pod_names() if name.startswith("held")] == pods
        store.put("go-held", b"")
    assert [run["attempt"] for run in team.ends("held")["runs"]] == [0]

    team.kubectl("patch", WORKFLOWS, "minutely", "--type=merge", "-p", '{"spec": {"suspend": true}}')
    cluster.install()
    seen = sorted(row["slot"] for row in team.rows("slots"))
    assert list(map(datetime.fromisoformat, seen)) == [first + timedelta(minutes=n) for n in range(len(seen))]
    assert seen[0].endswith("+05:30")
    team.kubectl("delete", WORKFLOWS, "minutely")


def test_the_operator_recovers_from_a_lost_api_server_and_from_silent_watches(cluster):
    team, system = cluster.tenant("cut-off"), cluster.system
    confined = system.get("deployment/shardflow")["spec"]["template"]["spec"]["containers"][0]
    relay = {key: confined[key] for key in ("image", "securityContext", "volumeMounts")}
    relay |= {"name": "relay", "command": ["python", "-c", RELAY], "restartPolicy": "Always"}
    listening = "import socket; socket.create_connection(('127.0.0.1', 6443))"
    relay["startupProbe"] = {
        "exec": {"command": ["python", "-c", listening]},
        "periodSeconds": 1,
        "failureThreshold": 60,
    }
    redirect = [
        {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
        {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
    ]
    change = {"initContainers": [relay], "containers": [{"name": "operator", "env": redirect}]}
    system.kubectl("patch", "deployment/shardflow", "-p", json.dumps({"spec": {"template": {"spec": change}}}))

    def in_relay(*argv):
        system.kubectl("exec", "deployment/shardflow", "--container=relay", "--", *argv)

    try:
        system.kubectl("rollout", "status", "deployment/shardflow")
        team.apply(workflow("held", HELD))
        with team.store() as store:
            paused_pod(store, "held")
            in_relay("touch", "/tmp/down")
            store.put("go-held", b"")
        team.apply(workflow("meanwhile", ONE))
        until(lambda: cluster.metric("shardflow_reconcile_errors_total") >= 5)
        assert team.status("meanwhile") == {}
        in_relay("rm", "/tmp/down")
        team.ends("held")
        team.ends("meanwhile")

        in_relay("touch", "/tmp/mute")
        team.apply(workflow("unheard", ONE))
        team.ends("unheard")
        assert system.pods("operator")[0]["status"]["containerStatuses"][0]["restartCount"] == 0
    finally:
        system.kubectl("rollout", "undo", "deployment/shardflow")
        system.kubectl("rollout", "status", "deployment/shardflow")


def test_uninstalling_keeps_the_data_and_meanwhile_a_single_namespace_release_uses_an_external_store(cluster):
    team = cluster.tenant("kept")
    team.apply(workflow("one", ONE, outputs=KEPT))
    team.ends("one")
    helm("uninstall", "shardflow", "--wait")
    try:
        assert team.status("one")["phase"] == "Succeeded"
        cluster.install("singleNamespace=true")
        helm("test", "shardflow")
        assert team.rows("kept") == [{"k": 1}]

        alone, store = cluster.tenant("alone"), team.secret("shardflow-store")
        external = ["singleNamespace=true", "crds.install=false", "minio.enabled=false"]
        external.append(f"externalS3.endpoint={store['AWS_ENDPOINT_URL']}")
        cluster.install(*external, "runs.serviceAccountName=absent", namespace=alone.name, release="own")
        alone.apply(workflow("two", ONE, outputs={"two": {"task": "one", "dataset": "two"}}))
        team.apply(workflow("unserved", ONE))
        assert "create the Secret shardflow-store" in alone.shows("two", "NoCredentials")["message"]
        assert not alone.pods()
        assert [check for check, found in alone.doctor().items() if found["verdict"] == "failed"] == ["pods", "store"]
        assert "none serves" in team.doctor()["operator"]["detail"]
        keys = {
            "url": f"{store['SHARDFLOW_STORE']}/alone",
            "accessKeyId": store["AWS_ACCESS_KEY_ID"],
            "secretAccessKey": store["AWS_SECRET_ACCESS_KEY"],
        }
        external += [f"externalS3.namespaces.{alone.name}.{field}={value}" for field, value in keys.items()]
        cluster.install(*external, namespace=alone.name, release="own")
        alone.ends("two")
        assert alone.rows("two") == [{"k": 1}]
        assert team.status("unserved") == {}
        command("helm", "uninstall", "own", "--namespace", alone.name)
    finally:
        cluster.install()
    assert len(team.ends("one")["runs"]) == 1
