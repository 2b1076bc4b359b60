"""Keeps a run's worker pods as the driver wants them, and says what stands in the way."""

import asyncio
import time
from collections.abc import Mapping

from shardflow.api.protocol import Progress, WorkerDemand
from shardflow.api.task import Task
from shardflow.controller.children import Children
from shardflow.controller.kube import PODS, ApiError, Object, name_of
from shardflow.controller.pods import Manifests
from shardflow.controller.scaling import Group, plan_workers
from shardflow.controller.trouble import OUT_OF_MEMORY, QUOTA_EXCEEDED, STARTING, Trouble, refusal

_PAUSE_AFTER_SETBACK = 2
_MOST_CREATED_AT_ONCE = 25
_MOST_ENDED_REMEMBERED = 1000


class Staffing:
    def __init__(self, children: Children, manifests: Manifests, tasks: Mapping[str, Task]) -> None:
        self.ended: dict[str, str] = {}
        """Kubernetes' reason by pod, for the driver."""
        self.blocked: Trouble | None = None
        """Why a kind of worker that the run needs has none connected."""
        self.shortfall: Trouble | None = None
        """Why the run has fewer workers than it wants."""
        self.stand_in = False
        """Whether the driver is to work itself. Otherwise drivers could fill a quota and all wait for workers."""
        self._children = children
        self._manifests = manifests
        self._tasks = tasks
        self._joined: set[str] = set()
        self._setbacks: dict[str | None, tuple[float, Trouble]] = {}
        self._start_failure: tuple[float, Trouble] | None = None

    async def adjust(
        self, pods: list[Object], demands: list[WorkerDemand], progress: Progress, told: Mapping[str, str], driver: str
    ) -> None:
        """`told` is the part of `ended` that the driver, at the address `driver`, has received."""
        plan = plan_workers(pods, demands, progress, self._joined)
        self._joined |= set(progress.connected)
        for name, ending in plan.ended.items():
            if name not in self.ended and name not in self._joined:
                reason = "OutOfMemory" if ending.reason == OUT_OF_MEMORY else "WorkerFailed"
                self._start_failure = (time.monotonic(), Trouble(reason, f"ended before joining: {ending.message}"))
            self.ended.setdefault(name, ending.reason)
        self._joined &= set(map(name_of, pods))
        self.ended = dict(list(self.ended.items())[-_MOST_ENDED_REMEMBERED:])
        await self._children.delete(PODS, plan.delete + [pod for pod in pods if name_of(pod) in told])

        self.blocked, self.shortfall, self.stand_in = None, None, False
        for group in plan.groups:
            await self._fill(group, driver)
            self._explain(group)
        if all(group.connected >= group.demand.wanted for group in plan.groups):
            self._start_failure = None

    async def _fill(self, group: Group, driver: str) -> None:
        task = group.demand.task
        setbacks = filter(None, (self._setbacks.get(task), self._start_failure))
        if not group.missing:
            self._setbacks.pop(task, None)
        elif all(time.monotonic() - since > _PAUSE_AFTER_SETBACK for since, _ in setbacks):
            count = 1 if task in self._setbacks else min(group.missing, _MOST_CREATED_AT_ONCE)
            pods = [self._manifests.worker(group.demand, self._tasks.get(task or ""), driver) for _ in range(count)]
            self._setbacks.pop(task, None)
            for result in await asyncio.gather(*(self._children.create(PODS, p) for p in pods), return_exceptions=True):
                error = refusal(result) if isinstance(result, ApiError) else result
                if isinstance(error, Trouble):
                    self._setbacks[task] = (time.monotonic(), error)
                elif isinstance(error, BaseException):
                    raise error

    def _explain(self, group: Group) -> None:
        demand = group.demand
        if group.connected >= demand.wanted:
            return
        setback = self._setbacks.get(demand.task) or self._start_failure
        trouble = group.trouble or (setback[1] if setback else None)
        subject = f"{group.connected} of {demand.wanted} workers" + (f" for '{demand.task}'" if demand.task else "")
        if trouble:
            self.shortfall = trouble.about(subject)
        if group.connected:
            return
        is_ordinary = not (demand.task or demand.memory) and self._manifests.driver_can_work
        if trouble and trouble.reason == QUOTA_EXCEEDED and is_ordinary and group.missing == demand.wanted:
            self.stand_in = True
        elif trouble or not self.blocked:
            self.blocked = (trouble or Trouble(STARTING, "their pods are starting")).about(subject)
