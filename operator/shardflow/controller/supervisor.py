"""Looks after one driver's share of one run: its pods, its link and the run's entry in status.

Everything here can be rebuilt from status, the crew's ConfigMap and the driver, so an operator can end at any point.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from shardflow.api.protocol import Notices, Progress, WorkerDemand
from shardflow.api.runs import ENDED, RunReport, RunRequest
from shardflow.api.status import Crew, RunStatus
from shardflow.api.task import Task
from shardflow.controller import recovery, trouble
from shardflow.controller.children import Children
from shardflow.controller.freezing import pack
from shardflow.controller.jobs import JobKeeper
from shardflow.controller.keys import Authority
from shardflow.controller.kube import CONFIG_MAPS, PODS, SECRETS, ApiError, Object, is_deleted, name_of
from shardflow.controller.link import DriverLink
from shardflow.controller.outcome import CANCELLED, count, describe
from shardflow.controller.pods import DRIVER, WORKER, Manifests
from shardflow.controller.recovery import End, Replace
from shardflow.controller.scaling import allowed
from shardflow.controller.settings import Settings
from shardflow.controller.staffing import Staffing
from shardflow.controller.streams import stream_summary
from shardflow.controller.trouble import STARTING, Trouble
from shardflow.planning.graph import build_graph

_ANCHOR = "request"


@dataclass(frozen=True)
class Finished:
    """The driver has ended the run."""

    report: RunReport


def tasks_of(request: RunRequest) -> dict[str, Task]:
    nodes = build_graph(request.workflow, request.called).nodes if request.workflow else {}
    return {name: node.task for name, node in nodes.items()}


class Supervisor:
    def __init__(
        self, settings: Settings, children: Children, request: RunRequest, tasks: dict[str, Task], crew: Crew
    ) -> None:
        self.request = request
        self.manifests = Manifests(settings, children.owner, request, crew.name, bool(crew.plain))
        self.link: DriverLink | None = None
        self.driver_address: str | None = None
        self.tasks = tasks
        self._children = children
        self._crew = crew.name
        self._image_id: str | None = None
        self._authority = Authority(settings.seed.get_secret_value(), children.owner.uid, crew.name)
        self._with_resources = {name for name, task in tasks.items() if task.resources and not task.container}
        self._with_resources |= self.manifests.groups.keys()
        self._staffing = Staffing(children, self.manifests, tasks)
        has_jobs = any(task.container for task in tasks.values())
        self._jobs = JobKeeper(children, self.manifests, tasks, crew.name) if has_jobs else None

    @property
    def progress(self) -> Progress:
        return (self.link and self.link.progress) or Progress()

    async def keep_request(self, *, crew_is_new: bool) -> None:
        """The ConfigMap owns the crew's TLS Secret, so the operator needs no right to list or delete Secrets."""
        children, owner = self._children, self._children.owner
        try:
            if not crew_is_new:
                await children.patch(CONFIG_MAPS, self._crew, pack(self.request))
                return
            metadata = owner.metadata(self._crew, self._crew, _ANCHOR)
            anchor = await children.create(CONFIG_MAPS, {"metadata": metadata} | pack(self.request))
            assert anchor, "a crew's name is random"
            reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": self._crew, "uid": anchor["metadata"]["uid"]}
            files = self._authority.issue(self._crew)
            secret = {"metadata": metadata | {"ownerReferences": [reference]}, "immutable": True, "stringData": files}
            await children.create(SECRETS, secret)
        except ApiError as error:
            raise trouble.refusal(error) from None

    def connect(self, wake: Callable[[], None]) -> None:
        """Hands the request over. Only once status names this driver, or a successor might get the same attempt."""
        if self.driver_address and not self.link:
            # A tag can be pushed again, and results must not be reused across that.
            request = self.request.model_copy(update={"image": self._image_id or self.request.image})
            self.link = DriverLink(self.driver_address, self._authority.client_context(), request, wake)
            wake()

    async def close(self) -> None:
        if self.link:
            await self.link.close()

    async def step(self, entry: RunStatus, suspend: bool, now: datetime) -> Finished | Replace | End | None:
        assert entry.crew
        report = self.progress.report
        if report and report.phase in ENDED:
            return Finished(report)
        driver = next(iter(await self._children.of_crew(PODS, self._crew, DRIVER)), None)
        if loss := self._loss(entry.crew, driver):
            if driver and entry.phase == "Pending" and loss.reason == "Error":
                loss = await self._with_last_line(loss, driver)
            allotment = self.manifests.allotment()
            memory = allotment.grown_to(entry.crew.memory, self.manifests.workers).memory
            most = allotment.most_memory(self.manifests.workers)
            return recovery.after_loss(entry, self.request, loss, report, memory, most)

        blocked: Trouble | None = await self._start_driver(entry.crew, driver)
        if self.driver_address:
            await self._adjust(entry, suspend, self.driver_address, now)
            waits = filter(None, (self._staffing.blocked, self._jobs.blocked if self._jobs else None))
            blocked = min(waits, key=lambda wait: wait.reason == STARTING, default=None) if report else blocked
        if report:
            entry.phase = "Running"
        verdict = None
        if blocked and (entry.ending or not suspend):
            started = self.driver_address is not None
            verdict = recovery.while_blocked(entry, self.request, blocked, started, now)
        else:
            entry.waiting_since = None
        self._tell(entry, suspend)
        self._describe(entry, suspend, blocked)
        return verdict

    def _loss(self, crew: Crew, driver: Object | None) -> Trouble | None:
        if driver is None:
            return Trouble("Deleted", "its pod was deleted") if crew.driver else None
        if is_deleted(driver) or crew.driver not in (None, driver["metadata"]["uid"]):
            return Trouble("Deleted", "its pod was deleted")
        if self.link and self.link.is_silent:
            return trouble.why_ended(driver) or Trouble("Silent", f"it stopped answering ({self.link.last_error})")
        return trouble.why_ended(driver)

    async def _with_last_line(self, loss: Trouble, driver: Object) -> Trouble:
        """For a driver that crashed before it took up the run, as in a wrong image. Later, a log may hold anything."""
        kube, namespace = self._children.kube, self._children.owner.namespace
        with suppress(ApiError):
            line = await kube.log(namespace, name_of(driver), DRIVER, lines=1, most_bytes=300)
            return Trouble(loss.reason, f"{loss.message}: {line.decode(errors='replace').strip()}")
        return loss

    async def _start_driver(self, crew: Crew, driver: Object | None) -> Trouble:
        """What there is to say about the driver as long as it has not reported."""
        starting = Trouble(STARTING, "starting the driver")
        try:
            driver = driver or await self._children.create(PODS, self.manifests.driver(crew.memory))
        except ApiError as error:
            if not isinstance(meaning := trouble.refusal(error), Trouble):
                raise meaning from None
            return meaning.about("the driver")
        if driver is None:
            return starting
        crew.driver = driver["metadata"]["uid"]
        if trouble.is_running(driver):
            self.driver_address = driver["status"].get("podIP")
            self._image_id = driver["status"]["containerStatuses"][0].get("imageID")
        why = trouble.why_waiting(driver)
        return why.about("the driver") if why else starting

    async def _adjust(self, entry: RunStatus, suspend: bool, driver: str, now: datetime) -> None:
        progress, workers, forced = self.progress, self.manifests.workers, self.request.options.workers
        demands = progress.workers
        pods = await self._children.of_crew(PODS, self._crew, WORKER)
        if not progress.report:
            if pods or entry.ending or suspend:
                return  # only the driver knows which of them work
            # Those that the run is sure to want start while the driver does.
            demands = [] if self.manifests.groups else [WorkerDemand(wanted=forced or workers.min)]
        told = self.link.delivered.ended_workers if self.link else {}
        demands = allowed(demands, forced or workers.max, self._with_resources)
        await self._staffing.adjust(pods, demands, progress, told, driver)
        if self._jobs and self.link and progress.report:
            await self._jobs.adjust(progress.jobs, self.link, now)

    def _tell(self, entry: RunStatus, suspend: bool) -> None:
        if self.link:
            cancel = entry.ending.message if entry.ending and entry.ending.reason == CANCELLED else None
            self.link.tell(
                Notices(
                    cancel=cancel,
                    fail=entry.ending if cancel is None else None,
                    suspend=suspend and not entry.ending,
                    stand_in=self._staffing.stand_in,
                    ended_workers=dict(self._staffing.ended),
                    ended_jobs=dict(self._jobs.ended) if self._jobs else {},
                )
            )

    def _describe(self, entry: RunStatus, suspend: bool, blocked: Trouble | None) -> None:
        report = self.progress.report
        why = blocked if blocked and blocked.reason != STARTING else self._staffing.shortfall
        if entry.ending:
            describe(entry, "Stopping", f"stopping: {entry.ending.summary()}")
        elif suspend:
            describe(entry, "Suspended", "suspended: no further partition starts")
        elif why:
            describe(entry, why.reason, why.message)
        elif report:
            counts = count(report, self.progress)
            done = f"{counts.tasks} tasks and {counts.partitions_done}/{counts.partitions} partitions done"
            describe(entry, "Running", stream_summary(counts.stream, report) if counts.stream else done)
        elif entry.phase == "Pending" and not entry.attempt:
            describe(entry, STARTING, "starting the driver")
