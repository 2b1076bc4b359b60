"""A store that a release wrote (see write.sh) opens whole, and takes more. Never write an archive again: add one."""

import shutil
import tarfile
from pathlib import Path

import pytest

import shardflow
from shardflow.api.runs import RunRequest
from shardflow.execution.journal import Inputs, history
from shardflow.lifecycle.connecting import connect
from shardflow.store.objects import Store

HERE = Path(__file__).parent
READINGS = sorted((n % 2, n) for n in range(11))


@pytest.fixture(params=sorted(HERE.glob("store-*.tar.xz")), ids=lambda path: path.name)
def released(request, project, monkeypatch):
    monkeypatch.setenv("SHARDFLOW_LIFECYCLE_RETENTION", "36500d")
    with tarfile.open(request.param) as archive:
        archive.extractall(project.folder, filter="data")
    return project


def test_datasets_keep_their_versions_order_and_files(released):
    assert released.tuples("readings") == READINGS
    assert released.tuples("readings", version=1) == [(0, 0), (1, 1)]
    same = released.file("readings.csv", "k,n\n0,10\n")
    released.cli("put", "readings", same, released.file("more.csv", "k,n\n1,11\n"))
    released.cli("gc", "--keep", 1, "--grace", "0s")
    assert released.tuples("readings") == [*READINGS, (1, 11)]
    released.cli("get", "scans", "--to", "restored")
    assert (released.folder / "restored" / "scan.bin").read_text() == "a made-up scan"


def test_runs_are_read_resumed_and_followed_by_others(released):
    runs = history(Store(released.store), "totals")
    assert [report.phase for _, report in runs] == ["Failed", "Succeeded"]
    for journal, report in runs:
        assert journal.verdict().phase == report.phase
        assert journal.load(RunRequest).workflow.tasks[0].name == "sum"
        assert "sales" in journal.load(Inputs).datasets
    assert released.tuples("totals") == [("north", 3)]

    released.cli("resume", "totals", "-p", "broken=false")
    assert released.tuples("totals") == [("north", 3), ("south", 4)]

    released.file("sales/north.csv", "day,units\n2026-01-01,10\n")  # replaces its own rows; south.csv's stay
    shardflow.run(shutil.copy(HERE / "manifest.yaml", released.folder), store=released.store)
    assert released.tuples("totals") == [("north", 10), ("south", 4)]


def test_the_life_cycle_log_goes_on(released):
    with connect(released.store) as lifecycles:
        cursor = lifecycles.subscribe("index")
        lifecycles.publish("scans", "scan-1", "replicate")
        scan = lifecycles.show("scans", "scan-1")
        assert [event.transition for event in scan.history] == ["create", "store", "replicate"]
        assert (scan.attributes, len(scan.tokens)) == ({"site": "north"}, 2)
        assert [event.transition for event in lifecycles.read(cursor, [{"model": "scans"}]).events] == ["replicate"]
        assert [node.item for node in lifecycles.lineage("totals").nodes][::2] == ["totals@0", "sales@0"]
        assert lifecycles.status().problems == {}
