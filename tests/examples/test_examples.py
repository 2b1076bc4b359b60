import json
import shutil
import subprocess
import sys
from collections import defaultdict
from decimal import Decimal

import pytest
from tests.examples.figure4_reference import expected_report
from tests.project import EXAMPLES, dataset, python, workflow

REAL_TRACES = {
    "mpg-driving2.trace": (19_438, 1_228, 57.91),
    "mpg-idling.trace": (51_810, 3_766, 0),
    "python-trace-shorter.json": (1_000, 230, 0),
}


def copy_example(project, name):
    return shutil.copytree(EXAMPLES / name, project.folder / name, ignore=shutil.ignore_patterns("generated"))


def generate(folder):
    subprocess.run([sys.executable, EXAMPLES / "figure4/generate.py", "--records=1000", "--to", folder], check=True)


def test_quickstart(project):
    project.cli("run", EXAMPLES / "quickstart.yaml", "-p", "hot=100")
    assert [(row["station"], row["hot_days"]) for row in project.json("get", "station-report")] == [
        (f"station-{n}", 0) for n in range(4)
    ]


@pytest.mark.parametrize("partition_size", ["64Mi", "40Ki"])
def test_figure4_equals_plain_python(project, partition_size):
    folder = copy_example(project, "figure4")
    manifest = folder / "figure4.yaml"
    manifest.write_text(manifest.read_text().replace("  source:", f"  partitionSize: {partition_size}\n  source:", 1))
    generate(folder / "generated")
    [plan] = project.json("plan", folder)
    assert len(plan["tasks"]) == 15
    clusters = defaultdict(set)
    for task in plan["tasks"]:
        clusters[task["cluster"]].add(task["name"].split()[0])
    assert sorted(map(sorted, clusters.values())) == [
        ["T1", "T12", "T4", "T8"],
        ["T10", "T14", "T2", "T5"],
        ["T11", "T7"],
        ["T13", "T9"],
        ["T3", "T6", "Tend"],
    ]
    [run] = project.json("run", folder)
    assert (run["tasks"]["T1 maxSpeedPerTrace"]["partitions"] > 10) == (partition_size == "40Ki")
    assert project.json("get", "driving-report") == expected_report(folder / "generated")


def test_real_traces_give_the_published_counts_and_top_speeds(any_project, shared_data):
    folder = copy_example(any_project, "figure4")
    for n, name in enumerate(REAL_TRACES):
        any_project.file(f"figure4/generated/d{n}/v{n % 2}/{name}.json", (shared_data / "openxc" / name).read_bytes())
    any_project.cli("run", folder)
    assert any_project.json("get", "driving-report") == expected_report(folder / "generated")
    assert [row["speed"] for row in any_project.json("get", "top-speeds")] == [top for *_, top in REAL_TRACES.values()]
    sql = "SELECT driver, vehicle, trace, count(*), count(*) FILTER (name = 'vehicle_speed') FROM t GROUP BY ALL"
    any_project.run(workflow({"name": "count", "inputs": {"t": {"dataset": "traces"}}, "map": {}, "sql": sql}))
    assert [row[2:] for row in any_project.tuples()] == [(name, *found[:2]) for name, found in REAL_TRACES.items()]


def test_the_older_trace_format_is_parsed_by_a_python_task(project, shared_data):
    body = python("""
        import json
        def run(trace):
            records = [json.loads(line.partition(": ")[2]) for line in trace.read_text().splitlines() if line.strip()]
            speeds = [record["value"] for record in records if record["name"] == "vehicle_speed"]
            return {"records": len(records), "speeds": len(speeds), "top": max(speeds)}
    """)
    project.run(
        dataset("raw", ["name"], source={"uri": f"{shared_data}/openxc/mpg-{{name}}new.trace", "format": "file"}),
        workflow({"name": "parse", "inputs": {"trace": {"dataset": "raw"}}, "map": {}, "python": body}),
    )
    assert project.tuples() == [("driving", 5_565, 640, 49.489998)]


def test_a_trace_that_is_not_json_is_refused_by_file_and_line(project, shared_data):
    source = {"uri": f"{shared_data}/openxc/android-{{name}}.trace", "format": "jsonl"}
    errors = project.cli("run", project.manifest(dataset("raw", ["name"], source=source)), code=2)
    assert "android-tracetxt.trace" in errors
    assert "line 1" in errors
    assert project.json("describe") == []


def test_autoanalytics_equals_plain_python(project):
    folder = copy_example(project, "autoanalytics")
    generate(folder / "generated")
    project.cli("run", folder)
    lawful, top = defaultdict(list), defaultdict(float)
    for path in (folder / "generated").glob("*/*/*.json"):
        values = [json.loads(line)["value"] for line in path.read_text().splitlines()]
        for speed, latitude in zip(values[::5], values[3::5], strict=True):
            lawful[path.parts[-3]].append(speed <= (50 if latitude < 42.31 else 110 if latitude < 42.325 else 70))
            top[path.parts[-3]] = max(top[path.parts[-3]], speed)
    scores = {row["driver"]: (row["score"], row["top_speed"]) for row in project.rows("driver-scores")}
    assert scores == {d: (pytest.approx(sum(ok) / len(ok), abs=1e-4), top[d]) for d, ok in lawful.items()}


def test_nightly_join_backfills_and_repeats_without_doubling(project):
    runs = project.json("run", EXAMPLES / "nightly-join", "--each", "night=2026-03-02..2026-03-04")
    assert [run["parameters"]["night"] for run in runs] == ["2026-03-02", "2026-03-03", "2026-03-04"]
    project.cli("run", "nightly-join", "-p", "night=2026-03-03")
    assert [(day.day, customer, balance) for day, customer, balance in project.tuples("daily-balance")] == [
        (1, "c1", Decimal("49.50")),
        (1, "c2", Decimal("15.50")),
        (2, "c1", Decimal("-40.00")),
        (2, "c2", Decimal("74.50")),
        (2, "c3", Decimal("22.25")),
        (3, "c3", Decimal("2.75")),
    ]


def test_a_container_per_sample_then_a_merge(project, shell_image):
    manifest = copy_example(project, "samples") / "samples.yaml"
    manifest.write_text(manifest.read_text().replace("image: busybox", f"image: {shell_image}"))
    project.cli("run", manifest)
    assert project.tuples("gc-content") == [("leaf", 15, 10), ("root", 8, 2), ("stem", 14, 8)]
