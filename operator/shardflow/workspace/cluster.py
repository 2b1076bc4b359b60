"""The workspace of one namespace: resources go to the API server, and the operator runs them."""

import base64
import json
import os
import queue
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from shardflow.api.base import GROUP, VERSION
from shardflow.api.manifests import KINDS, LAST_APPLIED, Document, Manifests, parse_manifests, relocated
from shardflow.api.protocol import CANCEL_ANNOTATION, RUN_ANNOTATION, STORE_SECRET, STORE_VARIABLE
from shardflow.api.runs import ENDED, Failure, RunOptions, RunReport, RunRequest, new_run_id
from shardflow.errors import InputError, ShardflowError
from shardflow.execution.journal import Journal
from shardflow.lifecycle.access import SECRET, TOKEN_VARIABLE, URL_VARIABLE
from shardflow.store.objects import Store
from shardflow.workspace.base import Watch, Workspace
from shardflow.workspace.kubectl import Kubectl
from shardflow.workspace.laptop import absolute
from shardflow.workspace.uploads import mirror, upload_location

RESOURCES = {kind: f"{kind.lower()}s.{GROUP}" for kind in KINDS} | {"ConfigMap": "configmaps"}
# The API server fills this in if it is there, so that a later plain `kubectl apply` knows which fields were removed.
_LAST_APPLIED = {LAST_APPLIED: "{}"}
_PROVISION_SECONDS = 120
_POLL_SECONDS = 1
_SERVICE = re.compile(r"http://([a-z0-9-]+)\.([a-z0-9-]+)\.svc[a-z.]*:(\d+)/?")


class Cluster(Workspace):
    def __init__(self, kubectl: Kubectl) -> None:
        super().__init__()
        self.kubectl = kubectl
        self._uploads: list[tuple[str, str, bool]] = []
        self._asked: set[str] = set()

    @cached_property
    def store(self) -> Store:
        secret = self.kubectl.get("secret", STORE_SECRET)
        if secret is None:
            raise InputError("this namespace has no Shardflow data yet: apply a dataset or a workflow, or pass -n")
        variables = self._reachable(secret, "AWS_ENDPOINT_URL")
        has_keys = "AWS_ACCESS_KEY_ID" in variables
        return Store(variables[STORE_VARIABLE], variables if has_keys else os.environ | variables, patience=20)

    def lifecycle_service(self) -> tuple[str, str]:
        secret = self.kubectl.get("secret", SECRET)
        if secret is None:
            raise InputError("this namespace has no life cycles yet: apply a Shardflow resource, or pass -n")
        variables = self._reachable(secret, URL_VARIABLE)
        return variables[URL_VARIABLE], variables[TOKEN_VARIABLE]

    def _reachable(self, secret: Mapping[str, Any], address: str) -> dict[str, str]:
        """The Secret's variables, with a port forwarded if `address` names a StatefulSet's Service."""
        variables = {name: base64.b64decode(value).decode() for name, value in secret["data"].items()}
        if service := _SERVICE.fullmatch(variables.get(address, "")):
            port = self.enter_context(self.kubectl.forward(service[2], f"{service[1]}-0", int(service[3])))
            variables[address] = f"http://127.0.0.1:{port}"
        return variables

    @property
    def image(self) -> str:
        """Only the operator knows it. `plan` takes it from the last run."""
        return ""

    def applied(self, kind: str, name: str) -> dict[str, Any] | None:
        return self.kubectl.get(RESOURCES[kind], name)

    def located(self, documents: Sequence[Document]) -> Manifests:
        def locate(document: Document, path: str, is_code: bool) -> str:
            template = absolute(document, path)
            folder, uri = upload_location(f"{document.kind.lower()}/{document.name}", path, template)
            is_delta = document.content["spec"].get("source", {}).get("format") == "delta"
            self._uploads.append((template, folder, is_delta))
            return uri

        return parse_manifests(relocated(document, locate) for document in documents)

    def upload(self) -> None:
        for template, folder, is_delta in dict.fromkeys(self._uploads):
            mirror(self.store, template, folder, is_delta)
        self._uploads.clear()

    def apply(self, manifests: Manifests, requests: Sequence[RunRequest]) -> None:
        """Each workflow is applied when its turn comes, together with its request, so that applying starts no run."""
        if self._uploads:
            self._provision_store()
            self.upload()
        running = {(_kind(request), request.name) for request in requests}
        others = [document.content for document in manifests.documents if (document.kind, document.name) not in running]
        if others:
            self.kubectl("apply", "--filename=-", stdin={"apiVersion": "v1", "kind": "List", "items": others})
        for document in manifests.documents:
            if document.kind == "LifecycleModel":
                self._await_model(document)

    def _await_model(self, document: Document) -> None:
        """Until it is in force, so that the next command can publish."""
        deadline = time.monotonic() + _PROVISION_SECONDS
        while model := self.applied(document.kind, document.name):
            status = model.get("status", {})
            phase = status.get("phase") if status.get("observedGeneration") == model["metadata"]["generation"] else None
            if phase == "Active":
                return
            if phase == "Failed":
                raise InputError(f"{document.where}: {status['message']}")
            if time.monotonic() > deadline:
                why = status["message"] if phase else "is the operator running?"
                raise ShardflowError(f"{document.where}: the model is not in force yet: {why}")
            time.sleep(_POLL_SECONDS / 5)

    def execute(self, request: RunRequest, manifests: Manifests, watch: Watch | None) -> RunReport:
        kind = _kind(request)
        asking = {RUN_ANNOTATION + request.run: json.dumps(request.options.document())}
        document = next((d for d in manifests.documents if (d.kind, d.name) == (kind, request.name)), None)
        if document and document.where not in self._asked:
            self._asked.add(document.where)
            metadata = document.content["metadata"]
            metadata = metadata | {"annotations": (metadata.get("annotations") or {}) | asking | _LAST_APPLIED}
            self.kubectl(
                "apply",
                "--server-side",
                "--force-conflicts",
                "--filename=-",
                stdin=document.content | {"metadata": metadata},
            )
        else:
            self._annotate(kind, request.name, asking)
        try:
            return self._follow(request, watch)
        except KeyboardInterrupt:
            self._annotate(kind, request.name, {CANCEL_ANNOTATION + request.run: ""})
            return self._follow(request, watch)

    def cancel(self, workflow: str, run: str | None) -> str:
        going = [each["run"] for each in self.runs("Workflow", workflow) if each["phase"] not in ENDED]
        if not going or (run and run not in going):
            raise InputError(f"workflow '{workflow}' has no run{f' {run}' if run else ''} that is still going")
        self._annotate("Workflow", workflow, {CANCEL_ANNOTATION + each: "" for each in ([run] if run else going)})
        return run or ", ".join(going)

    def dataset_changed(self, name: str) -> None:
        if self.applied("CollectionalDataset", name):
            self._annotate(
                "CollectionalDataset", name, {RUN_ANNOTATION + new_run_id(): json.dumps(RunOptions().document())}
            )

    def reports(self, workflow: str | None = None) -> list[RunReport]:
        """Status knows of runs that have no driver yet, or lost it for good."""
        stored: list[RunReport] = []
        with suppress(InputError):
            stored = super().reports(workflow)
        if workflow is None:
            return stored
        by_run = {report.run: report for report in stored}
        states = self.runs("Workflow", workflow)
        known = {state["run"]: _merged(workflow, state, by_run.get(state["run"])) for state in states}
        unstarted = [report for run, report in known.items() if run not in by_run]
        newer = [report for report in unstarted if report.phase not in ENDED or report.run > max(by_run, default="")]
        return sorted(newer, key=lambda report: report.run, reverse=True) + [known.get(r.run, r) for r in stored]

    def runs(self, kind: str, name: str) -> list[dict[str, Any]]:
        return list((self.applied(kind, name) or {}).get("status", {}).get("runs", []))

    def _annotate(self, kind: str, name: str, annotations: Mapping[str, str]) -> None:
        patch = json.dumps({"metadata": {"annotations": annotations}})
        self.kubectl("patch", RESOURCES[kind], "--type=merge", f"--patch={patch}", "--", name)

    def _provision_store(self) -> None:
        """The operator makes a namespace's bucket when it first sees a resource there, so show it one."""
        if self.kubectl.get("secret", STORE_SECRET):
            return
        name = f"shardflow-{new_run_id()}"
        empty = {"apiVersion": f"{GROUP}/{VERSION}", "kind": "CollectionalDataset", "metadata": {"name": name}}
        self.kubectl("create", "--filename=-", stdin=empty | {"spec": {"keys": ["key"]}})
        try:
            self.kubectl("wait", "--for=create", f"secret/{STORE_SECRET}", f"--timeout={_PROVISION_SECONDS}s")
        except ShardflowError:
            why = (self.applied("CollectionalDataset", name) or {}).get("status", {}).get("message")
            raise ShardflowError(f"this namespace got no store: {why or 'is the operator running?'}") from None
        finally:
            self.kubectl("delete", RESOURCES["CollectionalDataset"], name, "--wait=false")

    def _follow(self, request: RunRequest, watch: Watch | None) -> RunReport:
        """Status says when the run has ended; the store has the details."""
        for state in self._states(request):
            stored = None
            if state["phase"] in ENDED or (watch and state["phase"] == "Running"):
                with suppress(InputError):  # a run that never started may have no store either
                    stored = Journal.of(self.store, request).report()
            report = _merged(request.name, state, stored)
            if state["phase"] in ENDED:
                return report
            if watch:
                watch(report)
        raise ShardflowError(f"{_kind(request)} '{request.name}' was deleted while it ran")

    def _states(self, request: RunRequest) -> Iterator[dict[str, Any]]:
        """The run's entry in status, when it changes and at least every second. Ends if the resource is deleted."""
        state: dict[str, Any] = {"run": request.run, "phase": "Pending"}
        while True:
            with self.kubectl.watch(RESOURCES[_kind(request)], request.name) as updates:
                while True:
                    with suppress(queue.Empty):
                        if (resource := updates.get(timeout=_POLL_SECONDS)) is None:
                            break
                        if resource["metadata"].get("deletionTimestamp"):
                            return
                        state = self._state_in(resource, request) or state
                    yield state
            if self.applied(_kind(request), request.name) is None:
                return
            time.sleep(_POLL_SECONDS)

    def _state_in(self, resource: Mapping[str, Any], request: RunRequest) -> dict[str, Any] | None:
        """None while the request is still an annotation. A run that has dropped out of status is in the store."""
        runs = resource.get("status", {}).get("runs", [])
        state: dict[str, Any] | None = next((each for each in runs if each["run"] == request.run), None)
        if state or RUN_ANNOTATION + request.run in resource["metadata"].get("annotations", {}):
            return state
        if stored := Journal.of(self.store, request).report():
            return {"run": request.run, "phase": stored.phase}
        raise ShardflowError(f"another apply of '{request.name}' removed this request before it started: run it again")


def _kind(request: RunRequest) -> str:
    return "Workflow" if request.workflow else "CollectionalDataset"


def _merged(name: str, state: Mapping[str, Any], stored: RunReport | None) -> RunReport:
    """A run's entry in status, with the details that its driver stored."""
    phase, message = state["phase"], state.get("message") or ""
    is_held = phase == "Pending" or (phase == "Running" and state.get("reason") != "Running")
    waiting = message if is_held else None
    if stored and stored.phase == phase:
        return stored.model_copy(update={"waiting": waiting})
    failure = (
        Failure(reason=state.get("reason") or phase, message=message) if phase in ("Failed", "Cancelled") else None
    )
    changes = {"phase": phase, "failure": failure, "waiting": waiting}
    return (stored or RunReport(name=name, run=state["run"])).model_copy(update=changes)
