"""What the chart renders for settings that the test cluster cannot exercise."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from tests.controller.builders import OWNER, request
from tests.support import missing

from shardflow.controller.pods import Manifests
from shardflow.controller.settings import Settings

CHART = Path(__file__).parents[2] / "helm" / "shardflow"


def render(values):
    if not shutil.which("helm"):
        missing("helm")
    argv = ["helm", "template", "shardflow", CHART, "--values", "-", "--set", "crds.install=false"]
    return subprocess.run(argv, input=json.dumps(values), capture_output=True, text=True)


def objects(values):
    rendered = render(values)
    assert rendered.returncode == 0, rendered.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered.stdout) if each}


@pytest.mark.parametrize("values", [{"minio": {"enable": False}}, {"runs": {"maxActive": 0}}])
def test_a_misspelt_or_impossible_value_is_refused(values):
    assert "schema" in render(values).stderr


def test_workload_identity_pull_secrets_and_tolerations_reach_a_run_s_pods():
    pull, tolerations = [{"name": "registry"}], [{"key": "batch", "operator": "Exists"}]
    found = objects(
        {
            "imagePullSecrets": pull,
            "minio": {"enabled": False},
            "externalS3": {"namespaces": {"team": {"url": "s3://data"}}},
            "runs": {"serviceAccountName": "runs", "tolerations": tolerations},
        }
    )
    operator = found["Deployment", "shardflow"]["spec"]["template"]["spec"]
    variables = {each["name"]: each.get("value", "secret") for each in operator["containers"][0]["env"]}
    settings = Settings.from_environment(variables)
    pod = Manifests(settings, OWNER, request(), "crew").driver(None)["spec"]
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("runs", False)
    assert (pod["imagePullSecrets"], operator["imagePullSecrets"], pod["tolerations"]) == (pull, pull, tolerations)
    assert set(found["Secret", "shardflow-store"]["data"]) == {"SHARDFLOW_STORE", "AWS_REGION"}
    assert settings.bundled is None and ("StatefulSet", "shardflow-minio") not in found


def test_the_service_monitor_finds_the_operator_s_service():
    found = objects({"monitoring": {"serviceMonitor": {"enabled": True}, "alerts": {"enabled": True}}})
    monitor, service = found["ServiceMonitor", "shardflow"]["spec"], found["Service", "shardflow"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    lifecycles = found["Service", "shardflow-lifecycle"]
    assert monitor["selector"]["matchLabels"].items() <= lifecycles["metadata"]["labels"].items()
    assert monitor["endpoints"][1]["port"] == lifecycles["spec"]["ports"][0]["name"]
    assert found["PrometheusRule", "shardflow"]["spec"] == yaml.safe_load(
        (CHART / "monitoring/alerts.yaml").read_text()
    )
    assert json.loads(found["ConfigMap", "shardflow-dashboard"]["data"]["shardflow.json"])["panels"]


def test_the_life_cycle_service_reaches_the_store_and_can_be_left_out():
    found = objects({})
    labels = found["StatefulSet", "shardflow-lifecycle"]["spec"]["template"]["metadata"]["labels"]
    peers = found["NetworkPolicy", "shardflow-minio"]["spec"]["ingress"][0]["from"]
    assert any(peer["podSelector"]["matchLabels"].items() <= labels.items() for peer in peers)
    assert len(found["NetworkPolicy", "shardflow-lifecycle"]["spec"]["ingress"][0]["from"]) == 2
    assert not [name for _, name in objects({"lifecycle": {"enabled": False}}) if "lifecycle" in name]
