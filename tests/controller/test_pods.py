import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from tests.controller.builders import OWNER, SETTINGS, request

from shardflow.api.protocol import WorkerDemand
from shardflow.api.task import Resources
from shardflow.controller import freezing
from shardflow.controller.keys import Authority
from shardflow.controller.pods import Manifests
from shardflow.controller.resources import Allotment
from shardflow.controller.tenants import bucket_name
from shardflow.errors import InputError


def manifests(crew="crew-a", **fields):
    return Manifests(SETTINGS, OWNER, request(**fields), crew)


@pytest.mark.parametrize(
    "template",
    [
        {"spec": {"hostNetwork": True}},
        {"spec": {"serviceAccountName": "admin"}},
        {"spec": {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}},
        {"spec": {"containers": []}},
        {"spec": {"securityContext": {"runAsUser": 0}}},
        {"spec": {"priorityClassName": "system-node-critical"}},
        {"metadata": {"labels": {"shardflow.io/owner": "another"}}},
        {"metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/driver": "unconfined"}}},
    ],
)
def test_a_pod_template_grants_no_privilege(template):
    with pytest.raises(InputError, match=r"workers\.podTemplate"):
        manifests(workers={"podTemplate": template})


def test_a_pod_template_places_pods_but_cannot_pose_as_the_store():
    template = {"metadata": {"labels": {"app.kubernetes.io/component": "minio"}}, "spec": {"nodeSelector": {"a": "b"}}}
    driver = manifests(workers={"podTemplate": template}).driver(None)
    assert driver["metadata"]["labels"]["app.kubernetes.io/component"] == "driver"
    assert driver["spec"]["nodeSelector"] == {"a": "b"}


@pytest.mark.parametrize(
    ("given", "requests", "limits", "slots"),
    [
        ({"limits": {"memory": "256Mi"}}, {"cpu": "250m"}, {"memory": "256Mi"}, 1),
        ({"requests": {"memory": "8Gi", "cpu": 2.5}}, {"cpu": "2.5", "memory": "8Gi"}, {"memory": "8Gi"}, 2),
        (
            {"requests": {"a/gpu": 1}},
            {"cpu": "250m", "memory": "512Mi", "a/gpu": "1"},
            {"memory": "2Gi", "a/gpu": "1"},
            1,
        ),
    ],
)
def test_a_workflow_s_resources_never_conflict_with_the_defaults(given, requests, limits, slots):
    allotment = Allotment.of(SETTINGS.resources, Resources(**given))
    assert (allotment.requests, allotment.limits, allotment.slots) == (requests, limits, slots)


def test_a_bad_quantity_is_named():
    with pytest.raises(InputError, match="memory: '4GB' is not a quantity"):
        Allotment.of(Resources(limits={"memory": "4GB"}))


def test_a_driver_cannot_ask_for_more_memory_than_the_cap():
    worker = manifests(workers={"maxMemory": "3Gi"}).worker(WorkerDemand(wanted=1, memory=2**50), None, "10.0.0.1")
    assert worker["spec"]["containers"][0]["resources"]["limits"]["memory"] == str(3 * 2**30)


def with_secret(name):
    variable = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": name, "key": "rootPassword"}}}
    return {"tasks": [{"name": "one", "command": ["env"], "env": [variable]}]}


def test_warm_pods_serve_only_runs_that_would_get_the_same_pods():
    same = manifests("crew-b", tasks=[{"name": "other", "sql": "SELECT 2"}])
    different = [manifests(workers={"pip": ["x"]}), manifests(workers={"image": "x"}), manifests(**with_secret("x"))]
    assert manifests().fingerprint() == same.fingerprint()
    assert manifests().fingerprint() not in {other.fingerprint() for other in different}


@pytest.mark.parametrize("name", ["shardflow-credentials", "sh.helm.release.v1.shardflow.v1"])
def test_no_run_may_name_a_secret_that_holds_the_root_keys(name):
    freezing.check(request(**with_secret(name)), "team", SETTINGS)
    with pytest.raises(InputError, match="belongs to the operator"):
        freezing.check(request(**with_secret(name)), "system", SETTINGS)


def test_a_frozen_request_comes_back_unchanged():
    frozen = request(parameters={"limit": 50, "day": {"type": "date"}}, code={"configMap": "code"})
    assert freezing.unpack(freezing.pack(frozen)) == frozen


def test_long_namespaces_get_valid_buckets_of_their_own():
    buckets = {bucket_name("n" * 62 + last) for last in "ab"}
    assert len(buckets) == 2 and all(len(bucket) <= 63 for bucket in buckets)


def handshake(server_files, client, folder):
    (folder / "chain").write_text(server_files["tls.crt"] + server_files["tls.key"])
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=server_files["ca.crt"])
    server.load_cert_chain(folder / "chain")
    server.verify_mode = ssl.CERT_REQUIRED
    server.verify_flags |= ssl.VERIFY_X509_STRICT
    near, far = socket.socketpair()

    def serve():
        with suppress(OSError), server.wrap_socket(far, server_side=True) as connection:
            connection.sendall(b"in")

    with ThreadPoolExecutor() as pool:
        pool.submit(serve)
        with client.wrap_socket(near) as connection:
            return connection.recv(2)


def test_a_restarted_operator_is_trusted_by_its_crew_and_by_no_other(tmp_path):
    files = Authority("seed", "uid", "crew-a").issue("crew-a")
    assert handshake(files, Authority("seed", "uid", "crew-a").client_context(), tmp_path) == b"in"
    with pytest.raises(ssl.SSLError):
        handshake(files, Authority("seed", "uid", "crew-b").client_context(), tmp_path)
