"""Many partitions, many workflows, and what Prometheus makes of real runs."""

from datetime import datetime
from functools import partial

import pytest
from tests.cluster.harness import WORKFLOWS, numbers, resource, until, workflow
from tests.cluster.monitoring import PANELS, scraping, values_in

LIMIT = 3


@pytest.fixture(scope="module")
def prometheus(cluster, tmp_path_factory):
    """Queries a server that scrapes an operator with a low limit of runs."""
    cluster.install(f"runs.maxActive={LIMIT}")
    with scraping(cluster, tmp_path_factory.mktemp("prometheus")) as ask:
        yield ask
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

    values = partial(values_in, prometheus, team.name)

    until(lambda: values('shardflow_dataset_rows{namespace="$namespace", dataset="groups"}') == [3], timeout=30)
    # Only now, as Prometheus sees no increase in a namespace's queue times before it has scraped them once.
    team.apply(workflow("bad", {"name": "bad", "sql": "SELECT error('no')"}))
    team.ends("bad", "Failed")
    until(
        lambda: values('ALERTS{alertname="ShardflowWorkflowFailed", namespace="$namespace", workflow="bad"}'),
        timeout=30,
    )
    idle = ("Workers", "Runs going", "Reconcile errors")  # these are rightly 0 now
    idle += ("Life-cycle work waiting", "Life-cycle failures")
    until(lambda: any(values('rate(shardflow_lifecycle_events_total{tenant="$namespace"}[10m])')), timeout=30)
    for panel in (panel for panel in PANELS if not panel["title"].startswith("Streams")):  # see test_streams
        for target in panel["targets"]:
            found = values(target["expr"])
            assert found and (panel["title"] in idle or any(value > 0 for value in found)), target["expr"]
    assert {rule["health"] for group in prometheus("rules")["groups"] for rule in group["rules"]} == {"ok"}

    team.kubectl("delete", WORKFLOWS, "--all")
    until(
        lambda: not [s for s in cluster.metrics() if "workflow" in s.labels and s.labels["namespace"] == team.name],
        timeout=30,
    )
