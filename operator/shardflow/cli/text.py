"""Text for terminals. Names, keys and messages are users' text, and must not act as markup or control codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PHASE_STYLES = {
    "Succeeded": "green",
    "Failed": "red",
    "Running": "cyan",
    "Cancelled": "yellow",
    "Skipped": "dim",
    "Pending": "dim",
}
_UNWRAPPED_WIDTH = 400


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def seconds(count: float) -> str:
    minutes, rest = divmod(round(count), 60)
    if count < 60:
        return f"{count:.2f}s" if count < 10 else f"{count:.1f}s"
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def make_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """A header that starts with `>` is aligned right."""
    from rich.table import Table
    from rich.text import Text

    def cell(column: str, value: object) -> Any:
        if hasattr(value, "__rich_console__"):
            return value
        text = "-" if value is None else f"{value:,}" if type(value) is int else printable(str(value))
        return Text(text, _PHASE_STYLES.get(text, "") if column == "PHASE" else "")

    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in header:
        table.add_column(
            Text(printable(name.removeprefix(">"))),
            justify="right" if name.startswith(">") else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(cell(column, value) for column, value in zip(header, row, strict=True)))
    return table


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
    with console.capture() as captured:
        console.print(make_table(header, rows))
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, default=str))


def say(message: str) -> None:
    """Progress and remarks go to stderr, so that stdout holds only the result."""
    click.echo(printable(message), err=True)
