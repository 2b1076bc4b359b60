"""Scheduling of task graphs: python -m benchmarks.graphs [NAME…]"""

import heapq
import json
import os
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import forget, run, show, workflow

WORKERS = 4
REPLAY_SECONDS = 20
PUBLIC_GRAPHS = Path(os.environ.get("SHARDFLOW_TEST_DATA", Path(__file__).parents[2] / "shared/data")) / "workflows"


def list_schedule(parents: dict[str, list[str]], seconds: dict[str, float]) -> float:
    """The makespan of free-of-charge list scheduling that knows every time: longest remaining path first."""
    children = {task: [child for child in parents if task in parents[child]] for task in parents}
    remaining: dict[str, float] = {}

    def path(task: str) -> float:
        if task not in remaining:
            remaining[task] = seconds[task] + max(map(path, children[task]), default=0)
        return remaining[task]

    waiting, running, now = {task: set(own) for task, own in parents.items()}, [], 0.0
    while waiting or running:
        for task in sorted((task for task in waiting if not waiting[task]), key=path, reverse=True)[
            : WORKERS - len(running)
        ]:
            del waiting[task]
            heapq.heappush(running, (now + seconds[task], task))
        now, done = heapq.heappop(running)
        for child in children[done]:
            waiting[child].discard(done)
    return now


def replays(folder: Path) -> None:
    """Real graphs, as sleeps scaled so that list scheduling takes REPLAY_SECONDS. In brackets is the whole command."""
    for file in sorted(PUBLIC_GRAPHS.glob("*.json")):
        recorded = json.loads(file.read_text())["workflow"]
        parents = {task["id"]: task["parents"] for task in recorded["specification"]["tasks"]}
        seconds = {task["id"]: task["runtimeInSeconds"] for task in recorded["execution"]["tasks"]}
        scale = REPLAY_SECONDS / list_schedule(parents, seconds)
        tasks = [{"name": t, "after": parents[t], "command": ["sleep", f"{seconds[t] * scale:.4f}"]} for t in parents]
        forget(folder)
        runs = [run(folder, workflow(*tasks, outputs={}), workers=WORKERS) for _ in range(2)]
        figure = ", then ".join(
            f"{each.run['makespanSeconds'] / REPLAY_SECONDS:.3f}x ({each.seconds / REPLAY_SECONDS:.3f}x)"
            for each in runs
        )
        show(f"{file.name.partition('-')[0]}, {len(tasks)} tasks: first and second run", figure, "1.15x, 1.05x")


def sizes(folder: Path) -> None:
    """Layers of 50 tasks, each taking two results from the layer before; and a chain."""
    source = {"source": "def run(**inputs): return 1 + max(inputs.values(), default=0)"}
    for shape, width, counts in (("Graph", 50, (500, 5000)), ("Chain", 1, (1000,))):
        for count in counts:
            needs = [
                {f"i{m}": {"task": f"t{n - width - m}"} for m in range(min(2, width)) if n >= width + m}
                for n in range(count)
            ]
            forget(folder)
            ran = run(
                folder, workflow(*({"name": f"t{n}", "inputs": needs[n], "python": source} for n in range(count)))
            )
            planned = harness.shardflow(folder, "plan", "manifest.yaml", "-o", "json")
            each = ran.seconds / count * 1000
            figure = f"plans in {planned.seconds:.1f} s, runs in {ran.seconds:.1f} s: {each:.1f} ms a task"
            show(f"{shape} of {count:,} Python tasks", figure, "linear")


if __name__ == "__main__":
    harness.main([replays, sizes])
