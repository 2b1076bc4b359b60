"""The commands that publish transitions and follow them."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from shardflow.cli import lifecycle_nets, lifecycle_upkeep, options
from shardflow.cli.lifecycle_upkeep import announce, caught_up
from shardflow.cli.text import printable, say, show_json, show_table

if TYPE_CHECKING:
    from shardflow.lifecycle.messages import Event

attributes_option = click.option("--attr", "attributes", multiple=True, metavar="NAME=VALUE", help="Sets an attribute.")
id_option = click.option("--event-id", metavar="ID", help="Publishing again with the same id changes nothing.")


@click.group(commands=[*lifecycle_nets.COMMANDS, *lifecycle_upkeep.COMMANDS])
@options.place_options
def lifecycle() -> None:
    """Publish, follow and verify the life cycles of data."""


@lifecycle.command()
@click.argument("model")
@click.argument("item", metavar="ID")
@attributes_option
@id_option
@options.output_option
@options.place_options
def create(model: str, item: str, attributes: Sequence[str], event_id: str | None, output: str) -> None:
    """Start an item's life cycle, with replica 1 on Created."""
    _publish(model, item, "create", attributes, output, id=event_id)


@lifecycle.command()
@click.argument("model")
@click.argument("item", metavar="ID")
@click.argument("transition")
@click.option("--replica", type=click.IntRange(0), metavar="N", help="Default: the lowest-numbered one that fits.")
@attributes_option
@click.option("--as", "compose_as", metavar="ID", help="The item's identifier in the model that this composes.")
@id_option
@options.output_option
@options.place_options
def publish(
    model: str, item: str, transition: str, attributes: Sequence[str], event_id: str | None, output: str, **more: Any
) -> None:
    """Fire a transition, unless the model forbids it."""
    _publish(model, item, transition, attributes, output, id=event_id, **more)


def _publish(model: str, item: str, transition: str, attributes: Sequence[str], output: str, **more: Any) -> None:
    from shardflow.workspace.lifecycles import catch_up

    workspace, lifecycles = caught_up()
    event = lifecycles.publish(model, item, transition, attributes=options.assignments(attributes, "--attr"), **more)
    if output == "json":
        show_json(event.document())
    else:
        click.echo(_line(event))
    catch_up(workspace, lifecycles, announce)


@lifecycle.command()
@click.argument("model")
@click.argument("item", metavar="ID")
@options.output_option
@options.place_options
def show(model: str, item: str, output: str) -> None:
    """Show an item's tokens, links and history."""
    from shardflow.api.parameters import as_text

    snapshot = caught_up()[1].show(model, item)
    if output == "json":
        return show_json(snapshot.model_dump(mode="json"))
    rows = ((t.replica, t.place, ", ".join(t.tags) or None, f"{t.arrived:%Y-%m-%d %H:%M:%S}") for t in snapshot.tokens)
    show_table([">REPLICA", "PLACE", "TAGS", "ARRIVED"], rows)
    lines = ["", "terminated" if snapshot.terminated else f"enabled: {', '.join(snapshot.enabled) or 'nothing'}"]
    lines += [f"linked: {link.model} {link.item}" for link in snapshot.links]
    lines += [f"{name} = {as_text(value)}" for name, value in snapshot.attributes.items()]
    click.echo(printable("\n".join([*lines, "", *map(_line, snapshot.history)])))
    if snapshot.truncated:
        say("… and more: `lifecycle watch --after 0 --no-follow` prints every event")
    return None


@lifecycle.command()
@click.argument("model", required=False)
@click.argument("item", metavar="[ID]", required=False)
@click.option("--transition", help="Only this transition.")
@click.option("--after", type=click.IntRange(0), metavar="N", help="From this position on; 0 is the oldest event kept.")
@click.option("--subscription", metavar="NAME", help="Keeps the position under this name, and goes on from it.")
@click.option("--follow/--no-follow", default=True, help="Whether to wait for more. Default: yes.")
@options.output_option
@options.place_options
def watch(after: int | None, subscription: str | None, follow: bool, output: str, **wanted: str | None) -> None:
    """Print transitions as they happen. JSON is one event to a line."""
    from shardflow.lifecycle.messages import Selection
    from shardflow.lifecycle.subscriber import check_selection
    from shardflow.workspace.lifecycles import kept_up

    workspace, lifecycles = caught_up()
    check_selection(lifecycles, selection := Selection.parse(wanted, "watch"))
    from_oldest = after == 0 or (after is None and not follow)
    if subscription:
        kept = lifecycles.subscribe(subscription, replay=from_oldest or bool(after))
        start: int | None = after or kept
    else:
        start = None if from_oldest else after or lifecycles.status().head
    with suppress(KeyboardInterrupt), kept_up(workspace, lifecycles, announce if follow else None):
        for page in lifecycles.follow(start, [selection], threading.Event()):
            for event in page.events:
                click.echo(event.model_dump_json() if output == "json" else _line(event))
            if subscription and page.cursor != start:
                lifecycles.acknowledge(subscription, start := page.cursor)
            if not follow and not page.more:
                break


def _line(event: "Event") -> str:
    what = f"{event.model} {event.item}: {event.transition}, replica {event.replica}"
    return printable(f"{event.sequence}  {event.time:%Y-%m-%d %H:%M:%S}  {what}")
