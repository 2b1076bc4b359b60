"""The life-cycle commands that work on a net: verifying, drawing and converting it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shardflow.cli import options
from shardflow.cli.lifecycle_upkeep import caught_up
from shardflow.cli.text import printable, show_json
from shardflow.errors import InputError

if TYPE_CHECKING:
    from shardflow.api.lifecycle import LifecycleSpec
    from shardflow.lifecycle.picture import Graph
    from shardflow.lifecycle.placenet import PlaceNet

file_argument = click.argument("file", type=click.Path(path_type=Path))
model_option = click.option("--model", metavar="NAME", help="Which of the file's models.")


@click.command()
@file_argument
@model_option
@click.option("--seconds", type=click.FloatRange(0), default=60, show_default=True, help="The most time to take.")
@click.option("--strict", is_flag=True, help="Exits with 1 unless it is proved free of faults.")
@options.output_option
@options.place_options
def check(file: Path, model: str | None, seconds: float, strict: bool, output: str) -> None:
    """Verify a manifest's models, or a PNML net."""
    from shardflow.lifecycle.findings import findings
    from shardflow.lifecycle.placenet import behaviour_of
    from shardflow.lifecycle.verify import verify
    from shardflow.workspace.lifecycles import read_nets

    sound = True
    for name, source in dict([_one_net(file, model)]).items() if output == "json" else read_nets(file, model).items():
        net = behaviour_of(source)
        verdict = verify(net, seconds)
        found = findings(verdict, can_terminate=bool(net.final))
        sound &= all(finding.holds for finding in found if finding.is_fault_otherwise)
        if output == "json":
            show_json(verdict.model_dump(mode="json"))
        else:
            click.echo(printable("\n  ".join([f"{name}:", *(finding.message for finding in found)])))
    if strict and not sound:
        raise SystemExit(1)


@click.command()
@click.argument("target", metavar="MODEL|FILE")
@click.argument("item", metavar="[ID]", required=False)
@model_option
@click.option("-o", "--output", type=click.Choice(["svg", "dot"]), default="svg", show_default=True)
@options.place_options
def draw(target: str, item: str | None, model: str | None, output: str) -> None:
    """Picture a net, with the tokens of all its items or of one."""
    from collections import Counter

    from shardflow.lifecycle.picture import net_graph

    if not item and ("/" in target or Path(target).suffix in (".yaml", ".yml", ".pnml", ".xml")):
        return show_picture(net_graph(*_one_net(Path(target), model)), output)
    lifecycles = caught_up()[1]
    counts = Counter(t.place for t in lifecycles.show(target, item).tokens) if item else lifecycles.counts(target)
    return show_picture(net_graph(target, lifecycles.model(target), counts), output)


@click.command()
@file_argument
@model_option
@options.place_options
def export(file: Path, model: str | None) -> None:
    """Print a manifest's model as PNML."""
    from shardflow.lifecycle.placenet import behaviour_of
    from shardflow.lifecycle.pnml import write_pnml

    name, source = _one_net(file, model)
    click.echo(write_pnml(name, behaviour_of(source)), nl=False)


@click.command("import")
@file_argument
@click.argument("name")
@options.place_options
def import_(file: Path, name: str) -> None:
    """Print a PNML net as a LifecycleModel called NAME."""
    import yaml

    from shardflow.lifecycle.placenet import behaviour_of
    from shardflow.lifecycle.pnml import as_manifest

    manifest = as_manifest(name, behaviour_of(_one_net(file, None)[1]), str(file))
    document = manifest.model_dump(mode="json", exclude_defaults=True)
    click.echo(yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True), nl=False)


def show_picture(graph: "Graph", output: str) -> None:
    from shardflow.lifecycle.picture import as_dot, as_svg

    if output == "svg" and sys.stdout.isatty():
        raise InputError("SVG is not for a terminal: redirect it to a file, as in `> picture.svg`")
    click.echo(printable(as_svg(graph) if output == "svg" else as_dot(graph)), nl=False)


def _one_net(file: Path, model: str | None) -> tuple[str, "LifecycleSpec | PlaceNet"]:
    from shardflow.workspace.lifecycles import read_nets

    nets = read_nets(file, model)
    if len(nets) > 1:
        raise InputError(f"{file} holds the models {', '.join(nets)}: pick one with --model")
    return next(iter(nets.items()))


COMMANDS = (check, draw, export, import_)
