"""Decides what a Workflow does about its data trigger and the runs ordered for it. No I/O and no clock.

An order stays in the service's durable queue until its run has started. So a burst of commits gathers behind it, and
status holds the parameters of one order at most.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from shardflow.api.status import DataTrigger, RunStatus, WorkflowStatus
from shardflow.api.workflow import WorkflowSpec
from shardflow.controller import intake
from shardflow.controller.outcome import clip
from shardflow.errors import InputError
from shardflow.lifecycle.messages import RunOrder
from shardflow.planning.triggers import check_trigger_cycle

_LONGEST_CAUSE = 200


@dataclass
class Mailbox:
    """What a Workflow's loop and its namespace's liaison leave for each other, so that neither waits."""

    wake: Callable[[], None]
    """Wakes the loop."""
    spec: WorkflowSpec | None = None
    """The last valid one."""
    since: datetime | None = None
    """Set while the spec has a data trigger."""
    runs: list[RunStatus] = field(default_factory=list)
    """As last written to status."""
    succeeded: list[str] = field(default_factory=list)
    """Runs that may stand in for the one that the trigger owes. No order is taken until the service has been asked."""
    orders: list[RunOrder] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)
    cycle: str | None = None

    def next_order(self, status: WorkflowStatus) -> RunOrder | None:
        """One whose run never started is taken anew when it comes again, as after `lifecycle retry`."""
        known = self.taken | {entry.run for entry in status.runs if entry.started_at or not entry.ended}
        return None if self.succeeded else next((order for order in self.orders if order.run not in known), None)

    def settled(self) -> Iterator[tuple[str, str | None]]:
        """The orders that can leave the queue, each with the reason why its run could not start, if so."""
        ordered = {order.run for order in self.orders}
        for entry in (entry for entry in self.runs if entry.run in ordered):
            if entry.started_at:
                yield entry.run, None
            elif entry.ended and entry.run in self.taken:
                yield entry.run, entry.message


def note_trigger(status: WorkflowStatus, spec: WorkflowSpec, applied: datetime, problem: str | None) -> None:
    """Commits count from when the trigger was applied, however much later the service hears of it."""
    known, datasets = status.trigger, spec.trigger_datasets
    since = known.since if known and set(datasets) <= set(known.datasets) else applied
    status.trigger = DataTrigger(datasets=datasets, since=since, problem=problem) if datasets else None


def has_room(status: WorkflowStatus, spec: WorkflowSpec) -> bool:
    concurrent = spec.trigger is not None and spec.trigger.concurrency == "Allow"
    going = intake.unfinished(status)
    if spec.suspend or len(going) >= intake.MOST_UNFINISHED:
        return False
    return all(concurrent and entry.crew for entry in going)


def take_order(status: WorkflowStatus, spec: WorkflowSpec, mailbox: Mailbox, now: datetime) -> None:
    if spec.suspend or not (order := mailbox.next_order(status)):
        return
    if not order.values and spec.trigger and spec.trigger.concurrency == "Replace":
        for entry in intake.unfinished(status):
            intake.cancel(status, entry, "a run on newer data replaces it", now)
    if has_room(status, spec):
        options = order.options(spec).model_dump_json(exclude_defaults=True)
        entry = RunStatus(run=order.run, created_at=now, options=options, cause=clip(order.cause, _LONGEST_CAUSE))
        status.runs = [*(other for other in status.runs if other.run != order.run), entry]
        mailbox.runs = [other for other in mailbox.runs if other.run != order.run]
        mailbox.taken.add(order.run)


def cycles(mailboxes: Mapping[str, Mailbox]) -> dict[str, str]:
    """Why triggers are refused, by workflow. Of those that form a cycle it is the newest, so the others go on."""
    accepted: dict[str, WorkflowSpec] = {}
    refused = {}
    for _, name, spec in sorted(
        (box.since, name, box.spec) for name, box in mailboxes.items() if box.since and box.spec
    ):
        try:
            check_trigger_cycle(name, accepted | {name: spec})
            accepted[name] = spec
        except InputError as error:
            refused[name] = str(error)
    return refused
