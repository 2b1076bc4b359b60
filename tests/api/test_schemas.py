"""The schema for editors agrees with the models."""

import json
from functools import cache

import pytest
from jsonschema import Draft7Validator
from tests.project import EXAMPLES, dataset, resource, workflow

from shardflow.api import schemas
from shardflow.api.documents import read_documents
from shardflow.api.manifests import parse_manifests, read_manifests
from shardflow.errors import InputError

ONE = {"name": "one", "sql": "SELECT 1"}


@cache
def validator():
    schema = json.loads(schemas.FILE.read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def test_the_committed_schema_matches_the_models():
    assert schemas.FILE.read_text() == schemas.text(), "run `make generate`"


@pytest.mark.parametrize("file", sorted(EXAMPLES.rglob("*.yaml")), ids=lambda file: file.name)
def test_every_example_is_accepted(file):
    for document in read_documents(file):
        validator().validate(document)


def test_bare_values_status_and_other_groups_are_accepted():
    task = ONE | {"retries": 3, "reduce": {"by": "k"}}
    parameters = {"limit": 1.5, "names": ["a"], "required": None, "day": {"type": "date"}}
    validator().validate(workflow(task, code="src", parameters=parameters) | {"status": {"phase": "Failed"}})
    validator().validate({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "v"}})


@pytest.mark.parametrize(
    "document",
    [
        workflow(ONE | {"retires": 3}),
        workflow(ONE | {"retries": {"limt": 3}}),
        workflow(ONE | {"retries": "three"}),
        workflow(ONE | {"inputs": {"t": {"datset": "d"}}}),
        workflow(ONE, parameters={"day": {"typ": "date"}}),
        workflow(ONE, outputs={"out": {"task": "one", "mode": "apend"}}),
        workflow(ONE) | {"spek": {}},
        workflow(ONE) | {"kind": "Workflw"},
        workflow(ONE) | {"apiVersion": "shardflow.io/v1"},
        dataset("d", ["k"], source={"url": "a.csv"}),
        dataset("d", []),
        resource("LifecycleModel", "m", transitions=[{"name": "t", "form": ["Created"], "to": ["Terminated"]}]),
    ],
)
def test_a_typo_is_refused_as_the_models_refuse_it(project, document):
    assert not validator().is_valid(document)
    with pytest.raises(InputError):
        parse_manifests(read_manifests([project.manifest(document)]))
