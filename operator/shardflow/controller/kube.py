"""The few Kubernetes API calls the operator makes, on plain JSON objects."""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from kubernetes.aio.client import ApiClient

from shardflow.api.base import GROUP, VERSION
from shardflow.api.crds import Kind

Object = dict[str, Any]

_TIMEOUT = 20
_DEEPEST_JSON = 10_000  # that the API server accepts
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


@dataclass(frozen=True)
class Api:
    version: str
    plural: str

    @classmethod
    def of(cls, kind: Kind) -> Self:
        return cls(f"{GROUP}/{VERSION}", kind.plural)


NAMESPACES = Api("v1", "namespaces")
PODS = Api("v1", "pods")
SECRETS = Api("v1", "secrets")
CONFIG_MAPS = Api("v1", "configmaps")
EVENTS = Api("v1", "events")
JOBS = Api("batch/v1", "jobs")
NETWORK_POLICIES = Api("networking.k8s.io/v1", "networkpolicies")


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Kube:
    """A `name` goes into the URL, so it must be a valid resource name."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def get(self, api: Api, namespace: str, name: str) -> Object | None:
        try:
            return await self._object("GET", api, namespace, name)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def find(self, api: Api, namespace: str | None, *, metadata_only: bool = False, **query: str) -> list[Object]:
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        return (await self._object("GET", api, namespace, "", headers=headers, query=query))["items"] or []

    async def create(self, api: Api, namespace: str, manifest: Object) -> Object | None:
        """The new object, or None if one of that name exists."""
        try:
            return await self._object("POST", api, namespace, "", body={"apiVersion": api.version} | manifest)
        except ApiError as error:
            if error.status == 409 and "already exists" in str(error):
                return None
            raise

    async def patch(self, api: Api, namespace: str, name: str, change: Object | list[Object]) -> Object:
        """Applies a merge patch, or a JSON patch if `change` is a list."""
        form = "json" if isinstance(change, list) else "merge"
        headers = {"Content-Type": f"application/{form}-patch+json"}
        return await self._object("PATCH", api, namespace, name, body=change, headers=headers)

    async def delete(self, api: Api, namespace: str, name: str) -> None:
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": 1}
        try:
            await self._call("DELETE", api, namespace, name, body=options)
        except ApiError as error:
            if error.status != 404:
                raise

    async def log(self, namespace: str, pod: str, container: str, *, lines: int, most_bytes: int) -> bytes:
        query = {"container": container, "tailLines": str(lines), "limitBytes": str(most_bytes)}
        return await self._call("GET", PODS, namespace, f"{pod}/log", query=query)

    async def _object(self, method: str, api: Api, namespace: str | None, name: str, **options: Any) -> Object:
        found: Object = json.loads(await self._call(method, api, namespace, name, **options))
        return found

    async def _call(
        self,
        method: str,
        api: Api,
        namespace: str | None,
        name: str,
        body: object = None,
        headers: dict[str, str] | None = None,
        query: dict[str, str] | None = None,
    ) -> bytes:
        root = "apis" if "/" in api.version else "api"
        steps = (root, api.version, namespace and f"namespaces/{namespace}", api.plural, name)
        request = await self._client.param_serialize(
            method,
            "/" + "/".join(filter(None, steps)),
            query_params=list((query or {}).items()),
            header_params=headers,
            body=body,
            auth_settings=["BearerToken"],
        )
        response = await self._client.call_api(*request, _request_timeout=_TIMEOUT)
        content: bytes = await response.read()
        if response.status >= 400:
            message = f"{method} {api.plural}: HTTP {response.status}"
            with suppress(ValueError, KeyError):
                message = json.loads(content)["message"]
            raise ApiError(response.status, message)
        return content


def allow_deepest_json() -> None:
    """A resource must be read before it can be refused, or one would stop the watch and the listing for all.

    kopf copies each body, which takes two calls for every level.
    """
    sys.setrecursionlimit(2 * _DEEPEST_JSON + sys.getrecursionlimit())


def name_of(thing: Object) -> str:
    return str(thing["metadata"]["name"])


def label_of(thing: Object, label: str) -> str | None:
    labels: dict[str, str] = thing["metadata"].get("labels") or {}
    return labels.get(label)


def annotations_of(thing: Object) -> dict[str, str]:
    return thing["metadata"].get("annotations") or {}


def is_deleted(thing: Object) -> bool:
    return "deletionTimestamp" in thing["metadata"]
