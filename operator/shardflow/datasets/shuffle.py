"""Moving rows between workers by position.

Each producer writes one spill, sorted by position and indexed by block. Each consumer reads one byte range from every
spill that overlaps its span. So a shuffle makes one object per producer, and losing a worker loses none of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardflow.datasets.encoding import ENCODED_TEXT, concatenate, decoded_bytes, encode_repeats, unified, with_column
from shardflow.datasets.formats.casting import convert
from shardflow.datasets.pieces import INLINE_BYTES, digest_of, to_arrow_stream
from shardflow.datasets.placing import Placed
from shardflow.datasets.schema import conform
from shardflow.datasets.spans import Span
from shardflow.datasets.tokens import Int64s, Placement
from shardflow.store.cache import Scratch

SPILL_FORMAT = 2
"""Each block is an Arrow stream of its own, whose last column holds the positions, run-end encoded."""

_POSITION = "\0position"
_SAMPLES = 1024
_WORTH_COMPRESSING = 0.6  # of its size; data that shrinks less is also the slowest to compress
_READING = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True)
class Share:
    """The bytes of one spill that hold a span's rows, and perhaps a few more."""

    digest: str
    span: Span
    key: str
    start: int
    end: int
    inline: bytes = field(repr=False)


@dataclass(frozen=True)
class Spill:
    digest: str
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
        return Share(self.digest, span, self.key, start, stop, self.inline[start:stop])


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


def scatter(scratch: Scratch, folder: str, table: pa.Table, placement: Placement, blocks: int) -> Spill:
    """Writes a table that has rows as one spill. Its text may be encoded."""
    with scratch.timing("shuffling"):
        return write_spill(scratch, folder, Placed.of(encode_repeats(table), placement), blocks)


def write_spill(scratch: Scratch, folder: str, placed: Placed, blocks: int) -> Spill:
    edges = _block_edges(placed.starts, min(blocks, 1 + decoded_bytes(placed.table) // INLINE_BYTES))
    ranges = list(starmap(slice, pairwise(edges.tolist())))
    placed = replace(placed, table=_narrowed(placed.table, len(ranges)))
    content: list[memoryview] = []
    compresses = True
    for inside, rows in zip(ranges, placed.between(ranges), strict=True):
        ends = placed.starts[inside.start + 1 : inside.stop + 1] - placed.starts[inside.start]
        where = pa.RunEndEncodedArray.from_arrays(
            ends.astype(np.int32) if ends[-1] < 1 << 31 else ends, placed.positions[inside]
        )
        block = rows.combine_chunks().append_column(_POSITION, where)
        content.append(to_arrow_stream(block, compresses))
        if len(content) == 1 and len(content[0]) > INLINE_BYTES:
            compresses = len(content[0]) < _WORTH_COMPRESSING * block.nbytes
    offsets = np.cumsum([0, *map(len, content)])
    digest = digest_of(*content)
    key = f"{folder}/{digest}.arrows" if offsets[-1] > INLINE_BYTES else ""
    if key:
        scratch.store.put(key, content)
    index = placed.positions[edges[:-1]], placed.positions[edges[1:] - 1], offsets
    return Spill(digest, key, b"" if key else b"".join(content), *index, *_sample(placed, digest))


def _block_edges(starts: Int64s, blocks: int) -> Int64s:
    """Which positions start blocks, then their count. One with many rows gets a block of its own."""
    marks = np.searchsorted(starts, np.arange(1, blocks) * starts[-1] // blocks, "right") - 1
    long = marks[(starts[marks + 1] - starts[marks]) * blocks * 4 > starts[-1]]
    return np.unique(np.concatenate([[0, len(starts) - 1], marks, long + 1]))


def _narrowed(rows: pa.Table, blocks: int) -> pa.Table:
    """Integers and indices in as few bytes as hold them, which is quicker than to compress the zeros."""
    columns = []
    for column in unified(rows).columns:
        if column.type == ENCODED_TEXT:
            values = column.chunk(0).dictionary
            if values.nbytes * blocks > 4 * rows.num_rows:  # every block would repeat them
                column = convert(column, pa.string())
            else:
                column = column.cast(pa.dictionary(_narrowest(0, len(values)), pa.string()), safe=False)
        elif pa.types.is_signed_integer(column.type) and column.null_count < len(column):
            column = column.cast(_narrowest(*pc.min_max(column).as_py().values()), safe=False)
        columns.append(column)
    return pa.table(columns, rows.column_names)


def _narrowest(low: int, high: int) -> pa.DataType:
    return pa.from_numpy_dtype(np.min_scalar_type(min(low, -1 - high)))


def _sample(placed: Placed, seed: str) -> tuple[Int64s, Int64s]:
    if len(placed.positions) <= _SAMPLES:
        return placed.positions, placed.sizes
    # Each spill starts its steps at another offset, so that many spills do not all sample the same spots.
    ends = np.cumsum(placed.sizes)
    step = ends[-1] / _SAMPLES
    marks = ((np.arange(_SAMPLES) + int(seed[:4], 16) / 0x10000) * step).astype(np.int64)
    return placed.positions[np.searchsorted(ends, marks)], np.full(_SAMPLES, np.ceil(step), np.int64)


def gather(scratch: Scratch, shares: Sequence[Share], schema: pa.Schema, encoded: bool = False) -> pa.Table:
    """The shares' rows, one spill after the other, with exactly these columns. With `encoded`, text may be."""
    with scratch.timing("shuffling"):
        blocks = (block for share in shares for block in _read_share(scratch, share))
        rows = unified(concatenate([conform(block, schema, encoded) for block in blocks], schema))
    scratch.count_input(rows.num_rows, rows.nbytes)
    return rows


def _read_share(scratch: Scratch, share: Share) -> Iterator[pa.Table]:
    content = scratch.store.get_range(share.key, share.start, share.end) if share.key else share.inline
    source = pa.BufferReader(pa.py_buffer(content))
    while source.tell() < len(content):
        batches = pa.ipc.open_stream(source, options=_READING)
        rows = pa.Table.from_batches([_inside(batch, share.span) for batch in batches]).drop_columns(_POSITION)
        for index, kind in enumerate(rows.schema.types):
            if pa.types.is_dictionary(kind) and kind.value_type == pa.string():
                rows = with_column(rows, index, rows[index].cast(ENCODED_TEXT))
        yield rows


def _inside(batch: pa.RecordBatch, span: Span) -> pa.RecordBatch:
    where = batch[_POSITION]
    runs = span.within(np.asarray(where.values))
    first, end = (where.run_ends[run - 1].as_py() if run else 0 for run in (runs.start, runs.stop))
    return batch[first:end]
