"""Container bodies on a cluster: an Indexed Job with one index per group, which the operator creates on request."""

import asyncio
import pickle
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath

from shardflow.api.protocol import JOB_FOLDER, JobDemand
from shardflow.api.quantities import size_in_bytes
from shardflow.api.runs import Failure
from shardflow.datasets.regrouping import union
from shardflow.execution.bench import Isolation
from shardflow.execution.bodies.staging import Staging
from shardflow.execution.failures import OutOfMemory, TaskError, WorkerLost
from shardflow.execution.logs import TaskLog
from shardflow.execution.pods.scaling import PodPool
from shardflow.execution.records import Record, Results
from shardflow.execution.stepping import Step, finished_work
from shardflow.execution.tracking import Tally
from shardflow.execution.units import Unit
from shardflow.store.cache import Scratch
from shardflow.store.objects import Store

_WORKER = "Kubernetes Jobs"


@dataclass(frozen=True)
class Index:
    unit: Unit
    record: Record
    variables: dict[str, str]
    key: str | None


@dataclass
class PendingJob:
    demand: JobDemand
    indexes: Sequence[Index]
    isolation: Isolation
    ended: "asyncio.Future[Failure | None]"
    logs: dict[int, TaskLog] = field(default_factory=dict)


class Containers:
    def __init__(self, store: Store, pool: PodPool, on_change: Callable[[], None]) -> None:
        self.jobs: dict[str, PendingJob] = {}
        self._store, self._pool, self._on_change = store, pool, on_change

    async def run(self, step: Step, work: Sequence[tuple[Isolation, Record]]) -> list[Results]:
        listing = [partial(_indexes, isolation.unit, record) for isolation, record in work]
        per_unit = await replace(step, tally=Tally(), order=replace(step.order, group="")).map(listing, 0, 1)
        indexes = [index for own in per_unit for index in own]
        memory: list[int] = []
        number = next(step.tracker.recorder.jobs)

        async def try_once() -> list[Results]:
            with step.recording(number, "container") as this_try:
                step.tracker.recorder.start(this_try, _WORKER)
                return await self._try_once(work[0][0], indexes, memory)

        done = iter(await step.retrying(try_once))
        results = []
        for own, (isolation, record) in zip(per_unit, work, strict=True):
            parts = [next(done) for _ in own]
            results.append({port: union([part[port] for part in parts]) for port in isolation.unit.node.ports if parts})
            await asyncio.to_thread(record.save, self._store, results[-1])
        return results

    def variables(self, job: str, index: int) -> dict[str, str]:
        pending = self.jobs[job]
        return {name: pending.indexes[index].variables[name] for name in pending.demand.index_env}

    def keep_log(self, job: str, index: int, output: bytes) -> None:
        isolation = self.jobs[job].isolation
        if index not in self.jobs[job].logs:
            log = self.jobs[job].logs[index] = TaskLog(
                self._store, isolation.logs, isolation.unit.node.name, isolation.hidden
            )
            log.write(output)
            log.save()

    async def _try_once(self, isolation: Isolation, indexes: Sequence[Index], memory: list[int]) -> list[Results]:
        """Runs the indexes that no earlier try has finished."""
        done = await finished_work(self._store, [index.record for index in indexes])
        if not (missing := [index for index, found in zip(indexes, done, strict=True) if found is None]):
            return done
        pending = await self._ask(isolation, missing, memory[-1] if memory else None)
        try:
            failure = await pending.ended
        finally:
            del self.jobs[pending.demand.name]
            self._on_change()
        done = await finished_work(self._store, [index.record for index in indexes])
        if None not in done:
            return done
        recorded = {index.record for index, found in zip(indexes, done, strict=True) if found is not None}
        unfinished = [n for n, index in enumerate(missing) if index.record not in recorded]
        failure = failure or Failure(reason="WorkerLost", message="its Job ended without a result")
        culprit = next((n for n in unfinished if str(n) == failure.key), unfinished[0])
        failure = failure.model_copy(update={"task": isolation.unit.node.name, "key": missing[culprit].key})
        if log := pending.logs.get(culprit):
            failure = log.explain(failure)
            await asyncio.to_thread(log.save)
        if failure.reason == "OutOfMemory":
            had = memory[-1] if memory else _memory_limit(isolation.unit) or self._pool.usual_memory
            memory.append(self._pool.more_memory(isolation.unit.node.name, had, OutOfMemory(failure)))
        raise (WorkerLost if failure.reason in ("WorkerLost", "OutOfMemory") else TaskError)(failure)

    async def _ask(self, isolation: Isolation, indexes: Sequence[Index], memory: int | None) -> PendingJob:
        name = secrets.token_hex(4)
        plan = f"{indexes[0].record.folder}/job-{name}.pickle"
        await asyncio.to_thread(self._store.put, plan, pickle.dumps([(index.unit, index.record) for index in indexes]))
        first = indexes[0].variables
        common = {key: value for key, value in first.items() if all(i.variables[key] == value for i in indexes)}
        demand = JobDemand(
            name=name,
            task=isolation.unit.node.name,
            completions=len(indexes),
            plan=plan,
            env=common,
            index_env=[key for key in first if key not in common],
            memory=memory,
        )
        self.jobs[name] = PendingJob(demand, indexes, isolation, asyncio.get_running_loop().create_future())
        self._on_change()
        return self.jobs[name]


def _indexes(unit: Unit, record: Record, scratch: Scratch) -> list[Index]:
    call = unit.load(scratch)
    staging, groups = Staging(call, scratch.new_path()), unit.chosen(call)
    return [
        Index(
            replace(unit, stripe=(group, len(groups)), environments={}),  # the plan is stored, so it holds no secret
            Record(record.folder, f"{record.name}-{group}"),
            staging.variables(group, PurePosixPath(JOB_FOLDER)),
            call.groups.describe(group) if call.groups is not None else None,
        )
        for group in groups
    ]


def _memory_limit(unit: Unit) -> int | None:
    resources = unit.node.task.resources
    limit = resources.limits.get("memory") if resources else None
    return size_in_bytes(str(limit)) if limit else None
