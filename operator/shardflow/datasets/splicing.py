"""One Parquet file from many, by copying their column chunks as they are and writing a new footer.

So stored rows are exported without being decoded, and other rows are encoded on several cores.
"""

from collections.abc import Iterable
from io import BytesIO
from typing import IO

import pyarrow as pa

from shardflow.datasets.pieces import to_parquet
from shardflow.datasets.thrift import I64, LIST, STRUCT, Struct, decode, encode

_MAGIC = b"PAR1"
# Field numbers in parquet.thrift.
_SCHEMA, _FILE_ROWS, _ROW_GROUPS, _COLUMN_ORDERS = 2, 3, 4, 7  # FileMetaData
_CHILDREN = 5  # SchemaElement
_CHUNKS, _GROUP_SIZE, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_STORED_SIZE = 1, 2, 3, 5, 6  # RowGroup
_UNUSED_OFFSET, _ABOUT = 2, 3  # ColumnChunk
_SIZE, _STORED_SIZE, _PAGE_OFFSETS, _BLOOM_FILTER = 6, 7, (9, 10, 11), (14, 15)  # ColumnMetaData


class Part:
    """A Parquet file in memory."""

    def __init__(self, content: bytes | memoryview) -> None:
        self.content = memoryview(content)
        length = int.from_bytes(self.content[-8:-4], "little")
        self.footer: Struct = decode(BytesIO(self.content[-8 - length : -8]))
        self.leaves = _leaves(self.footer)

    @classmethod
    def of(cls, rows: pa.Table) -> "Part":
        return cls(to_parquet(rows)[0])

    def holds(self, other: "Part") -> bool:
        """Whether it has all the other's columns, with the same names and types."""
        return self.leaves.keys() >= other.leaves.keys()


def splice(empty: Part, parts: Iterable[Part], sink: IO[bytes]) -> None:
    """Writes the parts' rows with the columns of `empty`, which they all hold. The sink need not be seekable."""
    sink.write(_MAGIC)
    position, rows, groups = len(_MAGIC), 0, []
    for part in parts:
        for group in (group for group in part.footer[_ROW_GROUPS][1][1] if group[_GROUP_ROWS][1]):
            first, size, chunks = position, 0, []
            for leaf in empty.leaves:
                about = group[_CHUNKS][1][1][part.leaves[leaf]][_ABOUT][1]
                offsets = {n: about[n][1] for n in _PAGE_OFFSETS if n in about and about[n][1] > 0}
                start, length = min(offsets.values()), about[_STORED_SIZE][1]
                sink.write(part.content[start : start + length])
                moved = about | {n: (I64, offset - start + position) for n, offset in offsets.items()}
                kept = {n: field for n, field in moved.items() if n not in _BLOOM_FILTER}
                chunks.append({_UNUSED_OFFSET: (I64, 0), _ABOUT: (STRUCT, kept)})
                position, size = position + length, size + about[_SIZE][1]
            rows += group[_GROUP_ROWS][1]
            spliced = {
                _CHUNKS: (LIST, (STRUCT, chunks)),
                _GROUP_SIZE: (I64, size),
                _GROUP_ROWS: group[_GROUP_ROWS],
                _GROUP_OFFSET: (I64, first),
                _GROUP_STORED_SIZE: (I64, position - first),
            }
            groups.append(encode(spliced))
    footer = encode(empty.footer | {_FILE_ROWS: (I64, rows), _ROW_GROUPS: (LIST, (STRUCT, groups))})
    sink.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _leaves(footer: Struct) -> dict[str, int]:
    """The place of each stored column, by all that gives its bytes a meaning: its type, parents and sort order."""
    root, *rest = footer[_SCHEMA][1][1]
    elements, orders = iter(rest), iter(footer[_COLUMN_ORDERS][1][1] if _COLUMN_ORDERS in footer else ())

    def below(parent: Struct, path: str) -> Iterable[str]:
        for _ in range(parent[_CHILDREN][1]):
            element = next(elements)
            if _CHILDREN in element:
                yield from below(element, f"{path}{element}")
            else:
                yield f"{path}{element}{next(orders, None)}"

    return {leaf: place for place, leaf in enumerate(below(root, ""))}
