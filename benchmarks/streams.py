"""Streams on the paper's workload, beside static placement, Dask's scheduling, Ray tasks and the ideal.

    PEERS=/path/to/python python -m benchmarks.streams [even uneven even_peers uneven_peers tiny tiny_peers simulated]

PEERS is the Python of an environment with benchmarks/peers.txt and NumPy. Every system gets warm workers, then a burst.
`uneven` also draws docs/stream-queues.svg.
"""

import json
import os
import runpy
import shutil
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

import yaml
from benchmarks.harness import main, show, timed, workflow
from tests.streams.simulation import Machine, Network, Simulation

from shardflow.api.runs import RunReport
from shardflow.startup import without_pandas
from shardflow.workspace.laptop import Laptop

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples/synthetic-stream"
WORKERS, OBJECTS, UNIT = 4, 200, 0.03
TINY_OBJECTS, TINY_FOR_PEERS, TINY_WORKERS = 50_000, 3000, 2
TINY_STEPS = (
    ("read", {"stream": "object"}, "def run(x): return int(x.read_text())"),
    ("double", {"task": "read"}, "def run(x): return 2 * x"),
    ("describe", {"task": "double"}, "def run(x): return {'value': x + 1}"),
)

units = runpy.run_path(str(EXAMPLE / "code/synthetic.py"))["units"]
write_shot = runpy.run_path(str(EXAMPLE / "generate.py"))["write_shot"]


@dataclass
class Measured:
    report: RunReport
    since_appearing: float
    """From when the files appeared in the watched folder until the report showed their commit."""
    queues: list[tuple[float, dict[str, int]]]

    @property
    def seconds(self) -> float:
        """From the burst's arrival to its commit."""
        return self.report.stream.bursts[-1].seconds


def one_burst(folder: Path, resource: dict, workers: int, parameters: dict) -> Measured:
    """Shot 0 warms the workers up, and shot 1 is measured."""
    for name in ("store", "watched", "staged"):
        shutil.rmtree(folder / name, ignore_errors=True)
    shutil.copytree(folder / "prepared", folder / "staged")
    os.sync()
    (folder / "watched").mkdir()
    stream = resource["spec"]["stream"]
    stream["source"] = {"uri": "watched/{shot}/{chunk}.npy", "watch": True, "settle": "0s"}
    stream["burst"] = {"by": ["shot"], "closeAfter": "0s"}
    (folder / "manifest.yaml").write_text(yaml.safe_dump(resource))
    samples: list[tuple[float, RunReport]] = []

    def watch(report: RunReport) -> None:
        samples.append((time.perf_counter(), report))

    with Laptop(folder / "store") as laptop:
        manifests = laptop.load([folder / "manifest.yaml"])
        requests = laptop.requests(manifests, [parameters], workers, ())
        running = threading.Thread(target=lambda: list(laptop.run(manifests, requests, watch)))
        running.start()
        for shot in (0, 1):
            started = time.perf_counter()
            (folder / f"staged/{shot}").rename(folder / f"watched/{shot}")
            while not (samples and (stream := samples[-1][1].stream) and stream.bursts_committed > shot):
                assert running.is_alive()
                time.sleep(0.02)
        ended, report = samples[-1]
        laptop.cancel(report.name, None)
        running.join()
    [dataset] = report.datasets.values()
    assert dataset.rows == report.stream.objects == len(list(folder.glob("watched/*/*")))
    queues = [(moment - started, each.stream.queues) for moment, each in samples if started < moment <= ended]
    return Measured(report, ended - started, queues)


def peer(folder: Path, system: str, workload: str, workers: int, fused: bool, parameters: dict) -> float:
    python = os.environ["PEERS"] if system == "ray" else sys.executable
    settings = {"system": system, "workload": workload, "workers": workers, "fused": fused, "parameters": parameters}
    variables = ["RAY_USAGE_STATS_ENABLED=0", f"PYTHONPATH={EXAMPLE / 'code'}"]
    command = [
        python,
        Path(__file__).resolve().with_name("streams_peers.py"),
        json.dumps(settings | {"folder": str(folder)}),
    ]
    return float(timed("unshare", "-rn", "env", *variables, *command, folder=folder).output.split()[-1])


def prepare_paper(folder: Path, slowdown: float) -> tuple[dict, float]:
    """The parameters, and the ideal: all waiting time over the workers' combined speed, with no work and no tail."""
    write_shot(folder / "prepared", 0, 2 * WORKERS, 16)
    write_shot(folder / "prepared", 1, OBJECTS, 16)
    ideal = sum(units(1, chunk) for chunk in range(OBJECTS)) * UNIT / (WORKERS / 2 * (1 + 1 / slowdown))
    return {"unit": UNIT, "slowdown": slowdown}, ideal


def paper(folder: Path, kind: str, slowdown: float) -> dict[bool, Measured]:
    parameters, ideal = prepare_paper(folder, slowdown)
    resource, runs = yaml.safe_load((EXAMPLE / "synthetic.yaml").read_text()), {}
    resource["spec"]["code"] = str(EXAMPLE / "code")
    for migration in (True, False):
        resource["spec"]["stream"]["migration"] = migration
        runs[migration] = one_burst(folder, resource, WORKERS, parameters)
    moving, static = runs[True], runs[False]
    show(f"{kind} workers: the ideal", f"{ideal:.2f} s")
    show(f"{kind} workers: Shardflow", f"{moving.seconds:.2f} s, {moving.seconds / ideal:.3f}x", "at most 1.03x")
    show(f"{kind} workers: migration: false", f"{static.seconds:.2f} s, {static.seconds / ideal:.3f}x")
    saved = 1 - moving.seconds / static.seconds
    show(f"{kind} workers: time saved by migration", f"{saved:.1%}", "at least 27.7%" if slowdown > 1 else "")
    show(
        f"{kind} workers: objects moved, extra traffic",
        f"{moving.report.migrations}, {moving.report.stream.extra_traffic:.1%}",
    )
    return runs


def paper_on_peers(folder: Path, kind: str, slowdown: float) -> None:
    parameters, ideal = prepare_paper(folder, slowdown)
    for system in ("dask", "ray"):
        seconds = peer(folder, system, "paper", WORKERS, True, parameters)
        show(f"{kind} workers: {system}, a task per object", f"{seconds:.2f} s, {seconds / ideal:.3f}x")


def even(folder: Path) -> None:
    paper(folder, "even", 1.0)


def uneven(folder: Path) -> None:
    runs = paper(folder, "uneven", 2.0)
    panels = {"With migration": runs[True].queues, "migration: false": runs[False].queues}
    (ROOT / "docs/stream-queues.svg").write_text(draw_queues(panels))


def even_peers(folder: Path) -> None:
    paper_on_peers(folder, "even", 1.0)


def uneven_peers(folder: Path) -> None:
    paper_on_peers(folder, "uneven", 2.0)


def prepare_tiny(folder: Path, objects: int) -> None:
    shutil.rmtree(folder / "prepared", ignore_errors=True)
    for shot, count in enumerate((200, objects)):
        (folder / f"prepared/{shot}").mkdir(parents=True)
        for number in range(count):
            (folder / f"prepared/{shot}/{number}.npy").write_text(str(number))


def tiny(folder: Path) -> None:
    tasks = [{"name": name, "inputs": {"x": x}, "python": {"source": source}} for name, x, source in TINY_STEPS]
    for objects in (TINY_FOR_PEERS, TINY_OBJECTS):
        prepare_tiny(folder, objects)
        seconds = one_burst(folder, workflow(*tasks, stream={}), TINY_WORKERS, {}).since_appearing
        show(
            f"{objects:,} tiny objects: Shardflow, listing and commit included",
            f"{objects / seconds:,.0f}/s",
            "twice the peers",
        )


def tiny_peers(folder: Path) -> None:
    prepare_tiny(folder, TINY_FOR_PEERS)
    for system in ("dask", "ray"):
        for fused in (False, True):
            rate = TINY_FOR_PEERS / peer(folder, system, "tiny", TINY_WORKERS, fused, {})
            show(
                f"{TINY_FOR_PEERS:,} tiny objects: {system}, a task per {'object' if fused else 'step'}",
                f"{rate:,.0f}/s",
            )


def simulated(folder: Path) -> None:
    """No real worker runs here: the real state machines, in simulated time, with 50 objects for each worker."""
    for workers in (4, 10, 100, 1000):
        random = Random(workers)
        costs = [[0.1 * (4 + random.uniform(0, 15))] for _ in range(50 * workers)]
        simulation = Simulation({str(n): Machine(slowdown=1 + n % 2) for n in range(workers)}, Network(), seed=1)
        outcome = simulation.run(costs)
        control = sum(outcome.messages[kind] for kind in ("Idle", "Offer", "Steal", "Claim")) / len(outcome.gifts)
        over_ideal = outcome.seconds / (sum(map(sum, costs)) / (0.75 * workers))
        show(
            f"SIMULATION of {workers:,} workers: control messages per migration, fruitless asking included",
            f"{control:.1f} ({over_ideal:.3f}x the ideal)",
            f"constant; a broadcast needs {2 * workers - 1:,} for each try",
        )


def draw_queues(panels: dict[str, list[tuple[float, dict[str, int]]]]) -> str:
    """Each worker's queue over time, as in the paper's Figures 7 and 8."""
    longest = max(moment for samples in panels.values() for moment, _ in samples)
    deepest = max(depth for samples in panels.values() for _, queues in samples for depth in queues.values())
    colours, parts = ("#1f77b4", "#d62728", "#17becf", "#ff7f0e"), []
    for column, (title, samples) in enumerate(panels.items()):
        left = 50 + 420 * column

        def at(moment: float, depth: float, left: int = left) -> tuple[float, float]:
            return round(left + 350 * moment / longest, 1), round(240 - 200 * depth / deepest, 1)

        parts.append(f'<path d="M{left},40V240h350" fill="none" stroke="black"/>')
        labels = [(left + 175, 24, title), (left + 175, 275, "seconds"), (left, 32, "objects")]
        labels += [(at(moment, 0)[0], 256, moment) for moment in range(0, int(longest) + 1, 5)]
        labels += [(left - 14, at(0, depth)[1] + 4, depth) for depth in range(0, deepest + 1, 10)]
        parts += [f'<text x="{x}" y="{y}" text-anchor="middle">{text}</text>' for x, y, text in labels]
        for number, worker in enumerate(sorted(samples[-1][1])):
            points = " ".join("{},{}".format(*at(moment, queues[worker])) for moment, queues in samples)
            parts.append(f'<polyline points="{points}" fill="none" stroke="{colours[number]}" stroke-width="1.5"/>')
            name = f"{worker} ({'clumsy' if number % 2 else 'swift'})"
            parts.append(f'<text x="{left + 230}" y="{55 + 16 * number}" fill="{colours[number]}">{name}</text>')
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 285" font-family="sans-serif" font-size="12">'
    return "\n".join([opening, '<rect width="840" height="285" fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    without_pandas()  # as the command line does
    main([even, uneven, even_peers, uneven_peers, tiny, tiny_peers, simulated])
