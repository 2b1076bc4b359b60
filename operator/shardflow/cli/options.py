"""Options that several commands share."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import click

from shardflow.cli.text import say
from shardflow.errors import InputError

if TYPE_CHECKING:
    from shardflow.workspace.base import Workspace
    from shardflow.workspace.kubectl import Kubectl

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Place:
    """Where commands work. The options that set it may come before or after the command's name."""

    on_cluster: bool
    options: dict[str, str] = field(default_factory=dict)

    @property
    def program(self) -> str:
        """How to start a command that works on the same place."""
        flags = (f"--{name}={shlex.quote(value)}" for name, value in self.options.items())
        return " ".join(["kubectl shardflow" if self.on_cluster else "shardflow", *flags])

    def kubectl(self) -> "Kubectl":
        from shardflow.workspace.kubectl import Kubectl

        return Kubectl(tuple(f"--{name}={value}" for name, value in self.options.items()))


def workspace() -> "Workspace":
    """The place of the running command, open until it ends."""
    context = click.get_current_context()
    place: Place = context.obj
    if not place.on_cluster:
        from shardflow.workspace.laptop import Laptop

        return context.with_resource(Laptop(place.options.get("store")))
    from shardflow.workspace.cluster import Cluster

    return context.with_resource(Cluster(place.kubectl()))


def used_workspace() -> "Workspace":
    """For commands that need earlier work. A command typed in the wrong folder would seem to have lost it."""
    from shardflow.workspace.laptop import Laptop

    found = workspace()
    if isinstance(found, Laptop) and (folder := found.unused_folder()):
        say(f"nothing is stored in {folder}: if you ran elsewhere, change to that folder or give --store")
    return found


def place_options(command: F) -> F:
    for flags, text in (
        (["--kubeconfig"], "With kubectl: the kubeconfig file."),
        (["--context"], "With kubectl: the kubeconfig context."),
        (["-n", "--namespace"], "With kubectl: the namespace."),
        (["--store"], "A folder or s3://bucket. Default: $SHARDFLOW_STORE, or .shardflow."),
    ):
        command = click.option(*flags, help=text, expose_value=False, callback=_remember)(command)
    return command


class _Names(click.ParamType[list[str]]):
    name = "A,B"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> list[str]:
        return names(value)


def names(text: str) -> list[str]:
    if text != text.encode(errors="replace").decode():
        raise InputError(f"{text!a} holds bytes that are not UTF-8: retype it")
    return [name.strip() for name in text.split(",") if name.strip()]


def text_options(command: F) -> F:
    """What settles an ambiguous text file."""
    for name, kind, text in (
        ("--comment", str, "What starts a line to skip, such as #."),
        ("--pad-rows", bool, "true if records may leave out their last fields."),
        ("--quoting", bool, "false if quotes are ordinary text."),
        ("--header", _Names(), "The column names of a file that has none."),
        ("--header-line", int, "The line with the column names."),
        ("--date-order", click.Choice(["DMY", "MDY"]), "Whether the day or the month comes first."),
        ("--decimal", click.Choice([".", ","]), "The decimal mark."),
        ("--encoding", str, "The text encoding. Default: UTF-8."),
        ("--delimiter", str, "The character between CSV fields."),
    ):
        command = click.option(name, type=kind, help=text)(command)
    return command


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is None:
        return
    if context.obj.on_cluster == (option.name == "store"):
        raise click.UsageError(f"--{option.name} is for `{'' if context.obj.on_cluster else 'kubectl '}shardflow`")
    context.obj.options[option.name] = value


def assignments(pairs: Sequence[str], option: str) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"{option} {pair}: write NAME=VALUE")
    return dict(pair.partition("=")[::2] for pair in pairs)


manifests_argument = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
parameters_option = click.option(
    "-p", "--parameter", "parameters", multiple=True, metavar="NAME=VALUE", help="Sets a parameter."
)
workers_option = click.option(
    "--workers", type=click.IntRange(1, 1000), metavar="N", help="Forces N workers of one task each."
)
output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table", help="The result's format."
)
run_option = click.option("--run", "run_id", metavar="ID", help="An earlier run. Default: the latest.")
