"""What the benchmarks of the engine share: data, manifests, timed commands and a way to print results."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import psutil
import yaml

PROGRAM = str(Path(sys.executable).with_name("shardflow"))
ROWS_PER_TRACE = 20_000


@dataclass
class Timed:
    seconds: float
    output: str
    peak_memory: int

    @property
    def run(self) -> dict[str, Any]:
        return json.loads(self.output)[-1]

    @property
    def task_seconds(self) -> float:
        return sum(task["taskSeconds"] for task in self.run["tasks"].values())


@contextmanager
def workplace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="shardflow-benchmark-") as folder:
        yield Path(folder)


def timed(*command: object, folder: Path, watch_memory: bool = False, stdout: Any = subprocess.PIPE) -> Timed:
    """From the start of the process to its end. Memory is that of the process and its children together."""
    started, peak = time.perf_counter(), [0]
    process = psutil.Popen([*map(str, command)], cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True)

    def watch() -> None:
        family = [process]
        for sample in count():
            if not watch_memory or process.returncode is not None:
                return
            with suppress(psutil.Error):
                if sample % 5 == 0:  # finding children reads every process on the machine
                    family = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family))
            time.sleep(0.04)

    threading.Thread(target=watch, daemon=True).start()
    try:
        output, errors = process.communicate()
    except KeyboardInterrupt:
        with suppress(psutil.Error):
            process.kill()
        raise
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{errors}")
    return Timed(time.perf_counter() - started, output, peak[0])


def shardflow(folder: Path, *arguments: object, watch_memory: bool = False) -> Timed:
    return timed(PROGRAM, "--store", folder / "store", *arguments, folder=folder, watch_memory=watch_memory)


def run(folder: Path, *resources: dict[str, Any], workers: int | None = None, watch_memory: bool = False) -> Timed:
    (folder / "manifest.yaml").write_text(yaml.dump_all(resources, Dumper=yaml.CSafeDumper, sort_keys=False))
    forced = ["--workers", workers] if workers else []
    return shardflow(folder, "run", "manifest.yaml", "-o", "json", *forced, watch_memory=watch_memory)


def one_duckdb(folder: Path, sql: str) -> tuple[Timed, float]:
    """A DuckDB process on all cores, and the time of its query alone."""
    program = (
        "import duckdb, sys, time; t = time.perf_counter(); duckdb.execute(sys.argv[1]); print(time.perf_counter() - t)"
    )
    result = timed(sys.executable, "-c", program, f"SET enable_progress_bar = false; {sql}", folder=folder)
    return result, float(result.output)


def resource(kind: str, name: str, **spec: Any) -> dict[str, Any]:
    return {"apiVersion": "shardflow.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def workflow(*tasks: dict[str, Any], **spec: Any) -> dict[str, Any]:
    spec.setdefault("outputs", {"out": {"task": tasks[-1]["name"], "dataset": "out"}})
    return resource("Workflow", "benchmark", tasks=list(tasks), **spec)


def signals(rows: int, first: int = 0) -> str:
    """A query for vehicle signals, trace after trace: 32 traces per driver, and vehicles that drivers share."""
    return f"""
        SELECT 'driver-' || trace // 32 AS driver, 'v' || trace % 50 AS vehicle, trace,
               ['vehicle_speed', 'engine_speed', 'odometer', 'fuel_level'][1 + n % 4] AS name,
               (hash(n) % 12000) / 100 AS value
        FROM (SELECT n, n // {ROWS_PER_TRACE} AS trace FROM range({first}, {first + rows}) AS t(n))
    """


def write_files(folder: Path, query: Callable[[int, int], str], rows: int, files: int, format: str) -> None:
    folder.mkdir(exist_ok=True)
    for n in range(files):
        duckdb.execute(f"COPY ({query(rows // files, rows // files * n)}) TO '{folder}/{n}.{format}'")


def forget(folder: Path, *parts: str) -> None:
    """Removes parts of the store, or all of it, so that nothing is reused."""
    for part in parts or [""]:
        shutil.rmtree(folder / "store" / part, ignore_errors=True)
    os.sync()


def medians(repeats: int, measure: Callable[[], tuple[float, ...]]) -> list[float]:
    return [statistics.median(column) for column in zip(*(measure() for _ in range(repeats)), strict=True)]


def show(what: str, figure: str, target: str = "") -> None:
    print(f"| {what} | {figure} | {target} |", flush=True)


def main(benchmarks: list[Callable[[Path], None]]) -> None:
    """Runs the benchmarks named on the command line, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        raise SystemExit(f"unknown benchmark {', '.join(unknown)}: choose from {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        with workplace() as folder:
            by_name[name](folder)
