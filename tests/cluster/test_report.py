"""The report of a run on a cluster."""

import re

import pytest
from tests.cluster.harness import numbers, python, workflow

pytestmark = pytest.mark.concurrent


def test_the_report_names_the_worker_pods_and_the_container_jobs(cluster):
    team = cluster.tenant("report")
    source = "import os\ndef run(n):\n    return {'pod': os.uname().nodename}"
    where = python("where", source, inputs={"t": {"task": "numbers"}}, map={})
    shell = {"name": "shell", "container": {"image": cluster.minio_image, "command": ["sh", "-c", "true"]}}
    outputs = {"pods": {"task": "where", "dataset": "pods"}}
    team.run(workflow("placed", numbers(4), where, shell, outputs=outputs), flags=["--workers", "2"])
    page = team.shardflow("report", "placed", "-o", "-").stdout
    workers = re.findall(
        r"<tr><td>([^<]*)</td>", page.partition('<section id="workers">')[2].partition("</section>")[0]
    )
    pods = {row["pod"] for row in team.rows("pods")}
    assert pods
    assert pods | {"Kubernetes Jobs"} <= set(workers) - {"driver"}
    assert "Container Jobs" in page
