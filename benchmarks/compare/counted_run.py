"""One run as a cluster does it, with a driver, a Dask scheduler and worker processes on loopback, and its traffic.

As a script it takes MANIFEST STORE, and prints JSON.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.compare.minio_server import requests_served
from distributed import Security

from shardflow.api import protocol
from shardflow.execution.context import Run
from shardflow.execution.driver import Driver
from shardflow.execution.pods.scaling import PodPool
from shardflow.execution.pods.settings import Pod
from shardflow.execution.tracking import Tracker
from shardflow.workspace.laptop import Laptop

WORKERS = 2


def _act_as_a_pod(store: str, tls: Path) -> None:
    security = Security.temporary()
    for name, text in (
        ("ca.crt", security.tls_ca_file),
        ("tls.crt", security.tls_ca_file),
        ("tls.key", security.tls_client_key),
    ):
        (tls / name).write_text(text)
    os.environ |= {
        protocol.STORE_VARIABLE: store,
        protocol.TLS_VARIABLE: str(tls),
        protocol.POD_NAME_VARIABLE: "driver",
        protocol.POD_IP_VARIABLE: "127.0.0.1",
        protocol.DRIVER_VARIABLE: "127.0.0.1",
        protocol.SLOTS_VARIABLE: "1",
        protocol.MEMORY_VARIABLE: str(4 << 30),
    }


def _count_received(scheduler: Any) -> Counter[str]:
    received: Counter[str] = Counter()

    def counting(operation: str, handle: Callable[..., Any]) -> Callable[..., Any]:
        def count(*arguments: Any, **named: Any) -> Any:
            received[operation] += 1
            return handle(*arguments, **named)

        return count

    for operation, handle in scheduler.stream_handlers.items():
        if not asyncio.iscoroutinefunction(handle):
            scheduler.stream_handlers[operation] = counting(operation, handle)
    return received


async def _run(manifest: str, workers: list[subprocess.Popen]) -> dict[str, Any]:
    pod = Pod.from_environment()
    workspace = Laptop(pod.store.url)
    [request] = workspace.requests(workspace.load([manifest]), [{}], WORKERS, ())
    pool = PodPool(pod, lambda: None)
    pool.begin(request)
    scheduler = await pool.dask_scheduler()
    for number in range(WORKERS):
        variables = os.environ | {protocol.POD_NAME_VARIABLE: f"worker-{number}"}
        workers.append(
            subprocess.Popen([sys.executable, "-m", "shardflow.pods", "worker"], env=variables, stdout=sys.stderr)
        )
    async with asyncio.timeout(60):
        while pool.workers_connected < WORKERS:
            await asyncio.sleep(0.05)

    streams = [*scheduler.stream_comms.values(), *scheduler.client_comms.values()]
    received, before, cpu, started = (
        _count_received(scheduler),
        requests_served(),
        time.process_time(),
        time.monotonic(),
    )
    tracker = Tracker(request)
    report = await Driver(Run(pod.store, request, pool, tracker, {})).drive()
    if report.failure:
        raise SystemExit(report.failure.summary())
    return {
        "seconds": time.monotonic() - started,
        "driver_cpu_seconds": time.process_time() - cpu,
        "jobs": received["task-finished"],
        "messages": received.total() + sum(stream.message_count for stream in streams),
        "bytes_sent": sum(stream.byte_count for stream in streams),
        "requests": requests_served() - before,
    }


def main(manifest: str, store: str) -> None:
    _act_as_a_pod(store, Path.cwd())
    workers: list[subprocess.Popen] = []
    try:
        print(json.dumps(asyncio.new_event_loop().run_until_complete(_run(manifest, workers))), flush=True)
    finally:
        for worker in workers:
            worker.kill()
    os._exit(0)  # without waiting for the scheduler to miss its workers


if __name__ == "__main__":
    main(*sys.argv[1:])
