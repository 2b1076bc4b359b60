"""One namespace's life cycles: every operation on them. A laptop calls it directly, and the server for its callers."""

import math
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field

from shardflow.api.base import ResourceName
from shardflow.api.lifecycle import LifecycleSpec
from shardflow.api.quantities import Duration, duration_in_seconds
from shardflow.errors import InputError
from shardflow.lifecycle import collectors, editing, letters, orders, queries
from shardflow.lifecycle.actions import WEBHOOKS_VARIABLE, check_handlers
from shardflow.lifecycle.batch import Batch, batch_in
from shardflow.lifecycle.feed import feed
from shardflow.lifecycle.lineage import Direction, Lineage, trace
from shardflow.lifecycle.log import Log, head
from shardflow.lifecycle.messages import (
    MOST_BATCH,
    Backlog,
    Change,
    DeadLetter,
    Event,
    Page,
    Publication,
    RunOrder,
    Selection,
    Sequence,
    Snapshot,
    Status,
    Text,
)
from shardflow.lifecycle.models import applied_nets, load_net, model_names, refuse_built_in, token_counts
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.operations import admin_operation, operation
from shardflow.lifecycle.publisher import Publisher
from shardflow.store.objects import Store

RETENTION_VARIABLE = "SHARDFLOW_LIFECYCLE_RETENTION"
HEARTBEAT_SECONDS = 1.0
_MOST_SUBSCRIPTIONS = 1000


@dataclass(frozen=True)
class Settings:
    webhooks: tuple[str, ...] = ()
    """The URL prefixes that handlers may post to."""
    retention: float = 90 * 86400
    """Seconds for which events are kept. Items, their attributes and their links are kept for good."""
    shared_host: bool = False
    """Whether this is the server: the only process on its log, and one whose folders no model may name."""

    @classmethod
    def from_environment(cls, shared_host: bool = False) -> "Settings":
        webhooks = tuple(os.environ.get(WEBHOOKS_VARIABLE, "").replace(",", " ").split())
        try:
            given = os.environ.get(RETENTION_VARIABLE)
            return cls(webhooks, duration_in_seconds(given) if given else cls.retention, shared_host)
        except ValueError as error:
            raise InputError(f"{RETENTION_VARIABLE}: {error}") from None


class Service(Publisher):
    def __init__(
        self,
        folder: Path,
        store: Store | None = None,
        settings: Settings | None = None,
        node: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__(node)
        self.settings = settings or Settings()
        self.log = Log(folder, exclusive=self.settings.shared_host)
        self.store = store
        self.clock = clock

    def close(self) -> None:
        self.log.close()

    def batch(self, node: str | None = None) -> AbstractContextManager[Batch]:
        return batch_in(self.log, self.clock, node)

    def _publish_one(self, publication: Publication) -> Event:
        return self.append_one(publication, self.node)

    def publish_batch(self, publications: list[Publication]) -> list[int]:
        return self.append(publications, self.node)

    def follow(self, after: int | None, selections: list[Selection], stop: threading.Event) -> Iterator[Page]:
        while not stop.is_set():
            seen = self.log.version()
            yield (page := self.read(after, selections))
            after = page.cursor
            if not page.more and not stop.is_set():
                self.log.wait(seen, HEARTBEAT_SECONDS)

    @admin_operation
    def feed(self) -> None:
        """Brings the built-in models up to date with the store."""
        if self.store:
            feed(self.log, self.clock, self.store)

    def back_up(self, target: Path) -> None:
        self.log.back_up(target)

    def restore(self, backup: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.log.restore(Path(shutil.copyfile(backup, Path(folder, "backup"))))

    @operation
    def append(
        self, publications: Annotated[list[Publication], Field(max_length=MOST_BATCH)], node: Text | None = None
    ) -> list[int]:
        for model in {publication["model"] for publication in publications}:
            refuse_built_in(model)
        sequences: list[int] = []
        with self.batch(node) as batch:
            batch.prefetch(publications)
            try:
                sequences.extend(map(batch.publish, publications))
            except Refused as refusal:
                where = f"nothing was published, because of publications[{len(sequences)}]"
                raise Refused(refusal.reason, f"{where}: {refusal}") from None
        return sequences

    @operation
    def append_one(self, publication: Publication, node: Text | None = None) -> Event:
        refuse_built_in(publication["model"])
        with self.batch(node) as batch:
            sequence = batch.publish(publication)
            batch.flush()
            return queries.as_event(batch.db.execute("SELECT * FROM events WHERE sequence = ?", [sequence]).fetchone())

    @operation
    def show(self, model: Text, item: Text, history: bool = True) -> Snapshot:
        with self.log.reading() as db:
            return queries.snapshot(db, model, item, history)

    @operation
    def read(self, after: Sequence | None, selections: Annotated[list[Selection], Field(max_length=200)]) -> Page:
        """The next events that match any selection (all, without one). `after` null is the oldest event kept."""
        with self.log.reading() as db:
            return queries.read_page(db, after, selections)

    @operation
    def models(self) -> list[str]:
        with self.log.reading() as db:
            return model_names(db)

    @operation
    def model(self, name: Text) -> LifecycleSpec:
        with self.log.reading() as db:
            return load_net(db, name).spec

    @operation
    def counts(self, model: Text) -> dict[str, int]:
        """Tokens by place, over all items."""
        with self.log.reading() as db:
            return dict.fromkeys(load_net(db, model).spec.all_places, 0) | token_counts(db, model)

    @admin_operation
    def apply(self, name: ResourceName, spec: LifecycleSpec) -> bool:
        """Creates or edits a model, and says whether that changed it."""
        refuse_built_in(name)
        check_handlers(spec, self.settings.webhooks, folders=not self.settings.shared_host)
        with self.log.writing() as db:
            return editing.apply(db, name, spec)

    @admin_operation
    def remove(self, name: Text, force: bool = False) -> None:
        """Forgets a model and its items. Unless forced, it is refused while one of them is alive."""
        refuse_built_in(name)
        with self.log.writing() as db:
            editing.remove(db, name, force)

    @operation
    def subscribe(self, name: Text, replay: bool = False) -> int:
        """The subscription's cursor. A new one starts at the newest event or, with `replay`, before the oldest."""
        with self.log.writing() as db:
            start = db.execute("SELECT pruned FROM bounds").fetchone()[0] if replay else head(db)
            db.execute("INSERT OR IGNORE INTO subscriptions VALUES (?, ?)", [name, start])
            if db.execute("SELECT count(*) FROM subscriptions").fetchone()[0] > _MOST_SUBSCRIPTIONS:
                raise Refused("TooLarge", f"there are {_MOST_SUBSCRIPTIONS} subscriptions already: unsubscribe some")
            return int(db.execute("SELECT cursor FROM subscriptions WHERE name = ?", [name]).fetchone()[0])

    @operation
    def acknowledge(self, name: Text, cursor: Sequence) -> None:
        """Records that the subscription has dealt with everything up to `cursor`."""
        with self.log.writing() as db:
            query = "UPDATE subscriptions SET cursor = max(cursor, min(?, ?)) WHERE name = ?"
            if not db.execute(query, [cursor, head(db), name]).rowcount:
                raise Refused("Invalid", f"there is no subscription '{name}': subscribe first")

    @operation
    def unsubscribe(self, name: Text) -> None:
        with self.log.writing() as db:
            db.execute("DELETE FROM subscriptions WHERE name = ?", [name])
            db.execute("DELETE FROM dead_letters WHERE subscription = ?", [name])

    @operation
    def bury(self, subscription: Text, handler: Text, event: Event, error: str) -> None:
        """Records that a handler in a client's code gave up on an event."""
        with self.log.writing() as db:
            letters.bury(db, handler, event, error, subscription)

    @operation
    def dead_letters(self, after: Sequence = 0, retrying_for: Text | None = None) -> list[DeadLetter]:
        """The next hundred by id. `retrying_for` keeps those that this subscription is asked to try again."""
        with self.log.reading() as db:
            return letters.retrying(db, retrying_for) if retrying_for else letters.listing(db, after)

    @operation
    def retry(self, letter: Sequence) -> None:
        with self.log.writing() as db:
            letters.retry(db, letter)

    @operation
    def discard(self, letter: Sequence) -> None:
        with self.log.writing() as db:
            letters.discard(db, letter)

    @operation
    def observed(self, model: Text, location: Text, after: str = "") -> dict[str, str]:
        """The version of the next objects, by key, that a collector has seen."""
        with self.log.reading() as db:
            return collectors.observed(db, model, location, after)

    @operation
    def observe(
        self, model: Text, location: Text, changes: Annotated[list[Change], Field(max_length=1000)]
    ) -> str | None:
        """Publishes what a collector prescribes for these changes, and says why if the model refused one."""
        with self.batch() as batch:
            return collectors.observe(batch, model, location, changes)

    @admin_operation
    def set_trigger(
        self,
        workflow: ResourceName,
        datasets: list[ResourceName],
        settle: Duration = "5s",
        since: datetime | None = None,
    ) -> None:
        """Orders a run after commits to `datasets` from `since` (default: now) on. No datasets ends the trigger."""
        if set(datasets).difference(self.triggers().get(workflow, [])):
            self.feed()
        with self.log.writing() as db:
            start = since.timestamp() if since else math.inf
            orders.set_trigger(db, workflow, datasets, duration_in_seconds(settle), start)

    @admin_operation
    def satisfy_trigger(self, workflow: ResourceName, run: ResourceName) -> None:
        """Takes a run that succeeded in place of the one the trigger owes, if it read each dataset's newest version."""
        self.feed()
        with self.log.writing() as db:
            orders.satisfy(db, workflow, run)

    @operation
    def triggers(self) -> dict[str, list[str]]:
        with self.log.reading() as db:
            return orders.triggers(db)

    @admin_operation
    def run_orders(self) -> list[RunOrder]:
        """The runs that are due, oldest first, up to twenty of each workflow. Each stays until it is finished."""
        with self.log.reading() as db:
            return orders.pending(db)

    @admin_operation
    def finish_order(self, run: Text, error: str | None = None) -> None:
        """Says that the run has been started or, making it a dead letter, why it cannot be."""
        with self.log.writing() as db:
            orders.finish(db, run, error)

    @operation
    def lineage(
        self,
        name: Text,
        direction: Direction = "up",
        depth: Annotated[int, Field(ge=1)] | None = None,
        model: Text | None = None,
    ) -> Lineage:
        """What DATASET[@VERSION], WORKFLOW[/RUN] or an item of `model` came from (up) or led to (down)."""
        self.feed()
        with self.log.reading() as db:
            return trace(db, model, name, direction, depth)

    @operation
    def status(self) -> Status:
        with self.log.reading() as db:
            backlogs = {}
            for name, net in applied_nets(db):
                if net.spec.handlers:
                    query = (
                        f"SELECT (SELECT count(*) {queries.UNHANDLED}), tries, error FROM models WHERE name = :model"
                    )
                    waiting, tries, error = db.execute(query, queries.handled_by(name, net)).fetchone()
                    backlogs[name] = Backlog(waiting=waiting, tries=tries, error=error)
            return Status(
                head=head(db),
                backlogs=backlogs,
                subscriptions=dict(db.execute("SELECT name, cursor FROM subscriptions")),
                queued_runs=db.execute("SELECT count(*) FROM orders").fetchone()[0],
                dead_letters=db.execute("SELECT count(*) FROM dead_letters").fetchone()[0],
                problems=dict(db.execute("SELECT source, message FROM problems")),
            )
