"""The entry points. Commands load their libraries only when they run, so that `--help` is instant."""

import importlib
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from shardflow.cli.options import Place, place_options
from shardflow.cli.text import printable
from shardflow.errors import InputError, ShardflowError
from shardflow.startup import without_pandas

_COMMANDS = {
    "starting": ("init", "doctor", "completion", "schema"),
    "running": ("run", "resume", "cancel"),
    "checking": ("validate", "plan"),
    "runs": ("status", "logs"),
    "report": ("report",),
    "data": ("put", "get", "describe", "history", "compact", "gc"),
    "streams": ("inject",),
    "lineage": ("lineage",),
    "lifecycle": ("lifecycle",),
}
_ELSEWHERE = {  # what Argo and kubectl call them
    **dict.fromkeys(("submit", "apply", "resubmit"), "run"),
    **dict.fromkeys(("stop", "terminate"), "cancel"),
    **dict.fromkeys(("list", "watch"), "status"),
    "retry": "resume",
    "lint": "validate",
}


class _Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in _ELSEWHERE and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'. Did you mean '{_ELSEWHERE[args[0]]}'?")
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = next((module for module, names in _COMMANDS.items() if cmd_name in names), None)
        if module is None:
            return None
        command: click.Command = getattr(importlib.import_module(f"shardflow.cli.{module}"), cmd_name)
        if ctx.resilient_parsing:  # which is how click says that it is completing
            from shardflow.cli.completing import offer_names

            offer_names(command)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="shardflow")
@place_options
def commands() -> None:
    """Map/Reduce data workflows.

    `shardflow` works on a local store; `kubectl shardflow` on the current cluster and namespace.
    Exit codes: 0 success, 1 a failed run, 2 bad input.
    """


def main() -> NoReturn:
    _run("shardflow", Place(on_cluster=False))


def kubectl_main() -> NoReturn:
    _run("kubectl shardflow", Place(on_cluster=True))


def kubectl_complete() -> None:
    """kubectl runs this to complete the plug-in's arguments."""
    from shardflow.cli.completing import kubectl_lines

    without_pandas()
    click.echo("\n".join(kubectl_lines(commands, sys.argv[1:])))


def _run(name: str, place: Place) -> NoReturn:
    without_pandas()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        commands(prog_name=name, obj=place)
        code = 0
    except SystemExit as exit:
        code = exit.code if isinstance(exit.code, int) else 0
    except ShardflowError as error:
        click.echo(f"error: {printable(str(error))}", err=True)
        code = 2 if isinstance(error, InputError) else 1
    except OSError as error:
        click.echo(f"error: {error}", err=True)
        code = 1
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)  # neither waits for a cancelled query's thread nor spends time tearing down the libraries
