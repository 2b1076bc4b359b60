import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardflow.api.documents import read_documents
from shardflow.api.manifests import parse_manifests, read_manifests
from shardflow.api.quantities import duration_in_seconds, size_in_bytes
from shardflow.errors import InputError

HEAD = "apiVersion: shardflow.io/v1alpha1\nmetadata: {name: x}\n"
FLOW = HEAD + "kind: Workflow\nspec:\n  "
TASK = FLOW + "tasks:\n  - "


def load(project, text):
    return parse_manifests(read_manifests([project.file("m.yaml", text)]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TASK + "{name: a, sql: x, retires: 3}", "spec.tasks[0]: unknown field 'retires': did you mean 'retries'?"),
        (HEAD + "kind: CollectionalDataset\nspec: {keys: [a], partitionkey: [a]}", "did you mean 'partitionKey'?"),
        (HEAD + "kind: CollectionalDataset\nspec: {keys: [a, b], partitionKey: [b]}", "must be a prefix of keys"),
        (HEAD + "kind: CollectionalDataset\nspec: {keys: [on]}", "spec.keys[0]: YAML read this as True"),
        (HEAD + "kind: Workflw\nspec: {}", "did you mean 'Workflow'?"),
        (TASK + "{name: a}", "set exactly one of sql, python, command, container, workflow"),
        (TASK + "{name: a, sql: x, timeout: soon}", "'soon' is not a duration"),
        (TASK + "{name: a, sql: x, sql: y}", "line 6: 'sql' is given twice"),
        (TASK + "{name: a, sql: x}\n  trigger: {schedule: daily}", "not a cron expression"),
        (
            TASK + "{name: a, sql: x}\n  trigger: {schedule: '@daily'}\n  outputs: {o: {task: a, dataset: d}}",
            "under a trigger, state the mode",
        ),
        (TASK + "{name: a, sql: x, map: }", "task 'a': map is empty: write `map: {}`"),
        (TASK + "{name: a, sql: x, reduce: }", "task 'a': reduce is empty"),
        (TASK + "{name: a, sql: x, timeout: 30}", "'30' is not a duration: write one like 30s"),
        (TASK + "{name: a, sql: x, dependencies: [b]}", "did you mean 'after'?"),
        (
            TASK + "{name: a, sql: x, inputs: {t: b}}",
            "inputs.t: write this as {FIELD: VALUE}, with fields such as dataset",
        ),
        (TASK + "{name: a, sql: x, inputs: [b]}", "inputs: write this as a mapping"),
        (TASK + "{name: a, command: wc -l}", "command: write this as a list, such as [sh, -c,"),
        (TASK + "{name: a, sql: x, inputs: {t: {file: f, header: [a, A]}}}", "column 'A' appears twice"),
        ("{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {generateName: x-}}", "is an Argo Workflow"),
        (FLOW + "tasks: [", "line 6"),
        ("just text", "has no kind"),
        (b"\xff\xfe\xfa", "is not YAML text"),
        ("a: " + "[" * 100_000, "nest"),
        ("a: " + "[" * 70 + "]" * 70, "nested 64 deep"),
        ("a: &a [*a]", "aliases included"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)),
            "aliases included",
        ),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_mistakes_are_named_with_their_file(project, text, message):
    with pytest.raises(InputError) as raised:
        load(project, text)
    assert message in str(raised.value)
    assert "m.yaml" in str(raised.value)


def test_yaml_is_read_as_kubectl_reads_it(project):
    assert read_documents(
        project.file("m.yaml", "\ufeffday: 2026-01-02\r\nat: 12:30\r\n---\n---\nb: &b {c: 1}\nd: {<<: *b}")
    ) == [
        {"day": "2026-01-02", "at": "12:30"},
        {"b": {"c": 1}, "d": {"c": 1}},
    ]


def test_quantities():
    assert [size_in_bytes(size) for size in (7, "64Mi", "1.5Ki", "2 GB", "1k")] == [7, 64 << 20, 1536, 2 * 10**9, 1000]
    assert [duration_in_seconds(text) for text in ("250ms", "1h30m", "2d")] == [0.25, 5400, 172_800]


@given(st.text("0123456789.-e KMGimshdB٣", max_size=30))
def test_any_text_is_a_quantity_or_a_clear_error(text):
    for parse, noun in ((size_in_bytes, "size"), (duration_in_seconds, "duration")):
        try:
            assert parse(text) >= 0
        except ValueError as error:
            assert f"is not a {noun}" in str(error)
