"""Column names as people spell them."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

RESERVED = ("_row", "_origin")


@lru_cache(maxsize=4096)
def loose(name: str) -> frozenset[str]:
    """The spellings under which two names count as one: "Order ID" is both orderid and order_id."""
    words = unicodedata.normalize("NFC", name).lower().split()
    return frozenset(("".join(words), "_".join(words)))


def respell(found: Sequence[str], known: Iterable[str]) -> list[str]:
    """A file's column names, in the known spelling where there is one and no other column has it already."""
    exact = {name.lower(): name for name in reversed(list(known))}
    result = [exact.pop(name.lower(), None) for name in found]
    if exact and None in result:
        near = {spelling: name for name in exact.values() for spelling in loose(name)}
        for index, name in enumerate(found):
            match = next((near[spelling] for spelling in sorted(loose(name)) if spelling in near), None)
            if result[index] is None and match not in result:
                result[index] = match
    return [spelling or name for spelling, name in zip(result, found, strict=True)]
