"""Datasets and Map/Reduce against DuckDB, and how their costs grow: python -m benchmarks.datasets [NAME…]"""

import json
import statistics
import time
from pathlib import Path

import duckdb
from benchmarks import harness
from benchmarks.harness import forget, medians, one_duckdb, resource, run, show, signals, workflow, write_files

import shardflow

KEYS = ["driver", "vehicle", "trace"]
TRACES = {"t": {"dataset": "traces"}}
TOP_SPEED = "SELECT driver, vehicle, trace, max(value) AS top FROM t WHERE name = 'vehicle_speed' GROUP BY ALL"
PER_VEHICLE = "SELECT vehicle, max(top) AS top, count(*) AS traces FROM speeds GROUP BY vehicle"
TWO_LEVELS = workflow(
    {"name": "top-speed", "inputs": TRACES, "map": {}, "sql": TOP_SPEED},
    {
        "name": "per-vehicle",
        "inputs": {"speeds": {"task": "top-speed"}},
        "reduce": {"by": "vehicle"},
        "sql": PER_VEHICLE,
    },
)


def traces(format: str, keys: list[str] = KEYS, **spec: object) -> dict:
    return resource("CollectionalDataset", "traces", keys=keys, source={"uri": f"in/*.{format}"}, **spec)


def sql(folder: Path) -> None:
    rows = 38_400_000
    write_files(folder / "in", signals, rows, 12, "parquet")
    run(folder, traces("parquet"))
    files = f"read_parquet('{folder}/store/datasets/traces/*.parquet')"
    query = f"COPY (WITH t AS (FROM {files}), speeds AS ({TOP_SPEED}) {PER_VEHICLE} ORDER BY 1) TO 'duckdb.parquet'"

    def measure() -> tuple[float, ...]:
        forget(folder, "results")
        ours, (theirs, query_seconds) = run(folder, TWO_LEVELS), one_duckdb(folder, query)
        expected = duckdb.sql(f"FROM '{folder}/duckdb.parquet'").fetchall()
        assert shardflow.read("out", store=folder / "store").rows() == expected
        return ours.run["makespanSeconds"], query_seconds, ours.seconds, theirs.seconds

    makespan, query_seconds, ours, theirs = medians(5, measure)
    what = f"SQL Map and Reduce, {rows / 1e6}M rows"
    show(
        f"{what}: makespan",
        f"{makespan:.2f} s, DuckDB's query {query_seconds:.2f} s: {makespan / query_seconds:.2f}x",
        "2x",
    )
    show(f"{what}: whole process", f"{ours:.2f} s, DuckDB {theirs:.2f} s: {ours / theirs:.2f}x", "2x")


def ingest(folder: Path) -> None:
    for format, rows in (("csv", 12_000_000), ("jsonl", 6_000_000), ("parquet", 12_000_000)):
        write_files(folder / "in", signals, rows, 12, format)

        def measure(format: str = format, rows: int = rows) -> tuple[float, ...]:
            forget(folder)
            ours = run(folder, traces(format))
            assert json.loads(harness.shardflow(folder, "describe", "traces", "-o", "json").output)["rows"] == rows
            theirs, _ = one_duckdb(
                folder, f"COPY (FROM 'in/*.{format}' ORDER BY {', '.join(KEYS)}) TO 'duckdb.parquet'"
            )
            return ours.seconds, theirs.seconds

        ours, theirs = medians(3, measure)
        show(
            f"Ingest, {rows // 10**6}M rows of {format}",
            f"{ours:.1f} s, DuckDB {theirs:.1f} s: {ours / theirs:.2f}x",
            "2x",
        )


def incremental(folder: Path) -> None:
    """One source file per driver, and drivers of about one partition each."""
    files, rows = 100, 32 * harness.ROWS_PER_TRACE
    write_files(folder / "in", signals, files * rows, files, "parquet")
    resources = traces("parquet", partitionSize="48Mi"), TWO_LEVELS
    full = run(folder, *resources)
    for first, changed, target in ((0, 1, "10%"), (1, 20, "25%")):
        for n in range(first, first + changed):
            edited = f"SELECT * REPLACE (value + 1 AS value) FROM ({signals(rows, rows * n)})"
            duckdb.execute(f"COPY ({edited}) TO '{folder}/in/{n}.parquet'")
        again = run(folder, *resources)
        shares = f"{again.task_seconds / full.task_seconds:.1%} of the task time"
        shares += f", {again.seconds / full.seconds:.0%} of the whole command"
        show(f"Run after changing {changed}% of the source", shares, target)


def memory(folder: Path) -> None:
    """One worker, and scattered keys, so that every row moves in both the ingest and the Reduce."""

    def scattered(rows: int, first: int) -> str:
        keys = "(hash(n) % 100003)::BIGINT AS a, (hash(-n) % 99991)::BIGINT AS b"
        return f"SELECT {keys}, repeat(md5(n::TEXT), 10) AS text FROM range({first}, {first + rows}) t(n)"

    reduce = {"name": "r", "inputs": TRACES, "reduce": {"by": "b"}, "sql": "SELECT b, first(text) FROM t GROUP BY b"}
    for rows in (1_300_000, 13_000_000):
        forget(folder)
        write_files(folder / "in", scattered, rows, 2, "parquet")
        ingested = run(folder, traces("parquet", ["a"]), workers=1, watch_memory=True)
        reduced = run(folder, workflow(reduce), workers=1, watch_memory=True)
        size = reduced.run["inputBytes"]
        for what, result in (("Ingest", ingested), ("Shuffling Reduce", reduced)):
            figure = f"peak {result.peak_memory >> 20} MiB, {result.seconds:.1f} s"
            show(f"{what} of {size >> 20:,} MiB on one worker", figure, "a quarter of the larger size")


def appends(folder: Path) -> None:
    seconds, most_files = [], 0
    for n in range(1000):
        rows = [{"k": k, "n": n} for k in range(100)]
        started = time.perf_counter()
        report = shardflow.write("log", rows, keys=["k"], store=folder / "store")
        seconds.append(time.perf_counter() - started)
        most_files = max(most_files, report.files)
    assert report.rows == 100_000
    early, late = statistics.mean(seconds[5:15]), statistics.mean(seconds[-10:])
    show(
        "1,000 small appends: the last ten against the ten around the tenth",
        f"{late * 1000:.0f} ms and {early * 1000:.0f} ms: {late / early:.2f}x",
        "2x",
    )
    show("1,000 small appends: most files at once", str(most_files), "bounded")


def cliffs(folder: Path) -> None:
    count = {"name": "m", "inputs": TRACES, "map": {}, "sql": "SELECT k, sum(n) FROM t GROUP BY k"}
    for keys in (1000, 100_000, 1_000_000):
        forget(folder)
        write_files(
            folder / "in",
            lambda rows, first, keys=keys: (
                f"SELECT 'key-' || hash(n % {keys}) AS k, n FROM range({first}, {first + rows}) t(n)"
            ),
            4_000_000,
            4,
            "csv",
        )
        show(
            f"Ingest and Map, 4M rows on {keys:,} keys",
            f"{run(folder, traces('csv', ['k']), workflow(count)).seconds:.1f} s",
            "no cliff",
        )
    for files in (1000, 10_000):
        forget(folder)
        for n in range(files):
            (folder / f"in/{n}.tsv").write_text("k\tn\n" + "".join(f"{n}\t{m}\n" for m in range(10)))
        first, again = (run(folder, traces("tsv", ["k"]), workflow(count)).seconds for _ in range(2))
        show(
            f"Ingest and Map, {files:,} tiny files",
            f"{first:.1f} s, and {again:.1f} s when none has changed",
            "no cliff",
        )


if __name__ == "__main__":
    harness.main([sql, ingest, incremental, memory, appends, cliffs])
