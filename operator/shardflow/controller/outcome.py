"""Turns the state of a resource's runs into its phase, conditions and events, in one place. No I/O and no clock."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from shardflow.api.protocol import Progress
from shardflow.api.runs import Failure, Phase, RunReport
from shardflow.api.status import Condition, Counts, RunStatus, Status
from shardflow.controller.streams import stream_counts

CANCELLED = "Cancelled"
INVALID_SPEC = "InvalidSpec"

_MOST_ENDED = 30
_LONGEST_RUN_MESSAGE = 400
_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 6000
_UNREMARKABLE = ("Queued", "Starting", "Running", "Succeeded", "Suspended", "Stopping", "InForce", CANCELLED)
_TRUTH: dict[bool | None, Literal["True", "False", "Unknown"]] = {True: "True", False: "False", None: "Unknown"}


class Verdict(NamedTuple):
    holds: bool | None
    reason: str
    message: str


@dataclass(frozen=True)
class Event:
    reason: str
    message: str

    @property
    def type(self) -> str:
        return "Normal" if self.reason in _UNREMARKABLE else "Warning"


def clip(text: str, longest: int) -> str:
    """At most about `longest` bytes, from both ends: a traceback or a log ends with its cause."""
    encoded = text.encode(errors="replace")
    if len(encoded) > longest:
        encoded = encoded[: longest // 2] + " … ".encode() + encoded[-longest // 2 :]
    return encoded.decode(errors="ignore")


def describe(entry: RunStatus, reason: str, message: str) -> None:
    entry.reason, entry.message = reason, clip(message, _LONGEST_RUN_MESSAGE)


def end(status: Status, entry: RunStatus, failure: Failure | None, now: datetime, summary: str = "") -> None:
    """Ends a run: with success, unless there is a `failure`."""
    if failure:
        failure = _bounded(failure)
        entry.phase = "Cancelled" if failure.reason == CANCELLED else "Failed"
        describe(entry, failure.reason, failure.summary())
    else:
        entry.phase, status.last_success = "Succeeded", now
        describe(entry, "Succeeded", summary)
    entry.finished_at = now
    entry.crew = entry.options = entry.waiting_since = entry.ending = None
    if entry is status.runs[-1]:
        status.run, status.failure = entry.run, failure


def failure_of(report: RunReport) -> Failure | None:
    if report.phase == "Succeeded":
        return None
    failure = report.failure or Failure(message=f"the run ended as {report.phase}")
    return failure.model_copy(update={"reason": CANCELLED}) if report.phase == "Cancelled" else failure


def count(report: RunReport, progress: Progress) -> Counts:
    tasks = report.tasks.values()
    going = report.finished_at is None

    def total(numbers: Iterator[int]) -> int:
        return min(max(sum(numbers), 0), 2**62)  # what a driver says is not trusted to fit the API's integers

    return Counts(
        tasks=f"{sum(task.phase not in ('Pending', 'Running') for task in tasks)}/{len(tasks)}",
        partitions=total(task.partitions for task in tasks),
        partitions_done=total(task.done for task in tasks),
        partitions_reused=total(task.reused for task in tasks),
        partitions_retried=total(task.retried for task in tasks),
        workers_wanted=total(demand.wanted for demand in progress.workers if going),
        workers_ready=len(progress.connected) if going else 0,
        most_workers=total(iter([report.workers])),
        migrations=total(iter([report.migrations])),
        stream=stream_counts(report),
        input_bytes=total(iter([report.input_bytes])),
        makespan_seconds=round(report.makespan_seconds, 3) if not going and report.makespan_seconds < 1e12 else None,
    )


def conclude(status: Status, generation: int, invalid: str | None, idle: Event, now: datetime) -> None:
    """Sets the fields that sum up the runs. `invalid` is the spec's error; `idle` describes a spec with no run."""
    ended = sorted((entry for entry in status.runs[:-1] if entry.ended), key=lambda entry: entry.finished_at or now)
    dropped = {entry.run for entry in ended[:-_MOST_ENDED]}
    status.runs = [entry for entry in status.runs if entry.run not in dropped]
    going = [entry for entry in status.runs if not entry.ended]
    if going:
        status.run = status.runs[-1].run
        status.failure = status.failure if status.runs[-1].ended else None

    phase: Phase
    if invalid:
        phase, reason, message = "Failed", INVALID_SPEC, clip(invalid, _LONGEST_MESSAGE)
    elif going:
        shown = next((entry for entry in going if entry.phase == "Running"), going[0])
        phase, reason, message = shown.phase, shown.reason, shown.message
    elif status.run:
        phase, reason = status.runs[-1].phase, status.runs[-1].reason
        message = status.failure.summary() if status.failure else status.runs[-1].message
    else:
        phase, reason, message = "Succeeded" if idle.reason == "Succeeded" else "Pending", idle.reason, idle.message
    status.observed_generation, status.phase, status.message = generation, phase, message

    holds = {}
    if phase != "Pending" or going:  # a template is neither ready nor on its way there
        holds["Ready"] = phase == "Succeeded"
    if phase == "Failed":
        holds["Stalled"] = True
    elif going:
        holds["Reconciling"] = True
    verdicts = {aspect: Verdict(value, reason, message) for aspect, value in holds.items()}
    status.conditions = conditions(status.conditions, verdicts, generation, now)


def conditions(
    before: list[Condition], verdicts: Mapping[str, Verdict], generation: int, now: datetime
) -> list[Condition]:
    since = {(old.type, old.status): old.last_transition_time for old in before}
    return [
        Condition(
            type=aspect,
            status=_TRUTH[holds],
            reason=reason,
            message=clip(message, 2 * _LONGEST_MESSAGE),
            observed_generation=generation,
            last_transition_time=since.get((aspect, _TRUTH[holds]), now.replace(microsecond=0)),
        )
        for aspect, (holds, reason, message) in verdicts.items()
    ]


def essence(status: Status) -> object:
    """The part of a status that is written at once when it changes. The rest is progress, which can wait."""
    progress = {"message": True, "counts": True, "conditions": True, "runs": {"__all__": {"message", "waiting_since"}}}
    return status.model_dump(exclude=progress), [condition.reason for condition in status.conditions]  # type: ignore[arg-type]


def events(before: Status, after: Status) -> Iterator[Event]:
    known = {entry.run: (entry.reason, entry.attempt) for entry in before.runs}
    for entry in after.runs:
        if known.get(entry.run) != (entry.reason, entry.attempt):
            yield Event(entry.reason, f"run {entry.run}: {entry.message}")
    if after.observed_generation != before.observed_generation and any(
        condition.reason == INVALID_SPEC for condition in after.conditions
    ):
        yield Event(INVALID_SPEC, after.message or "")


def _bounded(failure: Failure) -> Failure:
    return Failure(
        reason=failure.reason if re.fullmatch(r"[A-Za-z]{1,64}", failure.reason) else "TaskFailed",
        message=clip(failure.message, _LONGEST_MESSAGE),
        task=failure.task and clip(failure.task, _LONGEST_RUN_MESSAGE),
        key=failure.key and clip(failure.key, _LONGEST_RUN_MESSAGE),
        traceback=failure.traceback and clip(failure.traceback, _LONGEST_TRACEBACK),
    )
