"""Small objects for the controller's tests."""

from datetime import UTC, datetime

from shardflow.api.runs import RunRequest
from shardflow.api.workflow import WorkflowSpec
from shardflow.controller.children import Owner
from shardflow.controller.settings import Settings

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
OWNER = Owner("Workflow", "team", "report", "0123456789")
SETTINGS = Settings(
    namespace="system",
    credentials_secret="shardflow-credentials",
    seed="seed",
    image="shardflow:1",
    resources={"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "2Gi"}},
)


def spec(**fields):
    return WorkflowSpec.parse({"tasks": [{"name": "one", "sql": "SELECT 1"}]} | fields, "spec")


def request(**fields):
    image = fields.get("workers", {}).get("image", SETTINGS.image)
    return RunRequest(name="report", run="run-1", workflow=spec(**fields), image=image)


def pod(name, state=None, *, scheduled=True, phase="Running", task=None):
    container = {"name": "worker", "state": state or {"running": {}}}
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
    return {
        "metadata": {"name": name, "annotations": {"shardflow.io/task": task} if task else {}},
        "spec": {"nodeName": "node"} if scheduled else {},
        "status": {"phase": phase, "containerStatuses": [container]}
        if scheduled
        else {"phase": "Pending", "conditions": [unschedulable]},
    }
