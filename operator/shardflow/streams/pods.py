"""A stream's workers on a cluster: more as the backlog grows, and none to spare between bursts."""

from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager
from math import ceil

from distributed import Scheduler

from shardflow.execution.context import Run
from shardflow.execution.pods.scaling import PodPool
from shardflow.planning.sizing import within_bounds
from shardflow.streams.crews import Crew, spread


class PodCrew(Crew):
    def __init__(self, run: Run, pool: PodPool) -> None:
        assert run.request.workflow and run.request.workflow.stream
        self._pool, self._workers, self._forced = pool, run.workers, run.request.options.workers
        self._groups = run.request.workflow.stream.groups
        self._wanted: Counter[str] = Counter()
        self._needs = ExitStack()

    @property
    def retired(self) -> Collection[str]:
        return self._pool.retired

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Scheduler]:
        with self._needs:
            yield await self._pool.dask_scheduler()

    def staff(self, backlog: int) -> int:
        """While any object is unfinished no worker is let go, since it may hold one."""
        count = self._forced or within_bounds(ceil(backlog / self._workers.runs_per_worker), self._workers)
        wanted = Counter(spread(count, self._groups))
        if backlog:
            present = (self._pool.dispatcher.workers[name] for name in self._pool.connected if name not in self.retired)
            own = {group.label for group in self._groups} or {""}
            wanted |= self._wanted | Counter(worker.group for worker in present if worker.group in own)
        if wanted != self._wanted:
            self._wanted = wanted
            self._needs.close()
            for group, workers in wanted.items():
                self._needs.enter_context(self._pool.needing(group, workers))
        return wanted.total()
