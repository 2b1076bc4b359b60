"""How store requests, objects and scheduler messages grow with the number of partitions."""

import json
import sys
from typing import Any

from benchmarks.compare.inputs import Files, Input, numbered, pick
from benchmarks.compare.session import Session
from benchmarks.compare.workloads import ROOT, task, workload
from benchmarks.harness import timed

PARTITIONS = (10, 100, 1000)
PARTITION_KIB = 128
"""Small, to be quick, yet too large for a result to travel inside a message."""
_ROWS_PER_PARTITION = 800


def _rows(rows: int) -> Files:
    """A file and a key per partition, which spares the ingest a shuffle of its own."""
    noise = ", ".join(f"md5((n * 4 + {part})::TEXT)" for part in range(4))
    select = f"n // {_ROWS_PER_PARTITION} AS k, {pick(10**9)} AS scattered, concat({noise}) AS text"
    return numbered(select, rows, files=rows // _ROWS_PER_PARTITION)


_SOURCE = Input("noise", ("k",), _rows, partition_size=f"{PARTITION_KIB}Ki")
_TASKS = {
    "Map": task(_SOURCE, map={}, sql="SELECT k, upper(text) AS text FROM t"),
    "Shuffling Reduce": task(_SOURCE, reduce={"by": "scattered"}, sql="SELECT scattered, upper(text) AS text FROM t"),
}


def measure(session: Session, _: object) -> list[dict[str, Any]]:
    figures = []
    for wanted in PARTITIONS:
        site = session.scratch_site(f"partitions-{wanted}", wanted * _ROWS_PER_PARTITION, "minio")
        site.ingest(_SOURCE)
        partitions = json.loads(site.command("describe", _SOURCE.name, "-o", "json").output)["partitions"]
        for number, (kind, step) in enumerate(_TASKS.items()):
            work = workload(f"traffic-{number}", kind, (_SOURCE,), "", step)
            manifest = site.manifest(work.name, [_SOURCE.dataset(), *work.workflows()])
            script = [
                "env",
                f"PYTHONPATH={ROOT}",
                f"TMPDIR={site.folder}",
                sys.executable,
                "-m",
                "benchmarks.compare.counted_run",
            ]
            counts = json.loads(timed(*script, manifest, site.store.url, folder=site.folder).output)
            figures.append({"kind": kind, "partitions": partitions} | counts)
            print(figures[-1], flush=True)
    return figures
