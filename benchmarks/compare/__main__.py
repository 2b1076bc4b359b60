"""Times Shardflow beside Spark, Daft, Dask DataFrame and Ray Data, compares their answers, and writes the page.

    python -m venv build/peers && build/peers/bin/pip install -r benchmarks/peers.txt   # Spark also needs Java 17
    python -m benchmarks.compare            # every part but kubectl: at most 45 minutes
    python -m benchmarks.compare kubectl page   # adds a cluster's figures; takes the variables of tests/cluster
    python -m benchmarks.compare --workloads join words --rows 4e7 --engines cli daft   # just these cells

A full run starts with no results, and any other adds to those it finds. It needs `minio` on the PATH. To run peers
or MinIO, it moves into a network namespace that has no route out.
"""

import argparse
import math
import os
import time
from pathlib import Path

from benchmarks.compare import page, plan, scaling, startup, traffic
from benchmarks.compare.isolation import leave_the_network
from benchmarks.compare.results import INTERFACES, PEERS, Results
from benchmarks.compare.session import Session
from benchmarks.compare.workloads import ROOT, STANDARD

_PLANS = {"standard": plan.standard, "untuned": plan.untuned, "kubectl": plan.on_a_cluster}
_OTHERS = {"startup": startup.measure, "scaling": scaling.measure, "traffic": traffic.measure}
_FULL = ["standard", "untuned", *_OTHERS, "page"]
_FULL_MINUTES, _KUBECTL_MINUTES = 45, 10
_LAST_CELL_SECONDS = 20
_CHOICES = {
    "workloads": (list(plan.WORKLOADS), [workload.name for workload in STANDARD]),
    "rows": (None, [plan.SIZES[1]]),
    "stores": (["folder", "minio", "cluster"], ["folder"]),
    "modes": (["ingested", "raw"], ["ingested"]),
    "engines": ([*INTERFACES, "limit", *PEERS], ["cli"]),
}


def _count(text: str) -> int:
    return int(float(text))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("compare", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_FULL)} and kubectl")
    add("--data", type=Path, default=ROOT / "build/compare", help="keeps generated files and results.json")
    add("--peers-python", type=Path, default=ROOT / "build/peers/bin/python", help="of the peers' environment")
    add(
        "--patience",
        type=float,
        default=2,
        help="stops a peer at this many times our command's time; inf stops nothing",
    )
    add("--minutes", type=float, help="leaves out the cells that this has no room for; default: 45 in a full run")
    add("--repeats", type=int, default=3, help="of runs that are short")
    add("--keep-ingested", action="store_true", help="uses the datasets that the last invocation ingested")
    add("--sizes", nargs=3, type=_count, default=plan.SIZES, metavar="ROWS", help="the three sizes of the parts")
    add("--docs", type=Path, default=ROOT / "docs", help="where the page and its charts are")
    chosen = parser.add_argument_group("cells of your choice, in every combination")
    for name, (choices, default) in _CHOICES.items():
        listed = f"of {', '.join(choices)}; " if choices else ""
        usual = "all but the untuned" if name == "workloads" else default[0]
        kind = {"choices": choices} if choices else {"type": _count}
        chosen.add_argument(f"--{name}", nargs="+", metavar="X", help=f"{listed}default: {usual}", **kind)
    return parser


def _describe_run(seconds: float) -> str:
    pins = [
        line
        for line in (ROOT / "benchmarks/peers.txt").read_text().split()
        if line.startswith(("daft", "dask", "pyspark", "ray"))
    ]
    return f"This run took {seconds / 60:.0f} minutes on {os.cpu_count()} cores, with `{'`, `'.join(pins)}`."


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if unknown := set(options.parts) - {*_FULL, "kubectl"}:
        parser.error(f"unknown part {', '.join(unknown)}")
    has_choice = any(getattr(options, name) for name in _CHOICES)
    is_full = not (options.parts or has_choice)
    parts, sizes = _FULL if is_full else options.parts, tuple(options.sizes)
    cells = [cell for part in parts if part in _PLANS for cell in _PLANS[part](sizes)]
    if has_choice:
        cells += plan.cells(*(getattr(options, name) or default for name, (_, default) in _CHOICES.items()))
    has_peers = any(cell.engine in PEERS for cell in cells)
    if has_peers and not options.peers_python.exists():
        parser.error(f"there is no {options.peers_python}: install the peers as --help says, or give --peers-python")
    if has_peers or "traffic" in parts or any(cell.store == "minio" for cell in cells):
        if any(cell.store == "cluster" for cell in cells):
            parser.error("a cluster needs the network, which peers and MinIO may not have: measure it on its own")
        leave_the_network()

    started, data = time.monotonic(), options.data.resolve()
    minutes = options.minutes or (_FULL_MINUTES if is_full else _KUBECTL_MINUTES if "kubectl" in parts else math.inf)
    deadline = started + minutes * 60 - _LAST_CELL_SECONDS
    data.mkdir(parents=True, exist_ok=True)
    results = (Results if is_full else Results.load)(data / "results.json")
    with Session(data, results, options.repeats, options.patience, options.keep_ingested) as session:
        session.measure_ours(cells, deadline)
        for part in (part for part in parts if part in _OTHERS):
            with session.going_on(part):
                results.note(part, _OTHERS[part](session, sizes))
        session.measure_peers(cells, options.peers_python.absolute(), deadline)
    if is_full:
        results.note("run", _describe_run(time.monotonic() - started))
    if problems := [*session.failures, *results.disagreements()]:
        raise SystemExit("\n".join([*problems, f"the page was not written; the results are in {results.path}"]))
    if "page" in parts:
        page.write(results, sizes, options.docs)
    print(f"{time.monotonic() - started:.0f} s; the results are in {results.path}")


if __name__ == "__main__":
    main()
