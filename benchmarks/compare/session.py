"""One invocation's servers, sites and peers, each started when first needed, and the loop over cells."""

import os
import shutil
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.compare import minio_server
from benchmarks.compare.ours import time_limit, time_ours
from benchmarks.compare.peers import Peer
from benchmarks.compare.plan import WORKLOADS, in_a_peers_order, in_our_order
from benchmarks.compare.results import PEERS, Cell, Results, Timing
from benchmarks.compare.sites import Site
from benchmarks.harness import resource

from shardflow.store.objects import Store

_LEAST_PATIENCE_SECONDS = 2
_ASSUMED_SECONDS = 30  # for a cell that our command has not run
_NO_TIME = "no time"
_WARM_UP_ROWS = 20_000


class Session(ExitStack):
    def __init__(self, data: Path, results: Results, repeats: int, patience: float, keeps_ingested: bool) -> None:
        super().__init__()
        self.data, self.results, self.repeats, self._keeps_ingested = data, results, repeats, keeps_ingested
        self.patience, self._is_warm = patience, False
        self.failures: list[str] = []
        self._sites: dict[tuple[int, str], Site] = {}

    def site(self, rows: int, store: str = "folder") -> Site:
        if (rows, store) not in self._sites:
            self._sites[rows, store] = self._new_site(rows, store)
        return self._sites[rows, store]

    def scratch_site(self, name: str, rows: int = 0, store: str = "folder") -> Site:
        """One of which nothing is kept."""
        folder = Path(self.enter_context(TemporaryDirectory(dir=self.data)))
        home = Site(rows, folder, Store(folder / "store"))
        return home if store == "folder" else Site(rows, folder, Store(f"{self.bucket}/{name}"), home)

    @contextmanager
    def going_on(self, what: str) -> Iterator[None]:
        """A failure ends the command only after everything else has been measured."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self.failures.append(f"{what} failed: {error}")
            traceback.print_exc()

    def measure_ours(self, cells: Iterable[Cell], deadline: float) -> None:
        for cell in in_our_order(cell for cell in cells if cell.engine not in PEERS):
            if time.monotonic() > deadline:
                print(cell, _NO_TIME, flush=True)
                continue
            with self.going_on(str(cell)):
                self._measure_ours(cell)

    def measure_peers(self, cells: Sequence[Cell], python: Path, deadline: float) -> None:
        """One lives at a time, so that none runs beside another's timing.

        The first, which is usually the fastest, takes the time it needs. The others share what is left.
        """
        names = [name for name in PEERS if any(cell.engine == name for cell in cells)]
        for number, name in enumerate(names):
            now = time.monotonic()
            until = now + (deadline - now) / (len(names) - number if number else 1)
            with self.going_on(name), closing(Peer(name, python, self.site(_WARM_UP_ROWS))) as peer:
                for cell in in_a_peers_order(cell for cell in cells if cell.engine == name):
                    timing = Timing(excuse=_NO_TIME)
                    if time.monotonic() < until:
                        site, seconds = self.site(cell.rows, cell.store), self._seconds_allowed(cell)
                        timing = peer.time(cell, WORKLOADS[cell.workload], site, seconds, self.repeats)
                    self.results.record(cell, timing)
                if peer.start_seconds:
                    self.results.note(f"start of {name}", peer.start_seconds)

    def _measure_ours(self, cell: Cell) -> None:
        workload, site = WORKLOADS[cell.workload], self.site(cell.rows, cell.store)
        if cell.engine == "limit":
            timing = time_limit(workload, site, self.repeats)
        else:
            if cell.engine == "python" and not self._is_warm:
                little = Cell("figure4", _WARM_UP_ROWS, engine="python")
                time_ours(little, WORKLOADS[little.workload], self.site(little.rows), 1)
                self._is_warm = True
            timing = time_ours(cell, workload, site, 1 if site.namespace else self.repeats)
        self.results.record(cell, timing)

    def _seconds_allowed(self, cell: Cell) -> float:
        ours = self.results.cells.get(cell.on("cli"))
        return max(self.patience * (ours.seconds if ours else _ASSUMED_SECONDS), _LEAST_PATIENCE_SECONDS)

    @cached_property
    def bucket(self) -> str:
        self.enter_context(minio_server.serving(self.data))
        return f"s3://{minio_server.BUCKET}"

    def _new_site(self, rows: int, store: str) -> Site:
        folder = self.data / str(rows)
        if store == "minio":
            return Site(rows, folder, Store(f"{self.bucket}/{rows}"), self.site(rows))
        if store == "cluster":
            return self._namespace(self.site(rows))
        if not self._keeps_ingested:
            shutil.rmtree(folder / "store", ignore_errors=True)
        return Site(rows, folder, Store(folder / "store"))

    def _namespace(self, home: Site) -> Site:
        from tests.cluster.harness import SYSTEM, Cluster, Namespace

        cluster = Cluster(os.environ["SHARDFLOW_TEST_IMAGE"], os.environ["SHARDFLOW_TEST_MINIO_IMAGE"])
        Namespace.create(SYSTEM)
        cluster.install()
        team = cluster.tenant("compare")
        self.callback(team.kubectl, "delete", "namespace", team.name, "--wait=false")
        team.apply(
            resource("CollectionalDataset", "first", keys=["key"])
        )  # a namespace's first resource makes its bucket
        return Site(home.rows, home.folder, self.enter_context(team.store()), home, team)
