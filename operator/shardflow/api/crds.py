"""Structural CustomResourceDefinitions from the models. `python -m shardflow.api.crds` rewrites crds/."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from shardflow.api.base import GROUP, VERSION, Resource
from shardflow.api.dataset import CollectionalDataset
from shardflow.api.lifecycle import LifecycleModel
from shardflow.api.parameters import Parameter
from shardflow.api.status import DatasetStatus, LifecycleStatus, WorkflowStatus
from shardflow.api.task import Map, Reduce, Retries
from shardflow.api.workflow import Code, Workflow

Schema = dict[str, Any]

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
# Models that may be written as a bare value, such as `retries: 3`. A structural schema can only leave their type open.
_WITH_SHORTHAND = {model.__name__ for model in (Code, Parameter, Retries)}
# The API server would silently drop a bare `map:`. Kept as null, it can be refused.
_NEVER_DROPPED = {model.__name__ for model in (Map, Reduce)}
_SHARED_KEYWORDS = (
    *("type", "description", "enum", "pattern", "format", "required"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
)


@dataclass(frozen=True)
class Kind:
    resource: type[Resource]
    status: type[BaseModel]
    short_name: str
    columns: dict[str, tuple[str, str]]
    """What `kubectl get` prints between the phase and the age: each heading's type and path."""

    @property
    def name(self) -> str:
        return self.resource.__name__

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


WORKFLOW = Kind(
    Workflow,
    WorkflowStatus,
    "sfwf",
    {
        "Tasks": ("string", ".status.counts.tasks"),
        "Workers": ("integer", ".status.counts.workersReady"),
        "Makespan": ("number", ".status.counts.makespanSeconds"),
    },
)
DATASET = Kind(
    CollectionalDataset,
    DatasetStatus,
    "sfds",
    {field.title(): ("integer", f".status.table.{field}") for field in ("version", "rows", "bytes", "partitions")},
)
LIFECYCLE = Kind(
    LifecycleModel,
    LifecycleStatus,
    "sflc",
    {name: ("string", f'.status.conditions[?(@.type=="{name}")].status') for name in ("DeadlockFree", "Terminable")},
)
KINDS = (WORKFLOW, DATASET, LIFECYCLE)


def definition(kind: Kind) -> Schema:
    resource, status = kind.resource.model_json_schema(), kind.status.model_json_schema()
    columns = {
        "Phase": ("string", ".status.phase"),
        **kind.columns,
        "Age": ("date", ".metadata.creationTimestamp"),
        "Message": ("string", ".status.message"),
    }
    schema = {
        "type": "object",
        "description": resource["description"],
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            # The name becomes a label's value.
            "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
            "spec": _structural(resource["properties"]["spec"], resource["$defs"]),
            "status": _structural(status, status["$defs"]),
        },
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": heading, "type": of_type, "jsonPath": path} for heading, (of_type, path) in columns.items()
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": kind.name,
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "shortNames": [kind.short_name],
        "categories": ["shardflow"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{GROUP}",
            "labels": {"app.kubernetes.io/name": "shardflow"},
            # Deleting a definition deletes every resource of its kind, so `helm uninstall` must leave it.
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _structural(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """`schema` with no references, no alternatives and no defaults, which would be written into users' specs."""
    if "$ref" in schema:
        rest = {keyword: value for keyword, value in schema.items() if keyword != "$ref"}
        return _structural(definitions[schema["$ref"].rpartition("/")[2]] | rest, definitions)
    if "anyOf" in schema:
        choices = [_structural(choice, definitions) for choice in schema["anyOf"] if choice.get("type") != "null"]
        return _either(choices) | {keyword: schema[keyword] for keyword in ("description",) if keyword in schema}
    result = {keyword: schema[keyword] for keyword in _SHARED_KEYWORDS if keyword in schema}
    if "description" in result:
        result["description"] = " ".join(result["description"].split())
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if "items" in schema:
        result["items"] = _structural(schema["items"], definitions)
    if "properties" in schema:
        result["properties"] = {name: _structural(field, definitions) for name, field in schema["properties"].items()}
        if schema["title"] in _NEVER_DROPPED:
            result["nullable"] = True
    elif isinstance(values := schema.get("additionalProperties"), dict):
        result["additionalProperties"] = _structural(values, definitions)
    elif schema.get("type", "object") == "object":
        result |= _ANYTHING | {"nullable": True}
    if schema.get("title") in _WITH_SHORTHAND and "properties" in schema:
        del result["type"]
        result |= _ANYTHING | {"nullable": True}
    return result


def _either(choices: list[Schema]) -> Schema:
    if len(choices) == 1:
        return choices[0]
    if {choice.get("type") for choice in choices} == {"integer", "string"}:
        return {"x-kubernetes-int-or-string": True}
    return dict(_ANYTHING)


def files() -> dict[str, str]:
    """The text of each file in crds/."""
    header = "# Generated from the models by `python -m shardflow.api.crds`.\n"
    unshared = {kind.plural: json.loads(json.dumps(definition(kind))) for kind in KINDS}  # or YAML would use anchors
    return {f"{name}.yaml": header + yaml.safe_dump(crd, sort_keys=False) for name, crd in unshared.items()}


if __name__ == "__main__":
    for file_name, text in files().items():
        Path("crds", file_name).write_text(text, encoding="utf-8")
