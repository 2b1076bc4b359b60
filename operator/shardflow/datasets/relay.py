"""Extra rounds for a wide shuffle, in which every consumer would otherwise fetch a sliver from every producer.

Each round merges 32 neighbouring spills into spills that cover the ring only once between them, so a consumer has a
32nd as many to read from. A key's rows keep their order.
"""

from collections.abc import Awaitable, Callable, Sequence
from itertools import chain, islice

from shardflow.datasets.shuffle import Share, Spill, histogram, shares_of
from shardflow.datasets.spans import WHOLE_RING, cut

FAN_IN = 32
BLOCKS = 4 * FAN_IN
"""Of a merged spill, which about FAN_IN consumers share."""
_WORTH_A_REQUEST = 256 << 10  # shuffling this many bytes again takes about as long as one request to a store

Respill = Callable[[Sequence[tuple[Share, ...]]], Awaitable[list[list[Spill]]]]
"""Writes each lot of shares as a spill, or as none if it holds no row."""


async def relayed(spills: Sequence[Spill], partition_size: int, respill: Respill) -> list[Spill]:
    layers = [[spill] for spill in spills]
    while _is_too_wide(layers, partition_size):
        merged = [list(chain(*layers[first : first + FAN_IN])) for first in range(0, len(layers), FAN_IN)]
        lots = [
            [shares_of(group, span) for span in cut(WHOLE_RING, *histogram(group), partition_size)] for group in merged
        ]
        written = iter(await respill(list(chain(*lots))))
        layers = [list(chain(*islice(written, len(own)))) for own in lots]
    return list(chain(*layers))


def _is_too_wide(layers: Sequence[Sequence[Spill]], partition_size: int) -> bool:
    size = sum(int(spill.sample_sizes.sum()) for layer in layers for spill in layer)
    consumers = 1 + size // partition_size
    requests = sum(min(consumers, sum(len(spill.sample_positions) for spill in layer)) for layer in layers)
    return requests > 2 * FAN_IN * max(consumers, len(layers)) and size < requests * _WORTH_A_REQUEST
