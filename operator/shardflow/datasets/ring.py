"""Which worker a range prefers. With many tokens per worker, adding one moves about 1/N of the ranges."""

from bisect import bisect_left
from collections.abc import Iterable

import mmh3

_TOKENS_PER_WORKER = 64


class Ring:
    def __init__(self, workers: Iterable[str]) -> None:
        self._tokens = sorted(
            (mmh3.hash64(f"{worker}/{n}")[0], worker) for worker in workers for n in range(_TOKENS_PER_WORKER)
        )

    def owner(self, position: int) -> str | None:
        if not self._tokens:
            return None
        return self._tokens[bisect_left(self._tokens, (position,)) % len(self._tokens)][1]
