"""The commands and the examples, as a user runs them."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from tests.lifecycle.helpers import ADMIN, FILES, TAPE, spec
from tests.support import wait_until

from shardflow.cli.main import commands
from shardflow.cli.options import Place
from shardflow.errors import InputError
from shardflow.execution.journal import history
from shardflow.lifecycle.access import namespace_token
from shardflow.store.objects import Store

EXAMPLES = Path(__file__).parents[2] / "examples" / "lifecycle"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    head = {"apiVersion": "shardflow.io/v1alpha1", "kind": "LifecycleModel"}
    models = {"files": FILES, "tape": TAPE}
    documents = [head | {"metadata": {"name": name}, "spec": yaml.safe_load(text)} for name, text in models.items()]
    Path("models.yaml").write_text(yaml.safe_dump_all(documents))
    return tmp_path


def shardflow(line, *more, code=0):
    result = CliRunner().invoke(commands, [*line.split(), *map(str, more)], obj=Place(False), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if line.endswith("-o json") and "watch" not in line else result.stdout


def example(name):
    shardflow("run", EXAMPLES / name)
    shardflow("lifecycle check --strict", EXAMPLES / name)
    return subprocess.check_output([sys.executable, EXAMPLES / name / f"{name}.py"], text=True, timeout=90)


def test_a_life_cycle_from_the_command_line():
    shardflow("run models.yaml")
    shardflow("lifecycle create files a --attr size=3")
    for step in ("store", "replicate", "lose --replica 1", "archive --as T1"):
        shardflow(f"lifecycle publish files a {step}")
    item = shardflow("lifecycle show files a -o json")
    assert [(token["replica"], token["place"]) for token in item["tokens"]] == [(2, "Stored")]
    assert "linked: files a\nsize = 3" in shardflow("lifecycle show tape T1")
    assert shardflow("lineage T1 --model tape") == "T1  (tape)\n└── a  (files)\n"
    assert 'label="Stored\\n1"' in shardflow("lifecycle draw files -o dot")
    assert len(shardflow("lifecycle watch files --no-follow --subscription mine -o json").splitlines()) == 5
    shardflow("lifecycle backup saved")
    shardflow("lifecycle publish files a expire")
    assert shardflow("lifecycle watch files --no-follow --subscription mine").endswith("files a: expire, replica 2\n")
    assert shardflow("lifecycle watch files --no-follow --subscription late --after 4").startswith("5 ")
    assert shardflow("lifecycle watch files --no-follow --subscription late") == ""
    shardflow("lifecycle restore saved --yes")
    Path("models.yaml").write_text(Path("models.yaml").read_text().replace("Stored", "Kept"))
    with pytest.raises(InputError, match=r"models\.yaml: .*strand live tokens \(1 on Stored\)"):
        shardflow("run models.yaml")


def test_check_export_and_import():
    verdict = shardflow("lifecycle check models.yaml --model files -o json")
    expected = {"bounded": False, "states": None, "edges": None, "deadlock": True, "deadTransitions": [], "live": False}
    assert expected.items() <= verdict.items()
    assert "nothing is enabled after store, lose" in shardflow("lifecycle check models.yaml --strict", code=1)
    Path("net.pnml").write_text(shardflow("lifecycle export models.yaml --model files"))
    Path("again.yaml").write_text(shardflow("lifecycle import net.pnml again"))
    assert shardflow("lifecycle check net.pnml -o json") == shardflow("lifecycle check again.yaml -o json") == verdict
    assert shardflow("lifecycle draw net.pnml").startswith("<svg")


def test_watch_follows_other_processes_and_fires_timers():
    Path("models.yaml").write_text(Path("models.yaml").read_text().replace("30d", "1s"))
    shardflow("run models.yaml")
    command = [Path(sys.executable).with_name("shardflow"), "lifecycle", "watch", "--after", "0", "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            shardflow("lifecycle create files a")
            shardflow("lifecycle publish files a store")
            seen = [json.loads(watcher.stdout.readline())["transition"] for _ in range(3)]
        finally:
            watcher.terminate()
            with suppress(subprocess.TimeoutExpired):
                watcher.wait(20)
            watcher.kill()
    assert (seen, watcher.returncode) == (["create", "store", "expire"], 0)


def test_commands_use_the_service_that_the_environment_names(server, remote, namespace, monkeypatch):
    monkeypatch.setenv("SHARDFLOW_LIFECYCLE_URL", server.url)
    monkeypatch.setenv("SHARDFLOW_LIFECYCLE_TOKEN", namespace_token(ADMIN, namespace))
    remote.apply("files", spec(collectors=[{"watch": "incoming", "publish": ["store"], "settle": "0s"}]))
    shardflow("lifecycle collect files . --once")
    assert remote.show("files", "models.yaml").tokens[0].place == "Stored"
    assert shardflow("lifecycle status -o json")["head"] == 2
    shardflow("lifecycle backup saved")
    remote.create("files", "later")
    monkeypatch.setenv("SHARDFLOW_LIFECYCLE_TOKEN", ADMIN)
    monkeypatch.setenv("SHARDFLOW_LIFECYCLE_NAMESPACE", namespace)
    shardflow("lifecycle restore saved --yes")
    assert remote.counts("files")["Created"] == 0


def test_a_run_that_cannot_start_is_a_dead_letter_until_it_can():
    shardflow("run models.yaml")
    files = next(yaml.safe_load_all(Path("models.yaml").read_text()))
    files["spec"]["handlers"] = [{"transition": "create", "workflow": "note"}]
    Path("files.yaml").write_text(yaml.safe_dump(files))
    shardflow("run files.yaml")
    shardflow("lifecycle create files a")
    assert "workflow note" in shardflow("lifecycle status")
    note = {
        "parameters": {"item": {}, "replica": {"type": "integer"}},
        "tasks": [{"name": "t", "sql": "SELECT $item AS item, $replica AS replica"}],
        "outputs": {"out": {"task": "t", "dataset": "notes", "mode": "append"}},
    }
    workflow = files | {"kind": "Workflow", "metadata": {"name": "note"}, "spec": note}
    Path("files.yaml").write_text(yaml.safe_dump_all([files, workflow]))
    shardflow("run files.yaml")
    shardflow("lifecycle retry 1")
    shardflow("lifecycle create files b")
    assert shardflow("get notes -o json") == [{"item": "a", "replica": 1}, {"item": "b", "replica": 1}]
    assert shardflow("lifecycle status -o json")["letters"] == []


def test_a_run_whose_process_was_killed_is_taken_over_under_its_id(folder):
    files = next(yaml.safe_load_all(Path("models.yaml").read_text()))
    files["spec"]["handlers"] = [{"transition": "create", "workflow": "slow"}]
    wait = 'test -e "$0" || { touch "$0"; sleep 5; }'
    slow = {"runOnApply": False, "tasks": [{"name": "t", "command": ["sh", "-c", wait, str(folder / "started")]}]}
    workflow = files | {"kind": "Workflow", "metadata": {"name": "slow"}, "spec": slow}
    Path("files.yaml").write_text(yaml.safe_dump_all([files, workflow]))
    shardflow("run files.yaml")
    command = [Path(sys.executable).with_name("shardflow"), "lifecycle", "create", "files", "a"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_until((folder / "started").exists, 60)
        process.kill()
    shardflow("lifecycle serve --once")
    assert [report.phase for _, report in history(Store(".shardflow"), "slow")] == ["Succeeded"]


def test_the_provenance_example():
    catalogue = json.loads(example("provenance"))
    assert [(entry["task"], entry["faults"]) for entry in catalogue.values()] == [("task-1", 0), ("task-2", 2)]
    assert catalogue["10002"]["source"] == "beamline:/raw/task-2"


def test_the_cache_example(s3_store, monkeypatch):
    monkeypatch.setenv("SHARDFLOW_STORE", s3_store.url)
    assert example("cache").splitlines() == [
        "in the origin: forty-two",
        "read: forty-two",
        "in the cache after eviction: False",
        "read: forty-two",
        "create write flushed hit evict evicted miss fetched",
    ]


def test_the_sensors_example():
    assert example("sensors") == "uploaded 5 of 40 samples\n"


def test_the_mapreduce_example(folder):
    def totals():
        newest = max(path.stat().st_ctime for path in texts.iterdir())
        wait_until(lambda: time.time() > newest + 1)
        shardflow("lifecycle serve --once")
        return {row["word"]: row["total"] for row in shardflow("get word-totals -o json")}

    texts = shutil.copytree(EXAMPLES / "mapreduce", folder / "example") / "texts"
    shardflow("run example")
    assert {"the": 4, "tide": 3, "moon": 1}.items() <= totals().items()
    (texts / "moon.txt").unlink()
    (texts / "sun.txt").write_text("The sun.")
    words = totals()
    assert (words["the"], words["tide"], words["sun"], "moon" in words) == (3, 2, 1, False)
    tree = shardflow("lineage word-totals")
    assert (tree.count("count-words/"), tree.count("tide.txt")) == (4, 1)
