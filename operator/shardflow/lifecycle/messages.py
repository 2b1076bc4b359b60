"""What the life-cycle service is told and what it answers, the same in process and over HTTP."""

import re
from datetime import datetime
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, JsonValue, with_config
from typing_extensions import TypedDict

from shardflow.api.base import Model
from shardflow.api.parameters import as_text
from shardflow.api.runs import RunOptions
from shardflow.api.workflow import WorkflowSpec

MOST_BATCH = 10_000
MOST_ATTRIBUTE_BYTES = 64 << 10

Text = Annotated[str, Field(min_length=1, max_length=1100, pattern=r"^[^\x00-\x1f\x7f]*$")]
Sequence = Annotated[int, Field(ge=0, lt=1 << 62)]


@with_config(ConfigDict(extra="forbid"))
class Publication(TypedDict):
    """One transition to publish. A plain dict, because batches hold thousands."""

    model: Text
    item: Text
    transition: Text
    """`create` starts the item's life cycle."""
    replica: NotRequired[Sequence | None]
    attributes: NotRequired[dict[str, Any] | None]
    composeAs: NotRequired[Text | None]
    """The item's identifier in the model that the transition composes. Default: the same."""
    id: NotRequired[Text | None]
    """Publishing again with the same id changes nothing and gives the same answer."""


class Event(Model):
    sequence: int
    """Its position in the namespace's log."""
    model: str
    item: str
    transition: str
    replica: int
    tags: list[str]
    """The replica's tags after the transition."""
    time: datetime
    node: str | None
    """The machine that published it."""
    attributes: dict[str, JsonValue]
    id: str | None


class Selection(Model):
    """The events that match every field that is set."""

    model: Text | None = None
    item: Text | None = None
    transition: Text | None = None

    def matches(self, event: Event) -> bool:
        return all(getattr(event, field) == value for field, value in self.document().items())


class Page(Model):
    events: list[Event]
    cursor: int
    """Where to go on reading from."""
    more: bool
    """Whether the log already goes further."""


class Replica(Model):
    replica: int
    place: str
    tags: list[str]
    arrived: datetime


class Link(Model):
    model: str
    item: str


class Snapshot(Model):
    """A copy of one item's life cycle."""

    model: str
    item: str
    tokens: list[Replica]
    terminated: bool
    enabled: list[str]
    attributes: dict[str, JsonValue]
    """The newest value of each attribute of its events."""
    links: list[Link]
    """Its identifiers in other models."""
    history: list[Event]
    """Its events and those of its links that the log still holds, in log order."""
    truncated: bool
    """Whether there are more links or events than a snapshot holds."""


class RunOrder(Model):
    """A run that is due. Its id is the same at every delivery, so a host that starts each id once runs it once."""

    run: str
    workflow: str
    values: dict[str, JsonValue]
    """A handler's item, key, replica, attributes and links. A data trigger has none."""
    cause: str

    def options(self, workflow: WorkflowSpec) -> RunOptions:
        declared = workflow.parameters
        return RunOptions(parameters={name: as_text(value) for name, value in self.values.items() if name in declared})


class DeadLetter(Model):
    """An event that a handler gave up on. Later handlers of that event wait with it; later events do not."""

    id: int
    handler: str
    subscription: str | None
    """Set for a handler in a client's code."""
    event: Event | None
    """Unset when a data trigger's run could not start."""
    error: str
    retrying: bool


class Backlog(Model):
    waiting: int
    """Events that the model's handlers have yet to finish."""
    tries: int
    error: str | None


class Status(Model):
    head: int
    """The newest event's sequence."""
    backlogs: dict[str, Backlog]
    subscriptions: dict[str, int]
    queued_runs: int
    dead_letters: int
    problems: dict[str, str]
    """What is failing now, by collector, timer or feed."""


class Change(Model):
    """An object whose version a watcher found to be `etag` (null: it is gone), when the service had it as `was`."""

    key: Text
    was: str | None
    etag: str | None
    size: int = 0

    @staticmethod
    def accepts(key: str) -> bool:
        return len(key) <= 1024 and not re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", key)


class Orders(Model):
    version: str
    by_namespace: dict[str, list[RunOrder]]
