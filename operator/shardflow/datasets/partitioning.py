"""Storing a table that is in memory as a collection."""

import pyarrow as pa

from shardflow.datasets.collection import Collection, Partition
from shardflow.datasets.encoding import decoded_schema
from shardflow.datasets.ordering import sort_by_keys
from shardflow.datasets.pieces import data_size, write_piece
from shardflow.datasets.placing import Placed
from shardflow.datasets.spans import WHOLE_RING, Span
from shardflow.datasets.tokens import Placement
from shardflow.store.cache import Scratch

_NOWHERE = Placement()


def write_collection(
    scratch: Scratch,
    folder: str,
    rows: pa.Table,
    partition_size: int,
    keys: tuple[str, ...] = (),
    placement: Placement = _NOWHERE,
    span: Span = WHOLE_RING,
    cut_above: int = 0,
) -> Collection:
    """`rows` are sorted by `keys` and lie in `span`. Without keys they stay one partition, of several pieces."""
    size = data_size(rows)
    if size <= max(partition_size, cut_above):
        parts = [(span, [rows])] if rows.num_rows else []
    elif keys:
        parts = [
            (each, [sort_by_keys(part, keys)]) for each, part in Placed.of(rows, placement).cut(span, partition_size)
        ]
    else:
        step = max(1, rows.num_rows * partition_size // size)
        parts = [(span, [rows.slice(first, step) for first in range(0, rows.num_rows, step)])]
    partitions = (Partition(each, tuple(write_piece(scratch, folder, part) for part in some)) for each, some in parts)
    return Collection(decoded_schema(rows.schema), tuple(partitions), partition_size, keys, placement)
