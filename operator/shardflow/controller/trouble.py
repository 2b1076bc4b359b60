"""Reads from pods and API refusals why something has not started, or why it ended."""

from datetime import datetime
from typing import Any

from shardflow.controller.kube import ApiError, Object, name_of
from shardflow.errors import InputError

STARTING = "Starting"
QUOTA_EXCEEDED = "QuotaExceeded"
OUT_OF_MEMORY = "OOMKilled"
IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


class Trouble(Exception):
    """Something that a run waits for, and that may yet come right."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message

    def about(self, subject: str) -> "Trouble":
        return Trouble(self.reason, f"{subject}: {self.message}")


def refusal(error: ApiError) -> Exception:
    """What it means for a run that the API server would not create one of its objects."""
    if error.status in (400, 413, 422):
        return InputError(f"Kubernetes refuses the run's objects: {error}")
    return forbidden(str(error)) if error.status == 403 else error


def forbidden(message: str) -> Trouble:
    cause = message.partition(" is forbidden: ")[2] or message  # without the name, which differs at every try
    return Trouble(QUOTA_EXCEEDED if "exceeded quota" in cause else "Forbidden", cause)


def containers(pod: Object) -> dict[str, dict[str, Any]]:
    """Each container's state by name, in the order they run."""
    status = pod.get("status", {})
    listed = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return {container["name"]: container.get("state", {}) for container in listed}


def is_running(pod: Object) -> bool:
    return any("running" in state for state in containers(pod).values())


def running_since(pod: Object, container: str) -> datetime | None:
    started = containers(pod).get(container, {}).get("running", {}).get("startedAt")
    return datetime.fromisoformat(started) if started else None


def why_waiting(pod: Object) -> Trouble | None:
    """Kubernetes' reason for not starting the pod, unless it is only taking the usual time."""
    for condition in pod.get("status", {}).get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable":
            return Trouble("Unschedulable", f"Unschedulable: {condition.get('message', '')}")
    for state in containers(pod).values():
        if (reason := state.get("waiting", {}).get("reason")) and reason not in _ORDINARY_WAITS:
            return Trouble(reason, f"{reason}: {state['waiting'].get('message', name_of(pod))}")
    return None


def was_disrupted(pod: Object) -> bool:
    """Whether the cluster ended the pod, rather than its own program."""
    status = pod.get("status", {})
    targeted = any(c["type"] == "DisruptionTarget" and c["status"] == "True" for c in status.get("conditions", ()))
    return targeted or "reason" in status


def why_ended(pod: Object) -> Trouble | None:
    """Why the pod failed, if it has. One that exited with 0 has the reason Completed."""
    status = pod.get("status", {})
    if status.get("phase") == "Failed" and "reason" in status:
        return Trouble(status["reason"], f"{status['reason']}: {status.get('message', '')}")
    for state in containers(pod).values():
        if (end := state.get("terminated")) and end["exitCode"]:
            reason = end.get("reason") or "Error"
            message = f"exit code {end['exitCode']}" + ("" if reason == "Error" else f" ({reason})")
            return Trouble(reason, f"{message}: {end['message'].strip()}" if end.get("message") else message)
    if status.get("phase") in ("Failed", "Succeeded"):
        return Trouble("Completed", "it exited")
    return None
