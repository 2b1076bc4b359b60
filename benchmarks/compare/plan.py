"""Which cells a full run measures. Every peer in every cell would take hours, so most have only the quickest one."""

from collections.abc import Iterable, Iterator
from itertools import product

from benchmarks.compare.results import PEERS, Cell
from benchmarks.compare.untuned import OPENXC, PUBLIC_TRACES, UNTUNED
from benchmarks.compare.workloads import STANDARD

WORKLOADS = {workload.name: workload for workload in (*STANDARD, *UNTUNED)}
SIZES = (100_000, 4_000_000, 40_000_000)
_QUICKEST_PEER = "daft"


def cells(
    workloads: Iterable[str], sizes: Iterable[int], stores: Iterable[str], modes: Iterable[str], engines: Iterable[str]
) -> list[Cell]:
    """Every combination that means something."""
    combinations = product(workloads, sizes, stores, modes, engines)
    return [cell for combination in combinations if _is_meaningful(cell := Cell(*combination))]


def standard(sizes: tuple[int, int, int]) -> Iterator[Cell]:
    small, medium, large = sizes
    names, stores = [workload.name for workload in STANDARD], ["folder", "minio"]
    yield from cells(names, sizes, stores, ["raw", "ingested"], ["cli", _QUICKEST_PEER])
    yield from cells(names, sizes, stores, ["ingested"], ["python"])
    yield from cells(names, [small, medium], ["folder"], ["raw"], ["python"])
    yield from cells(names, sizes, ["folder"], ["ingested"], PEERS)
    yield from cells(["figure4"], sizes, ["folder"], ["raw"], PEERS)
    yield from cells(names, [large], ["folder"], ["ingested"], ["limit"])


def untuned_rows(sizes: tuple[int, int, int]) -> int:
    return 2 * sizes[1]


def untuned(sizes: tuple[int, int, int]) -> Iterator[Cell]:
    if not (has_traces := PUBLIC_TRACES.is_dir()):
        print(f"leaving out the real traces: there is no {PUBLIC_TRACES}; SHARDFLOW_TEST_DATA names its parent")
    names = [workload.name for workload in UNTUNED if has_traces or OPENXC not in workload.inputs]
    rows = untuned_rows(sizes)
    yield from cells(names, [rows], ["folder"], ["raw"], ["cli", _QUICKEST_PEER])
    yield from cells(names, [rows], ["folder"], ["ingested"], ["cli", "python", *PEERS])


def on_a_cluster(sizes: tuple[int, int, int]) -> list[Cell]:
    names = [workload.name for workload in STANDARD]
    raw = cells(
        [*(name for name in names if WORKLOADS[name].is_ingest), "figure4"],
        sizes[:2],
        ["cluster"],
        ["raw"],
        ["kubectl"],
    )
    return raw + cells(names, sizes, ["cluster"], ["ingested"], ["kubectl"])


def in_our_order(chosen: Iterable[Cell]) -> list[Cell]:
    """Runs from raw files come first, because they leave the datasets that the others need."""
    return sorted(dict.fromkeys(chosen), key=lambda cell: (cell.rows, cell.store != "folder", cell.mode != "raw"))


def in_a_peers_order(chosen: Iterable[Cell]) -> list[Cell]:
    """Small runs warm it further. Then come the largest, which matter most if time runs out."""
    return sorted(dict.fromkeys(chosen), key=lambda cell: (cell.rows > SIZES[0], -cell.rows, cell.mode == "raw"))


def _is_meaningful(cell: Cell) -> bool:
    workload = WORKLOADS[cell.workload]
    if cell.engine == "limit":
        return workload.has_limit and (cell.store, cell.mode) == ("folder", "ingested")
    return (cell.engine == "kubectl") == (cell.store == "cluster") and (cell.mode == "raw" or not workload.is_ingest)
