"""What is particular to Workflows: their dependencies, their triggers and their warm pods."""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta

from shardflow.api.crds import DATASET, WORKFLOW
from shardflow.api.manifests import refuse_empty_constructs
from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import RunReport, RunRequest
from shardflow.api.status import Crew, RunStatus, WarmCrew, WorkflowStatus
from shardflow.api.workflow import WorkflowSpec
from shardflow.controller import freezing, intake, orders, outcome
from shardflow.controller.children import Owner
from shardflow.controller.datasets import DatasetLoop, has_table
from shardflow.controller.intake import Policy
from shardflow.controller.kube import PODS, Object, is_deleted
from shardflow.controller.metrics import WorkflowMetrics
from shardflow.controller.outcome import Event
from shardflow.controller.pod_template import PodTemplate
from shardflow.controller.pods import DRIVER, Manifests
from shardflow.controller.resource_loop import Services
from shardflow.controller.resources import Allotment
from shardflow.controller.run_loop import RunLoop
from shardflow.controller.supervisor import Supervisor
from shardflow.controller.trouble import Trouble, is_running
from shardflow.errors import StoreError
from shardflow.planning.references import dataset_names, input_datasets

# Pods read Secrets when they start, so they are not passed from run to run for ever.
_OLDEST_CREW_KEPT = timedelta(hours=1)
_SAME_APPLY = timedelta(seconds=3)


class WorkflowLoop(RunLoop[WorkflowSpec, WorkflowStatus]):
    kind = WORKFLOW
    status_type = WorkflowStatus

    def __init__(self, services: Services, owner: Owner) -> None:
        super().__init__(services, owner)
        self._metrics = WorkflowMetrics(owner)
        self._mailbox = self.liaison.mailboxes[owner.name] = orders.Mailbox(self.wake)

    def parse(self, spec: object) -> tuple[WorkflowSpec, Policy]:
        parsed = WorkflowSpec.parse(spec, "spec")
        refuse_empty_constructs(spec, "spec")
        PodTemplate.of(parsed.workers)
        for group in parsed.worker_groups:
            PodTemplate.of(parsed.workers, group)
            Allotment.of(group.resources)
        Allotment.of(parsed.workers.resources, *(task.resources for task in (*parsed.tasks, *parsed.on_exit)))
        concurrent = parsed.trigger is not None and parsed.trigger.concurrency == "Allow"
        on_apply = parsed.run_on_apply and not parsed.trigger
        return parsed, Policy(on_apply, parsed.suspend, concurrent, parsed.workers.pending_deadline)

    def idle(self) -> Event:
        if self.policy.suspend:
            return Event("Suspended", "suspended")
        if schedule := self.status.schedule:
            return Event("Scheduled", f"next run: {schedule.next or 'never'}")
        if trigger := self.status.trigger:
            return Event("Waiting", trigger.problem or f"waiting for new data in {' or '.join(trigger.datasets)}")
        return Event("Template", "no run yet: start one with `kubectl shardflow run`")

    def refusal(self) -> str | None:
        return self._mailbox.cycle

    async def freeze(self, spec: WorkflowSpec, entry: RunStatus, now: datetime) -> RunRequest:
        kube, namespace = self.services.kube, self.owner.namespace
        called = await freezing.find_called(kube, namespace, spec)
        datasets = await freezing.find_datasets(kube, namespace, dataset_names(spec, called))
        for name in input_datasets(spec, called):
            if name in datasets and datasets[name].source:
                continue
            if not await self._may_have_rows(name, name in datasets or now - entry.created_at > _SAME_APPLY):
                state = "has no rows yet: `put` some" if name in datasets else "does not exist: apply it"
                raise Trouble(
                    freezing.MISSING,
                    f"the dataset '{name}' {state}, or run the workflow that writes it",
                )
        return RunRequest(
            name=self.owner.name,
            run=entry.run,
            created_at=now,  # time in the queue does not count against the deadline
            workflow=spec,
            options=intake.options_of(entry),
            datasets=datasets,
            called=called,
            config_maps=await freezing.find_code(kube, namespace, spec, called),
            image=spec.workers.image or self.services.settings.image,
        )

    async def _may_have_rows(self, dataset: str, if_unknown: bool) -> bool:
        """Only the store knows of a dataset that a workflow wrote. Where the operator cannot look, the driver will."""
        if store := await self.services.tenants.store(self.owner.namespace):
            with suppress(StoreError):
                return await asyncio.to_thread(has_table, store, dataset)
        return if_unknown

    async def may_submit(self, entry: RunStatus, supervisor: Supervisor) -> bool:
        """Holds a new run back while one of its datasets is being ingested, so that the files are read once."""
        request = supervisor.request
        if entry.phase != "Pending" or not request.workflow:
            return True
        loops = {name: self._dataset(name) for name in dataset_names(request.workflow, request.called)}
        for name, loop in loops.items():
            if loop and name in request.datasets and loop.is_ingesting_for(self):
                outcome.describe(entry, "Starting", f"waiting for the dataset '{name}' to be ingested")
                return False
        # An output's definition may come just after the workflow, in the same `kubectl apply`.
        late = {n: loop.spec for n, loop in loops.items() if loop and loop.spec and n not in request.datasets}
        if late := {name: spec for name, spec in late.items() if not spec.source}:
            supervisor.request = request.model_copy(update={"datasets": request.datasets | late})
            await supervisor.keep_request(crew_is_new=False)
        return True

    async def before_runs(self, now: datetime) -> float | None:
        if self.spec:
            intake.take_slots(self.status, self.spec, self.owner.uid, now)
            self._take_orders(self.spec, now)
        warm, schedule = self.status.warm, self.status.schedule
        wanted = self.spec and self.spec.workers.keep_warm
        if warm and (now >= warm.until or not wanted or not await self._running_driver(warm.crew)):
            warm = self.status.warm = None
        times = (warm and warm.until, schedule and schedule.next)
        return min(((time - now).total_seconds() for time in times if time and time > now), default=None)

    def _take_orders(self, spec: WorkflowSpec, now: datetime) -> None:
        metadata, mailbox = self.body["metadata"], self._mailbox
        applied = datetime.fromisoformat(metadata["creationTimestamp"]) if metadata["generation"] == 1 else now
        orders.note_trigger(self.status, spec, applied, self.liaison.trigger_problem)
        if mailbox.spec is not spec:
            mailbox.spec, mailbox.since = spec, self.status.trigger.since if self.status.trigger else None
            self.liaison.wake(specs_changed=True)
        orders.take_order(self.status, spec, mailbox, now)

    async def take_warm_crew(self, request: RunRequest) -> Crew | None:
        warm, self.status.warm = self.status.warm, None
        if warm and Manifests(self.services.settings, self.owner, request, warm.crew.name).fingerprint() == (
            warm.fingerprint
        ):
            return warm.crew.model_copy()
        return None

    async def keep_crew(self, crew: Crew, supervisor: Supervisor, now: datetime) -> None:
        report, parameters = supervisor.progress.report, supervisor.request.options.parameters
        if report and report.phase == "Succeeded" and self.status.trigger and not parameters:
            self._mailbox.succeeded = [*self._mailbox.succeeded[:1], supervisor.request.run]  # the first may be in use
        self.liaison.wake(store_changed=True)
        keep_warm = supervisor.manifests.workers.keep_warm
        if keep_warm and (driver := await self._running_driver(crew)):
            duration = timedelta(seconds=min(duration_in_seconds(keep_warm), timedelta(days=365).total_seconds()))
            age = now - datetime.fromisoformat(driver["metadata"]["creationTimestamp"])
            if age < max(_OLDEST_CREW_KEPT, duration):
                fingerprint = supervisor.manifests.fingerprint()
                self.status.warm = WarmCrew(crew=crew, fingerprint=fingerprint, until=now + duration)
                self.wake()

    def crews(self) -> set[str]:
        return super().crews() | ({self.status.warm.crew.name} if self.status.warm else set())

    def observe_report(self, entry: RunStatus, report: RunReport) -> None:
        self._metrics.observe_report(report, is_new=entry.phase == "Pending")
        for name, table in report.datasets.items():
            if dataset := self._dataset(name):
                dataset.offer(table)

    def observe_status(self, before: WorkflowStatus) -> None:
        progresses = [supervisor.progress for supervisor in self.supervisors.values()]
        active = [outcome.count(progress.report, progress) for progress in progresses if progress.report]
        self._metrics.observe_status(before, self.status, active if intake.unfinished(self.status) else [])
        self._mailbox.runs = self.written.runs
        if any(self._mailbox.settled()):
            self.liaison.wake()
        if self.spec and self._mailbox.next_order(self.status) and orders.has_room(self.status, self.spec):
            self.wake()

    async def release(self) -> None:
        await super().release()
        self._metrics.remove()
        self.liaison.mailboxes.pop(self.owner.name, None)

    def _dataset(self, name: str) -> DatasetLoop | None:
        loop = self.services.loops.get((DATASET.name, self.owner.namespace, name))
        return loop if isinstance(loop, DatasetLoop) else None

    async def _running_driver(self, crew: Crew) -> Object | None:
        drivers = await self.children.of_crew(PODS, crew.name, DRIVER)
        return next((pod for pod in drivers if is_running(pod) and not is_deleted(pod)), None)
