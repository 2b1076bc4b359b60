"""The command that shows where data came from and what was made of it."""

import click

from shardflow.cli import options
from shardflow.cli.lifecycle_nets import show_picture
from shardflow.cli.lifecycle_upkeep import opened
from shardflow.cli.text import printable, show_json


@click.command()
@click.argument("name")
@click.option("--downstream/--upstream", help="What was made of it, or (the default) what it was made of.")
@options.run_option
@click.option("--version", type=click.IntRange(0), metavar="N", help="One version of the dataset.")
@click.option("--model", metavar="MODEL", help="NAME is an item of this life-cycle model.")
@click.option("--depth", type=click.IntRange(1), metavar="N", help="At most this many steps away.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["tree", "svg", "dot", "json", "prov"]),
    default="tree",
    help="json and prov are W3C PROV-JSON.",
)
@options.place_options
def lineage(
    name: str,
    downstream: bool,
    run_id: str | None,
    version: int | None,
    model: str | None,
    depth: int | None,
    output: str,
) -> None:
    """Trace a dataset or a workflow's run through the runs and versions around it.

    Upstream starts from the newest version or run, downstream from all of them.
    """
    from shardflow.lifecycle import provenance
    from shardflow.lifecycle.models import run_item, version_item

    start = run_item(name, run_id) if run_id else name if version is None else version_item(name, version)
    found = opened()[1].lineage(start, "down" if downstream else "up", depth, model)
    if output == "tree":
        click.echo(printable(provenance.as_tree(found)), nl=False)
    elif output in ("svg", "dot"):
        show_picture(provenance.as_graph(found), output)
    else:
        show_json(provenance.as_prov(found))
