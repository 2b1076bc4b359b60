"""What a tenant's code and people can reach. NetworkPolicies may go unenforced here, so keys and TLS must suffice."""

import json

import pytest
from tests.cluster.harness import PAUSE, SYSTEM, WORKFLOWS, paused_pod, python, resource, workflow

from shardflow.api.protocol import PROGRESS_PORT, SCHEDULER_PORT
from shardflow.controller.tenants import bucket_name

pytestmark = pytest.mark.concurrent

ONE = {"name": "one", "sql": "SELECT 1 AS k"}
PROBE = """
import json, os, socket, ssl, urllib.error, urllib.request
from shardflow.store.objects import Store

TLS = "/var/run/shardflow/tls/"

def can_list(bucket):
    try:
        return bool(list(Store("s3://" + bucket, patience=2).entries("")))
    except Exception as error:
        return "denied" if "AccessDenied" in str(error) or "403" in str(error) else repr(error)

def is_let_in(address, port, with_certificate):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if with_certificate:
        context.load_cert_chain(TLS + "tls.crt", TLS + "tls.key")
    try:
        with context.wrap_socket(socket.create_connection((address, port), 10)) as connection:
            connection.sendall(b"GET /progress HTTP/1.0\\r\\n\\r\\n" if port == 8443 else b"")
            return bool(connection.recv(1))
    except OSError:
        return False

def api_status():
    url = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}/api/v1/pods"
    try:
        return urllib.request.urlopen(url, timeout=20, context=ssl._create_unverified_context()).status
    except urllib.error.HTTPError as error:
        return error.code

def run(bucket, ports):
    found = {
        "own bucket": can_list(os.environ["AWS_ACCESS_KEY_ID"]),
        "other bucket": can_list(bucket),
        "own driver": is_let_in(socket.gethostbyname(socket.gethostname()), 8443, True),
        "other pods": [is_let_in(address, port, mine) for address, port in ports for mine in (False, True)],
        "token": os.path.exists("/var/run/secrets/kubernetes.io"),
        "api refuses": api_status() in (401, 403),
        "environment": open("/proc/1/environ").read(),
    }
    return [{"found": json.dumps(found)}]
"""
OPEN_PORTS = """
import psutil
print([c.laddr.port for c in psutil.net_connections() if c.status == "LISTEN" and c.laddr.ip != "127.0.0.1"])
"""


def test_a_task_reaches_its_own_bucket_and_driver_and_nothing_else(cluster):
    one, other = cluster.tenant("one"), cluster.tenant("other")
    other.apply(workflow("held", python("held", PAUSE + "def run():\n    pause('held')"), workers={"min": 1}))
    with other.store() as store:
        paused_pod(store, "held")
        ports = [
            (pod["status"]["podIP"], port)
            for pod in other.pods()
            for port in json.loads(
                other.kubectl("exec", pod["metadata"]["name"], "--", "python", "-c", OPEN_PORTS).stdout
            )
        ]
        assert len(ports) == 3 and {PROGRESS_PORT, SCHEDULER_PORT} < {port for _, port in ports}
        parameters = {
            "bucket": bucket_name(other.name),
            "ports": {"type": "json", "default": json.loads(json.dumps(ports))},
        }
        outputs = {"found": {"task": "probe", "dataset": "found"}}
        one.apply(workflow("probe", python("probe", PROBE), parameters=parameters, outputs=outputs))
        one.ends("probe")
        store.put("go-held", b"")
    other.ends("held")

    found = json.loads(one.rows("found")[0]["found"])
    environment = found.pop("environment")
    assert found == {
        "own bucket": True,
        "other bucket": "denied",
        "own driver": True,
        "other pods": [False] * 6,
        "token": False,
        "api refuses": True,
    }
    assert bucket_name(one.name) in environment
    assert not any(value in environment for value in cluster.system.secret("shardflow-credentials").values())
    assert one.get("networkpolicy", "shardflow-runs")["spec"]["policyTypes"] == ["Ingress"]


def test_a_workflow_beside_the_operator_cannot_name_the_root_keys(cluster):
    key = {"name": "ROOT", "valueFrom": {"secretKeyRef": {"name": "shardflow-credentials", "key": "rootPassword"}}}
    cluster.system.apply(workflow("curious", {"name": "env", "command": ["env"], "env": [key]}))
    assert "belongs to the operator" in cluster.system.ends("curious", "Failed")["message"]
    cluster.system.kubectl("delete", WORKFLOWS, "curious")


def may(team, user, verb, what, *flags):
    return team.kubectl("auth", "can-i", verb, what, "--as", user, *flags, check=False).stdout.strip() == "yes"


def test_the_operator_cannot_read_a_tenant_s_secrets_or_enter_its_pods(cluster):
    team, operator = cluster.tenant("rights"), f"system:serviceaccount:{SYSTEM}:shardflow"
    assert may(team, operator, "get", "secrets/shardflow-store")
    for verb, what, *flags in [
        ("get", "secrets/database"),
        ("list", "secrets"),
        ("delete", "secrets"),
        ("create", "pods", "--subresource=exec"),
        ("create", "rolebindings"),
    ]:
        assert not may(team, operator, verb, what, *flags), (verb, what)


def test_a_viewer_looks_and_an_editor_uses_the_plug_in(cluster):
    team = cluster.tenant("roles")
    editor, viewer = f"{team.name}-editor", f"{team.name}-viewer"
    team.kubectl("create", "rolebinding", "view", "--clusterrole=view", f"--user={viewer}")
    team.kubectl("create", "rolebinding", "edit", "--clusterrole=shardflow-edit", f"--user={editor}")
    cluster.system.kubectl("create", "rolebinding", editor, "--role=shardflow-minio-client", f"--user={editor}")
    assert may(team, viewer, "list", WORKFLOWS)
    assert not may(team, viewer, "create", WORKFLOWS)
    assert not may(team, viewer, "get", "secrets/shardflow-store")
    assert not may(team, editor, "patch", WORKFLOWS, "--subresource=status")

    outputs = {"one": {"task": "one", "dataset": "one"}}
    documents = resource("CollectionalDataset", "one", keys=["k"]), workflow("one", ONE, outputs=outputs)
    with team.impersonating(editor) as variables:
        team.run(*documents, variables=variables)
        assert json.loads(team.shardflow("get", "one", "-o", "json", variables=variables).stdout) == [{"k": 1}]
    cluster.system.kubectl("delete", "rolebinding", editor)
