"""The pool of a driver pod: it says how many workers it wants, and uses those that come."""

import asyncio
import importlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from shardflow.api.protocol import WorkerDemand
from shardflow.api.quantities import format_size, size_in_bytes
from shardflow.api.runs import Failure, RunRequest
from shardflow.api.workflow import Workers
from shardflow.execution.bench import Bench, Job
from shardflow.execution.failures import OutOfMemory, TaskError, WorkerLost
from shardflow.execution.pods.settings import Pod
from shardflow.execution.pool import DRIVER, Order, Pool
from shardflow.execution.software import Software
from shardflow.planning.dispatch import Worker
from shardflow.planning.scaling import Demand, Unfinished, more_memory
from shardflow.planning.sizing import within_bounds

_REASON_SECONDS = 8
_USUAL_MEMORY_CAP = 4


class PodPool(Pool):
    def __init__(self, pod: Pod, on_change: Callable[[], None]) -> None:
        super().__init__(Bench(pod.store, pod.folder, query_memory=pod.query_memory), pod.slots)
        self.demands: list[WorkerDemand] = []
        self.retired: set[str] = set()
        self._pod, self._on_change = pod, on_change
        self._transport: asyncio.Task[Any] | None = None
        self._memory_of = {DRIVER: pod.memory}
        self._reasons: defaultdict[str, asyncio.Future[str]] = defaultdict(asyncio.get_running_loop().create_future)
        self._unfinished: defaultdict[str, Unfinished] = defaultdict(Unfinished)
        self.begin(None)

    def begin(self, request: RunRequest | None) -> None:
        """Forgets the last run's needs. Its workers stay until the next run, or the operator, has no use for them."""
        self._settings = request.workflow.workers if request and request.workflow else Workers()
        self._stands_in = False
        self._forced = request.options.workers if request else None
        self._has_groups = bool(request and request.workflow and request.workflow.worker_groups)
        self._is_winding_down = request is None
        self._history: defaultdict[str, Demand] = defaultdict(Demand)
        self._memory_needed: dict[str, int] = {}
        self._memory_caps: dict[str, int] = {}
        if request:
            for worker in self.dispatcher.workers.values():
                self._history[worker.group].wanted(self.workers_connected, 0, time.monotonic())
            self.suspend(bool(request.workflow and request.workflow.suspend))

    @property
    def width(self) -> int:
        return self._forced or max(1, self._settings.min) * self._pod.slots

    @property
    def usual_memory(self) -> int:
        return self._pod.memory

    @property
    def connected(self) -> list[str]:
        return sorted(self.dispatcher.workers.keys() - {DRIVER})

    def wind_down(self) -> None:
        self._is_winding_down = True
        super().wind_down()

    def warm(self, software: Software, count: int) -> None:
        if not (self._forced or self._settings.min):
            super().warm(software, min(count, self._pod.slots))

    async def dask_scheduler(self) -> Any:
        self._transport = self._transport or asyncio.create_task(self._open_transport())
        return await asyncio.shield(self._transport)

    def stand_in(self, stands_in: bool) -> None:
        self._stands_in = stands_in
        self.changed()

    def note_ended(self, reasons: Mapping[str, str]) -> None:
        for name, reason in reasons.items():
            if not self._reasons[name].done():
                self._reasons[name].set_result(reason)

    def group_for(self, order: Order) -> str:
        return order.group

    async def run(self, job: Job, order: Order, on_start: Callable[[], None]) -> tuple[Any, float]:
        self._unfinished[order.group].add(job.name, order.affinity if self.is_plain(order) else None, time.monotonic())
        try:
            return await super().run(job, order, on_start)
        finally:
            self._unfinished[order.group].remove(job.name)

    async def execute(self, worker: str, job: Job, order: Order) -> tuple[Any, float]:
        self._unfinished[order.group].start(job.name)
        try:
            return await super().execute(worker, job, order)
        except OutOfMemory as error:
            self._memory_needed[order.group] = max(
                self._memory_needed.get(order.group, 0), self.more_memory(order.group, self._memory_of[worker], error)
            )
            raise

    def more_memory(self, group: str, had: int, error: OutOfMemory) -> int:
        stated = self._settings.max_memory
        cap = self._memory_caps.setdefault(group, size_in_bytes(stated) if stated else _USUAL_MEMORY_CAP * had)
        if self._settings.max and (more := more_memory(had, cap)):
            return more
        message = f"it ran out of memory at {format_size(had)}: raise workers.maxMemory, or lower partitionSize"
        raise TaskError(error.failure.model_copy(update={"message": message})) from None

    def assign(self) -> None:
        self._rescale()
        super().assign()

    def _rescale(self) -> None:
        before = self.demands, len(self.retired)
        by_group: defaultdict[str, dict[str, Worker]] = defaultdict(dict, {"": {}})
        for name in self.connected:
            by_group[self.dispatcher.workers[name].group][name] = self.dispatcher.workers[name]
        needed, demands = self._needed(), []
        for group in sorted({*needed, *by_group}):
            memory = self._memory_needed.get(group)
            fit = [
                name for name in by_group[group] if name not in self.retired and self._memory_of[name] >= (memory or 0)
            ]
            is_kept_warm = self._is_winding_down and self._settings.keep_warm is not None
            wanted = self._history[group].wanted(
                max(needed[group], len(fit) * is_kept_warm), len(fit), time.monotonic()
            )
            kept = sorted(fit, key=lambda name: -by_group[group][name].busy)[:wanted]
            for name, worker in by_group[group].items():
                worker.accepting = name in kept
                if not worker.accepting and not worker.busy:
                    self.retired.add(name)
            if not group:
                self.dispatcher.workers[DRIVER].accepting = not wanted or (self._stands_in and not memory)
            demands.append(WorkerDemand(task=group or None, wanted=wanted, memory=memory))
        self.demands = demands
        if self._transport is None and any(demand.wanted for demand in demands):
            self._transport = asyncio.create_task(self._open_transport())
        if before != (self.demands, len(self.retired)):
            self._on_change()

    def _needed(self) -> Counter[str]:
        needed: Counter[str] = Counter()
        for group, workers in self.needs:
            needed[group] = max(needed[group], workers)
        for group, jobs in self._unfinished.items() if not self.is_suspended else ():
            if jobs.cluster_of:
                has_own_pods = bool(group) or "" in self._memory_needed
                type_a = -(-jobs.overdue_clusters(time.monotonic()) // self._pod.slots)  # a slot for each cluster
                needed[group] = max(needed[group], int(has_own_pods), min(type_a, self._settings.max))
        has_none = self._is_winding_down or self._has_groups
        needed[""] = 0 if has_none else self._forced or within_bounds(needed[""], self._settings)
        return needed

    async def _open_transport(self) -> Any:
        module = await asyncio.to_thread(importlib.import_module, "shardflow.execution.pods.transport")
        self._workers = module.Transport(self._joined, self._left)
        return await self._workers.open(self._pod)

    def _joined(self, name: str, about: Mapping[str, Any]) -> None:
        self._memory_of[name] = about["memory"]
        worker = Worker(about["group"], 1 if self._forced else about["slots"])
        self.add_worker(name, worker, partial(self._execute_on, name))
        self.changed()
        self._on_change()

    def _left(self, name: str) -> None:
        self.remove_worker(name)
        # A frozen worker's pod would stay Running. But deleting a dead one's at once would lose Kubernetes' reason.
        asyncio.get_running_loop().call_later(_REASON_SECONDS, self._retire, name)
        self.changed()
        self._on_change()

    def _retire(self, name: str) -> None:
        self.retired.add(name)
        self._on_change()

    async def _execute_on(self, worker: str, job: Job) -> tuple[Any, float]:
        result: tuple[Any, float] | None = await self._workers.execute(worker, job)
        if result is not None:
            return result
        reason = "it stopped answering"
        with suppress(TimeoutError):
            reason = await asyncio.wait_for(asyncio.shield(self._reasons[worker]), _REASON_SECONDS)
        if reason == "OOMKilled":
            raise OutOfMemory(Failure(reason="OutOfMemory", message=f"worker {worker} ran out of memory"))
        raise WorkerLost(Failure(reason="WorkerLost", message=f"worker {worker} was lost: {reason}"))
