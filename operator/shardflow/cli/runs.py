"""The commands that show runs."""

import time
from typing import TYPE_CHECKING

import click

from shardflow.cli import options
from shardflow.cli.text import printable, say, seconds, show_json, show_table
from shardflow.errors import InputError, among_those_that_have, suggest

if TYPE_CHECKING:
    from shardflow.api.runs import RunReport
    from shardflow.workspace.base import Workspace

_WATCH_SECONDS = 1


@click.command()
@click.argument("workflow", required=False)
@options.run_option
@click.option("--all", "every_run", is_flag=True, help="Lists the workflow's kept runs.")
@click.option("-w", "--watch", is_flag=True, help="Shows the run as a live tree until it ends.")
@options.output_option
@options.place_options
def status(workflow: str | None, run_id: str | None, every_run: bool, watch: bool, output: str) -> None:
    """Show a run task by task, or the latest run of every workflow."""
    from shardflow.api.runs import ENDED, RunRequest
    from shardflow.cli.progress import failure_text, live_progress, show_report
    from shardflow.execution.journal import Journal

    if (workflow is None or every_run) and (watch or run_id):
        raise click.UsageError("--watch and --run show one run: name its workflow, and leave out --all")
    workspace = options.used_workspace()
    if workflow is None or every_run:
        return _list_runs(workspace.reports(workflow), output)
    report = chosen_run(workspace, workflow, run_id)
    if watch:
        with live_progress(lambda shown: Journal(workspace.store, workflow, shown.run).load(RunRequest)) as show:
            while report.phase not in ENDED:
                show(report)
                time.sleep(_WATCH_SECONDS)
                report = chosen_run(workspace, workflow, report.run)
    if output == "json":
        return show_json(report.document())
    show_report(report, limit=None)
    if report.failure:
        click.echo(printable(failure_text(report.failure)))
    return None


@click.command()
@click.argument("workflow")
@click.argument("task", required=False)
@options.run_option
@options.place_options
def logs(workflow: str, task: str | None, run_id: str | None) -> None:
    """Print what a run's tasks printed, and their tracebacks."""
    from shardflow.execution.journal import Journal
    from shardflow.execution.logs import read_logs

    workspace = options.used_workspace()
    report = chosen_run(workspace, workflow, run_id)
    if task is not None and task not in report.tasks:
        raise InputError(f"run {report.run} has no task '{task}': {suggest(task, report.tasks)}")
    folder = Journal(workspace.store, workflow, report.run).logs
    entries = [entry for entry in read_logs(workspace.store, folder) if task in (None, entry.task)]
    for entry in entries:
        prefix = "" if task else f"[{entry.task}] "
        click.echo(printable("\n".join(prefix + line for line in entry.text.removesuffix("\n").split("\n"))))
    failure = report.failure
    if failure and task in (None, failure.task) and failure.task not in {entry.task for entry in entries}:
        click.echo(printable(failure.summary()))
    elif not entries:
        say(f"run {report.run} printed nothing")


def chosen_run(workspace: "Workspace", workflow: str, run_id: str | None) -> "RunReport":
    reports = workspace.reports(workflow)
    if not reports:
        known = [report.name for report in workspace.reports()]
        fix = among_those_that_have(workflow, known, "start one with `run`")
        raise InputError(f"workflow '{workflow}' has no runs{fix}")
    for report in reports:
        if run_id in (None, report.run):
            return report
    raise InputError(f"workflow '{workflow}' has no run '{run_id}': {suggest(run_id or '', [r.run for r in reports])}")


def _list_runs(reports: list["RunReport"], output: str) -> None:
    if output == "json":
        return show_json([report.document() for report in reports])
    if not reports:
        return say("there are no runs yet")
    return show_table(
        ["WORKFLOW", "RUN", "PHASE", ">TASKS", ">MAKESPAN", "PARAMETERS"],
        (
            (
                r.name,
                r.run,
                r.phase,
                f"{sum(t.phase in ('Succeeded', 'Skipped') for t in r.tasks.values())}/{len(r.tasks)}",
                seconds(r.makespan_seconds),
                " ".join(f"{name}={value[:30]}" for name, value in r.parameters.items()),
            )
            for r in reports
        ),
    )
