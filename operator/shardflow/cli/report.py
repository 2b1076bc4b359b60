"""The command that explains one run, as a page to open in a browser."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from shardflow.cli import options
from shardflow.cli.runs import chosen_run
from shardflow.cli.text import printable, say
from shardflow.errors import InputError

if TYPE_CHECKING:
    from shardflow.api.base import Model
    from shardflow.execution.journal import Journal

M = TypeVar("M", bound="Model")


@click.command()
@click.argument("workflow")
@options.run_option
@click.option(
    "-o", "--output", type=click.Path(allow_dash=True), metavar="FILE", help="Default: WORKFLOW-RUN.html. - is stdout."
)
@options.place_options
def report(workflow: str, run_id: str | None, output: str | None) -> None:
    """Write a page that shows where a run's time went.

    The page is one HTML file that needs no network. It has the graph, a timeline per worker, the critical path,
    partition skew and any failure. WORKFLOW may also be a dataset, for its ingests.
    """
    from shardflow.api.base import is_resource_name
    from shardflow.api.runs import RunRequest
    from shardflow.cli.page.document import page
    from shardflow.execution.journal import INGESTS, RUNS, Journal
    from shardflow.execution.timeline import Timeline
    from shardflow.report.analysis import analyse

    if output in ("json", "table", "html"):
        raise InputError(f"-o names the page's file here, as in -o {workflow}.html; for JSON, use `status -o json`")
    workspace = options.used_workspace()
    run = chosen_run(workspace, workflow, run_id)
    if not is_resource_name(run.run):  # it comes from the run's own pod, and is about to name a file
        raise InputError(f"the report of this run of '{workflow}' is damaged: pick another with --run")
    journals = []
    with suppress(InputError):  # a run that is still waiting may have no store yet
        journals = [Journal(workspace.store, workflow, run.run, root) for root in (RUNS, INGESTS)]
    content = page(analyse(run, _stored(journals, RunRequest), _stored(journals, Timeline)))
    if output == "-":
        return click.echo(content, nl=False)
    path = Path(output or "")
    if path.is_dir():
        path /= f"{workflow}-{run.run}.html"
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another file with -o") from None
    return click.echo(printable(str(path)))


def _stored(journals: list["Journal"], kind: type[M]) -> M | None:
    try:
        return next(filter(None, (journal.load(kind) for journal in journals)), None)
    except InputError as error:
        say(f"{error}: the page does without it")
        return None
