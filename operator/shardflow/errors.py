"""Errors whose message is meant for the user, so that no interface shows them with a traceback."""

import operator
import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from heapq import nlargest
from itertools import takewhile

_MOST_NAMES_LISTED = 20
_MOST_NAMES_COMPARED = 200
_LONGEST_NAME_COMPARED = 300
_LONGEST_MESSAGE = 8000


class ShardflowError(Exception):
    """Something went wrong that the message explains."""


class InputError(ShardflowError):
    """A manifest, file or argument is wrong. Trying again cannot help; the message names the place and the fix."""

    def __init__(self, message: str) -> None:
        """It may quote a value of any size. The place stands at its start, and the fix at its end."""
        half = _LONGEST_MESSAGE // 2
        super().__init__(message if len(message) <= _LONGEST_MESSAGE else f"{message[: half - 1]}…{message[-half:]}")


class StoreError(ShardflowError):
    """The store or a source could not be reached, or refused a request."""


class RunFailed(ShardflowError):
    """A run did not succeed."""


def one_line(error: Exception) -> str:
    """A library's message without its line breaks and terminal colours."""
    return re.sub(r"(\x1b\[[0-9;]*m|\s)+", " ", str(error)).strip()


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The end of an error message about an unknown name: the nearest known one, or else the choices."""
    by_lower_case = {name.lower(): name for name in known}
    wrong = wrong[:_LONGEST_NAME_COMPARED].lower()
    # Comparing is slow, so among many names only those that start or end most alike take part.
    likely = list(by_lower_case)
    if len(likely) > _MOST_NAMES_COMPARED:
        likely = nlargest(_MOST_NAMES_COMPARED, likely, key=lambda name: _shared_ends(name, wrong))
    if nearest := get_close_matches(wrong, likely, n=1):
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    names = sorted(by_lower_case.values())
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:_MOST_NAMES_LISTED]) + (", …" if len(names) > _MOST_NAMES_LISTED else "")


def among_those_that_have(wrong: str, known: Collection[str], otherwise: str) -> str:
    """The end of an error message about a name that has no data or no runs."""
    return f"; of those that have, {suggest(wrong, known)}" if known else f": {otherwise}"


def _shared_ends(one: str, other: str) -> int:
    return sum(sum(takewhile(bool, map(operator.eq, one[::way], other[::way]))) for way in (1, -1))
