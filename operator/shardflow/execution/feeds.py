"""The rows of one input that one partition of a task gets, and how a worker reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from shardflow.api.source import ReadOptions
from shardflow.datasets.blobs import holds_files
from shardflow.datasets.collection import Piece
from shardflow.datasets.ordering import sort_by_keys
from shardflow.datasets.pieces import read_pieces
from shardflow.datasets.shuffle import Share, gather
from shardflow.execution.bodies.calls import Value
from shardflow.store.cache import Scratch


@dataclass(frozen=True)
class Filter:
    """A checked SQL condition on rows."""

    condition: str
    columns: pa.Schema
    values: Mapping[str, Any]
    deterministic: bool

    def __call__(self, rows: pa.Table) -> pa.BooleanArray:
        from shardflow.sql.conditions import matching

        return matching(self.condition, rows, self.values)

    def may_match(self, pieces: Sequence[Piece]) -> list[bool]:
        from shardflow.sql.conditions import may_match

        return may_match(self.condition, self.columns, self.values, [piece.bounds for piece in pieces])


def make_filter(condition: str, schema: pa.Schema, values: Mapping[str, Any]) -> Filter:
    from shardflow.sql.conditions import check_condition

    checked = check_condition(condition, schema, values)
    columns = pa.schema(column for column in schema if column.name in checked.columns)
    return Filter(
        condition, columns, {name: values[name] for name in sorted(checked.parameters)}, checked.deterministic
    )


@dataclass(frozen=True)
class Feed:
    schema: pa.Schema
    pieces: tuple[Piece, ...] = ()
    shares: tuple[Share, ...] = ()
    sort_by: tuple[str, ...] = ()
    """Puts the rows in order. Empty when they already are, or when their order cannot matter."""
    where: Filter | None = None
    keys: tuple[str, ...] = ()
    scalar: str | None = None
    is_open: bool = False
    skipped: bool = False
    options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(piece.key for piece in self.pieces if piece.key)

    def identity(self) -> list[object]:
        """Equal for feeds of one input that hold equal rows."""
        return [[piece.digest for piece in self.pieces], [(share.digest, share.span) for share in self.shares]]

    def value(self, scratch: Scratch, encoded: bool = False) -> Value:
        rows = self.load(scratch, encoded and not holds_files(self.schema))
        return Value(rows, self.keys, self.scalar, self.is_open, self.skipped, self.options)

    def load(self, scratch: Scratch, encoded: bool = False) -> pa.Table:
        if self.shares:
            rows = gather(scratch, self.shares, self.schema, encoded)
        elif self.where:
            extra = [column for column in self.where.columns if column.name not in self.schema.names]
            rows = read_pieces(scratch, self.pieces, pa.schema([*self.schema, *extra]))
            rows = rows.select(self.schema.names).filter(self.where(rows))
        else:
            rows = read_pieces(scratch, self.pieces, self.schema, encoded)
        with scratch.timing("shuffling" if self.shares else "reading"):
            return sort_by_keys(rows, self.sort_by)
