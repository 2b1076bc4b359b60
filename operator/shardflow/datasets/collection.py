"""Rows by reference: what datasets hold and what flows between tasks.

One type serves all four kinds of data. Without keys a collection is a table; a table with `scalar` set is a scalar; one
with the file columns is a file or folder.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from shardflow.datasets.spans import Span, pack
from shardflow.datasets.tokens import Placement
from shardflow.store.cache import Scratch


@dataclass(frozen=True)
class Piece:
    """Rows sorted by key: a Parquet file in the store, or a few rows carried along in Arrow's format."""

    digest: str
    rows: int
    size: int
    """Uncompressed bytes."""
    key: str = ""
    inline: bytes = field(default=b"", repr=False)
    bounds: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    """The lowest and highest value of the columns for which they are known."""
    compute: Callable[[Scratch], pa.Table] | None = field(default=None, repr=False, compare=False)
    """Makes the rows of a piece that is stored nowhere. `rows` and `size` are then guesses."""

    @property
    def is_parquet(self) -> bool:
        """A task's result with a type that Parquet lacks is a file in Arrow's format."""
        return self.key.endswith(".parquet")


@dataclass(frozen=True)
class Partition:
    """All rows in a span. Where pieces share a key, the earlier piece's rows come first."""

    span: Span
    pieces: tuple[Piece, ...]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@dataclass(frozen=True)
class Collection:
    schema: pa.Schema
    partitions: tuple[Partition, ...]
    """In ring order, none of them empty."""
    partition_size: int
    keys: tuple[str, ...] = ()
    placement: Placement = field(default_factory=Placement)
    scalar: str | None = None
    """The column that is each key's whole value."""
    is_open: bool = False
    """It is empty and nothing told us its columns, so it passes for any."""
    skipped: bool = False

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(piece for partition in self.partitions for piece in partition.pieces)

    @property
    def size(self) -> int:
        return sum(partition.size for partition in self.partitions)

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def batches(self) -> list[tuple[Piece, ...]]:
        """The pieces in order, in lots of about a partition: for work that does not need a key's rows together."""
        pieces = self.pieces
        return [pieces[first:end] for first, end in pack([piece.size for piece in pieces], self.partition_size)]
