"""Figure 6 of the paper on the collectional model: makespan by the number of workers and the size of the data.

The paper has up to 25 machines. Beyond this machine's cores only tasks that wait can stand in for them, which shows
what the engine adds to an ideal schedule, and nothing about CPU, disk or network.
"""

import math
from collections.abc import Iterator
from typing import Any

from benchmarks.compare.inputs import Input, numbered, pick
from benchmarks.compare.plan import WORKLOADS
from benchmarks.compare.session import Session
from benchmarks.compare.sites import Site
from benchmarks.compare.workloads import Workload, task, then, workload

from shardflow.execution.machine import cores

WORKERS = (1, 2, 5, 10, 25)
DRIVERS = (5, 15, 25)
WAIT_SECONDS = 0.05
_TRACES_PER_DRIVER = 5
_ROWS_PER_TRACE = 1000


def measure(session: Session, sizes: tuple[int, ...]) -> dict[str, list[dict[str, Any]]]:
    computing = [
        {"rows": rows, "workers": workers, "seconds": _makespan(session.site(rows), WORKLOADS["figure4"], workers)[0]}
        for rows in sizes[1:]
        for workers in sorted({1, cores()})
    ]
    return {"computing": computing, "waiting": [point for drivers in DRIVERS for point in _waiting(session, drivers)]}


def _waiting(session: Session, drivers: int) -> Iterator[dict[str, Any]]:
    """A partition per trace, whose Map waits, and then a Reduce by driver."""
    traces = drivers * _TRACES_PER_DRIVER
    site = session.scratch_site(f"drivers-{drivers}", traces * _ROWS_PER_TRACE)
    trace = f"n // {_ROWS_PER_TRACE}"
    select = f"{trace} AS trace, {trace} // {_TRACES_PER_DRIVER} AS driver, {pick(120)} AS speed"
    source = Input("waits", ("trace",), lambda rows: numbered(select, rows), partition_size="32Ki")
    wait = f"sleep_ms({WAIT_SECONDS * 1000:.0f} + 0 * max(speed))"  # of an aggregate, so that it waits once per trace
    first = task(
        source, map={}, sql=f"SELECT trace, driver, max(speed) AS top FROM t GROUP BY ALL HAVING {wait} IS NULL"
    )
    second = then("driver", "SELECT driver, max(top) AS answer FROM t GROUP BY driver")
    for workers in WORKERS:
        seconds, partitions = _makespan(site, workload("waits", "", (source,), "driver", first, second), workers)
        ideal = math.ceil(traces / workers) * WAIT_SECONDS
        if seconds < ideal:
            raise SystemExit(f"{traces} waits on {workers} workers took only {seconds:.2f} s, so some did not wait")
        yield {"drivers": drivers, "workers": workers, "partitions": partitions, "seconds": seconds, "ideal": ideal}


def _makespan(site: Site, work: Workload, workers: int) -> tuple[float, int]:
    """And the number of partitions of the widest task."""
    [source] = work.inputs
    site.ingest(source)
    site.forget(work.outputs)
    manifest = site.manifest(f"{work.name}-ingested", [source.dataset(), *work.workflows()])
    report = site.command("run", manifest, "--workers", workers, "-o", "json").run
    print(f"{work.name}, {site.rows:,} rows, {workers} workers: {report['makespanSeconds']:.2f} s", flush=True)
    return report["makespanSeconds"], max(task["partitions"] for task in report["tasks"].values())
