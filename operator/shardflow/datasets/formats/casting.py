"""Casts that never change a value. Arrow's own round some numbers and times, and lack several nested forms."""

import json
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from shardflow.datasets.encoding import ENCODED_TEXT

_LISTS = {make(pa.null()).id for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)}
_TEXT = {pa.string().id, pa.large_string().id, pa.string_view().id}
_BYTES = {pa.binary().id, pa.large_binary().id, pa.binary_view().id, pa.binary(1).id}
_LARGEST_CHUNK = 1 << 30  # plain strings and lists have 32-bit offsets
_DECIMALS_OF_A_SECOND = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def is_listlike(type: pa.DataType) -> bool:
    return bool(type.id in _LISTS or types.is_fixed_size_list(type))


def convert(column: pa.ChunkedArray, target: pa.DataType) -> pa.ChunkedArray:
    """The column as `target`. Raises ValueError or an Arrow error rather than change a value."""
    if column.type.equals(target, check_metadata=True):
        return column
    return pa.chunked_array([_convert(piece, target) for chunk in column.chunks for piece in _pieces(chunk)], target)


def _pieces(array: pa.Array) -> list[pa.Array]:
    size = array.get_total_buffer_size()
    if array.type == ENCODED_TEXT and array.dictionary.nbytes * len(array) >= _LARGEST_CHUNK:
        size = pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if len(array) < 2 or size < _LARGEST_CHUNK:
        return [array]
    step = -(-len(array) // (size * 4 // _LARGEST_CHUNK))
    return [pa.concat_arrays([array.slice(start, step)]) for start in range(0, len(array), step)]


def _convert(array: pa.Array, target: pa.DataType) -> pa.Array:
    source = array.type
    if source.equals(target, check_metadata=True):
        return array
    if isinstance(source, pa.BaseExtensionType):
        return _convert(array.storage.cast(pa.bool_()) if source == pa.bool8() else array.storage, target)
    if types.is_run_end_encoded(source):
        return _convert(pc.run_end_decode(array), target)
    if types.is_dictionary(source):
        return _decode(array, target)
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    return _convert_nested(array, target) if types.is_nested(source) else _convert_scalars(array, target)


def _decode(array: pa.DictionaryArray, target: pa.DataType) -> pa.Array:
    values = array.dictionary
    if values.type.id in _TEXT and array.type != ENCODED_TEXT:  # views cannot be taken from
        values = values.cast(pa.large_string())
    elif values.type.id in _BYTES:
        values = values.cast(pa.large_binary())
    return _convert(values.take(array.indices), target)


def _convert_nested(array: pa.Array, target: pa.DataType) -> pa.Array:
    source = array.type
    mask = array.is_null() if array.null_count else None
    if types.is_struct(source) and types.is_struct(target):
        return _convert_struct(array, target, mask)
    if types.is_map(source) and types.is_map(target):
        entries = pa.list_(pa.struct([source.key_field, source.item_field]))
        lists = array.cast(entries)
        keys, items = lists.flatten().flatten()
        keys, items = _convert(keys, target.key_type), _convert(items, target.item_type)
        return pa.MapArray.from_arrays(_offsets(lists), keys, items, target, mask=mask)
    if is_listlike(source) and is_listlike(target):
        lists = pa.ListArray.from_arrays(_offsets(array), _convert(array.flatten(), target.value_type), mask=mask)
        return lists.cast(target)
    if types.is_string(target):
        return pa.array([None if value is None else _json_text(value) for value in array.to_pylist()], target)
    raise ValueError("the two have different shapes")


def _convert_struct(array: pa.StructArray, target: pa.StructType, mask: pa.Array | None) -> pa.Array:
    children = array.flatten()
    if array.type.names != target.names:
        unused = dict(zip(array.type.names, children, strict=True))
        spelling = {name.lower(): name for name in unused}
        absent = pa.nulls(len(array))
        children = [unused.pop(name if name in unused else spelling.get(name.lower()), absent) for name in target.names]
        if lost := [name for name, child in unused.items() if child.null_count < len(child)]:
            raise ValueError(f"its field '{lost[0]}' would be dropped")
    converted = [_convert(child, field.type) for child, field in zip(children, target, strict=True)]
    return pa.StructArray.from_arrays(converted, fields=list(target), mask=mask)


def _offsets(lists: pa.Array) -> pa.Array:
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    return pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum_checked(lengths)])


def _json_text(value: Any) -> str:
    def as_text(leaf: Any) -> str:
        return leaf.hex() if isinstance(leaf, bytes) else str(leaf)

    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=as_text)


def _is_number(type: pa.DataType) -> bool:
    return bool(types.is_integer(type) or types.is_floating(type) or types.is_decimal(type))


def _convert_scalars(array: pa.Array, target: pa.DataType) -> pa.Array:
    source = array.type
    if types.is_duration(source) and not types.is_duration(target):
        whole = array.cast(pa.int64()).cast(pa.decimal128(19, 0))
        return _convert(whole.view(pa.decimal128(19, _DECIMALS_OF_A_SECOND[source.unit])), target)
    if source.id in _TEXT and types.is_decimal(target):
        return read_decimals(array, target)
    if source.id in _TEXT | _BYTES or target.id in _TEXT:
        return array.cast(target)
    if _is_number(source) and _is_number(target):
        return _convert_numbers(array, target)
    if types.is_temporal(source) != types.is_temporal(target):
        raise ValueError("only one of the two is a date or time")
    if bool(getattr(source, "tz", None)) != bool(getattr(target, "tz", None)):
        raise ValueError("only one of the two has a time zone")
    result = array.cast(target, safe=False)
    _require_same(array, result.cast(source, safe=False))
    return result


def _convert_numbers(array: pa.Array, target: pa.DataType) -> pa.Array:
    source = array.type
    if types.is_floating(source) and types.is_floating(target):
        result = array.cast(target)
        if target.bit_width < source.bit_width:
            _require_same(array, pc.if_else(pc.is_nan(array), None, result.cast(source)))
        return result
    if types.is_floating(target):
        return _exact_floats(array, target)
    if types.is_decimal(target) and not types.is_decimal(source):
        # Text has a float's shortest digits, and Arrow refuses integers by their type's width, not their value.
        return _convert(array.cast(pa.string() if types.is_floating(source) else pa.decimal128(20, 0)), target)
    return array.cast(target)


def read_decimals(text: pa.Array, target: pa.DataType) -> pa.Array:
    result = text.cast(target)
    # Arrow lets a number of more than 128 bits wrap around.
    if (pc.max(pc.binary_length(text)).as_py() + target.scale) > 38 or pc.match_substring_regex(
        text, "[eE]"
    ).true_count:
        _require_same_digits(text, result)
    return result


def _exact_floats(array: pa.Array, target: pa.DataType) -> pa.Array:
    if types.is_integer(array.type):
        result = array.cast(target, safe=False)
        _require_same(array, result.cast(array.type))
        return result
    text = array.cast(pa.string())
    result = text.cast(target)
    if array.type.precision > 15 or target != pa.float64():
        _require_same_digits(text, result)
    return result


def _require_same_digits(text: pa.Array, numbers: pa.Array) -> None:
    for before, after in zip(text.to_pylist(), numbers.cast(pa.string()).to_pylist(), strict=True):
        if before != after and Decimal(before) != Decimal(after):
            raise ValueError(f"{before} would become {after}")


def _require_same(before: pa.Array, after: pa.Array) -> None:
    changed = before.filter(pc.not_equal(before, after))
    if len(changed):
        raise ValueError(f"{changed[:1].cast(pa.string())[0]} would change")
