"""Moving rows between workers by position.

Each producer writes one spill, sorted by position and indexed by block. Each consumer reads one byte range from every
spill that overlaps its span. So a shuffle makes one object per producer, and losing a worker loses none of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from shardflow.datasets.blobs import holds_files
from shardflow.datasets.ordering import arrange, dense_ranks, distinct_rows, run_heads, stable_order
from shardflow.datasets.pieces import INLINE_BYTES, concatenate, data_size, digest_of
from shardflow.datasets.schema import conform
from shardflow.datasets.spans import Span
from shardflow.datasets.tokens import SPREAD_BITS, Int64s, Placement, positions
from shardflow.store.cache import Scratch

_POSITION = "\0position"
_SAMPLES = 1024


@dataclass(frozen=True)
class Share:
    """The bytes of one spill that hold a span's rows, and perhaps a few more."""

    digest: str
    schema: pa.Schema
    span: Span
    key: str
    start: int
    end: int
    inline: bytes = field(repr=False)


@dataclass(frozen=True)
class Spill:
    digest: str
    schema: pa.Schema
    key: str
    inline: bytes = field(repr=False)
    lows: Int64s
    highs: Int64s
    offsets: Int64s
    """Each block's first and last position, and the bytes at which blocks start and end."""
    sample_positions: Int64s
    sample_sizes: Int64s
    """How the rows' bytes are spread over the ring."""

    def share(self, span: Span) -> Share | None:
        first, end = self.highs.searchsorted(span.low), self.lows.searchsorted(span.high, "right")
        if first >= end:
            return None
        start, stop = int(self.offsets[first]), int(self.offsets[end])
        return Share(self.digest, self.schema, span, self.key, start, stop, self.inline[start:stop])


def shares_of(spills: Sequence[Spill], span: Span) -> tuple[Share, ...]:
    return tuple(share for spill in spills if (share := spill.share(span)))


def histogram(spills: Sequence[Spill]) -> tuple[Int64s, Int64s]:
    """Sorted positions, and the bytes estimated at each."""
    nothing = np.empty(0, np.int64)
    where = np.concatenate([nothing, *(spill.sample_positions for spill in spills)])
    order = np.argsort(where)
    return where[order], np.concatenate([nothing, *(spill.sample_sizes for spill in spills)])[order]


def blocks_for(total_size: int, partition_size: int) -> int:
    """Enough blocks per spill that a consumer reads little but its own; a power of two, so that it seldom changes."""
    return min(1 << max(4, (2 * total_size // partition_size).bit_length()), 2048)


def sort_by_position(table: pa.Table, placement: Placement) -> tuple[pa.Table, Int64s]:
    """The rows in ring order, each key's in the order they had, and each row's position."""
    starts, heads = run_heads(table, placement.spread)
    if not placement.spread:
        return table, np.zeros(table.num_rows, np.int64)
    keys, codes = distinct_rows(heads)
    distinct = positions(keys, placement)
    where = distinct[codes]
    if len(distinct) * 4 < len(codes):
        order = stable_order(dense_ranks(distinct)[codes])
    else:  # fewer bits sort sooner
        order = stable_order(where >> SPREAD_BITS if placement.spread == placement.token else where)
    return arrange(table, starts, order), np.repeat(where[order], np.diff(starts)[order])


def sizes_by_position(table: pa.Table, where: Int64s) -> tuple[Int64s, Int64s]:
    """The distinct positions of rows in ring order, and their bytes."""
    starts = np.flatnonzero(np.concatenate([[True], where[1:] != where[:-1]]))
    sizes = np.diff(starts, append=len(where)) * (max(table.nbytes, len(where)) / len(where))
    if holds_files(table.schema):
        sizes += np.add.reduceat(np.asarray(table["size"].fill_null(0)), starts)
    return where[starts], np.ceil(sizes).astype(np.int64)


def scatter(scratch: Scratch, folder: str, table: pa.Table, placement: Placement, blocks: int) -> Spill:
    """Writes a table that has rows as one spill."""
    with scratch.timing("shuffling"):
        return write_spill(scratch, folder, *sort_by_position(table, placement), blocks)


def write_spill(scratch: Scratch, folder: str, table: pa.Table, where: Int64s, blocks: int) -> Spill:
    edges = _block_edges(where, min(blocks, 1 + table.nbytes // INLINE_BYTES))
    located = table.append_column(_POSITION, pa.chunked_array([where]))
    sink = pa.BufferOutputStream()
    offsets = []
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, located.schema, options=options) as stream:
        stream.write_batch(located.to_batches()[0].slice(0, 0))  # gets the schema out of the way of the offsets
        for start, end in pairwise(edges.tolist()):
            offsets.append(sink.tell())
            stream.write_table(located.slice(start, end - start).combine_chunks())
        offsets.append(sink.tell())
    content = memoryview(sink.getvalue()).cast("B")
    digest = digest_of(content)
    key = f"{folder}/{digest}.arrows" if len(content) > INLINE_BYTES else ""
    if key:
        scratch.store.put(key, content)
    index = where[edges[:-1]], where[edges[1:] - 1], np.array(offsets, np.int64)
    return Spill(digest, table.schema, key, b"" if key else bytes(content), *index, *_sample(table, where, digest))


def _block_edges(where: Int64s, blocks: int) -> Int64s:
    """Rows at which blocks start, then the row count. A long run of one position gets a block of its own."""
    marks = where[np.arange(1, blocks) * len(where) // blocks]
    starts, ends = np.searchsorted(where, marks), np.searchsorted(where, marks, "right")
    return np.unique(np.concatenate([[0, len(where)], starts, ends[(ends - starts) * blocks * 4 > len(where)]]))


def _sample(table: pa.Table, where: Int64s, seed: str) -> tuple[Int64s, Int64s]:
    distinct, sizes = sizes_by_position(table, where)
    if len(distinct) <= _SAMPLES:
        return distinct, sizes
    # Each spill starts its steps at another offset, so that many spills do not all sample the same spots.
    step = data_size(table) / _SAMPLES
    marks = (np.arange(_SAMPLES) + int(seed[:4], 16) / 0x10000) * step
    picked = np.minimum(np.searchsorted(np.cumsum(sizes), marks), len(distinct) - 1)
    return distinct[picked], np.full(_SAMPLES, np.ceil(step), np.int64)


def gather(scratch: Scratch, shares: Sequence[Share], schema: pa.Schema) -> pa.Table:
    """The shares' rows, one spill after the other, with exactly these columns."""
    with scratch.timing("shuffling"):
        rows = concatenate([conform(_read_share(scratch, share), schema) for share in shares], schema)
    scratch.count_input(rows.num_rows, rows.nbytes)
    return rows


def _read_share(scratch: Scratch, share: Share) -> pa.Table:
    content = scratch.store.get_range(share.key, share.start, share.end) if share.key else share.inline
    schema = share.schema.append(pa.field(_POSITION, pa.int64()))
    messages = pa.ipc.MessageReader.open_stream(pa.py_buffer(content))
    table = pa.Table.from_batches([pa.ipc.read_record_batch(message, schema) for message in messages], schema)
    return table[share.span.within(np.asarray(table[_POSITION]))].drop_columns(_POSITION)
