"""Whatever is written, and however, the dataset holds exactly the rows it should, in order, for any reader."""

import datetime
import tempfile
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.project import Project, dataset

import shardflow
from shardflow.datasets import relay, shuffle, table, writing
from shardflow.datasets.exporting import export
from shardflow.datasets.merging import MOST_FILES_PER_PARTITION
from shardflow.datasets.tokens import positions
from shardflow.errors import InputError
from shardflow.store.objects import Store
from shardflow.workspace import data
from shardflow.workspace.laptop import Laptop


def assert_other_readers_agree(project, name):
    store = Store(project.store)
    snapshot = table.require(store, name)
    ours = sorted(map(repr, shardflow.read(name, store=project.store).rows()))
    options = store.options or None
    assert sorted(map(repr, pl.read_delta(snapshot.uri, storage_options=options).rows())) == ours
    theirs = pl.DataFrame(DeltaTable(snapshot.uri, storage_options=options).scan().read_all())
    assert sorted(map(repr, theirs.rows())) == ours


def assert_files_are_as_named(project, name):
    snapshot = table.require(Store(project.store), name)
    for file in snapshot.files:
        rows = pq.read_table(Path(project.store, file.piece.key), columns=list(snapshot.state.keys))
        assert rows == rows.sort_by([(key, "ascending") for key in snapshot.state.keys])
        assert all(file.span.low <= where <= file.span.high for where in positions(rows, snapshot.state.placement))
        assert all(other.span == file.span or not other.span.overlaps(file.span) for other in snapshot.files)


key_lists = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=30)
steps = st.one_of(
    st.tuples(st.sampled_from(["append", "append", "append", "replace"]), key_lists),
    st.tuples(st.just("replaceWhere"), key_lists),
    st.tuples(st.just("file"), key_lists, st.integers(0, 2)),
    st.tuples(st.just("resize"), st.sampled_from([1, 150, 10_000])),
    st.tuples(st.just("compact")),
)


@settings(max_examples=12)
@given(st.lists(steps, min_size=4, max_size=12), st.sampled_from([1, 150, 10_000]))
def test_any_sequence_of_writes_matches_a_list(sequence, size):
    with tempfile.TemporaryDirectory() as folder:
        project, origins, files, serial = Project(Path(folder)), {}, {}, iter(range(10**6))

        def apply():
            source = {"source": {"uri": "in/*.csv"}} if files else {}
            project.run(dataset("d", ["a", "b"], partitionSize=size, **source))
            for name, rows in files.items():
                if name in changed or name not in origins:
                    origins[name] = rows

        changed = ()
        apply()
        for kind, *arguments in [("append", [(0, 0)]), *sequence]:
            rows = [(a, b, next(serial)) for a, b in arguments[0]] if kind not in ("resize", "compact") else []
            changed = ()
            if kind == "file":
                changed = (f"in/{arguments[1]}.csv",)
                files = dict(sorted((files | {changed[0]: rows}).items()))
                project.file(changed[0], "a,b,n\n" + "".join("{},{},{}\n".format(*row) for row in rows))
                apply()
            elif kind == "resize":
                size = arguments[0]
                apply()
            elif kind == "compact":
                data.compact_dataset(Laptop(project.store), "d")
            else:
                where = None
                if kind == "replace":
                    origins.update(dict.fromkeys(origins, ()))
                elif kind == "replaceWhere":
                    where, rows = f"b = {rows[0][1]}", [row for row in rows if row[1] == rows[0][1]]
                    origins.update({name: [r for r in own if r[1] != rows[0][1]] for name, own in origins.items()})
                project.write("d", [dict(zip("abn", row, strict=True)) for row in rows], mode=kind, where=where)
                origins[next(serial)] = rows
            assert project.tuples("d") == sorted((r for own in origins.values() for r in own), key=lambda r: r[:2])
        assert_files_are_as_named(project, "d")
        assert_other_readers_agree(project, "d")


def test_five_drivers_fill_fifty_partitions(project):
    rows = [{"driver": n % 5, "trace": n % 500, "x": n} for n in range(20_000)]
    report = project.write("d", rows, ["driver", "trace"], partition_size=13_000)
    assert 50 <= report.partitions <= 1.2 * report.bytes / 13_000
    assert_files_are_as_named(project, "d")


def test_many_appends_leave_few_files_in_order(project):
    for n in range(40):
        report = project.write("d", [{"k": n % 2, "n": n}], ["k"])
        assert report.files <= MOST_FILES_PER_PARTITION
    assert project.tuples("d") == sorted((n % 2, n) for n in range(40))
    project.cli("compact", "d")
    assert project.json("describe", "d")["files"] == 1
    assert project.tuples("d") == sorted((n % 2, n) for n in range(40))


def test_columns_may_be_added_and_widened(any_project):
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5, 678901)
    any_project.write("d", [{"k": 1, "n": 1, "later": None}], ["k"])
    any_project.write("d", [{"k": 2, "when": moment}])
    assert_other_readers_agree(any_project, "d")
    any_project.write("d", [{"k": 1.5, "N": 2.5, "later": 7}])
    assert any_project.tuples("d") == [(1, 1, None, None), (1.5, 2.5, 7, None), (2, None, None, moment)]
    assert any_project.tuples("d", version=0) == [(1, 1, None)]
    assert any_project.tuples("d", where="\"when\" >= '2026-01-02 03:04:05.678901'", columns=["k"]) == [(2,)]
    assert_other_readers_agree(any_project, "d")
    uri, options = any_project.json("describe", "d")["uri"], Store(any_project.store).options or None
    assert pl.scan_delta(uri, storage_options=options).filter(pl.col("when") >= moment).collect().height == 1


def test_a_value_that_does_not_fit_names_its_line_and_commits_nothing(project):
    project.cli("put", "d", project.file("a.csv", "k,n\n1,5\n"), "--keys", "k")
    errors = project.cli(
        "put", "d", project.file("b.csv", "k,n\n2,6\n"), project.file("c.csv", "k,n\n3,7\n4,x\n"), code=2
    )
    assert "c.csv" in errors
    assert "line 3" in errors
    assert project.tuples("d") == [(1, 5)]
    assert not list((project.folder / "store/staging").rglob("*.*"))


def test_the_same_file_twice_is_skipped_until_the_rows_are_replaced(project):
    first, second = project.file("a.csv", "k\n1\n"), project.file("b.csv", "k\n2\n")
    project.cli("put", "d", first, first, "--keys", "k")
    project.cli("put", "d", first, second)
    assert project.tuples("d") == [(1,), (2,)]
    project.cli("put", "d", second, "--mode", "replace")
    project.cli("put", "d", first, second)
    assert project.tuples("d") == [(1,), (2,)]
    assert [each["operation"] for each in project.json("history", "d")] == ["append", "replace", "append", "append"]


def test_a_scalar_dataset_refuses_a_repeated_key(project):
    project.run(dataset("d", ["k"], scalar="v"))
    project.write("d", [{"k": "a", "v": 1}])
    with pytest.raises(InputError, match="key k='a' has several"):
        project.write("d", [{"k": "b", "v": 2}, {"k": "a", "v": 3}])
    assert project.tuples("d") == [("a", 1)]


def test_every_public_parquet_file_round_trips(project, shared_data):
    files = sorted((shared_data / "parquet").glob("*.parquet"))
    assert len(files) == 12
    for n, file in enumerate(files):
        project.run(dataset(f"d{n}", ["file"], source={"uri": str(file).replace(".parquet", ".{file}")}))
        found = shardflow.read(f"d{n}", "arrow", store=project.store).drop_columns("file")
        original = pq.read_table(file)
        assert found.column_names == original.column_names
        assert pl.DataFrame(found).equals(pl.DataFrame(original).cast(pl.DataFrame(found).schema)), file.name
        assert_other_readers_agree(project, f"d{n}")
        for format in ("csv", "json"):
            exported = project.folder / "exported"
            with exported.open("wb") as sink:
                export([found], found.schema, format, sink)
            assert len((pl.read_csv if format == "csv" else pl.read_json)(exported)) == len(original), file.name


def test_a_table_that_another_program_changed_is_refused_and_can_be_ingested(project):
    uri = project.write("d", [{"k": 1}], ["k"]).uri
    write_deltalake(uri, pa.table({"k": [2]}), mode="append")
    with pytest.raises(InputError, match="another program wrote version 1"):
        project.rows("d")
    project.run(dataset("copy", ["k"], source={"uri": uri, "format": "delta"}))
    assert project.tuples("copy") == [(1,), (2,)]


@pytest.mark.parametrize("row", [{"k": "007"}, {"k": 2, "n": True}])
def test_values_of_another_kind_are_not_coerced_into_a_stored_column(project, row):
    project.write("d", [{"k": 7, "n": 1}], ["k"])
    with pytest.raises(InputError, match="is stored as integer"):
        project.write("d", [row])


def test_replace_where_may_name_a_column_that_the_write_adds(project):
    project.write("d", [{"k": 1}], ["k"])
    project.write("d", [{"k": 2, "day": 5}], mode="replaceWhere", where="day = 5")
    assert project.tuples("d") == [(1, None), (2, 5)]


def test_a_wide_write_is_relayed_and_keeps_each_keys_order(project, monkeypatch):
    monkeypatch.setattr(relay, "FAN_IN", 2)
    respilled = []
    monkeypatch.setattr(writing, "gather", lambda *a, **k: respilled.append(1) or shuffle.gather(*a, **k))
    rows = [{"k": n * 31 % 500, "n": n} for n in range(6000)]
    project.write("wide", rows[:5000], ["k"], partition_size="8Ki")
    project.write("wide", [row | {"n": row["n"] + 0.5} for row in rows[5000:]])  # a wider type restages every file
    assert respilled
    assert [(k, int(n)) for k, n in project.tuples("wide")] == sorted((row["k"], row["n"]) for row in rows)
    assert_files_are_as_named(project, "wide")
