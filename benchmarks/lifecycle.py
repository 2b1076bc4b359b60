"""The life-cycle service over HTTP, beside what bounds it: bare SQLite and an empty endpoint, in the same run.

python benchmarks/lifecycle.py [--items 1000000] [--batch 1000]
"""

import argparse
import http.client
import math
import os
import random
import secrets
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from shardflow.api.lifecycle import LifecycleSpec
from shardflow.lifecycle.access import ADMIN_TOKEN_VARIABLE
from shardflow.lifecycle.batch import INSERT_EVENT, SAVE_ITEM
from shardflow.lifecycle.client import Client
from shardflow.lifecycle.log import Log
from shardflow.lifecycle.messages import Event, Publication
from shardflow.lifecycle.subscriber import Subscriber

MODEL = {
    "places": ["Stored"],
    "transitions": [
        {"name": "store", "from": ["Created"], "to": ["Stored"]},
        {"name": "replicate", "from": ["Stored"], "to": ["Stored", "Stored"]},
    ],
}
SAMPLES = 1000


@contextmanager
def server(folder: Path, token: str) -> Iterator[int]:
    command = [sys.executable, "-m", "shardflow.lifecycle.server", "--data", str(folder), "--port", "0"]
    with subprocess.Popen(command, env=os.environ | {ADMIN_TOKEN_VARIABLE: token}, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield int(process.stdout.readline().split()[-1])
        finally:
            process.terminate()


class Race:
    """Publishes a batch, then has bare SQLite write exactly the rows that the service wrote, as durably."""

    def __init__(self, client: Client, served: sqlite3.Connection, bare: Log) -> None:
        self.client, self.served, self.bare = client, served, bare

    def run(self, title: str, batches: list[list[Publication]]) -> None:
        ours = theirs = 0.0
        for batch in batches:
            start = time.perf_counter()
            first = self.client.publish_batch(batch)[0]
            ours += time.perf_counter() - start
            events = self.served.execute("SELECT * FROM events WHERE sequence >= ?", [first]).fetchall()
            query = "SELECT items.* FROM events CROSS JOIN items USING (model, item) WHERE sequence >= ?"
            items = [(*row[:5], math.inf) for row in self.served.execute(query, [first])]
            start = time.perf_counter()
            with self.bare.writing() as db:
                db.executemany(INSERT_EVENT, events)
                db.executemany(SAVE_ITEM, items)
            theirs += time.perf_counter() - start
        count = sum(map(len, batches))
        print(f"{title:<44}{count / ours:>9,.0f}/s   bare SQLite {count / theirs:>9,.0f}/s   {theirs / ours:.0%}")


def batches_of(numbers: list[int], transitions: list[str], size: int) -> list[list[Publication]]:
    return [
        [Publication(model="files", item=f"file-{n:09}", transition=name) for n in numbers[start : start + size]]
        for name in transitions
        for start in range(0, len(numbers), size)
    ]


def report(title: str, seconds: list[float]) -> None:
    cuts = statistics.quantiles(seconds, n=100)
    print(f"{title:<44}median {cuts[49] * 1000:.2f} ms   99th percentile {cuts[98] * 1000:.2f} ms")


def timed(call: Callable[[int], object]) -> list[float]:
    seconds = []
    for number in range(SAMPLES):
        start = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - start)
    return seconds


def latencies(client: Client, port: int) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

        def empty(_: int) -> None:
            connection.request("GET", "/healthz")
            connection.getresponse().read()

        report("empty endpoint", timed(empty))
    report("one durable publish", timed(lambda number: client.create("files", f"single-{number}")))
    subscriber, handled = Subscriber(client, "benchmark"), threading.Semaphore(0)

    @subscriber.on("files", transition="store")
    def handle(event: Event, *_: object) -> None:
        arrivals.append(time.perf_counter())
        handled.release()

    arrivals: list[float] = []
    departures = []
    (thread := threading.Thread(target=subscriber.run)).start()
    for number in range(SAMPLES):
        time.sleep(0.003)
        departures.append(time.perf_counter())
        client.publish("files", f"single-{number}", "store")
        handled.acquire()
    subscriber.stop()
    thread.join()
    report("from publish to a Python handler", [end - start for start, end in zip(departures, arrivals, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--batch", type=int, default=1000)
    options, token = parser.parse_args(), secrets.token_hex(32)
    items, tenth, size = options.items, options.items // 10, options.batch
    with tempfile.TemporaryDirectory() as name, server(folder := Path(name), token) as port:
        client = Client(f"http://127.0.0.1:{port}", token, "benchmark")
        client.apply("files", LifecycleSpec.parse(MODEL, "model"))
        race = Race(client, sqlite3.connect(folder / "namespaces/benchmark/log.sqlite"), Log(folder / "bare"))
        race.run(f"first {tenth:,} items", batches_of(list(range(tenth)), ["create", "store"], size))
        race.run("creating the next", batches_of(list(range(tenth, items)), ["create"], size))
        race.run(
            f"{tenth:,} more, beyond {items:,}",
            batches_of(list(range(items, items + tenth)), ["create", "store"], size),
        )
        scattered = random.Random(1).sample(range(tenth, items), tenth // 2)
        race.run("items picked at random", batches_of(scattered, ["store", "replicate"], size))
        latencies(client, port)


if __name__ == "__main__":
    main()
