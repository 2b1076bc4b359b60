"""Streams as a user writes and follows them."""

from contextlib import contextmanager

from tests.project import python, workflow
from tests.support import wait_until

from shardflow.execution.journal import history
from shardflow.store.objects import Store

OBJECT = {"stream": "object"}


def step(name, source, given=OBJECT, **settings):
    """A Python task whose one input is `x`: the object, or the task of that name."""
    x = {"task": given} if isinstance(given, str) else given
    return {"name": name, "inputs": {"x": x}, "python": python(source), **settings}


READ = step("read", "def run(x): return {'n': int(x.read_text())}")
TOTAL = {
    "name": "total",
    "inputs": {"frames": {"task": "read"}},
    "reduce": {"by": ["shot"]},
    "python": python("def run(frames): return {'total': frames['n'].sum()}"),
}
BOTH = {"out": {"task": "read", "dataset": "out"}, "totals": {"task": "total", "dataset": "totals"}}


def stream(*tasks, watch=False, burst=None, migration=True, source=None, **spec):
    source = source or {"uri": "in/{shot}/{frame}.txt", "watch": watch, "settle": "200ms"}
    burst = {"by": ["shot"], "closeAfter": "300ms"} if burst is None else burst or None
    return workflow(*tasks, stream={"source": source, "burst": burst, "migration": migration}, **spec)


def frames(project, shot, numbers):
    for number in numbers:
        project.file(f"in/{shot}/{number}.txt", str(number))


def latest_report(project):
    runs = history(Store(project.store), "flow")
    return runs[0][1] if runs else None


def reported(project, condition):
    """The stream's stored report, once it meets the condition."""
    return wait_until(lambda: (r := latest_report(project)) and r.stream and condition(r.stream) and r.stream)


def rows_become(project, expected, name="out"):
    def current():
        return project.tuples(name) if Store(project.store).exists(f"datasets/{name}/_delta_log/{0:020}.json") else None

    wait_until(lambda: current() == expected, about=current)


@contextmanager
def running(project, *resources):
    with project.start("run", project.manifest(*resources)) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()
