"""Decides what becomes of a run whose driver is lost or cannot start. No I/O and no clock."""

from dataclasses import dataclass
from datetime import datetime

from shardflow.api.quantities import duration_in_seconds, format_size
from shardflow.api.runs import Failure, RunReport, RunRequest
from shardflow.api.status import RunStatus
from shardflow.api.workflow import Workers
from shardflow.controller.pods import workers_of
from shardflow.controller.trouble import IMAGE_REASONS, OUT_OF_MEMORY, STARTING, Trouble

MOST_LOST_DRIVERS = 8
_LONGEST_WAIT_WHILE_STOPPING = 120


@dataclass(frozen=True)
class Replace:
    """Start another driver, which takes the run over."""

    why: str
    request: RunRequest
    memory: int | None = None
    plain: bool | None = None


@dataclass(frozen=True)
class End:
    """End the run without a driver's word."""

    failure: Failure


def after_loss(
    entry: RunStatus, request: RunRequest, loss: Trouble, report: RunReport | None, memory: int, most_memory: int
) -> Replace | End:
    """`memory` is the lost driver's limit. May mark the run as ending, so that the next driver only winds it up."""
    assert entry.crew
    if entry.attempt >= MOST_LOST_DRIVERS:
        message = f"gave up after {entry.attempt + 1} drivers; the last: {loss.message}"
        return End(entry.ending or Failure(reason="DriverLost", message=message))
    if loss.reason != OUT_OF_MEMORY:
        return Replace(f"the driver was lost: {loss.message}", request, entry.crew.memory, entry.crew.plain)
    running = [name for name, task in report.tasks.items() if task.phase == "Running"] if report else []
    failure = Failure(
        reason="OutOfMemory",
        message=f"the driver ran out of memory (OOMKilled) at {format_size(memory)}",
        task=running[0] if running else None,
    )
    if memory < most_memory:
        return Replace(f"{failure.summary()}; trying again with more", request, min(2 * memory, most_memory))
    if entry.ending:
        return End(entry.ending)
    advice = ": raise workers.resources.limits.memory or workers.maxMemory"
    entry.ending = failure.model_copy(update={"message": failure.message + advice})
    return Replace(failure.summary(), request, memory)


def while_blocked(
    entry: RunStatus, request: RunRequest, trouble: Trouble, driver_started: bool, now: datetime
) -> Replace | End | None:
    """Keeps the pending deadline's clock. May mark the run as ending."""
    assert entry.crew
    entry.waiting_since = entry.waiting_since or now
    deadline = workers_of(request).pending_deadline
    waited = (now - entry.waiting_since).total_seconds()
    if not entry.ending:
        if waited < duration_in_seconds(deadline):
            return None
        entry.ending = Failure(reason="PendingDeadlineExceeded", message=f"after {deadline}: {trouble.message}")
        entry.waiting_since = now
    elif waited > _LONGEST_WAIT_WHILE_STOPPING:
        return End(entry.ending)
    if driver_started:
        return None
    # Without a driver nothing has happened, unless an earlier one left a commit to settle.
    if not entry.attempt and not (request.workflow and request.workflow.on_exit):
        return End(entry.ending)
    if trouble.reason == STARTING or entry.crew.plain:
        return None
    return Replace("starting a driver with default settings to wind the run up", _plain(request, trouble), plain=True)


def _plain(request: RunRequest, trouble: Trouble) -> RunRequest:
    if not request.workflow:
        return request
    own = request.workflow.workers
    image = None if trouble.reason in IMAGE_REASONS else own.image
    pull_secrets = (own.pod_template or {}).get("spec", {}).get("imagePullSecrets")
    workers = Workers(max=0, image=image, pip=own.pip, pod_template={"spec": {"imagePullSecrets": pull_secrets}})
    return request.model_copy(
        update={
            "workflow": request.workflow.model_copy(update={"workers": workers}),
            "options": request.options.model_copy(update={"workers": None}),
        }
    )
