"""The JSON Schema by which editors complete and check manifests. `python -m shardflow.api.schemas` rewrites it.

It ships as a file because the command line skips the fields' descriptions, to start sooner.
"""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import ModelSchema

from shardflow.api.base import GROUP, Resource, Spec
from shardflow.api.crds import KINDS
from shardflow.api.parameters import Parameter
from shardflow.api.task import Retries
from shardflow.api.workflow import Code

FILE = Path(__file__).with_name("shardflow.schema.json")

_BARE_FORMS: dict[type, JsonSchemaValue] = {
    Code: {"type": "string"},
    Retries: {"type": "integer", "minimum": 0},
    Parameter: {"type": ["string", "number", "boolean", "array", "null"]},
}


class _AsWritten(GenerateJsonSchema):
    """Adds what the models' validators do: refusing unknown fields, and taking bare values."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        if issubclass(model, Spec):
            described["additionalProperties"] = False
        if issubclass(model, Resource):
            described["properties"]["status"] = {"description": "Ignored: only the operator writes it."}
        if bare := _BARE_FORMS.get(model):
            return {"description": described["description"], "anyOf": [described, bare]}
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def text() -> str:
    """One schema for all kinds, as a file may hold several. Other groups' documents, such as Secrets, pass."""
    references, shared = models_json_schema(
        [(kind.resource, "validation") for kind in KINDS],
        ref_template="#/definitions/{model}",
        schema_generator=_AsWritten,
    )
    by_kind = [
        {"if": _having("kind", {"const": kind.name}), "then": references[kind.resource, "validation"]} for kind in KINDS
    ]
    known_kind = {
        "if": _having("apiVersion", {"pattern": f"^{GROUP}/"}),
        "then": _having("kind", {"enum": [kind.name for kind in KINDS]}),
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",  # the draft that every editor knows
        "$comment": "Generated from the models by `make generate`.",
        "title": "Shardflow manifest",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata"],
        "allOf": [known_kind, *by_kind],
        "definitions": shared["$defs"],
    }
    return json.dumps(schema, indent=1) + "\n"


def _having(field: str, schema: JsonSchemaValue) -> JsonSchemaValue:
    return {"required": [field], "properties": {field: schema}}


if __name__ == "__main__":
    FILE.write_text(text(), encoding="utf-8")
