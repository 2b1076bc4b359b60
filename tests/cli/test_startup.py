"""What a command leaves out of its start."""

import subprocess

from tests.project import workflow


def test_a_sql_run_imports_no_other_body(project, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    manifest = project.manifest(workflow({"name": "t", "sql": "SELECT 1 AS n"}))
    with project.start("run", manifest, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        imported = {line.rpartition(" ")[2] for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and "duckdb" in imported
    assert not imported & {"polars", "sqlite3", "shardflow.execution.bodies.applying"}
