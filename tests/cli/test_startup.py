"""What a command leaves out of its start must not change how anything behaves."""

import subprocess

from tests.project import workflow

from shardflow.cli import text


def test_a_table_looks_the_same_without_rich(capsys, monkeypatch):
    table = ["NAME", ">ROWS", "", "PHASE"], [("a b", 1234567, "", "Failed"), ("[red]longer", None, "", "")]
    assert text._simple_lines(*table) and not text._simple_lines(["A"], [["表"]])
    text.show_table(*table)
    simple = capsys.readouterr().out
    monkeypatch.setattr(text, "_simple_lines", lambda *_: [])
    text.show_table(*table)
    assert capsys.readouterr().out == simple


def test_a_sql_run_imports_no_other_body_and_no_terminal(project, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    manifest = project.manifest(workflow({"name": "t", "sql": "SELECT 1 AS n"}))
    with project.start("run", manifest, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        imported = {line.rpartition(" ")[2] for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and "duckdb" in imported
    assert not imported & {"rich", "polars", "sqlite3", "shardflow.execution.bodies.applying"}
