"""The command that explains one run."""

import click

from shardflow.cli import options
from shardflow.cli.runs import chosen_run
from shardflow.cli.text import show_json


@click.command()
@click.argument("workflow")
@options.run_option
@options.place_options
def report(workflow: str, run_id: str | None) -> None:
    """Show where a run's time went."""
    from shardflow.execution.journal import find_run
    from shardflow.execution.timeline import Timeline

    workspace = options.workspace()
    journal, _ = find_run(workspace.store, workflow, chosen_run(workspace, workflow, run_id).run)
    show_json((journal.load(Timeline) or Timeline()).document())
