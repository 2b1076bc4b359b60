"""The commands that start and stop runs."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import TYPE_CHECKING

import click

from shardflow.cli import options
from shardflow.cli.text import counted, say, show_json
from shardflow.errors import InputError

if TYPE_CHECKING:
    from shardflow.api.manifests import Manifests
    from shardflow.api.runs import RunRequest
    from shardflow.workspace.base import Workspace


@click.command()
@options.manifests_argument
@options.parameters_option
@click.option(
    "--each", multiple=True, metavar="NAME=A..B", help="One run per integer or date in a range, or per a,b,c."
)
@click.option(
    "--workflow", "only", multiple=True, metavar="NAME", help="Runs only this one of the manifests' workflows."
)
@options.workers_option
@options.output_option
@options.place_options
def run(
    paths: Sequence[str],
    parameters: Sequence[str],
    each: Sequence[str],
    only: Sequence[str],
    workers: int | None,
    output: str,
) -> None:
    """Apply manifests and run their workflows now.

    PATH is a manifest, a folder of them, or the name of an applied workflow.
    """
    if not click.get_current_context().obj.on_cluster:
        from shardflow.execution.head_start import glance_at

        glance_at(paths)
    from shardflow.planning.selection import parameter_sets

    sets = parameter_sets(options.assignments(parameters, "-p"), options.assignments(each, "--each"))
    workspace = options.workspace()
    manifests = workspace.load(paths)
    _run_all(workspace, manifests, workspace.requests(manifests, sets, workers, only), output, paths)


@click.command()
@click.argument("workflow")
@options.run_option
@options.parameters_option
@options.workers_option
@options.output_option
@options.place_options
def resume(workflow: str, run_id: str | None, parameters: Sequence[str], workers: int | None, output: str) -> None:
    """Continue a failed or cancelled run, repeating no finished work.

    It takes the earlier run's parameters and input versions, and the workflow as it is now, so a fix counts.
    """
    from shardflow.api.runs import RunOptions
    from shardflow.execution.journal import find_run

    workspace = options.used_workspace()
    journal, report = find_run(workspace.store, workflow, run_id)
    if report.phase == "Succeeded":
        raise InputError(f"run {report.run} of '{workflow}' succeeded, so there is nothing to resume")
    later = takewhile(lambda other: other.run != report.run, workspace.reports(workflow))
    for other in (other for other in later if other.phase == "Succeeded" and other.parameters == report.parameters):
        raise InputError(f"run {other.run} has succeeded since, and resuming would publish older data: start a new run")
    if report.phase == "Running":  # its process may have been killed, which nothing here could tell from a slow one
        journal.cancel("a resumed run took its place")
    manifests = workspace.current(workflow)
    settings = RunOptions(parameters=dict(options.assignments(parameters, "-p")), workers=workers, resumes=report.run)
    _run_all(workspace, manifests, [workspace.request(manifests, workflow, settings)], output)


@click.command()
@click.argument("workflow")
@options.run_option
@options.place_options
def cancel(workflow: str, run_id: str | None) -> None:
    """Stop a run. Its exit handlers run, and it publishes nothing."""
    click.echo(f"cancelling run {options.used_workspace().cancel(workflow, run_id)} of {workflow}")


def _run_all(
    workspace: "Workspace",
    manifests: "Manifests",
    requests: Sequence["RunRequest"],
    output: str,
    paths: Sequence[str] = (),
) -> None:
    from shardflow.cli.progress import failure_text, live_progress, show_report

    by_run = {request.run: request for request in requests}
    with live_progress(lambda report: by_run.get(report.run)) as watch:
        reports = list(workspace.run(manifests, requests, watch))
    if output == "json":
        show_json([report.document() for report, request in zip(reports, requests, strict=False) if request.workflow])
    else:
        for report in reports:
            show_report(report)
    if not requests:
        say("applied " + ", ".join(f"{document.kind} {document.name}" for document in manifests.documents))
    if reports and (failure := reports[-1].failure):
        failed, program = requests[len(reports) - 1], click.get_current_context().obj.program
        given = "".join(f" {name}={value}" for name, value in failed.options.parameters.items())
        say(f"error: {failed.name}{given}: {failure_text(failure)}")
        is_bad_input = failure.reason == "InvalidInput" and failure.task is None
        if failed.workflow and not is_bad_input:
            say(f"to finish this run: {program} resume {failed.name}")
        if rest := requests[len(reports) :]:
            say(f"{counted(len(rest), 'later run')} did not start; to do so:")
            for arguments in _arguments_for(rest):
                say(f"  {program} run {shlex.join([*paths, *arguments])}")
        raise SystemExit(2 if is_bad_input else 1)


def _arguments_for(requests: Sequence["RunRequest"]) -> Iterator[list[str]]:
    """One line per run, or per workflow where a single --each says it."""
    for name, group in groupby((request for request in requests if request.workflow), lambda request: request.name):
        sets = [request.options.parameters for request in group]
        varying = [key for key in sets[0] if any(each[key] != sets[0][key] for each in sets)]
        if len(varying) == 1:
            ranged = ["--each", f"{varying[0]}={','.join(str(each[varying[0]]) for each in sets)}"]
            sets = [{key: value for key, value in sets[0].items() if key not in varying}]
        else:
            ranged = []
        for each in sets:
            yield ["--workflow", name, *(f"-p{key}={value}" for key, value in each.items()), *ranged]
