"""Text that has no fields, such as a log, as one column with a row for each line."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shardflow.datasets.formats.text import Block, Text, one_cell


def read_lines(text: Text, block_bytes: int) -> Iterator[Block]:
    while not text.ended:
        text.extend(max(block_bytes, len(text.window)))
        first = text.line
        data = text.take(len(text.window) if text.ended else end_of_lines(text.window))
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        cells = pc.split_pattern(one_cell(data).view(pa.string()), "\n").flatten()
        cells = cells if data and not data.endswith(b"\n") else cells[:-1]
        cells = pc.if_else(pc.binary_length(cells).cast(pa.bool_()), cells, pa.nulls(len(cells), pa.string()))
        yield Block(pa.Table.from_arrays([cells], ["line"]), len(cells), first.__add__)


def end_of_lines(data: bytes) -> int:
    """How many bytes are complete lines. A final carriage return may be the first half of a line ending."""
    return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
