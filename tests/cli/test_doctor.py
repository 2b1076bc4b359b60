import json
import subprocess

import pytest
from tests.project import PROGRAM

from shardflow.workspace.doctor import laptop
from shardflow.workspace.glancing import ImpatientLaptop


def store_finding(location):
    return next(laptop.examine(ImpatientLaptop(location)))


def test_a_healthy_machine_passes_and_is_left_as_it_was(project):
    findings = {finding["check"]: finding["verdict"] for finding in project.json("doctor")}
    assert (findings["store"], findings["trial run"]) == ("ok", "ok")
    assert not list(project.folder.iterdir())


def test_a_failure_comes_with_its_fix_and_exit_code_1(project):
    process = project.start("doctor", "--store", project.file("file", "") / "store")
    output, _ = process.communicate()
    failure, fix = output.splitlines()[:2]
    assert (process.returncode, failure.split()[:2]) == (1, ["failed", "store:"])
    assert "fix: set --store" in fix


def test_a_store_keeps_no_probe_and_one_of_a_later_format_fails(any_store):
    any_store.prepare()
    [marker] = any_store.entries("")
    assert store_finding(any_store.url).verdict == "ok"
    assert list(any_store.entries("")) == [marker]
    any_store.put(marker.key, b'{"format": 2}')
    assert "newer Shardflow" in store_finding(any_store.url).detail


@pytest.mark.parametrize(
    ("bucket", "variables", "cause"),
    [
        ("absent", {}, "the bucket of s3://absent does not exist"),
        ("test", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ("test", {"AWS_ENDPOINT_URL": "http://127.0.0.1:{port}"}, "error sending request"),
    ],
)
def test_what_is_wrong_with_a_bucket_is_named(s3_store, monkeypatch, closed_port, bucket, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(port=closed_port))
    finding = store_finding(f"s3://{bucket}")
    assert (finding.verdict, cause in finding.detail, "AWS_ENDPOINT_URL" in finding.fix) == ("failed", True, True), (
        finding
    )


def test_an_unreachable_cluster_is_the_only_finding(unreachable_cluster):
    plugin = PROGRAM.removesuffix("shardflow") + "kubectl-shardflow"
    done = subprocess.run([plugin, "doctor", "-o", "json"], capture_output=True)
    [finding] = json.loads(done.stdout)
    assert (done.returncode, finding["check"], "refused" in finding["detail"]) == (1, "cluster", True)
