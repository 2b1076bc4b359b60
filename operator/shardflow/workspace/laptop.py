"""The workspace without a cluster: resources are kept in the store, and runs execute in this process."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from shardflow.api.base import is_resource_name
from shardflow.api.manifests import Document, Manifests, parse_manifests, relocated
from shardflow.api.runs import ENDED, RunReport, RunRequest
from shardflow.api.workflow import WorkflowSpec
from shardflow.datasets.sources.template import escape, parse
from shardflow.errors import InputError
from shardflow.execution.head_start import get_ready_for
from shardflow.execution.journal import RUNS, find_run, history
from shardflow.planning.triggers import check_trigger_cycle
from shardflow.store.objects import Store
from shardflow.workspace.base import Watch, Workspace

DEFAULT_STORE = ".shardflow"
_KEPT_KINDS = ("CollectionalDataset", "Workflow", "ConfigMap")  # never Secrets


class Laptop(Workspace):
    def __init__(self, store: str | Path | None = None) -> None:
        super().__init__()
        self._location = store or os.environ.get("SHARDFLOW_STORE") or DEFAULT_STORE

    @cached_property
    def store(self) -> Store:
        is_new = not os.path.exists(self._location)
        store = Store(self._location)
        if is_new and store.folder:
            self.callback(_remove_if_empty, store.folder)
        return store

    @cached_property
    def image(self) -> str:
        from importlib.metadata import version

        return f"shardflow {version('shardflow')} on Python {sys.version_info.major}.{sys.version_info.minor}"

    def unused_folder(self) -> Path | None:
        """The store's folder, if nothing has been written to it."""
        folder = Path(self._location)
        return None if "://" in str(self._location) or any(folder.glob("*")) else folder.absolute()

    def applied(self, kind: str, name: str) -> dict[str, Any] | None:
        return (self._stored(kind, name) or {}).get("resource")

    def located(self, documents: Sequence[Document]) -> Manifests:
        return parse_manifests(relocated(document, absolute) for document in documents)

    def current(self, workflow: str) -> Manifests:
        """From the files it was applied from, while they exist: they hold its Secrets, and perhaps a fix."""
        files = (self._stored("Workflow", workflow) or {}).get("files")
        if files and all(map(os.path.isfile, files)) and workflow in (manifests := self.load(files)).workflows:
            return manifests
        return super().current(workflow)

    def apply(self, manifests: Manifests, requests: Sequence[RunRequest]) -> None:
        self.store.prepare()
        self._apply_lifecycles(manifests)
        files = sorted({str(document.path.resolve()) for document in manifests.documents})
        for document in manifests.documents:
            if document.kind in _KEPT_KINDS and is_resource_name(document.name):
                stored = {"format": 1, "files": files, "resource": document.content}
                self.store.put(_key(document.kind, document.name), json.dumps(stored, default=str).encode())

    def execute(self, request: RunRequest, manifests: Manifests, watch: Watch | None) -> RunReport:
        get_ready_for(request)
        from shardflow.execution.local import run_here

        request = request.model_copy(update={"created_at": datetime.now(UTC)})
        spec = request.workflow
        if spec and (spec.history.ttl or len(self.store.folders(f"{RUNS}/{request.name}")) >= spec.history.limit):
            from shardflow.workspace.lifecycles import record_runs

            record_runs(self.store)
        if spec and spec.stream:
            from shardflow.streams.local import local_driver

            report = run_here(self.store, request, manifests.secrets, watch, local_driver)
        else:
            report = run_here(self.store, request, manifests.secrets, watch)
        if spec and spec.trigger_datasets and not request.options.parameters and report.phase == "Succeeded":
            from shardflow.workspace.lifecycles import satisfy_trigger

            satisfy_trigger(self.store, request.name, request.run)
        return report

    def cancel(self, workflow: str, run: str | None) -> str:
        going = [journal.run for journal, report in history(self.store, workflow) if report.phase not in ENDED]
        journal, report = find_run(self.store, workflow, run or next(iter(going), None))
        if report.phase in ENDED or journal.cancel("cancelled from the command line").phase != "Cancelled":
            raise InputError(f"run {journal.run} of '{workflow}' has already ended")
        return journal.run

    def _apply_lifecycles(self, manifests: Manifests) -> None:
        """Leaves the life-cycle log alone unless a model or a data trigger is involved."""
        names = [Path(entry.key).stem for entry in self.store.entries(_key("Workflow", "").rpartition("/")[0])]
        applied = {name: (self.applied("Workflow", name) or {}).get("spec", {}) for name in names}
        triggered = {
            name: WorkflowSpec.parse(spec, f"Workflow '{name}'")
            for name, spec in applied.items()
            if (spec.get("trigger") or {}).get("datasets")
        }
        involved = [name for name, spec in manifests.workflows.items() if spec.trigger_datasets or name in triggered]
        if manifests.models or involved:
            from shardflow.workspace.lifecycles import apply_locally

            for name in involved:
                check_trigger_cycle(name, triggered | manifests.workflows)
            apply_locally(self.store, manifests)

    def _stored(self, kind: str, name: str) -> dict[str, Any] | None:
        try:
            return json.loads(self.store.get(_key(kind, name))) if is_resource_name(name) else None
        except FileNotFoundError:
            return None


def absolute(document: Document, path: str, is_code: bool = False) -> str:
    """A path or template in a manifest, as seen from anywhere."""
    folder = escape(str(document.path.resolve().parent))
    if "\0" in path:
        raise InputError(f"{document.where}: {path!r} is not a path: remove the NUL")
    template = os.path.normpath(os.path.join(folder, os.path.expanduser(path)))
    # After a wildcard the final slash counts: `{shop}/` is the files below each folder.
    return template + "/" * (path.endswith("/") and parse(template).literal is None)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _key(kind: str, name: str) -> str:
    return f"resources/{kind.lower()}/{name}.json"
