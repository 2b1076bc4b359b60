"""Putting rows in ring order. Each distinct key is hashed once, and rows move in runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardflow.datasets.blobs import holds_files
from shardflow.datasets.encoding import decoded_bytes, decoded_schema, unified
from shardflow.datasets.ordering import arrange, distinct_rows, has_long_runs, run_heads
from shardflow.datasets.ranking import dense_ranks, seldom_repeats, stable_order
from shardflow.datasets.spans import Span, cut
from shardflow.datasets.tokens import SPREAD_BITS, Int64s, Placement, positions

_RADIX_SORTED = 1 << 16


@dataclass(frozen=True)
class Placed:
    """At least one row, in ring order, and each key's in the order they had."""

    table: pa.Table
    """As it came. Rows are moved only when they are asked for, so that a spill never holds a second copy of them."""
    run_starts: Int64s
    order: Int64s
    """The table's runs of one key, in ring order."""
    positions: Int64s
    """Ascending, and each only once."""
    first_runs: Int64s
    starts: Int64s
    """Where each position begins, and the last one ends: in `order`, and among the rows in that order."""
    sizes: Int64s
    """The bytes at each position."""

    @classmethod
    def of(cls, table: pa.Table, placement: Placement) -> "Placed":
        table = unified(table)
        run_starts, heads = run_heads(table, placement.spread)
        order, where = _ring_order(heads, placement)
        first_runs = np.flatnonzero(np.concatenate([[True], where[1:] != where[:-1], [True]]))
        starts = first_runs
        if len(order) < table.num_rows:
            starts = np.concatenate([[0], np.cumsum(np.diff(run_starts).take(order))]).take(first_runs)
        ends: Int64s = (starts * max(decoded_bytes(table) / table.num_rows, 1)).astype(np.int64)
        sizes = ends[1:] - ends[:-1]
        if holds_files(decoded_schema(table.schema)):
            files = arrange(table.select(["size"]), run_starts, order)[0].fill_null(0)
            sizes += np.add.reduceat(np.asarray(files), starts[:-1])
        return cls(table, run_starts, order, where.take(first_runs[:-1]), first_runs, starts, sizes)

    def between(self, edges: Iterable[slice]) -> Iterator[pa.Table]:
        """The rows at each range of `positions`."""
        table = self.table if has_long_runs(self.run_starts) else self.table.combine_chunks()
        for edge in edges:
            yield arrange(table, self.run_starts, self.order[self.first_runs[edge.start] : self.first_runs[edge.stop]])

    def within(self, span: Span) -> pa.Table:
        return next(self.between([span.within(self.positions)]))

    def cut(self, span: Span, limit: int) -> Iterator[tuple[Span, pa.Table]]:
        """The parts of `span` that have rows, each of about `limit` bytes."""
        parts = cut(span, self.positions, self.sizes, limit)
        tables = self.between(part.within(self.positions) for part in parts)
        return ((part, rows) for part, rows in zip(parts, tables, strict=True) if rows.num_rows)

    def spans_of(self, name: str) -> dict[int, Span]:
        """Where the rows with each value of an integer column lie. Each value is one run of the table."""
        where = np.empty(len(self.order), np.int64)
        where[self.order] = np.repeat(self.positions, np.diff(self.first_runs))
        starts, heads = run_heads(self.table, [name])
        firsts, ends = self.run_starts.searchsorted(starts[:-1], "right") - 1, self.run_starts.searchsorted(starts[1:])
        values = zip(heads[name].to_pylist(), firsts.tolist(), ends.tolist(), strict=True)
        return {value: Span(int(where[first:end].min()), int(where[first:end].max())) for value, first, end in values}


def _ring_order(keys: pa.Table, placement: Placement) -> tuple[Int64s, Int64s]:
    """The keys' stable order by position, and their positions in that order."""
    if not placement.spread:
        return np.zeros(1, np.int64), np.zeros(1, np.int64)
    if any(map(seldom_repeats, keys.columns)):
        where = positions(keys, placement)
    else:
        distinct, codes = distinct_rows(keys)
        where = positions(distinct, placement)
        if len(where) <= _RADIX_SORTED:
            order = stable_order(dense_ranks(where).take(codes))
            return order, np.repeat(np.sort(where), np.bincount(codes).take(np.argsort(where)))
        where = where.take(codes)
    order = stable_order(where >> SPREAD_BITS if placement.spread == placement.token else where)  # fewer bits
    return order, where.take(order)
