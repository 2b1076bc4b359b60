"""What people try before they have read the manual."""

import subprocess

import pytest
from tests.project import workflow

import shardflow
from shardflow.errors import InputError
from shardflow.workspace import selecting
from shardflow.workspace.laptop import Laptop


def test_a_file_without_a_header_is_put_and_a_log_is_queried(project):
    file = project.file("x.log", 'a\t"1\nb\n')
    options = ("--format", "tsv", "--header", "k,v", "--quoting", "false", "--pad-rows", "true")
    project.cli("put", "d", file, "--keys", "k", *options)
    assert project.cli("get", "d", "--limit", 1) == 'k,v\na,"""1"\n'
    log = {"file": str(file), "format": "lines"}
    project.run(workflow({"name": "t", "inputs": {"log": log}, "sql": "SELECT line FROM log"}))
    assert project.tuples() == [('a\t"1',), ("b",)]


@pytest.mark.parametrize("limit", [0, 1, 70, 500])
def test_a_limit_counts_across_partitions(project, monkeypatch, limit):
    monkeypatch.setattr(selecting, "SORTED_UP_TO", 0)
    project.write("d", [{"k": n} for n in range(100)], ["k"], 200)
    with Laptop(project.store) as laptop:
        selection = selecting.select(laptop, "d", limit=limit)
        assert len(selection.feeds) > 1
        assert sum(map(len, selection.tables())) == min(limit, 100)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_reader_that_leaves_early_is_no_error(project, format):
    project.write("d", [{"k": n} for n in range(50_000)], ["k"])
    with project.start("get", "d", "-o", format, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(4)
        process.stdout.close()
        assert not process.stderr.read()


def test_the_wrong_folder_and_argo_s_commands_get_a_pointer(project):
    assert f"nothing is stored in {project.store}" in project.cli("logs", "flow", code=2)
    assert "Did you mean 'run'?" in project.cli("submit", "flow.yaml", code=2)


def test_misplaced_arguments_are_named(project):
    with pytest.raises(InputError, match="first argument is the dataset's name, not a list"):
        shardflow.write([{"k": 1}], "d", store=project.store)
    with pytest.raises(InputError, match="version must be an integer"):
        shardflow.read("d", version="0", store=project.store)
    assert "the dataset comes first" in project.cli("put", project.file("a.csv", "k\n1\n"), "d", code=2)


def test_only_a_write_leaves_a_store_behind(tmp_path):
    with pytest.raises(InputError, match="no data yet"):
        shardflow.read("d", store=tmp_path / "new")
    assert not (tmp_path / "new").exists()
    shardflow.write("d", [{"k": 1}], keys=["k"], store=tmp_path / "new")
    assert len(shardflow.read("d", store=tmp_path / "new")) == 1
