"""The counts of `traffic` as a table, and carried forward to 1,000 workers and 10 TB."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.compare.tables import table

_WORKERS = 1000
_PARTITIONS = 10**13 // (64 << 20)
_SECONDS_PER_JOB = 1
_REQUESTS_PER_SECOND = 5000
_CREATING = ("PutObject", "CompleteMultipartUpload", "CopyObject")

Run = dict[str, Any]


def counts(runs: Sequence[Run]) -> str:
    def row(run: Run) -> list[object]:
        figures = run["jobs"], run["messages"], _requests(run), run["requests"].get("GetObject", 0), _objects(run)
        return [run["kind"], *(f"{figure:,}" for figure in (run["partitions"], *figures))]

    header = ["Task", "Partitions", "Jobs", "Scheduler messages", "Store requests", "Of them GETs", "Objects created"]
    return table(header, map(row, sorted(runs, key=lambda run: run["kind"])))


def paragraph(runs: Sequence[Run]) -> str:
    text = (
        f"This is **extrapolated**, from each task's two largest runs. 10 TB is {_PARTITIONS:,} partitions of "
        f"64 MiB. Suppose that a job takes a worker {_SECONDS_PER_JOB} s, and that the store serves "
        f"{_REQUESTS_PER_SECOND:,} requests a second at any size."
    )
    for kind in dict.fromkeys(run["kind"] for run in runs):
        own = [run for run in runs if run["kind"] == kind]
        if len(own) < 2:
            continue
        jobs = own[-1]["jobs"] / own[-1]["partitions"] * _PARTITIONS
        more_cpu, more_jobs = (own[-1][name] - own[-2][name] for name in ("driver_cpu_seconds", "jobs"))
        per_job = more_cpu / more_jobs  # a difference leaves out the driver's imports
        requests, objects = (extrapolate(own[-2:], count) for count in (_requests, _objects))
        times = {
            "the workers": jobs * _SECONDS_PER_JOB / _WORKERS,
            "the driver": jobs * per_job,
            "the store's request rate": requests / _REQUESTS_PER_SECOND,
        }
        workers, driver, store = map(_duration, times.values())
        text += (
            f" A {kind[0].lower() + kind[1:] if ' ' in kind else kind} then has {_rough(jobs)} jobs, which keep "
            f"{_WORKERS:,} workers busy for {workers} and the driver, at {per_job * 1000:.1f} ms of CPU each, for "
            f"{driver}. It creates {_rough(objects)} objects and makes {_rough(requests)} requests, which take "
            f"{store}. Its first bottleneck is **{max(times, key=times.__getitem__)}**."
        )
    return textwrap.fill(text, 120)


def extrapolate(runs: Sequence[Run], count: Callable[[Run], int]) -> float:
    """A count per partition that at least doubled between the runs goes on rising in a line. Any other stays."""
    (p, before), (q, after) = ((run["partitions"], count(run) / run["partitions"]) for run in runs)
    slope = (after - before) / (q - p) if after >= 2 * before else 0
    return (after + slope * (_PARTITIONS - q)) * _PARTITIONS


def _requests(run: Run) -> int:
    return sum(run["requests"].values())


def _objects(run: Run) -> int:
    return sum(run["requests"].get(call, 0) for call in _CREATING)


def _rough(count: float) -> str:
    rounded = float(f"{count:.2g}")
    unit, name = next(each for each in ((1e9, " billion"), (1e6, " million"), (1, "")) if rounded >= each[0])
    return f"{rounded / unit:,g}{name}"


def _duration(seconds: float) -> str:
    unit, name = next(
        each for each in ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "s")) if seconds >= 2 * each[0]
    )
    return f"{seconds / unit:.0f} {name}"
