import datetime

import pytest
from tests.project import dataset, python, workflow

from shardflow.errors import InputError


def ingest(project, uri="in/*.csv", keys=("k",), size="64Mi", **source):
    return project.run(dataset("d", list(keys), partitionSize=size, source={"uri": uri, **source})).datasets["d"]


def test_only_new_and_changed_files_make_a_version_and_touch_their_partitions(any_project):
    for k in range(4):
        any_project.file(f"in/{k}.csv", f"k,n\n{k},0\n")
    assert ingest(any_project, size=1).version == ingest(any_project, size=1).version == 0
    any_project.file("in/2.csv", "k,n\n2,1\n9,1\n")
    assert ingest(any_project, size=1).version == 1
    assert any_project.tuples("d") == [(0, 0), (1, 0), (2, 1), (3, 0), (9, 1)]


def test_a_vanished_file_keeps_its_rows_unless_told_otherwise(project):
    project.file("in/a.csv", "k\n1\n")
    gone = project.file("in/b.csv", "k\n2\n")
    ingest(project)
    gone.unlink()
    project.file("in/a.csv", "k\n3\n")
    ingest(project)
    assert project.tuples("d") == [(2,), (3,)]
    ingest(project, onMissing="delete")
    assert project.tuples("d") == [(3,)]


def test_editing_the_uri_neither_doubles_nor_strands_rows(project):
    project.file("in/jan/a.csv", "k\n1\n")
    project.file("in/feb/b.csv", "k\n2\n")
    ingest(project, "in/jan/*.csv")
    ingest(project, "in/*/*.csv")
    assert project.tuples("d") == [(1,), (2,)]
    ingest(project, "in/feb/*.csv")
    assert project.tuples("d") == [(2,)]


def test_types_come_from_all_files_even_those_that_arrive_later(project):
    project.file("in/1.csv", "k,price\n7,1.50\n")
    ingest(project, size=1)
    project.file("in/2.csv", "K;Price;Note\n007;free;late\n")
    ingest(project, size=1)
    assert project.tuples("d") == [("007", "free", "late"), ("7", "1.50", None)]


def test_captures_are_typed_columns(project):
    project.file("in/2026-01-02/12.jsonl", '{"v": 1}\n{"v": "one"}\n{"v": true}\n')
    ingest(project, "in/{day}/{n}.jsonl", ["day", "n"])
    assert project.tuples("d") == [(datetime.date(2026, 1, 2), 12, value) for value in ("1", "one", "true")]


def test_a_missing_key_column_names_the_file(project):
    project.file("in/a.csv", "key,n\n1,2\n")
    message = project.fail(dataset("d", ["kye"], source={"uri": "in/*.csv"})).message
    assert message == "dataset 'd': key 'kye' is not a column of a.csv: did you mean 'key'?"
    misspelt = dataset("d", ["n"], columns={"keyy": "string"}, source={"uri": "in/*.csv"})
    assert "did you mean 'key'?" in project.fail(misspelt).message


def test_a_source_in_s3_is_read_with_its_secret(project, s3_store, minio, monkeypatch):
    s3_store.put("in/a/rows.csv", b"n\n1\n")
    for name in minio:
        monkeypatch.delenv(name)
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": minio}
    definition = dataset("d", ["k"], source={"uri": s3_store.uri("in/{k}/*.csv"), "secretRef": {"name": "keys"}})
    assert "no Secret 'keys'" in project.fail(definition).message
    project.run(secret, definition)
    assert project.tuples("d") == [("a", 1)]


def test_opaque_files_come_back_and_are_freed_once_no_version_lists_them(any_project):
    contents = {"a/one.bin": bytes(range(256)) * 100, "b/two.bin": b""}
    for name, content in contents.items():
        any_project.file(f"in/{name}", content)
    assert ingest(any_project, "in/{k}/*", format="file").bytes > 25_600
    any_project.file("in/a/one.bin", b"new")
    ingest(any_project, "in/{k}/*", format="file")
    assert any_project.cli("gc", "--grace", "0s") == "freed 0 files, 0 B\n"
    any_project.cli("get", "d", "--version", "0", "--to", "old")
    assert {name: (any_project.folder / "old" / name).read_bytes() for name in contents} == contents
    assert "would be overwritten" in any_project.cli("get", "d", "--to", "old", code=2)
    assert any_project.cli("gc", "--keep", "1", "--grace", "0s").startswith("freed 3 files")
    any_project.cli("get", "d", "--to", "new")
    assert (any_project.folder / "new/a/one.bin").read_bytes() == b"new"
    with pytest.raises(InputError, match="freed by gc"):
        any_project.rows("d", version=0)


def test_a_changed_files_rows_keep_its_place_even_in_a_partition_it_had_none_in(project):
    project.file("in/1.csv", "k,v\n1,first\n")
    project.file("in/2.csv", "k,v\n" + "".join(f"{k},second\n" for k in range(200)))
    ingest(project, size=1000)
    project.file("in/1.csv", "k,v\n7,first\n")
    ingest(project, size=1000)
    assert project.tuples("d", where="k IN (1, 7)") == [(1, "second"), (7, "first"), (7, "second")]


def test_moved_files_are_not_doubled(project):
    moved = project.file("a.csv", "k\n1\n")
    ingest(project, "a.csv")
    moved.rename(project.folder / "b.csv")
    assert "set onMissing" in project.fail(dataset("d", ["k"], source={"uri": "b.csv"})).message
    ingest(project, "b.csv", onMissing="delete")
    assert project.tuples("d") == [(1,)]


def test_rows_that_replaced_a_sources_are_not_joined_by_them_again(project):
    project.file("in/a.csv", "k\n1\n")
    ingest(project)
    project.write("d", [{"k": 10}], mode="replace")
    ingest(project)
    assert project.tuples("d") == [(10,)]


def test_a_key_is_a_folder_whenever_it_could_have_several_files(project):
    for name in ("a/1.txt", "a/2.txt", "b/1.txt"):
        project.file(f"in/{name}", "")
    ingest(project, "in/{k}/*.txt", format="file")
    body = python("def run(t): return len(list(t.iterdir()))")
    project.run(workflow({"name": "t", "inputs": {"t": {"dataset": "d"}}, "map": {}, "python": body}))
    assert project.tuples() == [("a", 2), ("b", 1)]


def test_files_that_share_a_path_all_come_back(project):
    project.cli("put", "d", project.file("1/r.txt", "1"), project.file("2/r.txt", "2"), "--keys=path", "--format=file")
    project.cli("get", "d", "--to", "back")
    assert {file.name: file.read_text() for file in (project.folder / "back").iterdir()} == {
        "r.txt": "1",
        "r~2.txt": "2",
    }
