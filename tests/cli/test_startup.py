"""What a command leaves out of its start must not change how anything behaves."""

import subprocess
import sys

from tests.project import workflow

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
