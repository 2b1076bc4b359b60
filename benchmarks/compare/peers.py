"""One process of a peer, kept across workloads: warmed up on each, timed, and interrupted when patience runs out."""

import json
import math
import os
import select
import signal
import subprocess
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from benchmarks.compare.answers import summarise
from benchmarks.compare.inputs import Input
from benchmarks.compare.isolation import has_route_out
from benchmarks.compare.ours import median_of
from benchmarks.compare.results import Cell, Timing
from benchmarks.compare.sites import Site
from benchmarks.compare.workloads import Workload

_QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DAFT_PROGRESS_BAR": "0",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "SCARF_NO_ANALYTICS": "true",
    "SPARK_LOCAL_IP": "127.0.0.1",
}
_SCRIPTS = Path(__file__).parent / "engines"
_START_SECONDS = 60
_IDLE_SHARE = 0.3


class Peer:
    def __init__(self, name: str, python: Path, little: Site) -> None:
        """`little` has the data to warm up on."""
        if has_route_out():
            raise SystemExit("peers run only where loopback is the only network")
        self.name, self._python, self._little = name, python, little
        self.start_seconds: float | None = None
        self._process: psutil.Popen | None = None
        self._log = little.folder / f"{name}.log"

    def time(self, cell: Cell, workload: Workload, site: Site, patience: float, repeats: int) -> Timing:
        """It is stopped after `patience` seconds."""
        if excuse := self._excuse(cell, workload):
            return Timing(excuse=excuse)
        if not self._process:
            self._start()
        formats = tuple(_format(source, cell.mode) for source in workload.inputs)
        kind = (workload.name if workload.spec else "copy", formats)
        # Ray compiles nothing, and its every run takes seconds.
        if kind not in self._warm and not (self.name == "ray" and self._warm):
            self._warm.add(kind)
            if self._run(cell.mode, workload, self._little, _START_SECONDS).is_stopped:
                return Timing(excuse="failed")
        timing = median_of(lambda: self._run(cell.mode, workload, site, patience), repeats, cell)
        if not (timing.is_stopped or timing.excuse):
            written = [uri for uri in site.objects(self._out) if uri.endswith(".parquet")]
            timing = replace(timing, answer=summarise(workload, site.local(written)))
        site.store.delete_under("peers")
        return timing

    def close(self) -> None:
        if self._process:
            for member in self._family():
                with suppress(psutil.Error):
                    member.kill()
            self._process.wait()
            self._replies.close()
            self._process = None

    def _excuse(self, cell: Cell, workload: Workload) -> str | None:
        is_text = cell.mode == "raw" and workload.inputs[0].format != "parquet"
        lacks_client = self.name == "spark" or (self.name == "dask" and is_text)  # hadoop-aws, and s3fs
        return "no S3 client" if cell.store != "folder" and lacks_client else None

    def _start(self) -> None:
        reading, writing = os.pipe()
        started = time.perf_counter()
        with self._log.open("w") as log:
            self._process = psutil.Popen(
                [self._python, _SCRIPTS / f"on_{self.name}.py", str(writing)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | _QUIET | {"PYSPARK_PYTHON": str(self._python), "PYTHONPATH": str(_SCRIPTS)},
                cwd=self._little.folder,
                pass_fds=[writing],
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
            )
        os.close(writing)
        self._replies, self._warm = os.fdopen(reading), set()
        if self._reply(_START_SECONDS) != {}:
            raise SystemExit(f"{self.name} did not start: see {self._log}")
        self.start_seconds = self.start_seconds or time.perf_counter() - started

    def _run(self, mode: str, workload: Workload, site: Site, patience: float) -> Timing:
        if not self._process:  # it was lost in an earlier run of this cell
            return Timing(excuse="failed")
        tables = [{"files": _files(source, mode, site), "format": _format(source, mode)} for source in workload.inputs]
        self._out = site.store.uri(f"peers/{uuid.uuid4().hex}")
        order = {"workload": workload.name, "is_copy": not workload.spec, "tables": tables, "out": self._out}
        os.sync()
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self._process.stdin.flush()
        reply = self._reply(patience)
        if reply is None:
            self._interrupt()
            return Timing(patience, is_stopped=True)
        if "error" in reply:
            print(reply["error"][-1500:], flush=True)
            self.close()
            return Timing(excuse="failed")
        return Timing(reply["seconds"])

    def _reply(self, seconds: float) -> dict[str, Any] | None:
        if not select.select([self._replies], [], [], None if math.isinf(seconds) else seconds)[0]:
            return None
        line = self._replies.readline()
        return json.loads(line) if line else {"error": f"{self.name} ended:\n{self._log.read_text()}"}

    def _interrupt(self) -> None:
        """Abandoned work must not slow the next timing, so a peer that does not calm down is started afresh."""
        self._process.send_signal(signal.SIGINT)
        grace = 0.5 + self.start_seconds  # beyond which starting again is quicker
        deadline = time.monotonic() + grace
        has_replied = self._reply(grace) is not None
        while has_replied and time.monotonic() < deadline:
            before = self._cpu_seconds()
            time.sleep(0.2)
            if 0 <= self._cpu_seconds() - before < 0.2 * _IDLE_SHARE and self._process.poll() is None:
                return
        print(f"{self.name} did not calm down, and will start again", flush=True)
        self.close()

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def _cpu_seconds(self) -> float:
        total = 0
        for member in self._family():
            with suppress(psutil.Error):
                total += sum(member.cpu_times()[:2])
        return total


def _format(source: Input, mode: str) -> str:
    """Only OpenXC records declare a column's type."""
    return "parquet" if mode == "ingested" else "openxc" if source.columns else source.format


def _files(source: Input, mode: str, site: Site) -> list[str]:
    if mode == "raw":
        return site.objects(site.raw(source))
    site.ingest(source)
    return site.files(source.name)
