"""Thrift's compact encoding, in which Parquet's footer is written. Arrow reads footers but cannot change one.

Values keep their wire type, so fields that we do not know pass through as they are.
"""

from io import BytesIO
from typing import Any

Struct = dict[int, tuple[int, Any]]
"""By field number: the wire type and the value. A list's value is its items' wire type and the items."""

I64, LIST, STRUCT = 6, 9, 12
_BOOLEANS, _INTEGERS, _BINARY = (1, 2), (4, 5, I64), 8
_FIXED_WIDTHS = {0: 1, 1: 1, 2: 1, 3: 1, 7: 8, 13: 16}
_LONG_LIST = 15


def decode(source: BytesIO, kind: int = STRUCT) -> Any:
    if kind in _INTEGERS:
        zigzag = _read_size(source)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == LIST:
        count, inner = divmod(source.read(1)[0], 16)
        return inner, [decode(source, inner) for _ in range(_read_size(source) if count == _LONG_LIST else count)]
    if kind != STRUCT:
        return source.read(_read_size(source) if kind == _BINARY else _FIXED_WIDTHS[kind])
    fields, number = {}, 0
    while header := source.read(1)[0]:
        step, inner = divmod(header, 16)
        number = number + step if step else decode(source, I64)
        fields[number] = inner, None if inner in _BOOLEANS else decode(source, inner)
    return fields


def encode(value: Any, kind: int = STRUCT) -> bytes:
    """A struct that is already bytes stays as it is."""
    if kind in _INTEGERS:
        return _size((value << 1) ^ (value >> 63))
    if kind == LIST:
        inner, items = value
        header = bytes([min(len(items), _LONG_LIST) << 4 | inner]) + _size(len(items)) * (len(items) >= _LONG_LIST)
        return header + b"".join(encode(item, inner) for item in items)
    if isinstance(value, bytes):
        return _size(len(value)) + value if kind == _BINARY else value
    encoded, last = bytearray(), 0
    for number, (inner, field) in value.items():
        encoded += (
            bytes([(number - last) << 4 | inner]) if 0 < number - last < 16 else bytes([inner]) + encode(number, I64)
        )
        encoded += b"" if inner in _BOOLEANS else encode(field, inner)
        last = number
    return bytes(encoded) + b"\0"


def _read_size(source: BytesIO) -> int:
    size = shift = 0
    while (byte := source.read(1)[0]) & 0x80:
        size, shift = size | (byte & 0x7F) << shift, shift + 7
    return size | byte << shift


def _size(size: int) -> bytes:
    encoded = bytearray()
    while size > 0x7F:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    encoded.append(size)
    return bytes(encoded)
