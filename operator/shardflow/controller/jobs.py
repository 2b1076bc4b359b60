"""Keeps the Jobs of a run's container bodies as the driver wants them.

The user's image has nothing of ours in it, so two things are done from outside. A pod waits behind a scheduling gate
until its index's variables are on it as annotations, which the downward API passes on byte for byte. And its log is
read from Kubernetes and handed to the driver, which masks secrets and stores it.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from shardflow.api.protocol import JobDemand
from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import Failure
from shardflow.api.task import Task
from shardflow.controller import trouble
from shardflow.controller.children import Children
from shardflow.controller.kube import (
    EVENTS,
    JOBS,
    PODS,
    ApiError,
    Object,
    annotations_of,
    is_deleted,
    label_of,
    name_of,
)
from shardflow.controller.link import DriverLink, LinkError
from shardflow.controller.pods import INDEX_GATE, JOB, JOB_LABEL, USER_CONTAINER, Manifests, index_annotation
from shardflow.controller.trouble import Trouble

_MOST_JOBS = 1000
_LOG_LINES = 20_000
_LOG_BYTES = 8 * 2**20
_USUAL_TIME_TO_FIRST_POD = timedelta(seconds=2)


class JobKeeper:
    def __init__(self, children: Children, manifests: Manifests, tasks: Mapping[str, Task], crew: str) -> None:
        self.ended: dict[str, Failure | None] = {}
        self.blocked: Trouble | None = None
        """Why a Job has no pod that runs."""
        self._children = children
        self._manifests = manifests
        self._tasks = tasks
        self._crew = crew

    async def adjust(self, demands: list[JobDemand], link: DriverLink, now: datetime) -> None:
        wanted = {demand.name: demand for demand in demands[:_MOST_JOBS]}
        self.ended = {name: failure for name, failure in self.ended.items() if name in wanted}
        jobs = {label_of(job, JOB_LABEL): job for job in await self._children.of_crew(JOBS, self._crew, JOB)}
        if any(_condition(job, "SuccessCriteriaMet", "Complete") for job in jobs.values()):
            self._children.forget(PODS)  # every log must be sent before the Job's notice
        pods: defaultdict[str | None, list[Object]] = defaultdict(list)
        for pod in await self._children.of_crew(PODS, self._crew, JOB):
            pods[label_of(pod, JOB_LABEL)].append(pod)

        self.blocked = None
        with suppress(LinkError):  # a driver that does not answer is replaced, with its Jobs
            for name, demand in wanted.items():
                task = self._tasks.get(demand.task)
                if name in self.ended or not task or not task.container:
                    continue
                if name in jobs:
                    await self._follow(jobs[name], pods[name], demand, task, link, now)
                else:
                    await self._create(self._manifests.job(demand, task, task.container), demand)
        await self._children.delete(JOBS, [job for name, job in jobs.items() if name not in wanted])

    async def _create(self, manifest: Object, demand: JobDemand) -> None:
        try:
            await self._children.create(JOBS, manifest)
        except ApiError as error:
            if not isinstance(meaning := trouble.refusal(error), Trouble):
                raise meaning from None
            self.blocked = meaning.about(f"task '{demand.task}'")

    async def _follow(
        self, job: Object, pods: list[Object], demand: JobDemand, task: Task, link: DriverLink, now: datetime
    ) -> None:
        present = [pod for pod in pods if not is_deleted(pod)]
        finished = [pod for pod in present if pod["status"]["phase"] == "Succeeded"]
        await asyncio.gather(*(self._send_log(pod, demand, link) for pod in finished))
        await self._children.delete(PODS, finished)

        for pod in pods:
            if failure := failure_of(pod, task, now):
                await self._send_log(pod, demand, link)
                self.ended[demand.name] = failure.model_copy(update={"task": demand.task, "key": str(_index(pod))})
                return
        if _condition(job, "SuccessCriteriaMet", "Complete"):
            self.ended[demand.name] = None
        elif _condition(job, "Failed"):
            self.ended[demand.name] = Failure(reason="WorkerLost", message="its pod was deleted", task=demand.task)
        else:
            await asyncio.gather(*(self._release(pod, demand, link) for pod in present if _is_gated(pod)))
            if not any(map(trouble.is_running, present)) and not finished:
                why = next(filter(None, map(trouble.why_waiting, present)), None)
                why = why or (None if pods else await self._why_no_pods(job, now))
                why = why or Trouble(trouble.STARTING, "its container is starting")
                if not self.blocked or self.blocked.reason == trouble.STARTING:
                    self.blocked = why.about(f"task '{demand.task}'")

    async def _release(self, pod: Object, demand: JobDemand, link: DriverLink) -> None:
        variables = await link.index_variables(demand.name, _index(pod))
        annotations = {index_annotation(n): variables.get(name, "") for n, name in enumerate(demand.index_env)}
        gates = [gate for gate in pod["spec"]["schedulingGates"] if gate["name"] != INDEX_GATE]
        change = {"metadata": {"annotations": annotations}, "spec": {"schedulingGates": gates}}
        try:
            await self._children.patch(PODS, name_of(pod), change)
        except ApiError as error:
            if error.status != 404:
                raise trouble.refusal(error) from None

    async def _send_log(self, pod: Object, demand: JobDemand, link: DriverLink) -> None:
        kube, namespace = self._children.kube, self._children.owner.namespace
        try:
            output = await kube.log(namespace, name_of(pod), USER_CONTAINER, lines=_LOG_LINES, most_bytes=_LOG_BYTES)
        except (ApiError, TimeoutError):
            return  # the container never started, or its node is gone
        await link.send_log(demand.name, _index(pod), output)

    async def _why_no_pods(self, job: Object, now: datetime) -> Trouble | None:
        """The Job controller reports a refusal, such as a quota's, only in an event."""
        if now - datetime.fromisoformat(job["metadata"]["creationTimestamp"]) < _USUAL_TIME_TO_FIRST_POD:
            return None
        selector = f"involvedObject.uid={job['metadata']['uid']},reason=FailedCreate"
        for event in await self._children.kube.find(EVENTS, self._children.owner.namespace, fieldSelector=selector):
            return trouble.forbidden(event.get("message", ""))
        return None


def failure_of(pod: Object, task: Task, now: datetime) -> Failure | None:
    started = trouble.running_since(pod, USER_CONTAINER)
    # Kubernetes rounds the start down to a second.
    if task.timeout and started and (now - started).total_seconds() > duration_in_seconds(task.timeout) + 1:
        return Failure(reason="Timeout", message=f"it was stopped after its timeout of {task.timeout}")
    if pod["status"]["phase"] != "Failed" or not (ending := trouble.why_ended(pod)):
        return None
    if is_deleted(pod) or trouble.was_disrupted(pod):
        return Failure(reason="WorkerLost", message=f"its pod was removed: {ending.message}")
    if ending.reason == trouble.OUT_OF_MEMORY:
        return Failure(reason="OutOfMemory", message="its container ran out of memory (OOMKilled)")
    failed = next((n for n, s in trouble.containers(pod).items() if s.get("terminated", {}).get("exitCode")), None)
    step = "its container" if failed == USER_CONTAINER else f"the step '{failed}'"
    return Failure(message=f"{step} ended with {ending.message}")


def _index(pod: Object) -> int:
    return int(annotations_of(pod).get("batch.kubernetes.io/job-completion-index", 0))


def _is_gated(pod: Object) -> bool:
    return {"name": INDEX_GATE} in pod["spec"].get("schedulingGates", ())


def _condition(job: Object, *types: str) -> bool:
    return any(c["type"] in types and c["status"] == "True" for c in job.get("status", {}).get("conditions", ()))
