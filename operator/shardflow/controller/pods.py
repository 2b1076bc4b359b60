"""The manifests of a run's pods and Jobs. Images, commands and resources come from the frozen request alone."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from copy import copy

from shardflow.api import protocol
from shardflow.api.base import GROUP
from shardflow.api.protocol import JobDemand, WorkerDemand
from shardflow.api.runs import RunRequest, secret_variable
from shardflow.api.stream import WorkerGroup
from shardflow.api.task import Container, Task
from shardflow.api.workflow import Workers
from shardflow.controller.children import Owner
from shardflow.controller.kube import Object
from shardflow.controller.pod_template import PodTemplate
from shardflow.controller.resources import Allotment
from shardflow.controller.settings import Settings
from shardflow.lifecycle import access
from shardflow.planning.references import secret_references

DRIVER, WORKER, JOB = "driver", "worker", "job"
USER_CONTAINER = "task"
TASK_ANNOTATION = f"{GROUP}/task"
JOB_LABEL = f"{GROUP}/job"
INDEX_GATE = f"{GROUP}/index-variables"

_USER = 65532
_CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_TEMPORARY_MOUNT = {"name": "tmp", "mountPath": "/tmp"}
_JOB_MOUNT = {"name": "job", "mountPath": protocol.JOB_FOLDER}


def workers_of(request: RunRequest) -> Workers:
    return request.workflow.workers if request.workflow else Workers()


def index_annotation(position: int) -> str:
    """Where a Job's pod holds the value of JobDemand.index_env[position]."""
    return f"{GROUP}/variable-{position}"


class Manifests:
    def __init__(self, settings: Settings, owner: Owner, request: RunRequest, crew: str, plain: bool = False) -> None:
        """A `plain` driver starts whichever Secrets are missing."""
        self._settings = settings
        self._owner = owner
        self._request = request
        self._crew = crew
        self._plain = plain
        self.workers = workers_of(request)
        self.groups = {group.label: group for group in request.workflow.worker_groups} if request.workflow else {}
        self._template = PodTemplate.of(self.workers)

    def allotment(self, task: Task | WorkerGroup | None = None) -> Allotment:
        return Allotment.of(self._settings.resources, self.workers.resources, task.resources if task else None)

    @property
    def driver_can_work(self) -> bool:
        is_stream = self._request.workflow and self._request.workflow.stream
        return not is_stream and self._driver_allotment() == self.allotment()

    def _driver_allotment(self) -> Allotment:
        """Beside workers that are always there, a driver's GPU would sit idle."""
        return self.allotment().without_devices() if self.workers.min else self.allotment()

    def fingerprint(self) -> str:
        """Equal for two runs when the pods of one can serve the other."""
        request = self._request
        code = [spec.code and spec.code.document() for spec in (request.workflow, *request.called.values()) if spec]
        parts = [self._dask_spec(DRIVER, self.allotment(), {}), self.workers.document(), code, request.config_maps]
        parts += [group.document() for group in self.groups.values()]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).replace(self._crew, "").encode()).hexdigest()[:16]

    def driver(self, memory: int | None) -> Object:
        allotment = self._driver_allotment().grown_to(memory, self.workers)
        return {
            "metadata": self._metadata(f"{self._crew}-driver", DRIVER, None),
            "spec": self._dask_spec(DRIVER, allotment, {}),
        }

    def worker(self, demand: WorkerDemand, task: Task | None, driver_address: str) -> Object:
        group, own = self.groups.get(demand.task or ""), copy(self)
        own._template = PodTemplate.of(self.workers, group)
        allotment = self.allotment(group or task).grown_to(demand.memory, self.workers)
        variables = {protocol.DRIVER_VARIABLE: driver_address, protocol.GROUP_VARIABLE: demand.task or ""}
        return {
            # Never a name used before: the driver remembers those of workers that were lost or retired.
            "metadata": own._metadata(f"{self._crew}-worker-{secrets.token_hex(3)}", WORKER, demand.task),
            "spec": own._dask_spec(WORKER, allotment, variables),
        }

    def job(self, demand: JobDemand, task: Task, body: Container) -> Object:
        def helper(step: str) -> Object:
            allotment = Allotment.of(self._settings.resources)
            container = self._container(step, ["job", step], allotment, {protocol.JOB_VARIABLE: demand.plan})
            mounts = [_TEMPORARY_MOUNT, _JOB_MOUNT]
            return container | {"volumeMounts": mounts, "terminationMessagePolicy": "FallbackToLogsOnError"}

        spec = self._spec([{"name": "job", "emptyDir": {}}]) | {
            "initContainers": [helper("stage"), self._user_container(demand, task, body)],
            "containers": [helper("collect")],
            "schedulingGates": [{"name": INDEX_GATE}] if demand.index_env else [],
        }
        metadata = self._metadata(f"{self._crew}-{demand.name}", JOB, demand.task)
        metadata["labels"][JOB_LABEL] = demand.name
        # Keeps a workload identity's token out of the user's container.
        annotations = metadata["annotations"] | {"eks.amazonaws.com/skip-containers": USER_CONTAINER}
        at_once = self._request.options.workers or max(self.workers.max, 1)
        return {
            "metadata": metadata,
            "spec": {
                "completionMode": "Indexed",
                "completions": demand.completions,
                "parallelism": min(demand.completions, at_once, task.parallelism or at_once),
                "backoffLimit": 0,
                "template": {"metadata": {"labels": metadata["labels"], "annotations": annotations}, "spec": spec},
            },
        }

    def _user_container(self, demand: JobDemand, task: Task, body: Container) -> Object:
        own = [
            {"name": variable.name, "valueFrom": variable.value_from.document()}
            if variable.value_from
            else _literal(variable.name, variable.value or "")
            for variable in task.env
        ]
        by_index = [
            _from_field(name, f"metadata.annotations['{index_annotation(position)}']")
            for position, name in enumerate(demand.index_env)
        ]
        return {
            "name": USER_CONTAINER,
            "image": body.image,
            "command": body.command and list(map(_escaped, body.command)),
            "args": body.args and list(map(_escaped, body.args)),
            "env": [*own, *(_literal(name, value) for name, value in demand.env.items()), *by_index],
            "resources": self.allotment(task).grown_to(demand.memory, self.workers).document(),
            "securityContext": _CONFINED,
            "volumeMounts": [_JOB_MOUNT],
        }

    def _dask_spec(self, role: str, allotment: Allotment, variables: Mapping[str, str]) -> Object:
        container = self._container(role, [role], allotment, variables)
        container["volumeMounts"] = [_TEMPORARY_MOUNT, {"name": "tls", "mountPath": protocol.TLS_FOLDER}]
        container["env"] += [
            {
                "name": secret_variable(name, key),
                "valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": optional or self._plain}},
            }
            for name, key, optional in secret_references(self._request)
        ]
        container["env"] += [
            {"name": key, "valueFrom": {"secretKeyRef": {"name": access.SECRET, "key": key, "optional": True}}}
            for key in (access.URL_VARIABLE, access.TOKEN_VARIABLE)
        ] + [_from_field(access.NODE_VARIABLE, "spec.nodeName")]
        # A source's Secret may lack any one key. Naming it whole makes Kubernetes report it if it is missing.
        sources = {name for name, _, optional in secret_references(self._request) if optional and not self._plain}
        container["envFrom"] += [{"prefix": "SHARDFLOW_SOURCE_", "secretRef": {"name": n}} for n in sorted(sources)]
        return self._spec([{"name": "tls", "secret": {"secretName": self._crew}}]) | {"containers": [container]}

    def _container(self, name: str, entry: list[str], allotment: Allotment, variables: Mapping[str, str]) -> Object:
        sizes = {protocol.SLOTS_VARIABLE: str(allotment.slots), protocol.MEMORY_VARIABLE: str(allotment.memory)}
        return {
            "name": name,
            "image": self._request.image,  # also after an upgrade: a driver and its workers must match
            "imagePullPolicy": None if self.workers.image else self._settings.image_pull_policy,
            "command": ["python", "-m", "shardflow.pods", *entry],
            "envFrom": [{"secretRef": {"name": protocol.STORE_SECRET}}],
            "env": [
                _from_field(protocol.POD_NAME_VARIABLE, "metadata.name"),
                _from_field(protocol.POD_IP_VARIABLE, "status.podIP"),
                *(_literal(variable, value) for variable, value in {**sizes, **variables}.items()),
            ],
            "resources": allotment.document(),
            "securityContext": _CONFINED | {"readOnlyRootFilesystem": True},
        }

    def _spec(self, volumes: list[Object]) -> Object:
        spec = dict(self._settings.pod_defaults)
        for field, value in self._template.spec.document().items():
            if isinstance(value, list):
                value = [*spec.get(field, ()), *value]
            elif field == "nodeSelector":  # the installation's choice of nodes holds
                value = value | spec.get(field, {})
            spec[field] = value
        identity = {"runAsUser": _USER, "runAsGroup": _USER, "fsGroup": _USER} | spec.get("securityContext", {})
        return spec | {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 2,
            "securityContext": identity | {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": "tmp", "emptyDir": {}}, *volumes],
        }

    def _metadata(self, name: str, component: str, task: str | None) -> Object:
        ours, theirs = self._owner.metadata(name, self._crew, component), self._template.metadata
        annotations = theirs.annotations | ({TASK_ANNOTATION: task} if task else {})
        return ours | {"labels": theirs.labels | ours["labels"], "annotations": annotations}


def _escaped(text: str) -> str:
    """Kubernetes would expand $(NAME), and read $$ as $."""
    return text.replace("$", "$$")


def _literal(name: str, value: str) -> Object:
    return {"name": name, "value": _escaped(value)}


def _from_field(name: str, path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
