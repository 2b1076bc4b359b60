"""The field reference, written from the models: `python -m shardflow.api.reference` rewrites docs/reference.md."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shardflow.api.crds import KINDS

PAGE = Path("docs/reference.md")
_HEAD = """# Field reference

Generated from the models in `operator/shardflow/api` by `make generate`. On a cluster, `kubectl explain` says the same.
Sizes are written like `64Mi`, and durations like `30s` or `1h30m`.
"""


def page() -> str:
    lines = [_HEAD]
    for kind in KINDS:
        schema = kind.resource.model_json_schema()
        lines += [f"## {kind.name}", "", schema["description"], ""]
        pending = [_model_name(schema["properties"]["spec"])]
        for name in pending:
            model = schema["$defs"][name]
            lines += [f"### {name}", "", _one_line(model.get("description", "")), ""]
            lines += ["| Field | Type | Default | Meaning |", "|---|---|---|---|"]
            for field, about in model["properties"].items():
                default = "required" if field in model.get("required", ()) else _default(about)
                meaning = about.get("description") or schema["$defs"][_model_name(about)]["description"]
                lines.append(f"| `{field}` | {_type(about)} | {default} | {_one_line(meaning)} |")
                pending += [inner for inner in dict.fromkeys(_models_in(about)) if inner not in pending]
            lines.append("")
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|").replace("<", "\\<")


def _default(about: dict[str, Any]) -> str:
    return "" if about.get("default") is None else f"`{json.dumps(about['default']).strip(chr(34))}`"


def _model_name(about: dict[str, Any]) -> str:
    return str(about["$ref"]).rpartition("/")[2]


def _models_in(about: Any) -> Iterator[str]:
    if isinstance(about, dict):
        if "$ref" in about and _model_name(about) != "JsonValue":
            yield _model_name(about)
        for inner in (about.get("items"), about.get("additionalProperties"), *about.get("anyOf", ())):
            yield from _models_in(inner)


def _type(about: Any) -> str:
    if not isinstance(about, dict) or not about:
        return "any"
    if "$ref" in about:
        return "any" if (name := _model_name(about)) == "JsonValue" else f"[{name}](#{name.lower()})"
    if "anyOf" in about:
        return " or ".join(_type(option) for option in about["anyOf"] if option.get("type") != "null")
    if choices := about.get("enum") or ("const" in about and [about["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if about.get("type") == "array":
        return f"list of {_type(about.get('items'))}"
    return (
        f"map of {_type(about.get('additionalProperties'))}"
        if about.get("type") == "object"
        else about.get("type", "any")
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
