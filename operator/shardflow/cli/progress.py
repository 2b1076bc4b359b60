"""A run as people read it: a live tree while it goes, a table when it has ended."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from shardflow.api.runs import Failure, RunReport, RunRequest, TaskReport
from shardflow.cli.streams import StreamNews, stream_lines
from shardflow.cli.text import counted, make_table, printable, say, seconds, show_table
from shardflow.cli.tree import Branch, Needs, branches, needs_of

_LINES_AROUND_TREE = 4
_MOST_NEEDS_NAMED = 2
_BAR_WIDTH = 12
_MOST_FINAL_ROWS = 60
_URGENCY = {"Failed": 0, "Running": 1, "Pending": 2}


@contextmanager
def live_progress(request_of: Callable[[RunReport], RunRequest | None]) -> Iterator[Callable[[RunReport], None]]:
    """A tree on a terminal; elsewhere a line each time a step starts. `request_of` is asked until it knows."""
    if not sys.stderr.isatty():
        yield _announcer()
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    needs: dict[str, Needs] = {}

    def show(report: RunReport) -> None:
        if report.run not in needs and report.tasks and (request := request_of(report)):
            needs[report.run] = needs_of(request)
        live.update(live_tree(report, needs.get(report.run, {}), console.height), refresh=True)

    with Live(console=console, transient=True, redirect_stdout=sys.stdout.isatty(), auto_refresh=False) as live:
        yield show


def _announcer() -> Callable[[RunReport], None]:
    announced: set[tuple[str, str]] = set()
    news = StreamNews()

    def announce(report: RunReport) -> None:
        running = [name for name, step in steps_of(report) if step.phase == "Running"]
        for name in filter(None, [*running, report.waiting]):
            if (report.run, name) not in announced:
                announced.add((report.run, name))
                say(f"{report.name}: {name}")
        for line in news.of(report):
            say(f"{report.name}: {line}")

    return announce


def steps_of(report: RunReport) -> list[tuple[str, TaskReport]]:
    activities = [
        (name, step) for name, step in report.activities.items() if step.partitions or step.phase != "Succeeded"
    ]
    ingests = [each for each in activities if each[0].startswith("ingest")]
    return [*ingests, *report.tasks.items(), *(each for each in activities if each not in ingests)]


def live_tree(report: RunReport, needs: Needs, height: int) -> Any:
    """At most `height` lines, with the steps that matter most if not all fit."""
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    def line(text: str) -> Text:
        return Text(printable(text).replace("\n", "\\n"), no_wrap=True, overflow="ellipsis")

    notes = [*stream_lines(report), *([report.failure.summary()] if report.failure else [])]
    steps = dict(steps_of(report))
    shown, left_out = _most_urgent(list(steps.items()), max(1, height - _LINES_AROUND_TREE - len(notes)))

    def row(branch: Branch) -> tuple[object, ...]:
        step, others = steps[branch.name], [name for name in branch.also_after if name in steps]
        counted_up = f"{step.done:,}/{step.partitions:,}" if step.partitions else ""
        bar = ProgressBar(step.partitions, step.done, _BAR_WIDTH) if step.partitions else ""
        remarks = [f"{count:,} {what}" for what, count in (("retried", step.retried), ("reused", step.reused)) if count]
        if others:
            more = len(others) - _MOST_NEEDS_NAMED
            remarks.append(f"after {', '.join(others[:_MOST_NEEDS_NAMED])}" + (f" +{more:,}" if more > 0 else ""))
        took = seconds(step.makespan_seconds) if step.makespan_seconds else ""
        return line(branch.guide + branch.name), step.phase, bar, counted_up, took, line("; ".join(remarks))

    table = make_table(["STEP", "PHASE", "", ">DONE", ">TIME", ""], map(row, branches([n for n, _ in shown], needs)))
    for column in table.columns[1:-1]:
        column.no_wrap = True
    table.expand, table.columns[-1].ratio = True, 1  # the remarks get only the width that the names leave
    notes += [f"… and {left_out:,} more"] if left_out else []
    return Group(Text(printable(headline(report))), *([table] if shown else []), *map(line, notes))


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
