"""Gathers what a run depends on into a request, and keeps that in a ConfigMap where a restarted operator finds it."""

import asyncio
import base64
import zlib

from shardflow.api.base import check_resource_name
from shardflow.api.crds import DATASET, WORKFLOW
from shardflow.api.dataset import DatasetSpec
from shardflow.api.manifests import refuse_empty_constructs
from shardflow.api.runs import RunRequest
from shardflow.api.workflow import WorkflowSpec
from shardflow.controller.as_written import spec_as_written
from shardflow.controller.kube import CONFIG_MAPS, Api, Kube, Object
from shardflow.controller.settings import Settings
from shardflow.controller.trouble import Trouble
from shardflow.errors import InputError
from shardflow.planning.references import called_workflows, config_map_names, local_paths, secret_references

MISSING = "MissingDependency"

_KEY = "request.json.z"
_LARGEST_PACKED = 1_000_000  # a ConfigMap holds 1 MiB
_LARGEST_UNPACKED = 32 * 2**20
_MOST_CALLED = 200


async def find_called(kube: Kube, namespace: str, spec: WorkflowSpec) -> dict[str, WorkflowSpec]:
    known: dict[str, WorkflowSpec] = {}
    unknown: set[str] = set()

    def lookup(name: str) -> WorkflowSpec | None:
        if name not in known:
            unknown.add(name)
        return known.get(name)

    while called_workflows(spec, lookup) is not None and unknown:
        if len(known) + len(unknown) > _MOST_CALLED:
            raise InputError(f"a workflow may call at most {_MOST_CALLED} others")
        while unknown:
            name = unknown.pop()
            if not (found := await kube.get(Api.of(WORKFLOW), namespace, name)):
                raise Trouble(MISSING, f"the Workflow '{name}' that it calls does not exist: apply it")
            known[name] = WorkflowSpec.parse(found["spec"], f"Workflow '{name}'")
            refuse_empty_constructs(spec_as_written(found), f"Workflow '{name}'")
    return known


async def find_datasets(kube: Kube, namespace: str, names: list[str]) -> dict[str, DatasetSpec]:
    found = await asyncio.gather(*(kube.get(Api.of(DATASET), namespace, name) for name in names))
    return {
        name: DatasetSpec.parse(dataset["spec"], f"CollectionalDataset '{name}'")
        for name, dataset in zip(names, found, strict=True)
        if dataset
    }


async def find_code(
    kube: Kube, namespace: str, spec: WorkflowSpec, called: dict[str, WorkflowSpec]
) -> dict[str, dict[str, str]]:
    code = {}
    for name in config_map_names(spec, called):
        try:
            check_resource_name(name)
        except ValueError as error:
            raise InputError(f"code.configMap: {error}") from None
        if not (found := await kube.get(CONFIG_MAPS, namespace, name)):
            raise Trouble(MISSING, f"the ConfigMap '{name}' that holds its code does not exist: create it")
        if found.get("binaryData"):
            raise InputError(f"ConfigMap '{name}' holds binary files: ship those with code.path or code.uri")
        code[name] = found.get("data") or {}
    return code


def check(request: RunRequest, namespace: str, settings: Settings) -> None:
    for path in local_paths(request):
        raise InputError(
            f"'{path}' is a path on your machine, which the cluster cannot read: "
            "use `kubectl shardflow run`, which uploads it, or give an s3:// or https:// URI"
        )
    for name, _, _ in secret_references(request) if namespace == settings.namespace else ():
        # Helm's records of a release hold the root keys too.
        if name == settings.credentials_secret or name.startswith("sh.helm.release."):
            raise InputError(f"the Secret '{name}' belongs to the operator, and no run may read it")


def pack(request: RunRequest) -> Object:
    """The fields of a ConfigMap that holds `request`."""
    text = request.model_dump_json(exclude_none=True).encode()
    if len(text) > _LARGEST_UNPACKED or len(packed := zlib.compress(text)) > _LARGEST_PACKED:
        raise InputError("the spec, with the workflows it calls and its code, is too large: ship code with code.uri")
    return {"binaryData": {_KEY: base64.b64encode(packed).decode()}}


def unpack(config_map: Object | None) -> RunRequest:
    try:
        packed = base64.b64decode((config_map or {})["binaryData"][_KEY])
        return RunRequest.model_validate_json(zlib.decompressobj().decompress(packed, _LARGEST_UNPACKED))
    except (KeyError, ValueError, zlib.error):
        raise InputError("the ConfigMap with the run's frozen spec was deleted or changed: run it again") from None
