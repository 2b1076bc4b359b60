"""`get` and `read` give the same rows whether text is kept dictionary-encoded or decoded."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardflow
from shardflow.datasets.exporting import export
from shardflow.workspace import selecting
from shardflow.workspace.laptop import Laptop

ROWS = [
    {
        "k": f"key {n % 23}",
        "n": n,
        "word": [None, "=sum", "a word that is too long to be inlined"][n % 3],
        "price": Decimal(n) / 4,
        "at": datetime(2020, 1, 1 + n % 28, tzinfo=UTC),
        "nested": {"days": [date(2021, 2, 3)] * (n % 3), "flag": n % 2 == 0},
    }
    for n in range(2000)
]


def exported(project, format="parquet", **choices):
    with Laptop(project.store) as laptop:
        selection = selecting.select(laptop, "d", **choices)
        export(selection.tables(encoded=True), selection.schema, format, sink := io.BytesIO())
    return sink.getvalue()


def assert_all_readers_find(project, content, expected):
    (path := project.folder / "exported.parquet").write_bytes(content)
    assert pq.read_table(path).equals(expected)
    assert pl.read_parquet(path).equals(pl.DataFrame(expected))
    matching = duckdb.execute("SELECT count(*) FROM read_parquet(?) WHERE n >= 1500", [str(path)]).fetchone()[0]
    assert matching == sum(n >= 1500 for n in expected["n"].to_pylist())


@pytest.mark.parametrize("sorted_up_to", [0, 1 << 30])
def test_files_of_other_columns_and_encodings_are_exported_together(project, monkeypatch, sorted_up_to):
    monkeypatch.setattr(selecting, "SORTED_UP_TO", sorted_up_to)
    later = [ROWS[1] | {"n": 2000, "new": 1.5}, ROWS[2] | {"n": 2001, "k": "a", "new": None}]
    project.write("d", ROWS, ["k"], 60_000)
    project.write("d", later)
    expected = shardflow.read("d", "arrow", store=project.store)
    if sorted_up_to:
        assert expected["n"].to_pylist() == [row["n"] for row in sorted(ROWS + later, key=lambda row: row["k"])]
    assert shardflow.read("d", store=project.store).equals(pl.DataFrame(expected))
    assert_all_readers_find(project, exported(project), expected)
    assert_all_readers_find(project, exported(project, where="n < 0"), expected[:0])
    assert_all_readers_find(project, exported(project, limit=700), expected[:700])
    assert [row["word"] for row in json.loads(exported(project, "json"))] == expected["word"].to_pylist()
    assert pl.read_csv(exported(project, "csv"))["word"].to_list() == expected["word"].to_pylist()
    assert pl.read_csv(exported(project, "sheet"))["word"].to_list().count("'=sum") == 668


def test_rows_beyond_a_limit_leave_no_text_in_the_file(project):
    project.write("d", [{"k": n, "word": "open" if n < 900 else "SECRET"} for n in range(1000)], ["k"])
    assert b"SECRET" in exported(project)
    assert b"SECRET" not in exported(project, limit=900)


@pytest.mark.parametrize("order", [1, -1])
def test_encoded_and_plain_tables_make_one_file_of_plain_text(order):
    plain = pa.table({"word": ["a", None, "b"]})
    tables = [plain, pa.table({"word": plain["word"].dictionary_encode()})[1:]][::order]
    export(tables, plain.schema, "parquet", sink := io.BytesIO())
    assert pq.read_table(sink).equals(pa.concat_tables([plain, plain[1:]][::order]))


def test_no_rows_are_an_empty_list():
    rows = pa.table({"n": [1]})[:0]
    export([rows], rows.schema, "json", sink := io.BytesIO())
    assert sink.getvalue() == b"[]\n"
