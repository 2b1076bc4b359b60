"""What Shardflow costs before it does any work, against the imports that it cannot avoid."""

import sys
from statistics import median
from typing import Any

from benchmarks.compare.session import Session
from benchmarks.harness import PROGRAM, forget, timed, workflow

_REPEATS = 5
_LIBRARIES = (
    "click, yaml, pydantic.main, numpy, pyarrow.compute, pyarrow.parquet, duckdb, obstore, deltalake, rich.table"
)


def measure(session: Session, _: object) -> list[dict[str, Any]]:
    site = session.scratch_site("startup")
    manifest = site.manifest("one", [workflow({"name": "one", "sql": "SELECT 1 AS n", "keys": ["n"]})])
    pairs = (
        ("`shardflow --help`", ["--help"], "click", 3),
        ("A run of one SQL task, with its commit", ["--store", "store", "run", manifest], _LIBRARIES, 1.5),
    )
    figures = []
    for what, arguments, libraries, target in pairs:
        ours, floor = [], []
        for _ in range(_REPEATS):
            forget(site.folder, "results", "datasets")
            ours.append(timed(PROGRAM, *arguments, folder=site.folder).seconds)
            floor.append(timed(sys.executable, "-c", f"import {libraries}", folder=site.folder).seconds)
        figures.append(
            {"what": what, "seconds": median(ours), "libraries": libraries, "floor": median(floor), "target": target}
        )
        print(figures[-1], flush=True)
    return figures
