"""A place where resources are applied and run. The laptop and the cluster differ only in what this leaves abstract."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from shardflow.api.dataset import DatasetSpec
from shardflow.api.manifests import Document, Manifests, parse_manifests, read_manifests
from shardflow.api.parameters import bind_parameters
from shardflow.api.runs import RunOptions, RunReport, RunRequest, new_run_id
from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import InputError, suggest
from shardflow.execution.journal import INGESTS, all_histories, history
from shardflow.planning.graph import build_graph
from shardflow.planning.references import called_workflows, config_map_names, dataset_names, input_datasets
from shardflow.planning.selection import workflows_to_run
from shardflow.planning.triggers import check_trigger_cycle, left_to_events
from shardflow.store.objects import Store

Watch = Callable[[RunReport], None]


class Workspace(ExitStack, ABC):
    @property
    @abstractmethod
    def store(self) -> Store: ...

    @property
    @abstractmethod
    def image(self) -> str: ...

    @abstractmethod
    def applied(self, kind: str, name: str) -> dict[str, Any] | None:
        """The resource as it was last applied."""

    @abstractmethod
    def located(self, documents: Sequence[Document]) -> Manifests:
        """The manifests with local paths as this workspace's runs will find them."""

    @abstractmethod
    def apply(self, manifests: Manifests, requests: Sequence[RunRequest]) -> None:
        """Applies the manifests without starting any run but the `requests`."""

    @abstractmethod
    def execute(self, request: RunRequest, manifests: Manifests, watch: Watch | None) -> RunReport: ...

    @abstractmethod
    def cancel(self, workflow: str, run: str | None) -> str:
        """Asks a run to stop, and returns its id."""

    def upload(self) -> None:
        """Puts the files that located manifests name where runs can read them."""

    def lifecycle_service(self) -> tuple[str, str] | None:
        """The URL and token of the service that keeps this workspace's life cycles, if there is one."""
        return None

    def dataset_changed(self, name: str) -> None:
        """Called after `put`."""

    def reports(self, workflow: str | None = None) -> list[RunReport]:
        """A workflow's runs, newest first, or each workflow's latest."""
        if workflow is None:
            return [runs[0][1] for runs in all_histories(self.store)]
        return [report for _, report in history(self.store, workflow) or history(self.store, workflow, INGESTS)]

    def current(self, workflow: str) -> Manifests:
        """An applied workflow, ready to run again."""
        content = self.applied("Workflow", workflow)
        if content is None:
            raise InputError(f"'{workflow}' is neither a manifest file, a folder nor an applied workflow")
        return Manifests(workflows={workflow: WorkflowSpec.parse(content["spec"], f"Workflow '{workflow}'")})

    def load(self, targets: Sequence[str | Path]) -> Manifests:
        """Manifest files and folders, or the name of one applied workflow."""
        if len(targets) == 1 and not Path(targets[0]).exists() and Path(targets[0]).suffix not in (".yaml", ".yml"):
            return self.current(str(targets[0]))
        documents = read_manifests([Path(target) for target in targets])
        workflows = parse_manifests(documents).workflows  # so that errors quote the paths as they were written
        for name in (name for name, spec in workflows.items() if spec.trigger_datasets):
            check_trigger_cycle(name, workflows)
        return self.located(documents)

    def dataset(self, name: str) -> DatasetSpec | None:
        content = self.applied("CollectionalDataset", name)
        return DatasetSpec.parse(content["spec"], f"CollectionalDataset '{name}'") if content else None

    def request(self, manifests: Manifests, name: str, options: RunOptions) -> RunRequest:
        """A checked request for one run of a workflow, with what the manifests lack taken from earlier ones."""

        def workflow(called: str) -> WorkflowSpec | None:
            content = None if called in manifests.workflows else self.applied("Workflow", called)
            return (
                WorkflowSpec.parse(content["spec"], f"Workflow '{called}'")
                if content
                else manifests.workflows.get(called)
            )

        spec = manifests.workflows[name]
        called = called_workflows(spec, workflow)
        try:
            build_graph(spec, called)
        except InputError as error:
            raise InputError(f"{manifests.where('Workflow', name)}: {error}") from None
        datasets = {n: manifests.datasets.get(n) or self.dataset(n) for n in dataset_names(spec, called)}
        texts = {
            n: manifests.config_maps.get(n) or (self.applied("ConfigMap", n) or {}).get("data")
            for n in config_map_names(spec, called)
        }
        return RunRequest(
            name=name,
            run=new_run_id(),
            workflow=spec,
            options=options,
            datasets={n: found for n, found in datasets.items() if found},
            called=called,
            config_maps={n: found for n, found in texts.items() if found},
            image=self.image,
        )

    def requests(
        self,
        manifests: Manifests,
        parameter_sets: Sequence[Mapping[str, Any]],
        workers: int | None,
        only: Sequence[str],
    ) -> list[RunRequest]:
        """The runs that applying the manifests stands for: ingests that no workflow would do, then the workflows."""
        waiting = (
            set() if only or not manifests.documents else left_to_events(manifests.workflows, manifests.models.values())
        )
        names = [name for name in workflows_to_run(manifests.workflows, only) if name not in waiting]
        declared = {parameter for name in names for parameter in manifests.workflows[name].parameters}
        for parameter in {parameter for given in parameter_sets for parameter in given} - declared:
            raise InputError(f"unknown parameter '{parameter}': {suggest(parameter, declared)}")
        runs = []
        for name in names:
            first = self.request(manifests, name, RunOptions(workers=workers))
            own = manifests.workflows[name].parameters
            sets = {repr(mine): mine for given in parameter_sets for mine in [{k: given[k] for k in given if k in own}]}
            for given in sets.values():
                bind_parameters(own, given)
                runs.append(
                    first.model_copy(
                        update={"run": new_run_id(), "options": RunOptions(parameters=given, workers=workers)}
                    )
                )
        read = {name for run in runs if run.workflow for name in input_datasets(run.workflow, run.called)}
        unread = {
            name: spec for name, spec in manifests.datasets.items() if spec.source and name not in read and not only
        }
        options = RunOptions(workers=workers)
        return [
            RunRequest(name=n, run=new_run_id(), datasets={n: s}, options=options) for n, s in unread.items()
        ] + runs

    def run(
        self, manifests: Manifests, requests: Sequence[RunRequest], watch: Watch | None = None
    ) -> Iterator[RunReport]:
        """Runs one after the other, and stops at the first that does not succeed."""
        for request in requests:
            if request.workflow and request.workflow.suspend:
                raise InputError(
                    f"{manifests.where('Workflow', request.name)} is suspended: set suspend: false to run it"
                )
        self.apply(manifests, requests)
        for request in requests:
            yield (report := self.execute(request, manifests, watch))
            if report.phase != "Succeeded":
                return
