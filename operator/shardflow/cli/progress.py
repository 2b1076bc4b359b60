"""A run as people read it: live bars while it goes, a table when it has ended."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from shardflow.api.runs import Failure, RunReport, TaskReport
from shardflow.cli.streams import StreamNews, stream_lines
from shardflow.cli.text import counted, make_table, printable, say, seconds, show_table

_MOST_LIVE_ROWS = 24
_MOST_FINAL_ROWS = 60
_URGENCY = {"Failed": 0, "Running": 1, "Pending": 2}


@contextmanager
def live_progress() -> Iterator[Callable[[RunReport], None]]:
    """Bars on a terminal; elsewhere a line each time a step starts."""
    if not sys.stderr.isatty():
        announced: set[tuple[str, str]] = set()
        news = StreamNews()

        def announce(report: RunReport) -> None:
            for name in [name for name, step in steps_of(report) if step.phase == "Running"] or filter(
                None, [report.waiting]
            ):
                if (report.run, name) not in announced:
                    announced.add((report.run, name))
                    say(f"{report.name}: {name}")
            for line in news.of(report):
                say(f"{report.name}: {line}")

        yield announce
        return
    from rich.console import Console
    from rich.live import Live

    with Live(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty(), auto_refresh=False
    ) as live:
        yield lambda report: live.update(bars(report), refresh=True)


def steps_of(report: RunReport) -> list[tuple[str, TaskReport]]:
    activities = [
        (name, step) for name, step in report.activities.items() if step.partitions or step.phase != "Succeeded"
    ]
    ingests = [each for each in activities if each[0].startswith("ingest")]
    return [*ingests, *report.tasks.items(), *(each for each in activities if each not in ingests)]


def bars(report: RunReport) -> Any:
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    shown, left_out = _most_urgent(steps_of(report), _MOST_LIVE_ROWS)
    rows = (
        (
            name,
            step.phase,
            ProgressBar(step.partitions or 1, step.done, 24),
            f"{step.done}/{step.partitions}" if step.partitions else "",
        )
        for name, step in shown
    )
    table: list[Any] = [make_table(["STEP", "PHASE", "", ">PARTITIONS"], rows)] if shown else []
    table += [Text(printable(line)) for line in stream_lines(report)]
    return Group(Text(printable(headline(report))), *table, *([Text(f"… and {left_out:,} more")] if left_out else []))


def headline(report: RunReport) -> str:
    parameters = "".join(f" {name}={value[:40]}" for name, value in report.parameters.items())
    state = (
        f"{report.phase}: {report.waiting}"
        if report.waiting
        else f"{report.phase} in {seconds(report.makespan_seconds)}"
    )
    return f"{report.name} {state} (run {report.run}{parameters})".replace("Running in", "Running for")


def show_report(report: RunReport, limit: int | None = _MOST_FINAL_ROWS) -> None:
    click.echo(printable(headline(report)))
    shown, left_out = _most_urgent(steps_of(report), limit)
    if shown:
        show_table(
            ["STEP", "PHASE", ">PARTITIONS", ">REUSED", ">RETRIED", ">ROWS", ">TIME"],
            (
                (
                    name,
                    s.phase,
                    s.partitions if s.done == s.partitions else f"{s.done}/{s.partitions}",
                    s.reused,
                    s.retried,
                    s.rows if name in report.tasks else None,
                    seconds(s.makespan_seconds),
                )
                for name, s in shown
            ),
        )
    if left_out:
        click.echo(f"… and {left_out:,} more: `status` lists them all")
    for line in stream_lines(report):
        click.echo(printable(line))
    for name, dataset in report.datasets.items():
        click.echo(f"dataset {name}: version {dataset.version}, {counted(dataset.rows, 'row')}")


def failure_text(failure: Failure) -> str:
    return "\n".join(filter(None, [failure.summary(), (failure.traceback or "").rstrip()]))


def _most_urgent(steps: list[tuple[str, TaskReport]], limit: int | None) -> tuple[list[tuple[str, TaskReport]], int]:
    if limit is None or len(steps) <= limit:
        return steps, 0
    kept = sorted(sorted(range(len(steps)), key=lambda n: _URGENCY.get(steps[n][1].phase, len(_URGENCY)))[:limit])
    return [steps[n] for n in kept], len(steps) - limit
