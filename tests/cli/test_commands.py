import io
import json
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from tests.project import EXAMPLES, dataset, workflow

import shardflow


def test_help_loads_no_heavy_library():
    program = "import sys, shardflow.cli.main as m; m.commands(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pyarrow", "pydantic", "duckdb", "rich", "numpy", "kopf", "distributed"} & set(loaded)


def test_get_in_every_format(project):
    rows = [{"k": 1, "text": '=1+1,"\x1b[31m[bold]', "list": [1, None], "raw": b"\xff"}, {"k": 2, "text": ""}]
    project.write("d", rows, ["k"])
    as_json = [rows[0] | {"raw": "/w=="}, {"k": 2, "text": "", "list": None, "raw": None}]
    assert project.json("get", "d") == as_json
    assert [json.loads(line) for line in project.cli("get", "d", "-o", "jsonl").splitlines()] == as_json
    assert project.cli("get", "d") == 'k,text,list,raw\n1,"=1+1,""\x1b[31m[bold]","[1, null]",/w==\n2,"",,\n'
    assert "\"'=1+1" in project.cli("get", "d", "-o", "sheet")
    assert "\\x1b[31m[bold]" in project.cli("get", "d", "-o", "table")
    assert project.json("get", "d", "--where", "k > 5") == []
    content, _ = project.start("get", "d", "-o", "parquet", text=False).communicate()
    assert pl.read_parquet(io.BytesIO(content)).row(0, named=True) == rows[0]


def test_describe_and_status(project):
    [run] = project.json("run", EXAMPLES / "quickstart.yaml")
    assert {"name", "phase", "makespanSeconds", "tasks", "migrations"} <= run.keys()
    described = project.json("describe", "station-report")
    assert (described["version"], described["rows"], described["files"]) == (0, 4, 1)
    assert pl.read_delta(described["uri"]).height == 4
    assert "hot-days" in project.cli("status", "quickstart", "--run", run["run"])
    assert run["run"] in project.cli("status")
    assert "did you mean 'quickstart'" in project.cli("status", "quikstart", code=2)
    assert "did you mean 'station-report'" in project.cli("get", "station", code=2)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT max(x) FROM t", "GROUP BY"),
        ("SELEC k FROM t", "syntax error"),
        ("SELECT k FROM t WHERE x > $limt", "limt"),
    ],
)
def test_validate_checks_sql_without_any_data(project, sql, message):
    task = {"name": "top", "inputs": {"t": {"dataset": "d"}}, "map": {}, "sql": sql}
    errors = project.cli("validate", project.manifest(dataset("d", ["k"]), workflow(task)), code=2)
    assert "manifest.yaml: Workflow 'flow': task 'top'" in errors
    assert message in errors


def test_every_example_manifest_parses(project):
    from shardflow.api.manifests import parse_manifests, read_manifests

    for file in EXAMPLES.rglob("*.yaml"):
        assert parse_manifests(read_manifests([file])).documents


def test_python_api(project):
    store = project.store
    assert shardflow.write("d", pd.DataFrame({"k": ["b", "a"], "n": [1, 2]}), keys=["k"], store=store).rows == 2
    shardflow.write("d", pl.DataFrame({"k": ["a"], "n": [3]}), store=store)
    assert shardflow.read("d", store=store).rows() == [("a", 2), ("a", 3), ("b", 1)]
    assert shardflow.read("d", "pandas", version=0, store=store)["n"].tolist() == [2, 1]
    task = {"name": "t", "inputs": {"t": {"dataset": "d"}}, "sql": "SELECT sum(n) + $n::INTEGER FROM t"}
    manifest = project.manifest(workflow(task, parameters={"n": "0"}))
    assert shardflow.run(manifest, parameters={"n": 10}, store=store)[0].phase == "Succeeded"
    assert project.tuples() == [(16,)]
    with pytest.raises(shardflow.ShardflowError, match="task 't'"):
        shardflow.run(manifest, parameters={"n": "many"}, store=store)


def test_python_that_defines_no_run_is_refused_before_any_task(project):
    project.manifest(workflow({"name": "t", "python": {"source": "def main(): pass"}}))
    assert "defines no function 'run'" in project.cli("validate", "manifest.yaml", code=2)
