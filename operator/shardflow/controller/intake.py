"""Decides which runs a resource should have: from its spec, its annotations and its schedule. No I/O and no clock."""

import hashlib
import json
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import JsonValue, ValidationError

from shardflow.api.base import check_resource_name
from shardflow.api.protocol import CANCEL_ANNOTATION, RUN_ANNOTATION
from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import Failure, RunOptions, new_run_id
from shardflow.api.status import RunStatus, Schedule, Status, WorkflowStatus
from shardflow.api.workflow import Workers, WorkflowSpec
from shardflow.controller.outcome import CANCELLED, end
from shardflow.controller.schedule import slots_after

MOST_UNFINISHED = 50
"""Further runs wait in their annotations or their schedule, so that status stays small."""

_STARTS_NO_RUN = ("suspend", "history", "deletionPolicy", "keepVersions")


@dataclass(frozen=True)
class Policy:
    """When a resource's runs start."""

    run_on_apply: bool
    suspend: bool = False
    concurrent: bool = False
    pending_deadline: str = Workers().pending_deadline


def spec_hash(spec: Mapping[str, Any]) -> str:
    """Taken from the spec as written, so that an upgrade that adds a field starts no run."""
    relevant = {field: value for field, value in spec.items() if field not in _STARTS_NO_RUN}
    return hashlib.sha256(json.dumps(relevant, sort_keys=True).encode()).hexdigest()[:16]


def unfinished(status: Status) -> list[RunStatus]:
    return [entry for entry in status.runs if not entry.ended]


def take_spec(status: Status, current: str, policy: Policy, annotations: Mapping[str, str], now: datetime) -> None:
    """A changed spec cancels the runs of the old one, and starts one unless an annotation asks for its own.

    A run for an event or for new data goes on, since nothing would start it again.
    """
    if status.spec_hash == current:
        return
    status.spec_hash = current
    for entry in unfinished(status):
        if not entry.cause:
            cancel(status, entry, "the spec changed", now)
    if policy.run_on_apply and not _asked_for(status, annotations):
        status.runs.append(RunStatus(run=new_run_id(), created_at=now))
    elif not unfinished(status):
        status.run = status.counts = status.failure = None  # they were about the old spec


def take_annotations(status: Status, annotations: Mapping[str, str], invalid: str | None, now: datetime) -> list[str]:
    """Adds and cancels runs, and returns the annotations that status now reflects. `invalid` is the spec's error."""
    for run, options in _asked_for(status, annotations).items():
        cancelled = CANCEL_ANNOTATION + run in annotations
        if len(unfinished(status)) < MOST_UNFINISHED or cancelled:
            entry = RunStatus(run=run, created_at=now, options=options)
            status.runs.append(entry)
            if problem := invalid or _problem_with(run, options):
                end(status, entry, Failure(reason="InvalidInput", message=problem), now)
    for entry in unfinished(status):
        if CANCEL_ANNOTATION + entry.run in annotations:
            cancel(status, entry, annotations[CANCEL_ANNOTATION + entry.run][:200] or "on request", now)
    known = {RUN_ANNOTATION + entry.run for entry in status.runs}
    return [name for name in annotations if name in known or name.startswith(CANCEL_ANNOTATION)]


def take_slots(status: WorkflowStatus, spec: WorkflowSpec, uid: str, now: datetime) -> None:
    """Adds a run for each slot that has come. One write records runs and schedule, so none starts twice."""
    if not (trigger := spec.trigger) or not trigger.schedule:
        status.schedule = None
        return
    expression = f"{trigger.schedule} {trigger.time_zone}"
    known = status.schedule if status.schedule and status.schedule.expression == expression else None
    if known and (spec.suspend or known.next is None or known.next > now):
        return
    handled = known.handled_until if known else now
    handled = max(handled, now - timedelta(seconds=duration_in_seconds(trigger.starting_deadline)))
    due = takewhile(lambda slot: slot <= now, slots_after(trigger, handled))
    room = max(0, MOST_UNFINISHED - len(unfinished(status)))
    only_latest = trigger.concurrency in ("Forbid", "Replace")
    for slot in deque(due, maxlen=1) if only_latest else islice(due, room):
        handled = slot
        if trigger.concurrency == "Forbid" and unfinished(status):
            continue
        for entry in unfinished(status) if trigger.concurrency == "Replace" else ():
            cancel(status, entry, "the next scheduled run replaces it", now)
        status.runs.append(_scheduled_run(spec, slot, uid, now))
    status.schedule = Schedule(
        expression=expression, handled_until=handled, next=next(slots_after(trigger, handled), None)
    )


def cancel(status: Status, entry: RunStatus, why: str, now: datetime) -> None:
    """A queued run ends here. An active one is told, so that its exit handlers run."""
    failure = Failure(reason=CANCELLED, message=why)
    if entry.crew is None:
        end(status, entry, failure, now)
    elif entry.ending is None:
        entry.ending, entry.waiting_since = failure, None


def next_to_start(status: Status, policy: Policy) -> RunStatus | None:
    runs = unfinished(status)
    if policy.suspend or (not policy.concurrent and any(entry.crew for entry in runs)):
        return None
    return next((entry for entry in runs if entry.crew is None), None)


def options_of(entry: RunStatus) -> RunOptions:
    return RunOptions.model_validate_json(entry.options or "{}")


def _asked_for(status: Status, annotations: Mapping[str, str]) -> dict[str, str]:
    known = {entry.run for entry in status.runs}
    asked = {name.removeprefix(RUN_ANNOTATION): name for name in annotations if name.startswith(RUN_ANNOTATION)}
    return {run: annotations[name] for run, name in sorted(asked.items()) if run not in known}


def _problem_with(run: str, options: str) -> str | None:
    try:
        check_resource_name(run)
        RunOptions.model_validate_json(options or "{}", extra="forbid")
    except ValidationError:
        return f'{RUN_ANNOTATION}{run} must be empty or hold options as JSON, such as {{"parameters": {{"limit": 50}}}}'
    except ValueError as error:
        return str(error)
    return None


def _scheduled_run(spec: WorkflowSpec, slot: datetime, uid: str, now: datetime) -> RunStatus:
    parameters: dict[str, JsonValue] = {}
    if spec.trigger and (name := spec.trigger.parameter):
        local = slot.astimezone(ZoneInfo(spec.trigger.time_zone))
        parameters[name] = (local.date() if spec.parameters[name].type == "date" else local).isoformat()
    options = RunOptions(parameters=parameters).model_dump_json(exclude_defaults=True)
    return RunStatus(run=f"{slot:%Y%m%d-%H%M%S}-{uid[:6]}", created_at=now, options=options)
