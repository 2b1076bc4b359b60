"""What a listing says about one file, and what it says when there is none."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING

from shardflow.datasets.sources.template import Template
from shardflow.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

NEAR_MISSES = 200


class NoMatch(InputError):
    """A source has no file, which for a watched one is no fault."""


@dataclass(frozen=True)
class SourceFile:
    name: str
    """The file's identity: its path below the template's fixed prefix."""
    location: str = field(repr=False)
    """An absolute path or a URL, whose query may be secret: messages use `name`."""
    size: int
    fingerprint: str
    """Changes whenever the content may have."""
    captures: dict[str, str] = field(default_factory=dict, hash=False)
    table_schema: "pa.Schema | None" = field(default=None, repr=False, hash=False)
    """For a file of a Delta table, the table's columns."""
    partition: dict[str, object] = field(default_factory=dict, hash=False)
    """For a file of a Delta table, the values of the columns that only the log holds."""


def natural_order(file: SourceFile) -> tuple[list[tuple[str | int, ...]], str]:
    """A sort key that puts part-2 before part-10."""
    parts = [re.split(r"([0-9]+)", part) for part in file.name.split("/")]
    return [tuple(int(run) if index % 2 else run for index, run in enumerate(part)) for part in parts], file.name


def no_match(template: Template, others: Iterable[str], folder: str) -> InputError:
    """The error for a template that matches none of `others`, which are paths below `folder`."""
    wanted = template.prefix + template.rest
    nearest = get_close_matches(wanted[len(folder) :][:200], list(islice(others, NEAR_MISSES)), n=1, cutoff=0)
    hint = f"the nearest is {folder}{nearest[0]}" if nearest else f"there is nothing in {folder or '.'}"
    return NoMatch(f"no file matches {wanted}: {hint}")


def unread_delta_log(folder: str) -> InputError:
    return InputError(
        f"{folder} is a Delta table, whose files may hold deleted rows: give that folder as uri, with `format: delta`"
    )
