"""Container bodies. MinIO's image stands for a user's: it has a shell, and nothing of Shardflow's."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest
from tests.cluster.harness import ROOT, python, workflow

pytestmark = pytest.mark.concurrent

AWKWARD = "a \"b\" 'c' $(HOME) $(touch /tmp/x) $$ `id` {{x}} \\n\né\n"
SECRET = "correct-horse-battery"
TOKEN = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}}


def container(cluster, script, *arguments, **fields):
    body = {"image": cluster.minio_image, "command": ["sh", "-c", script, "sh", *arguments]}
    return {"name": "shell", "container": body} | fields


def with_secret(cluster, purpose):
    team = cluster.tenant(purpose)
    team.kubectl("create", "secret", "generic", "api", f"--from-literal=token={SECRET}")
    return team


def test_each_key_gets_a_container_and_text_arrives_byte_for_byte(cluster):
    team = with_secret(cluster, "container")
    keys = python("keys", "def run(text):\n    return [{'k': text}, {'k': 'plain'}]", keys=["k"])
    script = """
        printf '%s|%s|%s|%s' "$KEY_K" "$PARAM_TEXT" "$OWN" "$1" > "$OUTPUT/seen.txt"
        test -s "$INPUT_ROW" && test -z "$AWS_SECRET_ACCESS_KEY" && test ! -e /var/run/secrets/kubernetes.io &&
        echo "token: $TOKEN"
    """
    env = [{"name": "OWN", "value": AWKWARD}, TOKEN]
    shell = container(cluster, script, AWKWARD, inputs={"row": {"task": "keys"}}, map={}, env=env)
    outputs = {"seen": {"task": "shell", "dataset": "seen"}}
    team.apply(workflow("echo", keys, shell, parameters={"text": AWKWARD}, outputs=outputs))
    team.ends("echo")
    with tempfile.TemporaryDirectory() as folder:
        team.shardflow("get", "seen", "--to", folder)
        seen = {file.read_bytes().decode() for file in Path(folder).rglob("seen.txt")}
    assert seen == {"|".join([key, AWKWARD, AWKWARD, AWKWARD]) for key in (AWKWARD, "plain")}
    assert team.shardflow("logs", "echo", "shell").stdout.count("token: ***") == 2
    assert team.is_cleaned_up()


def test_a_failing_container_is_retried_and_shows_its_key_and_output_but_no_secret(cluster):
    team = with_secret(cluster, "container-fails")
    keys = {"name": "keys", "sql": "SELECT unnest(['good', 'rotten']) AS k", "keys": ["k"]}
    script = 'test $KEY_K = good || { echo "refused with $TOKEN"; exit 7; }'
    shell = container(cluster, script, inputs={"row": {"task": "keys"}}, map={}, env=[TOKEN], retries=1)
    team.apply(workflow("fails", keys, shell))
    status = team.ends("fails", "Failed")
    failure = status["failure"]
    assert (failure["task"], "rotten" in failure["key"], "exit code 7" in failure["message"]) == ("shell", True, True)
    assert "refused with ***" in failure["traceback"]
    assert status["counts"]["partitionsRetried"] == 1
    with team.store() as store:
        stored = b"".join(store.get(entry.key) for entry in store.entries(""))
    assert SECRET not in f"{status}{team.events()}{stored}"


def test_the_samples_example_merges_one_container_s_output_per_file(cluster):
    team = cluster.tenant("samples")
    with tempfile.TemporaryDirectory() as folder:
        example = shutil.copytree(ROOT / "examples/samples", Path(folder, "samples"))
        [file] = example.glob("*.yaml")
        file.write_text(file.read_text().replace("image: busybox", f"image: {cluster.minio_image}"))
        team.shardflow("run", example)
        reads = {path.stem: re.sub(r">.*|[^ACGT]", "", path.read_text()) for path in example.glob("reads/*")}
    expected = {name: (len(bases), bases.count("G") + bases.count("C")) for name, bases in reads.items()}
    assert {row["sample"]: (row["bases"], row["gc"]) for row in team.rows("gc-content")} == expected


def test_a_timeout_stops_a_container(cluster):
    team = cluster.tenant("container-hangs")
    team.apply(workflow("hangs", container(cluster, "echo started; sleep 600", timeout="2s")))
    failure = team.ends("hangs", "Failed")["failure"]
    assert (failure["reason"], failure["traceback"]) == ("Timeout", "started")
    assert team.is_cleaned_up()


def test_a_container_out_of_memory_gets_more(cluster):
    team = cluster.tenant("container-memory")
    hungry = container(cluster, "exec dd if=/dev/zero of=/dev/null bs=100M count=1")
    team.apply(workflow("hungry", hungry | {"resources": {"limits": {"memory": "64Mi"}}}))
    assert team.ends("hungry")["counts"]["partitionsRetried"] == 1
