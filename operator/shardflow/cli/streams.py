"""The command that adds an analysis to a running stream, and a stream's state as people read it."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from shardflow.cli import options
from shardflow.cli.text import counted, seconds
from shardflow.errors import InputError, ShardflowError

if TYPE_CHECKING:
    from shardflow.api.runs import RunReport, RunRequest
    from shardflow.api.stream import Problem
    from shardflow.execution.journal import Journal
    from shardflow.streams.injection import Injection
    from shardflow.workspace.base import Workspace

_ANSWER_SECONDS = 120
_POLL_SECONDS = 0.25
_MOST_QUEUES_SHOWN = 12


@click.command()
@click.argument("workflow")
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@click.option("--only", multiple=True, metavar="KEY=VALUE", help="Analyses only the objects with this key.")
@click.option("--remove", metavar="NAME", help="Stops an injected analysis instead.")
@options.place_options
def inject(workflow: str, paths: Sequence[str], only: Sequence[str], remove: str | None) -> None:
    """Add an analysis to a running stream.

    PATH holds a Workflow without `stream`, whose tasks read {stream: object} or the running workflow's tasks.
    It gets the objects that have come so far and all later ones, behind the running workflow's own work.
    It takes the place of an earlier analysis of the same name.
    """
    from shardflow.streams import injection

    if bool(paths) == bool(remove):
        raise click.UsageError("give either a manifest to inject or --remove NAME")
    workspace = options.workspace()
    journal, request = _running_stream(workspace, workflow)
    if remove:
        injection.remove(journal, remove)
        return click.echo(f"removing {remove} from run {journal.run} of {workflow}")
    analysis = _read_injection(workspace, paths, options.assignments(only, "--only"), journal, request)
    workspace.upload()
    label = injection.add(journal, analysis)
    if (state := _answer(journal, label)) != injection.RUNNING:
        raise ShardflowError(f"{label} could not start: {state}")
    return click.echo(f"injected {label} into run {journal.run} of {workflow}")


def _running_stream(workspace: "Workspace", workflow: str) -> tuple["Journal", "RunRequest"]:
    from shardflow.api.runs import RunRequest
    from shardflow.execution.journal import find_run

    going = next((report.run for report in workspace.reports(workflow) if report.phase == "Running"), None)
    journal, _ = find_run(workspace.store, workflow, going)
    request = journal.load(RunRequest)
    if not going or not request or not request.workflow or not request.workflow.stream:
        raise InputError(f"workflow '{workflow}' has no running stream to inject into")
    return journal, request


def _read_injection(
    workspace: "Workspace", paths: Sequence[str], only: dict[str, str], journal: "Journal", request: "RunRequest"
) -> "Injection":
    from shardflow.api.runs import RunRequest
    from shardflow.planning.references import dataset_names, secret_references
    from shardflow.streams import injection

    assert request.workflow
    manifests = workspace.load(paths)
    if len(manifests.workflows) != 1:
        raise InputError(f"{', '.join(paths)} must hold exactly one Workflow: inject them one at a time")
    [(name, spec)] = manifests.workflows.items()
    datasets = {
        n: found for n in dataset_names(spec, {}) if (found := manifests.datasets.get(n) or workspace.dataset(n))
    }
    analysis = injection.Injection(
        name=name, spec=spec, datasets=datasets, config_maps=manifests.config_maps, only=only
    )
    try:
        analysis.joined_to(request.workflow, request.called)
        own = RunRequest(name=name, run=request.run, workflow=spec, datasets=datasets)
        for secret in set(secret_references(own)) - set(secret_references(request)):
            raise InputError(f"it can use only the running workflow's Secrets, and '{secret.name}' is not one")
        for other in (other for other, is_removed in injection.listed(journal).items() if not is_removed):
            shared = injection.datasets_written(spec) & injection.datasets_written(injection.load(journal, other).spec)
            if shared and injection.name_of(other) != name:
                raise InputError(f"the analysis '{other}' writes dataset '{min(shared)}': remove it, or use another")
    except InputError as error:
        raise InputError(f"{manifests.where('Workflow', name)}: {error}") from None
    return analysis


def _answer(journal: "Journal", name: str) -> str:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while time.monotonic() < deadline:
        report = journal.report()
        if report and report.stream and name in report.stream.injected:
            return report.stream.injected[name]
        if not report or report.phase != "Running":
            return "the run ended first"
        time.sleep(_POLL_SECONDS)
    raise ShardflowError(f"the run has not taken {name} up yet: `status` will show when it has")


def stream_lines(report: "RunReport") -> Iterator[str]:
    if not (stream := report.stream):
        return
    yield f"{counted(stream.objects, 'object')}: {stream.backlog:,} unfinished, {stream.set_aside:,} set aside"
    latest = "" if stream.last_burst_seconds is None else f", the latest in {seconds(stream.last_burst_seconds)}"
    yield (
        f"bursts: {stream.bursts_open:,} open, {stream.bursts_committed:,} committed{latest}; "
        f"{counted(stream.missed_deadlines, 'missed deadline')}"
    )
    yield (
        f"{counted(report.migrations, 'migration')}, {counted(stream.control_messages, 'control message')}, "
        f"extra traffic {stream.extra_traffic:.1%}"
    )
    if stream.backlog:
        longest = sorted(stream.queues.items(), key=lambda queue: -queue[1])[:_MOST_QUEUES_SHOWN]
        yield "queues: " + (", ".join(f"{name} {depth:,}" for name, depth in sorted(longest)) or "no worker yet")
    yield from (f"injected {name}: {state}" for name, state in stream.injected.items())
    yield from map(_problem_line, stream.problems)


class StreamNews:
    """Says each commit and each problem once, for output that is not a terminal."""

    def __init__(self) -> None:
        self._said: set[object] = set()

    def of(self, report: "RunReport") -> Iterator[str]:
        bursts, problems = (report.stream.bursts, report.stream.problems) if report.stream else ([], [])
        for burst in (burst for burst in bursts if burst not in self._said):
            late = ", past its deadline" if burst.missed_deadline else ""
            yield f"committed burst {burst.burst}: {counted(burst.objects, 'object')} in {seconds(burst.seconds)}{late}"
        yield from (_problem_line(problem) for problem in problems if problem not in self._said)
        self._said = {*bursts, *problems}


def _problem_line(problem: "Problem") -> str:
    return f"{problem.subject}{f' failed in task {problem.task!r}' if problem.task else ''}: {problem.message}"
