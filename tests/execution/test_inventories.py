"""A table that merely has the columns of a file dataset is rows to every kind of task."""

import pytest
from tests.project import python, workflow

ROWS = [{"path": name, "root": "/", "size": size, "sha256": name * 64} for name, size in (("a", 1), ("b", 2))]
SUM = python("def run(files): return {'total': files['size'].sum()}")


@pytest.mark.parametrize(
    "body",
    [
        {"sql": "SELECT sum(size) AS total FROM files"},
        {"python": SUM},
        {"python": SUM, "reduce": {"by": ["root"]}},
    ],
)
def test_from_a_dataset_and_from_a_task(project, body):
    project.write("inventory", ROWS, keys=["path"])
    copy = {"name": "copy", "inputs": {"rows": {"dataset": "inventory"}}, "sql": "FROM rows"}
    for source in ({"dataset": "inventory"}, {"task": "copy"}):
        project.run(workflow(copy, {"name": "t", "inputs": {"files": source}} | body))
        assert [row["total"] for row in project.rows()] == [3]
