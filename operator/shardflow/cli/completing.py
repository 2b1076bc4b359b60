"""Shell completion. Click knows commands, options and choices; this adds names, and speaks kubectl's protocol."""

import glob
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, ShellComplete, get_completion_class

from shardflow.cli.options import Place
from shardflow.errors import ShardflowError

if TYPE_CHECKING:
    from shardflow.workspace.glancing import Named

VARIABLE = "_SHARDFLOW_COMPLETE"

_KUBECTL_FILES, _KUBECTL_NO_FILES = ":0", ":4"


def script(commands: click.Command, shell: str) -> str:
    kind = get_completion_class(shell)
    assert kind
    return kind(commands, {}, "shardflow", VARIABLE).source()


def kubectl_lines(commands: click.Command, words: Sequence[str]) -> Iterator[str]:
    """What `kubectl_complete-shardflow` prints, given the words up to the cursor."""
    *typed, incomplete = words or [""]
    completer = ShellComplete(commands, {"obj": Place(on_cluster=True)}, "kubectl shardflow", VARIABLE)
    items = completer.get_completions(typed, incomplete)
    yield from (f"{item.value}\t{item.help}" if item.help else item.value for item in items if item.type == "plain")
    yield _KUBECTL_FILES if any(item.type != "plain" for item in items) else _KUBECTL_NO_FILES


def offer_names(command: click.Command) -> None:
    """A parameter completes by what it is called, so that every command's `workflow` does."""
    sources = {
        "workflow": partial(_names, ["workflow"]),
        "dataset": partial(_names, ["dataset"]),
        "name": partial(_names, ["dataset", "workflow"]),
        "run_id": partial(_names, ["run"]),
        "paths": _paths,
        "store": lambda _, incomplete: [CompletionItem(incomplete, "dir")],
        "kubeconfig": lambda _, incomplete: [CompletionItem(incomplete, "file")],
    }
    for parameter in command.params:
        if source := sources.get(parameter.name or ""):
            parameter.shell_complete = source  # type: ignore[method-assign, assignment]


def _paths(context: click.Context, incomplete: str) -> list[CompletionItem]:
    """Shells offer either files or words, so workflows come only where no file fits."""
    workflows = [] if glob.glob(f"{glob.escape(incomplete)}*") else _names(["workflow"], context, incomplete)
    return workflows or [CompletionItem(incomplete, "file")]


def _names(kinds: Sequence["Named"], context: click.Context, incomplete: str) -> list[CompletionItem]:
    from shardflow.api.base import is_resource_name
    from shardflow.workspace.glancing import ImpatientLaptop, names_in_cluster, names_in_store

    place: Place = context.obj
    look_up = (
        partial(names_in_cluster, place.kubectl())
        if place.on_cluster
        else partial(names_in_store, ImpatientLaptop(place.options.get("store")))
    )
    # Click leaves the arguments unparsed when the line ends in an option that lacks its value.
    workflow = context.params.get("workflow") or next(iter(context.args), "")
    try:
        found = {name for kind in kinds for name in look_up(kind, workflow)}
    except (ShardflowError, OSError):
        return []  # an error would land in the middle of the line being typed
    return [CompletionItem(name) for name in sorted(found) if name.startswith(incomplete) and is_resource_name(name)]
