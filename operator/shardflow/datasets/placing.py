"""Putting rows in ring order. Each distinct key is hashed once, and rows move in runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from shardflow.datasets.blobs import holds_files
from shardflow.datasets.encoding import decoded_bytes, decoded_schema, unified
from shardflow.datasets.ordering import arrange, dense_ranks, distinct_rows, run_heads, stable_order
from shardflow.datasets.spans import Span, cut
from shardflow.datasets.tokens import SPREAD_BITS, Int64s, Placement, positions


@dataclass(frozen=True)
class Placed:
    """At least one row, in ring order, and each key's in the order they had."""

    rows: pa.Table
    positions: Int64s
    """Ascending, and each only once."""
    starts: Int64s
    """The first row at each position, then the row count."""
    row_size: float

    @classmethod
    def of(cls, table: pa.Table, placement: Placement) -> "Placed":
        table = unified(table)
        row_size = max(decoded_bytes(table) / table.num_rows, 1)
        if not placement.spread:
            return cls(table, np.zeros(1, np.int64), np.array([0, table.num_rows]), row_size)
        starts, heads = run_heads(table, placement.spread)
        keys, codes = distinct_rows(heads)
        distinct = positions(keys, placement)
        if len(distinct) * 4 < len(codes):
            ranks = dense_ranks(distinct)[codes]
        else:  # fewer bits sort sooner
            ranks = (distinct >> SPREAD_BITS if placement.spread == placement.token else distinct)[codes]
        order = stable_order(ranks)
        where = distinct[codes[order]]
        firsts = np.flatnonzero(np.concatenate([[True], where[1:] != where[:-1], [True]]))
        if len(order) < table.num_rows:
            first_rows = np.concatenate([[0], np.cumsum(np.diff(starts)[order])])[firsts]
        else:
            first_rows = firsts
        return cls(arrange(table, starts, order), where[firsts[:-1]], first_rows, row_size)

    @cached_property
    def sizes(self) -> Int64s:
        """The bytes at each position."""
        ends: Int64s = (self.starts * self.row_size).astype(np.int64)
        sizes = ends[1:] - ends[:-1]
        if holds_files(decoded_schema(self.rows.schema)):
            sizes += np.add.reduceat(np.asarray(self.rows["size"].fill_null(0)), self.starts[:-1])
        return sizes

    def within(self, span: Span) -> pa.Table:
        inside = span.within(self.positions)
        return self.rows[int(self.starts[inside.start]) : int(self.starts[inside.stop])]

    def cut(self, span: Span, limit: int) -> list[tuple[Span, pa.Table]]:
        """The parts of `span` that have rows, each of about `limit` bytes."""
        parts = cut(span, self.positions, self.sizes, limit)
        return [(part, rows) for part in parts if len(rows := self.within(part))]
