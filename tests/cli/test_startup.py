"""What a command leaves out of its start must not change how anything behaves."""

import subprocess
import sys

from tests.project import workflow

from shardflow.cli import text

DATACLASSES = """
from shardflow import startup; startup.hurry()
import dataclasses, pickle

@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    y: tuple = dataclasses.field(default_factory=tuple)

class Child(Point):
    def __init__(self):
        super().__init__(7)

assert Child().x == 7 and "__init__" in vars(Child) and Point.__init__.__qualname__ == "Point.__init__"
assert repr(Point(1)) == "Point(x=1, y=())" and Point(1) == Point(1) != Point(2) > Point(1)
assert len({Point(1), pickle.loads(pickle.dumps(Point(1))), dataclasses.replace(Point(1), x=2)}) == 2
Point(1).x = 2
"""


def test_dataclasses_behave_as_usual():
    errors = subprocess.run([sys.executable, "-c", DATACLASSES], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1] == "dataclasses.FrozenInstanceError: cannot assign to field 'x'"


def test_users_code_gets_the_usual_dataclasses(project):
    source = "import dataclasses\ndef run():\n    return dataclasses.make_dataclass('A', ['x']).__doc__"
    project.run(workflow({"name": "t", "python": {"source": source}}))
    assert project.tuples()[0][0].startswith("A(x")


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
