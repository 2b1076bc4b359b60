"""The operator's configuration, which the chart puts in its environment."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, SecretStr

from shardflow.api.base import Spec
from shardflow.api.task import Resources
from shardflow.lifecycle.access import ADMIN_TOKEN_VARIABLE, URL_VARIABLE


class BundledStore(Spec):
    root_user: str
    root_password: SecretStr


class LifecycleService(Spec):
    url: str
    admin_token: SecretStr


class Settings(Spec):
    namespace: str
    """The operator's own."""
    single_namespace: bool = False
    labels: dict[str, str] = Field(default_factory=dict)
    """The labels of the operator's pod, which NetworkPolicies let in."""
    credentials_secret: str
    """The Secret that the seed and the root keys come from."""
    seed: SecretStr
    """Every bucket's key and every run's certificate authority is derived from it."""
    image: str
    image_pull_policy: str = "IfNotPresent"
    pod_defaults: dict[str, Any] = Field(default_factory=dict)
    """Pod spec fields of every run, such as tolerations and imagePullSecrets."""
    resources: Resources = Field(default_factory=Resources)
    max_runs: int = Field(32, ge=1)
    max_runs_per_namespace: int = Field(16, ge=1)
    network_policies: bool = True
    endpoint: str = ""
    """The only S3 server that the operator itself talks to. Empty means AWS."""
    bundled: BundledStore | None = None
    lifecycle: LifecycleService | None = None

    @classmethod
    def from_environment(cls, variables: Mapping[str, str]) -> Self:
        document = json.loads(variables["SHARDFLOW_SETTINGS"]) | {"seed": variables["SHARDFLOW_SEED"]}
        if user := variables.get("MINIO_ROOT_USER"):
            document["bundled"] = {"rootUser": user, "rootPassword": variables["MINIO_ROOT_PASSWORD"]}
        if token := variables.get(ADMIN_TOKEN_VARIABLE):
            document["lifecycle"] = {"url": variables[URL_VARIABLE], "adminToken": token}
        return cls.parse(document, "SHARDFLOW_SETTINGS")

    @property
    def watched_namespace(self) -> str | None:
        return self.namespace if self.single_namespace else None
