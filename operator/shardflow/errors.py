"""Errors whose message is meant for the user, so that no interface shows them with a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMES_LISTED = 20


class ShardflowError(Exception):
    """Something went wrong that the message explains."""


class InputError(ShardflowError):
    """A manifest, file or argument is wrong. Trying again cannot help; the message names the place and the fix."""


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
    if nearest := get_close_matches(wrong.lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    names = sorted(by_lower_case.values())
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:_MOST_NAMES_LISTED]) + (", …" if len(names) > _MOST_NAMES_LISTED else "")
