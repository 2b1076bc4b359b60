import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import shardflow
from shardflow.api import schemas
from shardflow.errors import InputError
from shardflow.workspace.scaffold import sampling
from shardflow.workspace.scaffold.project import Project
from shardflow.workspace.scaffold.proposing import propose_keys

ORDERS = "order_id,shop,amount,zip\n1,north,2.5,007\n2,south,4,100\n3,north,1,200\n4,north,3,007\n"
ODD_NAMES = [
    *("n", "on", "null", "<<", "2024", "12:30", "select", "rows", "SHARE", "*", "^a.*$", ".a", "$x", "größe 🙂"),
    *('a"; DROP TABLE records; --', "it's: {x} #1", "back\\slash", "two\nlines", "\x1b[31m\u2028", "records"),
]


def scaffold_and_run(project, sample, keys=(), **reading):
    made = Project.for_sample(sample, project.folder / "made", "made")
    made.write(sampling.examine(sample, reading, {}, keys))
    shardflow.run(made.manifest, store=project.store)
    return project.rows("made-summary")


def test_the_printed_commands_run_the_project_and_more_files_count(project):
    printed = project.cli("init", project.file("Shop Orders.2026.csv", ORDERS))
    run, get = (line.split()[1:] for line in printed.splitlines()[-2:])
    project.cli(*run)
    assert project.json(*get) == [
        {"shop": "north", "rows": 3, "min_amount": 1, "max_amount": 3, "share": 0.75},
        {"shop": "south", "rows": 1, "min_amount": 4, "max_amount": 4, "share": 0.25},
    ]
    folder = project.folder / "shop-orders"
    spec = next(yaml.safe_load_all((folder / "shop-orders.yaml").read_text()))["spec"]
    assert spec["keys"] == ["shop", "order_id"]
    assert spec["columns"] == {"order_id": "integer", "shop": "string", "amount": "double", "zip": "string"}
    assert (folder / schemas.FILE.name).read_text() == project.cli("schema") == schemas.FILE.read_text()
    project.file("shop-orders/data/more.csv", "order_id,shop,amount,zip\n5,west,1,300\n")
    shardflow.run(folder, store=project.store)
    assert len(project.rows("shop-orders-summary")) == 3


def test_nothing_is_overwritten(project):
    sample, ignored = project.file("orders.csv", ORDERS), project.file(".gitignore", "mine")
    project.cli("init", sample, ".")
    edited = project.file("orders.yaml", "edited")
    assert "orders.yaml exists" in project.cli("init", sample, ".", code=2)
    assert (edited.read_text(), ignored.read_text()) == ("edited", "mine")
    os.symlink("nowhere", project.folder / "link")
    for folder, name in ((project.folder, "other"), (sample, None), (project.folder / "link", None)):
        with pytest.raises(InputError, match="overwrites nothing"):
            Project.for_sample(sample, folder, name)


@pytest.mark.parametrize("key", ["n", "rows", "SHARE", "*", 'a"; DROP TABLE records; --', "two\nlines"])
def test_odd_column_names_stay_text(project, key):
    sample = project.folder / "odd.parquet"
    pq.write_table(pa.table({name: ["a", "a", "b"] if name == key else [1.5, 2.5, 3.5] for name in ODD_NAMES}), sample)
    summary = scaffold_and_run(project, sample, [key])
    assert [list(row.values())[:4] for row in summary] == [["a", 2, 1.5, 2.5], ["b", 1, 3.5, 3.5]]
    assert next(iter(summary[0])) == key
    text = (project.folder / "made/made.yaml").read_text()
    assert list(next(yaml.safe_load_all(text))["spec"]["columns"]) == ODD_NAMES
    assert '"n": ' in text, "kubectl reads a bare n as false"


def test_without_a_column_that_can_be_a_key_each_file_is_one(project):
    sample = project.file(".hidden.jsonl", json.dumps({"file": [1], "x": 0.5, "empty": None}))
    assert scaffold_and_run(project, sample) == [
        {"file_2": "made.jsonl", "rows": 1, "min_x": 0.5, "max_x": 0.5, "share": 1}
    ]


def test_an_ambiguous_file_names_the_option_and_the_manifest_keeps_it(project):
    sample = project.file("days.csv", "day;price\n01/02/2024;1,5\n01/02/2024;2,5\n")
    assert "--date-order" in project.cli("init", sample, "--decimal", ",", code=2)
    assert not (project.folder / "days").exists()
    [row] = scaffold_and_run(project, sample, date_order="DMY", decimal=",")
    assert (str(row["day"]), row["max_price"]) == ("2024-02-01", 2.5)


@pytest.mark.parametrize(
    ("content", "columns", "keys", "message"),
    [
        ("", {}, [], "has no rows"),
        ('{"shop": 1}', {}, ["shpo"], "did you mean 'shop'"),
        ('{"shop": 1}', {"shpo": "string"}, [], "did you mean 'shop'"),
        ('{"shop": 1}', {}, ["shop", "shop"], "appears twice"),
        ('{"shop": [1]}', {}, ["shop"], "cannot be a key"),
        ('{"shop": 1}\n{"shop": "x"}', {"shop": "integer"}, [], "line 2, column 'shop'"),
    ],
)
def test_mistakes_are_named(project, content, columns, keys, message):
    with pytest.raises(InputError, match=message):
        sampling.examine(project.file("sample.jsonl", content), {}, columns, keys)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"quantity": [1, 1, 2], "userId": [7, 7, 8], "eventId": [1, 2, 3]}, ["userId", "eventId"]),
        ({"text": ["x" * 99, "x" * 99, "y"], "lang": ["a", "a", "b"]}, ["lang"]),
        ({"note": ["a", "a", "b", None], "city": ["a", "a", "b", "b"]}, ["city"]),
        ({"paid": [1, 1, 2], "id": [1, 2, 3]}, ["id"]),
        ({".a": ["x", "x", "y"], "*": ["p", "q", "p"]}, [".a", "*"]),
        ({"x": [0.5, 1.5]}, []),
    ],
)
def test_proposed_keys(columns, keys):
    assert propose_keys(pa.table(columns)) == keys


@pytest.mark.parametrize("name", ["alltypes_plain.parquet", "nullable.impala.parquet", "nulls.snappy.parquet"])
def test_other_peoples_files_give_projects_that_count_every_row(project, shared_data, name):
    sample = shared_data / "parquet" / name
    assert sum(row["rows"] for row in scaffold_and_run(project, sample)) == pq.read_metadata(sample).num_rows


def test_a_log_keeps_the_order_of_its_lines(project):
    scaffold_and_run(project, project.file("x.log", "b\na\nb\n"), format="lines")
    assert [row["line"] for row in project.rows("made")] == ["b", "a", "b"]
