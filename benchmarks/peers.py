"""Shardflow beside Spark, Daft, Dask DataFrame and Ray Data, on the same Parquet files, with the answers compared.

    python -m venv PEERS && PEERS/bin/pip install -r benchmarks/peers.txt    # Spark also needs Java 17
    unshare --net sh -c 'ip link set lo up && python -m benchmarks.peers --python PEERS/bin/python'

Shardflow's time is that of the whole command. A peer's leaves out its start-up, and follows a warm-up.
"""

import argparse
import math
import os
import select
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import duckdb
import psutil
from benchmarks import harness
from benchmarks.harness import forget, resource, run, signals, workflow, write_files

PEERS = ("spark", "daft", "dask", "ray")
KEYS = {"signals": ["driver", "vehicle", "trace"], "sessions": ["session"], "texts": ["page"]}
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0", "SPARK_LOCAL_IP": "127.0.0.1"}
START_SECONDS = 120
WORDS_PER_PAGE = 20
ABOVE_MEAN = {
    "source": """
def run(t):
    values = t["value"].to_numpy()
    return {"answer": float((values > values.mean()).sum())}
"""
}


def task(dataset: str, **fields: object) -> dict:
    columns = {"columns": ["value"]} if "python" in fields else {}
    return {"name": "task", "inputs": {"t": {"dataset": dataset, **columns}}, **fields}


def aggregate(by: str, function: str) -> list[dict]:
    return [task("signals", reduce={"by": by}, sql=f"SELECT {by}, {function}(value) AS answer FROM t GROUP BY ALL")]


TOP_SPEED = "SELECT driver, vehicle, trace, max(value) AS answer FROM t WHERE name = 'vehicle_speed' GROUP BY ALL"
WORKLOADS = {
    "map": [task("signals", map={}, sql=TOP_SPEED)],
    "reduce": aggregate("driver", "avg"),
    "shuffle": aggregate("vehicle", "max"),
    "shuffle-floats": aggregate("vehicle", "avg"),
    "large-groups": [task("signals", map={}, python=ABOVE_MEAN)],
    "tiny-groups": [task("sessions", map={}, python=ABOVE_MEAN)],
    "words": [
        task("texts", name="split", map={}, sql="SELECT page, unnest(string_split(text, ' ')) AS word FROM t"),
        {
            "name": "count",
            "inputs": {"t": {"task": "split"}},
            "reduce": {"by": "word"},
            "sql": "SELECT word, count(*) AS answer FROM t GROUP BY word",
        },
    ],
}


def sessions(rows: int, first: int) -> str:
    return f"SELECT n // 40 AS session, (hash(n) % 12001)::DOUBLE AS value FROM range({first}, {first + rows}) t(n)"


def texts(rows: int, first: int) -> str:
    words = f"['w' || (hash(n, m) % 223) * (hash(m, -n) % 227) FOR m IN range({WORDS_PER_PAGE})]"
    return f"SELECT n // 1000 AS page, array_to_string({words}, ' ') AS text FROM range({first}, {first + rows}) t(n)"


def prepare(folder: Path, rows: int) -> None:
    """Ingests the data, and gives the peers the ingested files under names that hide no Delta log."""
    for name, query, count in (
        ("signals", signals, rows),
        ("sessions", sessions, rows),
        ("texts", texts, rows // WORDS_PER_PAGE),
    ):
        write_files(folder / name, query, count, 4, "parquet")
        run(folder, resource("CollectionalDataset", name, keys=KEYS[name], source={"uri": f"{name}/*.parquet"}))
        shutil.rmtree(folder / name)
        (folder / "data" / name).mkdir(parents=True)
        for file in (folder / "store/datasets" / name).glob("*.parquet"):
            os.link(file, folder / "data" / name / file.name)
        (folder / "little" / name).mkdir(parents=True)
        duckdb.execute(f"COPY ({query(2000, 0)}) TO '{folder}/little/{name}/0.parquet'")
    for name in KEYS:  # the ingest is done, and a source would be listed again
        run(folder, resource("CollectionalDataset", name, keys=KEYS[name]))


def answer(folder: Path) -> tuple[int, float]:
    return duckdb.execute(f"SELECT count(*), sum(answer)::DOUBLE FROM '{folder}/*.parquet'").fetchall()[0]


def time_peer(python: str, peer: str, workload: str, folder: Path, limit: float) -> float | None:
    """None if it is stopped at `limit`."""
    script, out = Path(__file__).parent / f"engines/on_{peer}.py", folder / f"out/{peer}-{workload}"
    command = [python, script, workload, folder / "little", folder / "data", out]
    with (folder / "peer.log").open("w") as log:
        environment = os.environ | QUIET | {"PYSPARK_PYTHON": python}
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment, bufsize=0)
    try:
        for seconds, is_timed in ((START_SECONDS, False), (limit, True)):
            line = b""
            while not line.strip().replace(b".", b"").isdigit() if is_timed else line != b"ready\n":
                if not select.select([process.stdout], [], [], seconds)[0] and is_timed:
                    return None
                if not (line := process.stdout.readline()):
                    raise SystemExit(f"{peer} failed on {workload}:\n{(folder / 'peer.log').read_text()[-2000:]}")
        return float(line)
    finally:
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.Error):
                each.kill()
        process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", help="of the peers' environment; without it only Shardflow runs")
    parser.add_argument("--rows", type=int, default=40_000_000)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--patience", type=float, default=4, help="stops a peer at this many times Shardflow's time")
    options = parser.parse_args()
    peers = options.peers if options.python else ()
    print(f"| Workload | Shardflow | {''.join(f'{peer.title()} | ' for peer in peers)}Fastest peer over Shardflow |")
    print("|---" * (len(peers) + 3) + "|")
    with harness.workplace() as folder:
        prepare(folder, options.rows)
        for name in options.workloads:
            forget(folder, "results", "datasets/out")
            ours = run(folder, workflow(*WORKLOADS[name])).seconds
            expected, limit = answer(folder / "store/datasets/out"), options.patience * ours
            times = {peer: time_peer(options.python, peer, name, folder, limit) for peer in peers}
            for peer in (peer for peer in peers if times[peer]):
                found = answer(folder / f"out/{peer}-{name}")
                assert found[0] == expected[0] and math.isclose(found[1], expected[1]), (peer, name, found, expected)
            best = min(filter(None, times.values()), default=None)
            cells = "".join(
                f"{seconds:.1f} s | " if seconds else f"over {limit:.0f} s | " for seconds in times.values()
            )
            ratio = f"{best / ours:.1f}x" if best else f"over {options.patience:g}x" if peers else ""
            print(f"| {name} | {ours:.1f} s | {cells}{ratio} |", flush=True)


if __name__ == "__main__":
    main()
