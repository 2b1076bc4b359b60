"""A newcomer's first commands through kubectl: doctor, init and completion."""

import shlex
import tempfile
from pathlib import Path

import pytest
from tests.cluster.harness import ROOT, Namespace, command, resource, until

pytestmark = pytest.mark.concurrent


def not_ok(findings):
    return {check: found["verdict"] for check, found in findings.items() if found["verdict"] != "ok"}


def test_a_scaffolded_project_runs_its_names_complete_and_doctor_passes_before_and_after(cluster):
    team = cluster.tenant("first")
    assert not_ok(team.doctor()) == {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "orders.csv").write_text("n,on\na,1\na,2\nb,3\n")
        command("kubectl", "shardflow", "init", Path(folder, "orders.csv"), folder)
        team.shardflow("run", folder)
    assert [(row["n"], row["max_on"]) for row in team.rows("orders-summary")] == [("a", 2), ("b", 3)]
    findings = team.doctor()
    assert not_ok(findings) == {}
    assert "conditional PUT" in findings["store"]["detail"] and "life cycles" in findings

    def offered(*words):
        return command("kubectl", "__complete", "shardflow", "-n", team.name, *words, "").stdout.split()[:-1]

    assert offered("status") == ["orders"]
    assert offered("get") == ["orders", "orders-summary"]
    assert offered("logs", "orders", "--run") == [team.status("orders")["run"]]


def test_the_readme_s_example_runs(cluster):
    team = cluster.tenant("readme")
    team.shardflow("run", ROOT / "examples/spending.yaml")
    assert [row["spent"] for row in team.rows("totals")] == [49.5, 95.5, 27.25]


def test_doctor_s_fixes_lead_a_user_from_no_rights_to_enough(cluster):
    assert Namespace("absent").doctor()["namespace"]["fix"] == "kubectl create namespace absent"
    team = cluster.tenant("doctor")
    team.apply(resource("CollectionalDataset", "any", keys=["k"]))
    team.kubectl("wait", "--for=create", "secret/shardflow-store", "--timeout=120s")
    with team.impersonating(user := f"{team.name}-user") as variables:
        findings = team.doctor(variables=variables)
        assert not_ok(findings) == {"operator": "warning", "permissions": "failed"}
        command(*shlex.split(findings["permissions"]["fix"].partition(": ")[2].replace("YOU", user)))

        findings = team.doctor(variables=variables)
        assert not_ok(findings) == {"operator": "warning", "store": "failed", "life cycles": "failed"}
        assert "minio.clients" in findings["store"]["fix"]
        for role in ("minio", "lifecycle"):
            cluster.system.kubectl(
                "create", "rolebinding", f"{user}-{role}", f"--role=shardflow-{role}-client", "--user", user
            )
        assert not_ok(team.doctor(variables=variables)) == {"operator": "warning"}
    cluster.system.kubectl("delete", "rolebinding", f"{user}-minio", f"{user}-lifecycle")

    team.kubectl("create", "quota", "none", "--hard=pods=0,services=0")
    until(lambda: team.get("quota", "none").get("status"))
    assert team.doctor()["quota"]["detail"] == "'none' is used up for pods"
