import os

from tests.project import dataset

from shardflow.workspace import data
from shardflow.workspace.laptop import Laptop


def put(project, *paths, **settings):
    with Laptop(project.store) as laptop:
        data.put(laptop, data.Put("d", **settings), paths)


def test_a_final_slash_after_a_capture_means_the_files_below_each_folder(project):
    project.file("shops/north/a.csv", "n\n1\n")
    project.file("shops/stray.csv", "n\n2\n")
    project.run(dataset("d", ["shop"], source={"uri": "shops/{shop}/"}))
    assert project.tuples("d") == [("north", 1)]


def test_a_template_is_put_from_a_folder_whose_name_looks_like_one(project, monkeypatch):
    file = project.file("{draft}/a.csv", "n\n1\n")
    monkeypatch.chdir(file.parent)
    put(project, file.with_name("{k}.csv").relative_to(os.getcwd()), keys=["k"])
    assert project.tuples("d") == [("a", 1)]


def test_every_known_extension_says_more_than_the_format_of_the_source(project):
    project.file("a.txt", '{"k": 1, "v": "x"}')
    project.run(dataset("d", ["k"], source={"uri": "a.txt", "format": "jsonl"}))
    put(project, project.file("b.tab", "k\tv\n2\ty\n"))
    put(project, project.file("c.txt", '{"k": 3, "v": "z"}'))
    assert project.tuples("d") == [(1, "x"), (2, "y"), (3, "z")]


def test_rows_with_the_columns_of_files_stay_rows(project):
    for name in "ab":
        put(project, project.file(f"{name}.csv", f"path,root,size,sha256\n{name},/,1,{name * 64}\n"), keys=["path"])
    assert project.tuples("d") == [("a", "/", 1, "a" * 64), ("b", "/", 1, "b" * 64)]
    assert "holds rows, not files" in project.cli("get", "d", "--to", "files", code=2)


def test_options_of_put_that_no_file_could_meet_are_bad_input(project):
    put = ("put", "d", project.file("a.csv", "k\n1\n"), "--keys")
    assert "not UTF-8" in project.cli(*put, "k\udcff", code=2)
    assert "correct `headerLine`" in project.cli(*put, "k", "--header-line", 10**20, code=2)
