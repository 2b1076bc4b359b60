"""The life-cycle commands that keep a log going: serving it, dead letters, backups."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shardflow.cli import options
from shardflow.cli.text import counted, printable, say, show_json, show_table
from shardflow.errors import InputError, ShardflowError

if TYPE_CHECKING:
    from shardflow.api.runs import RunReport
    from shardflow.lifecycle.client import Lifecycles
    from shardflow.lifecycle.messages import RunOrder
    from shardflow.workspace.base import Workspace

letters_argument = click.argument("letters", nargs=-1, required=True, type=click.IntRange(1), metavar="LETTER...")
once_option = click.option("--once", is_flag=True, help="Stops when nothing is left to do.")


def opened() -> tuple["Workspace", "Lifecycles"]:
    from shardflow.workspace.lifecycles import open_lifecycles

    return (workspace := options.workspace()), open_lifecycles(workspace)


def caught_up() -> tuple["Workspace", "Lifecycles"]:
    from shardflow.workspace.lifecycles import catch_up

    catch_up(*(both := opened()))
    return both


def announce(order: "RunOrder", report: "RunReport") -> None:
    failure = f": {report.failure.summary()}" if report.failure else ""
    say(f"run {report.run} of {report.name}, for {order.cause}: {report.phase}{failure}")


@click.command()
@once_option
@options.place_options
def serve(once: bool) -> None:
    """Run a local store's timers, handlers, collectors and data triggers."""
    from shardflow.lifecycle.service import Service
    from shardflow.workspace.lifecycles import drain, kept_up

    workspace, lifecycles = opened()
    if not isinstance(lifecycles, Service):
        raise InputError("the life-cycle service does this by itself: serve is for a local store")
    if once:
        return drain(workspace, lifecycles, announce)
    with suppress(KeyboardInterrupt), kept_up(workspace, lifecycles, announce):
        say(f"serving {lifecycles.log.folder}; Ctrl-C stops")
        threading.Event().wait()
    return None


@click.command()
@click.argument("model")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@once_option
@options.place_options
def collect(model: str, folder: Path, once: bool) -> None:
    """Watch a folder of this machine for a model's folder collector."""
    from shardflow.lifecycle import watching

    lifecycles = opened()[1]
    collector, location = watching.folder_collector(lifecycles.model(model), folder)
    look = partial(watching.collect, lifecycles, model, location, partial(watching.list_folder, folder, collector))
    if once:
        return look()
    said = None
    with suppress(KeyboardInterrupt):
        while True:
            try:
                look()
            except (ShardflowError, OSError) as error:
                if said != str(error):
                    say(f"will try again: {(said := str(error))}")
            time.sleep(watching.listing_period(collector))
    return None


@click.command()
@options.output_option
@options.place_options
def status(output: str) -> None:
    """Show models, backlogs, problems and dead letters."""
    lifecycles = caught_up()[1]
    state, models, letters = lifecycles.status(), lifecycles.models(), lifecycles.dead_letters()
    if output == "json":
        return show_json(state.document() | {"models": models, "letters": [letter.document() for letter in letters]})
    lines = [
        f"models: {', '.join(models)}",
        f"{counted(state.head, 'event')}, {counted(state.queued_runs, 'queued run')}",
    ]
    for name, backlog in state.backlogs.items():
        failing = f"; try {backlog.tries} failed: {backlog.error}" if backlog.error else ""
        lines += [f"{name}: {counted(backlog.waiting, 'event')} to handle{failing}"] if backlog.waiting else []
    lines += [f"subscription {name}: {state.head - cursor} behind" for name, cursor in state.subscriptions.items()]
    click.echo(printable("\n".join([*lines, *(f"{source}: {problem}" for source, problem in state.problems.items())])))
    if letters:
        click.echo(f"\n{counted(state.dead_letters, 'dead letter')}, to retry or discard:")
        rows = ((str(d.id), d.event and f"{d.event.model} {d.event.item}", d.handler, d.error) for d in letters)
        show_table([">LETTER", "ITEM", "HANDLER", "ERROR"], rows)
    return None


@click.command()
@letters_argument
@options.place_options
def retry(letters: Sequence[int]) -> None:
    """Hand dead letters to their handlers again."""
    from shardflow.workspace.lifecycles import catch_up

    workspace, lifecycles = opened()
    for letter in letters:
        lifecycles.retry(letter)
    catch_up(workspace, lifecycles, announce)


@click.command()
@letters_argument
@options.place_options
def discard(letters: Sequence[int]) -> None:
    """Drop dead letters."""
    lifecycles = opened()[1]
    for letter in letters:
        lifecycles.discard(letter)


@click.command()
@click.argument("name")
@options.place_options
def unsubscribe(name: str) -> None:
    """Forget a subscription's position and dead letters."""
    opened()[1].unsubscribe(name)


@click.command()
@click.argument("model")
@click.option("--force", is_flag=True, help="Even if some of its items are alive.")
@options.place_options
def remove(model: str, force: bool) -> None:
    """Forget a local store's model and its items."""
    lifecycles = opened()[1]
    lifecycles.model(model)
    lifecycles.remove(model, force)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.place_options
def backup(file: Path) -> None:
    """Copy the whole log to a new file, without stopping it."""
    if file.exists() or not file.parent.is_dir():
        raise InputError(f"cannot make {file}: name a new file in a folder that exists")
    opened()[1].back_up(draft := file.with_name(f"{file.name}.partial"))
    draft.rename(file)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.confirmation_option(prompt="Everything published since the backup will be lost. Go on?")
@options.place_options
def restore(file: Path) -> None:
    """Replace the whole log with a backup."""
    opened()[1].restore(file)


COMMANDS = (serve, collect, status, retry, discard, unsubscribe, remove, backup, restore)
