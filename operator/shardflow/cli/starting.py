"""The commands that get a person started: a first project, a check of the set-up, and help for shells and editors."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from shardflow.cli import options
from shardflow.cli.text import counted, printable, say, show_json, show_table

_VERDICT_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.argument("sample", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--name", "dataset_name", metavar="NAME", help="The dataset's name. Default: from the file's.")
@click.option("--key", "keys", multiple=True, metavar="COLUMN", help="A key; may be repeated. Default: proposed.")
@click.option("--column", "columns", multiple=True, metavar="NAME=TYPE", help="A column's type. Default: inferred.")
@click.option(
    "--format",
    type=click.Choice(["csv", "tsv", "json", "jsonl", "lines", "parquet"]),
    help="Default: from the extension.",
)
@options.text_options
def init(
    sample: Path,
    folder: Path | None,
    dataset_name: str | None,
    keys: tuple[str, ...],
    columns: tuple[str, ...],
    **reading: Any,
) -> None:
    """Make a project that runs, from a sample file.

    FOLDER, by default named after the dataset, gets a manifest and a copy of SAMPLE. Nothing is overwritten.
    """
    from shardflow.datasets.schema import type_name
    from shardflow.planning.sqlcheck.tree import quoted
    from shardflow.workspace.scaffold import project, sampling

    given = {name: value for name, value in reading.items() if value is not None}
    made = project.Project.for_sample(sample, folder, dataset_name)
    found = sampling.examine(sample, given, options.assignments(columns, "--column"), keys)
    made.write(found)
    say(f"read {counted(found.rows, 'row')} from {sample}")
    roles = {key: "key" if number else "partition key" for number, key in enumerate(found.keys)}
    show_table(["COLUMN", "TYPE", "ROLE"], ((c.name, type_name(c.type), roles.get(c.name, "")) for c in found.schema))
    if found.rows == 1 and (lists := [c.name for c in found.schema if type_name(c.type).startswith("list<struct")]):
        say(f"for a row per item, use in a task: SELECT unnest({quoted(lists[0])}, recursive := true) FROM …")
    program = click.get_current_context().obj.program
    click.echo(printable(f"\nwrote {made.manifest}. Check its keys, then:"))
    click.echo(printable(f"  {program} run {shlex.quote(str(made.manifest))}\n  {program} get {made.result}"))


@click.command()
@options.output_option
@options.place_options
def doctor(output: str) -> None:
    """Check the store, and this machine or the cluster.

    Each failure comes with its fix. The exit code is 1 if a check failed.
    """
    from shardflow.workspace.cluster import Cluster
    from shardflow.workspace.doctor import cluster, laptop
    from shardflow.workspace.glancing import ImpatientLaptop

    context = click.get_current_context()
    place: options.Place = context.obj
    findings = []
    for finding in (
        cluster.examine(context.with_resource(Cluster(place.kubectl())))
        if place.on_cluster
        else laptop.examine(ImpatientLaptop(place.options.get("store")))
    ):
        findings.append(finding)
        if output == "table":
            verdict = click.style(f"{finding.verdict:<8}", _VERDICT_COLOURS[finding.verdict])
            click.echo(f"{verdict} {finding.check}: {printable(finding.detail)}")
            if finding.fix:
                click.echo(f"{'':<8} fix: {printable(finding.fix)}")
    if output == "json":
        show_json(list(map(asdict, findings)))
    if any(finding.verdict == "failed" for finding in findings):
        raise SystemExit(1)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and names in a shell.

    \b
    bash, zsh:  source <(shardflow completion SHELL)
    fish:       shardflow completion fish | source

    `kubectl shardflow` needs only kubectl's own: see `kubectl completion --help`.
    """
    from shardflow.cli.completing import script

    click.echo(script(click.get_current_context().find_root().command, shell), nl=False)


@click.command()
def schema() -> None:
    """Print the JSON Schema of manifests, for editors."""
    from shardflow.api.schemas import FILE

    click.echo(FILE.read_bytes(), nl=False)
