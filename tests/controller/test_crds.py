from pathlib import Path

from shardflow.api import crds

FOLDER = Path(__file__).parents[2] / "crds"


def test_committed_definitions_match_the_models():
    committed = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()}
    assert committed == crds.files(), "run `python -m shardflow.api.crds`"


def undescribed(schema, path):
    for name, field in schema.get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        for inner in (field, field.get("items", {}), field.get("additionalProperties", {})):
            yield from undescribed(inner, f"{path}.{name}")


def test_kubectl_can_explain_every_field():
    for kind in crds.KINDS:
        fields = crds.definition(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        assert [*undescribed(fields["spec"], "spec"), *undescribed(fields["status"], "status")] == []
