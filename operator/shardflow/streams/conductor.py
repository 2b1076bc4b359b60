"""A stream while it runs: follows the source, feeds the dispatcher, and commits bursts as they are finished."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from shardflow.api.runs import Failure
from shardflow.api.stream import Stream, StreamReport
from shardflow.datasets.sources.listing import SourceFile
from shardflow.errors import ShardflowError, StoreError
from shardflow.execution.failures import TaskError, failure_of
from shardflow.execution.logs import TaskLog
from shardflow.store.cache import scratch_folder
from shardflow.streams import injection
from shardflow.streams.analysis import Analysis, Prepared, Shared
from shardflow.streams.assembler import assemble
from shardflow.streams.crews import Crew, Link
from shardflow.streams.dispatcher import Dispatcher
from shardflow.streams.messages import Effort, Finished, Send, SetAside
from shardflow.streams.plugin import Begin, End
from shardflow.streams.scoreboard import Scoreboard
from shardflow.streams.sources import Listing, Source
from shardflow.streams.turns import CANNOT_START

_TICK_SECONDS = 0.1
_LOOK_SECONDS = 0.2
_SHARE_SPENT_LOOKING = 0.2
_INJECTION_SECONDS = 1
_MUSTER_SECONDS = 30
_MOST_DISPATCHED = 20_000
_ASSEMBLED_AT_ONCE = 1000


class Conductor:
    def __init__(self, own: Prepared, stream: Stream, source: Source, crew: Crew) -> None:
        self._run, self._software, self._source, self._crew = own.flow.run, own.plan.software, source, crew
        self._dispatcher, self._scores = Dispatcher(stream.migration), Scoreboard()
        self._shared = Shared(stream, self._dispatcher, self._scores, count())
        self._analyses: list[Analysis] = []
        self._prepared = [own]
        self._files: dict[str, SourceFile] = {}
        self._listing, self._listed_at = Listing([], is_last=False), 0.0
        self._workers: dict[str, str] = {}
        self._short_since: float | None = None
        self._may_feed, self._may_commit = asyncio.Event(), asyncio.Event()
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._last_report: StreamReport | None = None
        self._link: Link

    async def conduct(self, prepare: Callable[[injection.Injection], Awaitable[Prepared]]) -> None:
        """Returns when the source has ended and all is committed."""
        self._run.tracker.stream = self._report
        async with self._crew.open() as scheduler:
            self._link = Link(scheduler, self._run.request.run, self)
            self._link.attach()
            with scratch_folder() as folder:
                duties = (self._follow(), self._feed(folder), self._commit(), self._tick(), self._listen(prepare))
                tasks = [asyncio.create_task(duty) for duty in duties]
                try:
                    done, _ = await asyncio.wait([*tasks, self._ended], return_when=asyncio.FIRST_COMPLETED)
                    for task in done:
                        task.result()
                finally:
                    await self._stop(tasks)
        if failure := self._scores.verdict():
            raise TaskError(failure)

    def joined(self, address: str, name: str, about: Mapping[str, Any]) -> None:
        groups = {group.label: group.name for group in self._shared.stream.groups}
        if about["group"] in (groups or [""]) and name not in self._crew.retired:
            slots = 1 if self._run.request.options.workers else about["slots"]
            self._workers[address] = name
            self._dispatcher.join(address, about["group"], slots)
            begin = Begin(slots, groups.get(about["group"], ""), self._software)
            for message in (begin, *(each.plan for each in self._analyses)):
                self._link.send(address, message)

    def left(self, address: str) -> None:
        if self._workers.pop(address, None):
            for given_up in self._dispatcher.leave(address):
                self._settle(given_up)

    def heard(self, address: str, message: object) -> None:
        for effect in self._dispatcher.receive(address, message):
            self._link.send(*effect) if isinstance(effect, Send) else self._settle(effect)

    def _settle(self, news: Finished | SetAside) -> None:
        number = news.ids[0] if isinstance(news, Finished) else news.id
        analysis = next((each for each in self._analyses if number in each.unfinished), None)
        if analysis is None:  # a newer file took its place while it was assembled
            return
        if isinstance(news, Finished):
            lots = {number: lot for lot in news.results for number in lot.ids}
            for number in news.ids:
                analysis.finish(number, lots[number])
        elif news.failure.reason != CANNOT_START:
            analysis.finish(number, news.failure)
        elif analysis.prefix:
            self._drop(analysis.prefix[:-1], news.failure.summary())
        elif not self._ended.done():
            self._run.tracker.end(news.failure.task or analysis.plan.steps[0].node.name, "Failed")
            self._ended.set_exception(TaskError(news.failure))
        self._may_feed.set()
        self._may_commit.set()

    async def _follow(self) -> None:
        is_first = True
        while True:
            started, listing = time.monotonic(), Listing([], self._listing.is_last, self._listing.closed)
            try:
                listing = listing if listing.is_last else await asyncio.to_thread(self._source.look)
                waiting = Failure(message=f"waiting for {listing.awaited}, which a process has open for writing")
                self._listed_at, self._scores.source_failure = started, waiting if listing.awaited else None
            except ShardflowError as error:
                if is_first or not self._shared.stream.source.is_followed:
                    raise
                self._scores.source_failure = failure_of(error)
            is_first, pause = False, max(_LOOK_SECONDS, (time.monotonic() - started) / _SHARE_SPENT_LOOKING)
            self._take(listing)
            while self._prepared and self._files:
                await self._begin(self._prepared[0])
                del self._prepared[0]
            self._may_feed.set()
            self._may_commit.set()
            await asyncio.sleep(pause)

    def _take(self, listing: Listing) -> None:
        self._listing = listing
        self._files |= {file.name: file for file in listing.files}
        self._scores.objects += len(listing.files)
        self._scores.produced_bytes += sum(file.size for file in listing.files)
        for analysis in self._analyses:
            analysis.take(listing.files)

    async def _begin(self, prepared: Prepared) -> None:
        files, settled = list(self._files.values()), next((each.plan.keys for each in self._analyses), None)
        try:
            analysis = await asyncio.to_thread(Analysis, prepared, self._shared, files, settled)
        except ShardflowError as error:
            if not prepared.prefix:
                raise
            return self._drop(prepared.prefix[:-1], str(error))
        if self._scores.injected.get(prepared.prefix[:-1], injection.RUNNING) == injection.RUNNING:
            self._analyses.append(analysis)
            for step in analysis.plan.steps:
                self._run.tracker.start(step.node.name)
            for address in self._workers:
                self._link.send(address, analysis.plan)
            analysis.take(files)
        return None

    async def _feed(self, folder: Path) -> None:
        """Each analysis has only so many objects out at once, so that memory does not grow with the backlog."""
        while await self._may_feed.wait():
            self._may_feed.clear()
            for analysis in list(self._analyses):
                waiting, plan = analysis.waiting, analysis.plan
                if waiting and len(analysis.unfinished) - len(waiting) + _ASSEMBLED_AT_ONCE <= _MOST_DISPATCHED:
                    arrivals = [waiting.popleft() for _ in range(min(len(waiting), _ASSEMBLED_AT_ONCE))]
                    assembled = await asyncio.to_thread(assemble, arrivals, plan, self._source, folder)
                    losses = min(step.node.task.retries.lost_workers for step in plan.steps)
                    current = [each for each in assembled if each.id in analysis.unfinished]
                    self._dispatcher.submit((each for each in current if not isinstance(each, SetAside)), losses)
                    for unreadable in (each for each in current if isinstance(each, SetAside)):
                        self._settle(unreadable)
                    self._dispatch()
                    self._may_feed.set()
                    break

    def _dispatch(self) -> None:
        now, wanted = time.monotonic(), self._crew.staff(self._backlog)
        self._short_since = (self._short_since or now) if len(self._workers) < wanted else None
        # Without migration, the first worker to join would be left with everything.
        is_mustering = self._short_since and now < self._short_since + _MUSTER_SECONDS
        if not self._run.pool.is_suspended and (self._shared.stream.migration or not is_mustering):
            for send in self._dispatcher.dispatch(now):
                self._link.send(*send)

    async def _commit(self) -> None:
        while await self._may_commit.wait():
            self._may_commit.clear()
            for analysis in self._analyses:
                if burst := analysis.next_due(self._listing, self._listed_at):
                    await analysis.commit(burst)
                    self._may_commit.set()
                    break
            else:
                for analysis in list(self._analyses):
                    await analysis.save_progress()
            is_waiting = self._prepared and self._files
            if self._listing.is_last and not is_waiting and not any(each.open for each in self._analyses):
                return

    async def _tick(self) -> None:
        while True:
            for address in [address for address, name in self._workers.items() if name in self._crew.retired]:
                self.left(address)
            self._dispatch()
            for analysis in self._analyses:
                analysis.note_deadlines()
            self._tally()
            await asyncio.sleep(_TICK_SECONDS)

    async def _listen(self, prepare: Callable[[injection.Injection], Awaitable[Prepared]]) -> None:
        journal, states = self._run.journal, self._scores.injected
        while True:
            with suppress(StoreError):
                await self._save_log()
                for name, is_removed in (await asyncio.to_thread(injection.listed, journal)).items():
                    if is_removed:
                        self._drop(name, injection.REMOVED)
                    elif name not in states:
                        try:
                            self._prepared.append(await prepare(await asyncio.to_thread(injection.load, journal, name)))
                            states[name] = injection.RUNNING
                        except Exception as error:
                            states[name] = failure_of(error).summary()
            await asyncio.sleep(_INJECTION_SECONDS)

    def _drop(self, name: str, why: str) -> None:
        self._scores.injected[name] = why
        self._scores.troubles.pop(f"{name}/", None)
        for analysis in [each for each in self._analyses if each.prefix == f"{name}/"]:
            analysis.abandon()
            self._analyses.remove(analysis)
            for step in analysis.plan.steps:
                self._run.tracker.end(step.node.name, "Cancelled" if why == injection.REMOVED else "Failed")

    async def _stop(self, tasks: list[asyncio.Task[None]]) -> None:
        for address in self._workers:
            self._link.send(address, End())
        self._link.detach()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._tally()
        failed = {failure.task for each in self._scores.troubles.values() for failure in each.set_aside.values()}
        for step in (step for each in self._analyses if not each.open for step in each.plan.steps):
            if self._listing.is_last:
                self._run.tracker.end(step.node.name, "Failed" if step.node.name in failed else "Succeeded")
        with suppress(StoreError):
            await self._save_log()

    async def _save_log(self) -> None:
        """The report lists only the latest objects set aside. The run's log has them all."""
        lines, self._scores.unlogged = self._scores.unlogged, []
        for first in range(0, len(lines), 200):
            log = TaskLog(self._run.store, self._run.journal.logs, "stream")
            log.write("".join(lines[first : first + 200]).encode(errors="replace"))
            await asyncio.to_thread(log.save)

    @property
    def _backlog(self) -> int:
        return sum(len(each.unfinished) for each in self._analyses)

    def _tally(self) -> None:
        tracker = self._run.tracker
        for analysis in self._analyses:
            for index, step in enumerate(analysis.plan.steps):
                tally = tracker.tasks[step.node.name]
                effort = self._dispatcher.efforts.get((analysis.plan.folder, index), Effort())
                tally.partitions, tally.reused = analysis.taken, analysis.reused
                tally.done = min(effort.done + analysis.reused, analysis.taken)
                tally.retried, tally.task_seconds = effort.retried, effort.seconds
        tracker.migrations = max(tracker.migrations, self._dispatcher.migrations)
        tracker.input_bytes = self._scores.produced_bytes
        if self._last_report != (report := self._report()):
            self._last_report = report
            tracker.changed()

    def _report(self) -> StreamReport:
        queues = {self._workers[address]: depth for address, depth in self._dispatcher.queues.items()}
        return self._scores.report(self._dispatcher, self._backlog, sum(len(e.open) for e in self._analyses), queues)
