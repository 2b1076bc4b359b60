"""A driver pod: takes runs from the operator, and tells it how they go. See shardflow.api.protocol."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from shardflow.api.protocol import PROGRESS_PORT, Notices, Progress
from shardflow.api.runs import Failure, RunReport, RunRequest
from shardflow.execution.context import Run
from shardflow.execution.driver import Driver, Fenced
from shardflow.execution.failures import failure_of
from shardflow.execution.pods.containers import Containers
from shardflow.execution.pods.scaling import PodPool
from shardflow.execution.pods.settings import Pod
from shardflow.execution.tracking import Tracker

_LONG_POLL_SECONDS = 3
_COUNTS_SECONDS = 0.5
_LARGEST_REQUEST = 64 << 20


class DriverService:
    def __init__(self, pod: Pod, new_driver: Callable[[Run, PodPool], Driver]) -> None:
        self._pod, self._new_driver = pod, new_driver
        self._sequence = 0
        self._changed = asyncio.Event()
        self._counts_changed = False
        self._pool = PodPool(pod, self._announce)
        self._containers = Containers(pod.store, self._pool, self._announce)
        self._driver: Driver | None = None
        self._driving: asyncio.Task[None] | None = None
        self._final: RunReport | None = None

    async def serve(self) -> None:
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.router.add_put("/run", self._start)
        app.router.add_get("/progress", self._progress)
        app.router.add_post("/notices", self._notices)
        app.router.add_get(r"/jobs/{job}/{index:\d+}", self._job)
        app.router.add_put(r"/jobs/{job}/{index:\d+}", self._job)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, self._pod.address, PROGRESS_PORT, ssl_context=self._pod.server_context()).start()
        while True:  # counts change too often to announce each time, and a lull ends without any event
            await asyncio.sleep(_COUNTS_SECONDS)
            self._pool.changed()
            if self._counts_changed:
                self._announce()

    async def _start(self, http: web.Request) -> web.Response:
        request = RunRequest.model_validate_json(await http.read())
        if self._driver and self._driver.run.request.run == request.run:
            return web.Response()
        if self._driver and not self._final:
            raise web.HTTPConflict
        self._pool.begin(request)
        tracker = Tracker(request, self._note_counts)
        run = Run(self._pod.store, request, self._pool, tracker, os.environ, self._containers.run)
        self._driver = self._new_driver(run, self._pool)
        self._final, self._driving = None, asyncio.create_task(self._drive(self._driver))
        self._announce()
        return web.Response()

    async def _drive(self, driver: Driver) -> None:
        try:
            self._final = await driver.drive()
        except Fenced:
            os._exit(0)
        except Exception as error:
            logging.exception("the run could not be recorded")
            self._final = driver.run.tracker.final_report("Failed", failure_of(error))
        self._pool.wind_down()
        self._announce()

    async def _progress(self, http: web.Request) -> web.Response:
        if self._sequence <= int(http.query.get("after", -1)):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _LONG_POLL_SECONDS)
        progress = Progress(
            sequence=self._sequence,
            report=self._final or (self._driver.run.tracker.report() if self._driver else None),
            workers=self._pool.demands,
            connected=self._pool.connected,
            retired=sorted(self._pool.retired),
            jobs=[job.demand for job in self._containers.jobs.values()],
        )
        return web.json_response(text=progress.model_dump_json(exclude_none=True))

    async def _notices(self, http: web.Request) -> web.Response:
        notices = Notices.model_validate_json(await http.read())
        self._pool.note_ended(notices.ended_workers)
        for name, failure in notices.ended_jobs.items():
            if (job := self._containers.jobs.get(name)) and not job.ended.done():
                job.ended.set_result(failure)
        if notices.stand_in is not None:
            self._pool.stand_in(notices.stand_in)
        if notices.suspend is not None:
            self._pool.suspend(notices.suspend)
        if self._driver and notices.cancel is not None:
            self._driver.interrupt("Cancelled", Failure(reason="Cancelled", message=notices.cancel))
        if self._driver and notices.fail:
            self._driver.interrupt("Failed", notices.fail)
        return web.Response()

    async def _job(self, http: web.Request) -> web.Response:
        job, index = http.match_info["job"], int(http.match_info["index"])
        try:
            if http.method == "GET":
                return web.json_response(self._containers.variables(job, index))
            await asyncio.to_thread(self._containers.keep_log, job, index, await http.read())
        except LookupError:
            raise web.HTTPNotFound from None
        return web.Response()

    def _note_counts(self) -> None:
        self._counts_changed = True

    def _announce(self) -> None:
        if self._driver:
            tracker = self._driver.run.tracker
            tracker.workers = max(tracker.workers, self._pool.workers_connected)
        self._sequence += 1
        self._counts_changed = False
        self._changed.set()
        self._changed.clear()


def main(new_driver: Callable[[Run, PodPool], Driver]) -> None:
    async def serve() -> None:
        await DriverService(Pod.from_environment(), new_driver).serve()

    asyncio.run(serve())
