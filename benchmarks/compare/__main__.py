"""Times Shardflow on the standard workloads."""

import argparse
import shutil
from itertools import product
from pathlib import Path

from benchmarks.compare.ours import time_limit, time_ours
from benchmarks.compare.results import Cell, Results
from benchmarks.compare.sites import Site
from benchmarks.compare.workloads import STANDARD

from shardflow.store.objects import Store

WORKLOADS = {workload.name: workload for workload in STANDARD}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, default=Path("build/compare"))
parser.add_argument("--rows", nargs="+", type=lambda text: int(float(text)), default=[4_000_000])
parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
parser.add_argument("--modes", nargs="+", choices=["raw", "ingested"], default=["ingested"])
parser.add_argument("--engines", nargs="+", choices=["cli", "python", "limit"], default=["cli"])
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--keep-ingested", action="store_true")
options = parser.parse_args()
results = Results(options.data / "results.json")
for rows in options.rows:
    folder = options.data.resolve() / str(rows)
    if not options.keep_ingested:
        shutil.rmtree(folder / "store", ignore_errors=True)
    site = Site(rows, folder, Store(folder / "store"))
    for name, mode, engine in product(options.workloads, options.modes, options.engines):
        workload, cell = WORKLOADS[name], Cell(name, rows, "folder", mode, engine)
        if engine == "limit":
            if workload.has_limit and mode == "ingested":
                results.record(cell, time_limit(workload, site, options.repeats))
        elif mode == "raw" or not workload.is_ingest:
            results.record(cell, time_ours(cell, workload, site, options.repeats))
