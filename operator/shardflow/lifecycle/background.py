"""What happens without a caller: timers, handlers, collectors, the feed, triggers and retention.

Each is a function that does what is due and returns when it is next due. A server runs them in threads; a laptop's
commands run them until nothing is due, so that a log with no process behind it catches up.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from shardflow.api.lifecycle import Collector
from shardflow.errors import ShardflowError
from shardflow.lifecycle import editing, orders, watching
from shardflow.lifecycle.actions import is_folder, open_site
from shardflow.lifecycle.handlers import describe, run_handlers
from shardflow.lifecycle.messages import RunOrder
from shardflow.lifecycle.models import applied_nets
from shardflow.lifecycle.service import Service
from shardflow.store.objects import Store

StartRun = Callable[[RunOrder], object]
"""Runs the order's workflow under the order's id, unless that run has ended. Raising makes it a dead letter."""

_TIMERS_AT_ONCE = 1000
_FEED_SECONDS = 1.0
_UNAWAITED_FEED_SECONDS = 15  # on a server, where most namespaces only run workflows
_PRUNE_SECONDS = 60
_LONGEST_SLEEP = 5
_SHORTEST_REST = 0.05  # only handlers need to look at every single commit
_IDLE_SHARE = 4  # after listing for t seconds, rest for this many times t
_logger = logging.getLogger(__name__)


def run_timers(service: Service, until: float = math.inf) -> float:
    """Timed transitions and data triggers. Does nothing unless one was due by `until`."""
    with service.log.reading() as db:
        timer = db.execute("SELECT min(due) FROM items WHERE due IS NOT NULL").fetchone()[0]
        due = min(math.inf if timer is None else timer, orders.next_trigger_due(db))
    if due > min(until, service.clock()):
        return float(due)
    with service.batch() as batch:
        query = "SELECT * FROM items WHERE due <= ? ORDER BY due LIMIT ?"
        for row in batch.db.execute(query, [batch.now, _TIMERS_AT_ONCE]).fetchall():
            batch.fire_due(row)
        orders.fire_triggers(batch.db, batch.now)
    return 0


def start_runs(service: Service, start_run: StartRun) -> float:
    """One process at a time starts them. Another does not wait for it: it may be a task of that very run."""
    if not service.run_orders():
        return math.inf
    with service.log.lock("runs", wait=False) as held:
        if not held:
            return service.clock() + 1
        for order in service.run_orders()[:1]:
            try:
                start_run(order)
            except Exception as error:
                service.finish_order(order.run, describe(error))
            else:
                service.finish_order(order.run)
    return 0


class Sources:
    """Reads what lies outside the log, each source at its own pace, and prunes the log."""

    def __init__(self, service: Service, notified: bool) -> None:
        self._service = service
        self._notified = notified and find_spec("minio") is not None
        self._started: dict[str, float] = {}
        self._rested: dict[str, float] = {}
        self._listeners: dict[tuple[str, Store], threading.Event] = {}

    def __call__(self) -> float:
        service, store = self._service, self._service.store
        jobs: dict[str, tuple[Callable[[], object], float]] = {"retention": (self._prune, _PRUNE_SECONDS)}
        buckets = {}
        with service.log.reading() as db:
            watchers = [(name, c, c.watch) for name, net in applied_nets(db) for c in net.spec.collectors if c.watch]
            awaited = db.execute("SELECT 1 FROM triggers UNION ALL SELECT 1 FROM subscriptions").fetchone()
        often = awaited or not service.settings.shared_host
        jobs["feed"] = (service.feed, _FEED_SECONDS if often else _UNAWAITED_FEED_SECONDS)
        for model, collector, location in watchers:
            if not (is_folder(location) and service.settings.shared_host):
                source = f"{model}: watch {location}"
                jobs[source] = (partial(self._collect, model, collector, location), watching.listing_period(collector))
                if store and self._notified and not is_folder(location):
                    buckets[source, store] = location
        self.listen(buckets)
        return min(self._run(source, job, period) for source, (job, period) in jobs.items())

    def _run(self, source: str, job: Callable[[], object], period: float) -> float:
        clock = self._service.clock
        if max(self._started.get(source, -math.inf) + period, self._rested.get(source, 0)) <= (start := clock()):
            self._started[source] = start
            try:
                job()
                problem = None
            except (ShardflowError, OSError) as error:
                problem = str(error)
            self._rested[source] = clock() + min(_IDLE_SHARE * (clock() - start), 60)
            self._service.log.note_problem(source, problem)
        return max(self._started[source] + period, self._rested[source])

    def _collect(self, model: str, collector: Collector, location: str) -> None:
        if is_folder(location):
            listing = partial(watching.list_folder, Path(location), collector)
        else:
            listing = partial(watching.list_site, open_site(location, self._service.store))
        watching.collect(self._service, model, location, listing)

    def _prune(self) -> None:
        more = True
        while more:
            with self._service.log.writing() as db:
                more = editing.prune(db, self._service.clock() - self._service.settings.retention)

    def listen(self, buckets: dict[tuple[str, Store], str]) -> None:
        for key in self._listeners.keys() - buckets.keys():
            self._listeners.pop(key).set()
        for source, store in buckets.keys() - self._listeners.keys():
            stop = self._listeners[source, store] = threading.Event()
            try:
                arguments = (open_site(buckets[source, store], store), partial(self._wake, source), stop)
            except ShardflowError:
                continue  # its listing reports the same
            threading.Thread(target=watching.await_notifications, args=arguments, daemon=True).start()

    def _wake(self, source: str) -> None:
        self._started[source] = -math.inf
        self._service.log.notify()


def catch_up(service: Service, start_run: StartRun | None = None) -> None:
    """Does what is due now. Retries that are still waiting, and runs without `start_run`, are left for later."""
    Sources(service, notified=False)()
    while True:
        now = service.clock()
        while min(run_timers(service, now), run_handlers(service)) <= now:
            pass
        if not start_run or start_runs(service, start_run) > 0:
            return
        Sources(service, notified=False)()


class Background:
    """Keeps everything up to date from threads, for as long as it is entered."""

    def __init__(self, service: Service, start_run: StartRun | None = None) -> None:
        self._service = service
        self._stop = threading.Event()
        self._sources = Sources(service, notified=True)
        jobs = {"timers": partial(run_timers, service), "handlers": partial(run_handlers, service)}
        if start_run:
            jobs["runs"] = partial(start_runs, service, start_run)
        self._threads = [
            threading.Thread(target=self._repeat, args=job, name=job[0], daemon=True)
            for job in (*jobs.items(), ("sources", self._sources))
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._service.log.notify()
        for thread in self._threads:
            thread.join()
        self._sources.listen({})

    def _repeat(self, name: str, job: Callable[[], float]) -> None:
        log = self._service.log
        while True:
            seen = log.version()
            if self._stop.is_set():
                return
            try:
                wait = min(job() - self._service.clock(), _LONGEST_SLEEP)
            except Exception:
                _logger.exception("%s failed in %s, and will be tried again", name, log.folder)
                self._stop.wait(_LONGEST_SLEEP)
            else:
                rest = 0 if name == "handlers" else max(0, min(wait, _SHORTEST_REST))
                time.sleep(rest)
                log.wait(seen, wait - rest)
