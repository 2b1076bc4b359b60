"""Many partitions, many workflows, and what Prometheus makes of real runs."""

import json
import shutil
import socket
import subprocess
from datetime import datetime
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml
from tests.cluster.harness import CHART, WORKFLOWS, numbers, resource, until, workflow
from tests.support import missing

LIMIT = 3


@pytest.fixture(scope="module")
def prometheus(cluster, tmp_path_factory):
    """Queries a server that scrapes an operator with a low limit of runs."""
    if not shutil.which("prometheus"):
        missing("prometheus")
    cluster.install(f"runs.maxActive={LIMIT}")
    folder = tmp_path_factory.mktemp("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    def ask(path, **query):
        with urlopen(f"http://{address}/api/v1/{path}?{urlencode(query)}") as answer:
            return json.load(answer)["data"]

    with cluster.system.forwarded("service/shardflow", 8080) as operator:
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(CHART / "monitoring/alerts.yaml")],
            "scrape_configs": [{"job_name": "shardflow", "static_configs": [{"targets": [operator]}]}],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        argv = ["prometheus", f"--web.listen-address={address}", "--log.level=error"]
        with subprocess.Popen(argv, cwd=folder) as server:
            try:
                yield ask
            finally:
                server.kill()
    cluster.install()


def test_a_map_over_ten_thousand_partitions_keeps_the_object_small_and_quiet(cluster, prometheus):
    team = cluster.tenant("wide")
    copy = {"name": "copy", "inputs": {"row": {"task": "numbers"}}, "map": {}, "sql": "FROM row WHERE n < 0"}
    before = cluster.metric("shardflow_status_writes_total", kind="Workflow")
    team.apply(
        workflow(
            "wide",
            numbers(10_000),
            copy,
            partitionSize=8,
            workers={"max": 0, "resources": {"limits": {"cpu": 2}, "requests": {"cpu": "20m"}}},
        )
    )
    status = team.ends("wide", timeout=400)
    assert status["counts"]["partitionsDone"] > 10_000
    assert len(team.kubectl("get", WORKFLOWS, "wide", "-o", "json", "--show-managed-fields").stdout) < 50_000
    assert cluster.metric("shardflow_status_writes_total", kind="Workflow") - before < 60


def test_workflows_applied_at_once_queue_behind_the_limit(cluster, prometheus):
    team = cluster.tenant("many")
    team.apply(*(workflow(f"w{number}", numbers(1)) for number in range(12)))
    team.kubectl("wait", "--for=condition=Ready", WORKFLOWS, "--all", "--timeout=300s")
    runs = [each["status"]["runs"][0] for each in team.get(WORKFLOWS)["items"]]
    spans = [[datetime.fromisoformat(run[field]) for field in ("startedAt", "finishedAt")] for run in runs]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == LIMIT
    assert team.is_cleaned_up()


def test_every_dashboard_query_has_data_and_a_failure_raises_its_alert(cluster, prometheus):
    team = cluster.tenant("watched")
    spread = {
        "name": "spread",
        "inputs": {"r": {"dataset": "numbers"}},
        "map": {},
        "sql": "SELECT n, n % 3 AS g FROM r",
    }
    gather = {
        "inputs": {"r": {"task": "spread"}},
        "reduce": {"by": "g"},
        "sql": "SELECT g, median(n) AS m FROM r GROUP BY g",
    }
    outputs = {"groups": {"task": "gather", "dataset": "groups"}}
    team.apply(
        resource("CollectionalDataset", "groups", keys=["g"]),
        resource("CollectionalDataset", "numbers", keys=["n"], partitionSize=256),
        workflow("fill", numbers(99), outputs={"numbers": {"task": "numbers", "dataset": "numbers"}}),
        workflow("good", spread, gather | {"name": "gather"}, partitionSize=256, outputs=outputs),
    )
    team.ends("good")

    def values(query):
        for variable, value in {"$namespace": team.name, "$workflow": ".*", "$__rate_interval": "10m"}.items():
            query = query.replace(variable, value)
        return [float(series["value"][1]) for series in prometheus("query", query=query)["result"]]

    until(lambda: values('shardflow_dataset_rows{namespace="$namespace", dataset="groups"}') == [3], 30)
    # Only now, as Prometheus sees no increase in a namespace's queue times before it has scraped them once.
    team.apply(workflow("bad", {"name": "bad", "sql": "SELECT error('no')"}))
    team.ends("bad", "Failed")
    until(lambda: values('ALERTS{alertname="ShardflowWorkflowFailed", namespace="$namespace", workflow="bad"}'), 30)
    idle = ("Workers", "Runs going", "Reconcile errors")  # these are rightly 0 now
    for panel in json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            found = values(target["expr"])
            assert found and (panel["title"] in idle or any(value > 0 for value in found)), target["expr"]
    assert {rule["health"] for group in prometheus("rules")["groups"] for rule in group["rules"]} == {"ok"}

    team.kubectl("delete", WORKFLOWS, "--all")
    until(
        lambda: not [s for s in cluster.metrics() if "workflow" in s.labels and s.labels["namespace"] == team.name], 30
    )
