"""`workers.podTemplate` as an allow-list: it may say where pods run, but give them no privilege."""

from typing import Any, Self

from pydantic import Field, model_validator

from shardflow.api.base import GROUP, Spec
from shardflow.api.stream import WorkerGroup
from shardflow.api.workflow import Workers

# Ours, and those by which Kubernetes, runtimes and network plug-ins would loosen a pod's confinement.
_RESERVED_DOMAINS = (GROUP, "security.beta.kubernetes.io", "security.alpha.kubernetes.io", "cni.cncf.io")
_RESERVED_PREFIXES = ("io.katacontainers.", "io.kubernetes.cri", "iam.amazonaws.com/")


class _Metadata(Spec):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _refuse_reserved_names(self) -> Self:
        for name in (*self.labels, *self.annotations):
            if name.partition("/")[0].endswith(_RESERVED_DOMAINS) or name.startswith(_RESERVED_PREFIXES):
                raise ValueError(f"'{name}' is reserved: remove it")
        return self


class _Identity(Spec):
    run_as_user: int | None = Field(None, ge=1)
    run_as_group: int | None = Field(None, ge=1)
    fs_group: int | None = Field(None, ge=1)


class _PodSpec(Spec):
    node_selector: dict[str, str] | None = None
    affinity: dict[str, Any] | None = None
    tolerations: list[dict[str, Any]] | None = None
    topology_spread_constraints: list[dict[str, Any]] | None = None
    priority_class_name: str | None = None
    scheduler_name: str | None = None
    runtime_class_name: str | None = None
    image_pull_secrets: list[dict[str, str]] | None = None
    security_context: _Identity | None = None

    @model_validator(mode="after")
    def _refuse_system_priority(self) -> Self:
        if (self.priority_class_name or "").startswith("system-"):
            raise ValueError(f"priorityClassName '{self.priority_class_name}' is for the cluster's own pods")
        return self


class PodTemplate(Spec):
    metadata: _Metadata = Field(default_factory=_Metadata)
    spec: _PodSpec = Field(default_factory=_PodSpec)

    @classmethod
    def of(cls, workers: Workers, group: WorkerGroup | None = None) -> Self:
        if group and group.pod_template is not None:
            return cls.parse(group.pod_template, f"the podTemplate of {group.label}")
        return cls.parse(workers.pod_template or {}, "workers.podTemplate")
