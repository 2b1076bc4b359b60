"""The pass that Workflows and datasets share: take in runs, look after the active, start the next, write status."""

import asyncio
from abc import abstractmethod
from datetime import datetime
from typing import Generic, TypeVar

from shardflow.api.base import Spec
from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import Failure, RunReport, RunRequest
from shardflow.api.status import Crew, RunStatus, Status
from shardflow.controller import freezing, intake, metrics, outcome
from shardflow.controller.as_written import bare_constructs, spec_as_written
from shardflow.controller.children import CREW_LABEL, Owner
from shardflow.controller.intake import Policy
from shardflow.controller.kube import CONFIG_MAPS, JOBS, PODS, annotations_of, is_deleted, label_of
from shardflow.controller.outcome import Event
from shardflow.controller.pods import workers_of
from shardflow.controller.recovery import End, Replace
from shardflow.controller.resource_loop import ResourceLoop, Services
from shardflow.controller.supervisor import Finished, Supervisor, tasks_of
from shardflow.controller.trouble import STARTING, Trouble
from shardflow.errors import InputError

SpecT = TypeVar("SpecT", bound=Spec)
StatusT = TypeVar("StatusT", bound=Status)

_TICK = 1
_STORE_RETRY = 5
_PROGRESS_INTERVAL = (2, 60)  # seconds between writes of mere progress, growing with the run's age


class RunLoop(ResourceLoop[StatusT], Generic[SpecT, StatusT]):
    def __init__(self, services: Services, owner: Owner) -> None:
        super().__init__(services, owner)
        self.spec: SpecT | None = None
        """None while it is invalid. Runs of the last valid spec then go on, but none starts."""
        self.policy = Policy(run_on_apply=False)
        self.supervisors: dict[str, Supervisor] = {}
        self._invalid: str | None = None
        self._generation: int | None = None
        self._bare: object = None
        self._spec_hash = ""
        self._written_at: datetime | None = None
        self._is_queued = False
        self._store_trouble: Trouble | None = None

    @abstractmethod
    def parse(self, spec: object) -> tuple[SpecT, Policy]: ...

    @abstractmethod
    async def freeze(self, spec: SpecT, entry: RunStatus, now: datetime) -> RunRequest:
        """Raises Trouble while something that the run needs is yet to be applied."""

    @abstractmethod
    def idle(self) -> Event:
        """What to say while the spec has had no run."""

    @abstractmethod
    def observe_report(self, entry: RunStatus, report: RunReport) -> None: ...

    @abstractmethod
    def observe_status(self, before: StatusT) -> None: ...

    async def before_runs(self, now: datetime) -> float | None:
        """The kind's own part of a pass. Returns the seconds until it needs another."""
        return None

    def refusal(self) -> str | None:
        """Why the spec, valid by itself, cannot be carried out beside others."""
        return None

    async def may_submit(self, entry: RunStatus, supervisor: Supervisor) -> bool:
        return True

    async def take_warm_crew(self, request: RunRequest) -> Crew | None:
        return None

    async def keep_crew(self, crew: Crew, supervisor: Supervisor, now: datetime) -> None:
        """A run has ended on `crew`, whose pods go unless `crews` still names it."""

    def crews(self) -> set[str]:
        return {entry.crew.name for entry in self.status.runs if entry.crew}

    async def reconcile(self, now: datetime) -> float | None:
        if is_deleted(self.body):
            await self.release()
            return None
        await self._read_spec()
        annotations = annotations_of(self.body)
        if self.spec:
            intake.take_spec(self.status, self._spec_hash, self.policy, annotations, now)
        handled = intake.take_annotations(self.status, annotations, self._invalid, now)
        delay = await self.before_runs(now)
        for entry in [entry for entry in self.status.runs if entry.crew]:
            await self._look_after(entry, now)
        await self._start_runs(now)

        invalid = self._invalid or self.refusal()
        outcome.conclude(self.status, self.body["metadata"]["generation"], invalid, self._idle(), now)
        await self._write(now)
        await self._connect()
        if handled:
            await self.patch_metadata({"annotations": dict.fromkeys(handled)})
        await self._sweep()
        self.report_to_queue()
        going = intake.unfinished(self.status)
        ticks = any(entry.crew or entry.waiting_since for entry in going) or self.status != self.written
        return min(
            filter(None, (delay, _TICK if ticks else None, _STORE_RETRY if self._store_trouble else None)), default=None
        )

    def report_to_queue(self) -> None:
        active = sum(entry.crew is not None for entry in self.status.runs)
        self.services.admission.report(self.owner, active, self._is_queued)

    async def release(self) -> None:
        await asyncio.gather(*(supervisor.close() for supervisor in self.supervisors.values()))
        self.supervisors.clear()
        self.services.admission.report(self.owner, 0, waiting=False)

    async def _read_spec(self) -> None:
        generation, bare = self.body["metadata"]["generation"], bare_constructs(self.body)
        if (generation, bare) != (self._generation, self._bare):
            try:
                written = spec_as_written(self.body)
                (self.spec, self.policy), self._invalid = await asyncio.to_thread(self.parse, written), None
            except InputError as error:
                self.spec, self._invalid = None, str(error)
            self._spec_hash = intake.spec_hash(self.body["spec"])
        if generation != self._generation or (self._store_trouble and not intake.unfinished(self.status)):
            self._store_trouble = await self.services.tenants.prepare(self.owner.namespace)
        self._generation, self._bare = generation, bare

    def _idle(self) -> Event:
        trouble = self._store_trouble
        return Event(trouble.reason, trouble.message) if trouble else self.idle()

    async def _start_runs(self, now: datetime) -> None:
        self._is_queued = False
        starting = None
        while self.spec and (starting := intake.next_to_start(self.status, self.policy)):
            if not self.services.admission.take(self.owner, starting.created_at):
                self._is_queued, starting.waiting_since = True, None
                outcome.describe(starting, "Queued", "waiting for its turn: the operator's limit of runs is reached")
                break
            try:
                await self._start(self.spec, starting, now)
            except InputError as error:
                outcome.end(self.status, starting, Failure(reason="InvalidInput", message=str(error)), now)
            except Trouble as trouble:
                self._wait_out(starting, trouble, now)
                if not starting.ended:
                    break
            finally:
                self.report_to_queue()
        behind = ("Suspended", "suspended") if self.policy.suspend else ("Queued", "waiting for an earlier run")
        for entry in intake.unfinished(self.status):
            if entry.crew is None and entry is not starting:
                entry.waiting_since = None
                outcome.describe(entry, *behind)

    async def _start(self, spec: SpecT, entry: RunStatus, now: datetime) -> None:
        settings = self.services.settings
        if trouble := await self.services.tenants.prepare(self.owner.namespace):
            raise trouble
        self._store_trouble = None
        request = await self.freeze(spec, entry, now)
        freezing.check(request, self.owner.namespace, settings)
        tasks = await asyncio.to_thread(tasks_of, request)
        warm = await self.take_warm_crew(request)
        crew = warm or Crew(name=self.owner.new_crew_name())
        supervisor = Supervisor(settings, self.children, request, tasks, crew)
        await supervisor.keep_request(crew_is_new=not warm)
        await self._appoint(entry, crew, supervisor)
        entry.started_at, entry.options, self.status.counts = now, None, None
        outcome.describe(entry, STARTING, "starting the driver")
        metrics.QUEUE_TIME.labels(self.owner.namespace).observe((now - entry.created_at).total_seconds())
        await self._look_after(entry, now)

    async def _appoint(self, entry: RunStatus, crew: Crew, supervisor: Supervisor) -> None:
        if earlier := self.supervisors.get(crew.name):
            await earlier.close()
        self.supervisors[crew.name] = supervisor
        entry.crew, entry.waiting_since = crew, None

    async def _look_after(self, entry: RunStatus, now: datetime) -> None:
        assert entry.crew
        try:
            supervisor = self.supervisors.get(entry.crew.name) or await self._resume(entry, entry.crew)
            if report := supervisor.progress.report:
                self.status.counts = outcome.count(report, supervisor.progress)
                self.observe_report(entry, report)
            match await supervisor.step(entry, self.policy.suspend, now):
                case Finished(report):
                    await self.keep_crew(entry.crew, supervisor, now)
                    summary = f"succeeded in {report.makespan_seconds:.3g}s"
                    outcome.end(self.status, entry, outcome.failure_of(report), now, summary)
                case End(failure):
                    outcome.end(self.status, entry, failure, now)
                case Replace() as replacement:
                    await self._replace_driver(entry, supervisor, replacement)
        except InputError as error:
            outcome.end(self.status, entry, Failure(reason="InvalidInput", message=str(error)), now)
        except Trouble as trouble:
            self._wait_out(entry, trouble, now)

    def _wait_out(self, entry: RunStatus, trouble: Trouble, now: datetime) -> None:
        entry.waiting_since = entry.waiting_since or now
        outcome.describe(entry, trouble.reason, trouble.message)
        if (now - entry.waiting_since).total_seconds() >= duration_in_seconds(self.policy.pending_deadline):
            outcome.end(self.status, entry, Failure(reason=trouble.reason, message=trouble.message), now)

    async def _resume(self, entry: RunStatus, crew: Crew) -> Supervisor:
        """Takes over a run that an earlier operator started."""
        settings = self.services.settings
        request = freezing.unpack(await self.services.kube.get(CONFIG_MAPS, self.owner.namespace, crew.name))
        freezing.check(request, self.owner.namespace, settings)
        if request.run != entry.run:
            raise InputError("the ConfigMap with the run's frozen spec was changed: run it again")
        tasks = await asyncio.to_thread(tasks_of, request)
        self.supervisors[crew.name] = Supervisor(settings, self.children, request, tasks, crew)
        return self.supervisors[crew.name]

    async def _replace_driver(self, entry: RunStatus, old: Supervisor, replacement: Replace) -> None:
        """The new driver gets new workers and a new authority, so nothing of the old crew can join it."""
        request = replacement.request.model_copy(update={"attempt": entry.attempt + 1})
        if replacement.plain and not workers_of(request).image:
            request = request.model_copy(update={"image": self.services.settings.image})
        crew = Crew(name=self.owner.new_crew_name(), memory=replacement.memory, plain=replacement.plain)
        supervisor = Supervisor(self.services.settings, self.children, request, old.tasks, crew)
        await supervisor.keep_request(crew_is_new=True)
        await self._appoint(entry, crew, supervisor)
        entry.attempt = request.attempt
        outcome.describe(entry, "DriverReplaced", replacement.why)
        self.wake()

    async def _write(self, now: datetime) -> None:
        before = self.written
        age = max(
            ((now - e.started_at).total_seconds() for e in self.status.runs if e.crew and e.started_at), default=0
        )
        interval = min(max(_PROGRESS_INTERVAL[0], age / 10), _PROGRESS_INTERVAL[1])
        is_due = not self._written_at or (now - self._written_at).total_seconds() >= interval
        if self.status != before and (is_due or outcome.essence(self.status) != outcome.essence(before)):
            await self.write_status(list(outcome.events(before, self.status)))
            self._written_at = now
        self.observe_status(before if self.written is not before else self.status)

    async def _connect(self) -> None:
        for entry in self.status.runs:
            supervisor = self.supervisors.get(entry.crew.name) if entry.crew else None
            if supervisor and supervisor.driver_address and not supervisor.link:
                if entry.ending or await self.may_submit(entry, supervisor):
                    supervisor.connect(self.wake)
                else:
                    entry.waiting_since = None

    async def _sweep(self) -> None:
        """Deletes what belongs to no crew in status."""
        active = {entry.crew.name for entry in self.status.runs if entry.crew}
        for crew in self.supervisors.keys() - active:
            await self.supervisors.pop(crew).close()
        for api, kept in ((JOBS, active), (PODS, self.crews()), (CONFIG_MAPS, self.crews())):
            found = await self.children.all(api)
            await self.children.delete(api, [child for child in found if label_of(child, CREW_LABEL) not in kept])
