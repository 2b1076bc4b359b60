"""The commands that look at manifests without running them."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from shardflow.cli import options
from shardflow.cli.text import counted, printable, show_json, show_table


@click.command()
@options.manifests_argument
@options.parameters_option
@options.place_options
def validate(paths: Sequence[str], parameters: Sequence[str]) -> None:
    """Check manifests: fields, graphs, sources and SQL."""
    from shardflow.workspace import checking

    workspace = options.workspace()
    manifests = workspace.load(paths)
    checking.validate(workspace, manifests, options.assignments(parameters, "-p"))
    for document in manifests.documents:
        click.echo(printable(f"{document.where} is valid"))


@click.command()
@options.manifests_argument
@options.parameters_option
@options.workers_option
@options.output_option
@options.place_options
def plan(paths: Sequence[str], parameters: Sequence[str], workers: int | None, output: str) -> None:
    """Show clusters, shuffles, workers and what would be reused."""
    from pydantic.alias_generators import to_camel

    from shardflow.api.quantities import format_size
    from shardflow.workspace import checking

    workspace = options.workspace()
    manifests = workspace.load(paths)
    requests = workspace.requests(manifests, [options.assignments(parameters, "-p")], workers, ())
    workspace.upload()
    plans = [checking.plan(workspace, manifests, request) for request in requests if request.workflow]
    if output == "json":
        return show_json(
            [asdict(each, dict_factory=lambda fields: {to_camel(k): v for k, v in fields}) for each in plans]
        )
    for each in plans:
        clusters = len({task.cluster for task in each.tasks} - {None})
        click.echo(f"{each.name}: {counted(len(each.tasks), 'task')} in {counted(clusters, 'cluster')}")
        for source in each.inputs:
            state = (
                f"{counted(source.files_to_read, 'source file')} to read first"
                if source.files_to_read
                else "up to date"
            )
            click.echo(f"dataset {source.dataset}: {format_size(source.bytes)}, {state}")
        show_table(
            ["TASK", "KIND", ">CLUSTER", "SHUFFLE", ">PARTITIONS", ">REUSED", ">WORKERS"],
            ((t.name, t.kind, t.cluster, t.shuffle, t.partitions, t.reused, t.workers) for t in each.tasks),
        )
    return None
