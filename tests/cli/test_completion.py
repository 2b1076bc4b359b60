"""Completion as real shells, and kubectl, ask for it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete
from tests.cli.terminal import Terminal
from tests.project import PROGRAM
from tests.support import missing

from shardflow.cli.main import commands
from shardflow.cli.options import Place

RUN = "20260101-000000-abcdef"
SHELLS = {
    "bash": (["--norc", "-i"], "source <(shardflow completion bash)"),
    "zsh": (["-f", "-i"], "autoload -U compinit; compinit -u -D; source <(shardflow completion zsh)"),
    "fish": (["--no-config", "-i"], "shardflow completion fish | source"),
}


@pytest.fixture(autouse=True)
def named_things(project, monkeypatch):
    for key in (f"runs/nightly/{RUN}/x", "runs/other/later/x", "runs/$(odd) name/r/x", "datasets/orders/x"):
        project.file(f"store/{key}", "")
    project.file("flow.yaml", "")
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("HOME", str(project.folder))
    monkeypatch.setenv("SHARDFLOW_STORE", project.store)
    monkeypatch.setenv("PATH", f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("stat", ["status"]),
        ("status ", ["nightly", "other"]),
        ("cancel n", ["nightly"]),
        ("get ", ["orders"]),
        ("lineage o", ["orders", "other"]),
        ("logs nightly --run ", [RUN]),
        ("get orders -o js", ["json", "jsonl"]),
        ("run ni", ["nightly"]),
        ("run fl", ["<file>"]),
        ("get --store absent ", []),
        ("--store absent get ", []),
        ("get --store ftp://store ", []),
        ("get -n team ", ["orders"]),
    ],
)
def test_what_is_offered(project, line, offered):
    *typed, incomplete = line.split(" ")
    items = ShellComplete(commands, {"obj": Place(on_cluster=False)}, "shardflow", "").get_completions(
        typed, incomplete
    )
    assert [item.value if item.type == "plain" else f"<{item.type}>" for item in items] == offered
    assert not (project.folder / "absent").exists()


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_a_name_in_the_shell(project, shell):
    if not shutil.which(shell):
        missing(shell)
    flags, setup = SHELLS[shell]
    (project.folder / ".local/share/fish/generated_completions").mkdir(parents=True)  # or fish parses every man page
    with Terminal([shell, *flags]) as terminal:
        terminal.type(f"{setup}; echo rea''dy\n")
        terminal.wait_for("ready")
        terminal.type("shardflow status ni\t")
        terminal.wait_for("ghtly")


def test_kubectl_completes_the_plug_in(unreachable_cluster):
    def offered(*words):
        lines = subprocess.check_output(["kubectl", "__complete", "shardflow", *words], text=True).splitlines()
        return [line.partition("\t")[0] for line in lines]

    assert offered("doc") == ["doctor", ":4"]
    assert offered("run", "fl") == [":0"]
    assert offered("status", "") == [":4"]
