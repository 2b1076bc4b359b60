"""Timing Shardflow on one workload, through one of its interfaces, and the limit that it is held to."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from benchmarks.compare.answers import summarise
from benchmarks.compare.plan import SIZES
from benchmarks.compare.results import Cell, Timing
from benchmarks.compare.sites import Site
from benchmarks.compare.workloads import ROOT, Workload
from benchmarks.harness import timed

import shardflow

_REPEAT_SECONDS, _REPEAT_SECONDS_FOR_TARGETS = 3, 18


def median_of(measure: Callable[[], Timing], repeats: int, cell: Cell | None = None) -> Timing:
    """The middle one of `repeats` runs. A run that would take too long to repeat stands alone."""
    has_target = cell and (cell.rows, cell.store, cell.mode) == (SIZES[2], "folder", "ingested")
    allowed = _REPEAT_SECONDS_FOR_TARGETS if has_target else _REPEAT_SECONDS
    timings = [measure()]
    if timings[0].seconds * repeats <= allowed and not (timings[0].is_stopped or timings[0].excuse):
        timings += [measure() for _ in range(repeats - 1)]
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]


def time_ours(cell: Cell, workload: Workload, site: Site, repeats: int) -> Timing:
    is_raw = cell.mode == "raw"
    for source in () if is_raw else workload.inputs:
        site.ingest(source)
    datasets = [source.dataset(site.raw(source) if is_raw else None) for source in workload.inputs]
    manifest = site.manifest(f"{workload.name}-{cell.mode}", [*datasets, *workload.workflows()])
    export = site.folder / "export.parquet" if workload.name == "get" else None
    dataset = workload.outputs[0] if workload.spec else workload.inputs[0].name
    if export and not is_raw:
        manifest = None

    def measure() -> Timing:
        site.forget([*workload.outputs, *(source.name for source in workload.inputs if is_raw)])
        return (_from_python if cell.engine == "python" else _from_a_shell)(site, manifest, dataset, export)

    timing = median_of(measure, repeats, cell)
    return replace(timing, answer=summarise(workload, [export] if export else site.local(site.files(dataset))))


def _from_a_shell(site: Site, manifest: Path | None, dataset: str, export: Path | None) -> Timing:
    done = [site.command("run", manifest, "-o", "json")] if manifest else []
    reports = json.loads(done[0].output) if done else []
    _check_fresh([task["reused"] for report in reports for task in report["tasks"].values()])
    if export:
        with export.open("wb") as file:
            done.append(site.command("get", dataset, "-o", "parquet", stdout=file))
    makespan = reports[0]["makespanSeconds"] if reports else None
    return Timing(sum(each.seconds for each in done), makespan, max(each.peak_memory for each in done) or None)


def _from_python(site: Site, manifest: Path | None, dataset: str, export: Path | None) -> Timing:
    started = time.perf_counter()
    reports = shardflow.run(manifest, store=site.store.url) if manifest else []
    if export:
        shardflow.read(dataset, store=site.store.url).write_parquet(export)
    seconds = time.perf_counter() - started
    _check_fresh([task.reused for report in reports for task in report.tasks.values()])
    return Timing(seconds)


def _check_fresh(reused: list[int]) -> None:
    if any(reused):
        raise SystemExit("a timed run reused earlier work, so its time says nothing")


def time_limit(workload: Workload, site: Site, repeats: int) -> Timing:
    [source], [task], out = workload.inputs, workload.spec["tasks"], site.folder / "limit.parquet"
    site.ingest(source)
    body = task.get("sql") or task["python"]["source"]
    argv = [sys.executable, "-m", "benchmarks.compare.limit", body, workload.by[-1], out, *site.files(source.name)]

    def measure() -> Timing:
        done = timed(*argv, folder=ROOT)
        return Timing(done.seconds, float(done.output))

    return replace(median_of(measure, repeats), answer=summarise(workload, [out]))
