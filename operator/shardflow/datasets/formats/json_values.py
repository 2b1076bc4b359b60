"""The text of JSON values as typed columns. A column that mixes kinds is text, with strings unquoted."""

import re

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pyarrow import types

from shardflow.api.source import ReadOptions
from shardflow.datasets.formats.json_text import elements, first_characters, members, outline, unquote
from shardflow.datasets.formats.text import arrow_array, bytes_of
from shardflow.datasets.formats.values import NUMBERS, Misfit, Typed, candidates, first_fitting, misfit, parse
from shardflow.datasets.schema import NO_FIELDS

_Flags = npt.NDArray[np.bool_]
_BARE = ReadOptions(decimal=".")
_NUMBER, _BOOLEAN, _STRING, _OBJECT, _LIST = (1 << bit for bit in range(5))
_KINDS = np.full(256, _NUMBER, np.uint8)
_KINDS[[0, *b'tf"{[']] = 0, _BOOLEAN, _BOOLEAN, _STRING, _OBJECT, _LIST


def read_values(texts: pa.Array, type: pa.DataType | None, options: ReadOptions) -> Typed:
    """The values as `type`, or else in the narrowest type that holds them all."""
    if texts.null_count == len(texts):
        return Typed(pa.nulls(len(texts), type))
    if type == pa.string():
        return Typed(unquote(texts))
    kinds = _KINDS.take(first_characters(texts))
    return _infer(texts, kinds, options) if type is None else Typed(_parse(texts, kinds, type, options))


def _infer(texts: pa.Array, kinds: npt.NDArray[np.uint8], options: ReadOptions) -> Typed:
    found = np.bitwise_or.reduce(kinds)
    if found == _NUMBER:
        return first_fitting(texts, NUMBERS, _BARE)
    if found == _BOOLEAN:
        return Typed(texts.cast(pa.bool_()))
    if found == _OBJECT:
        return _objects(texts, kinds > 0, None, options)
    if found == _LIST:
        return _lists(texts, kinds > 0, None, options)
    strings = unquote(texts)
    return _dates(strings, kinds > 0, options) if found == _STRING else Typed(strings)


def _dates(strings: pa.Array, present: _Flags, options: ReadOptions) -> Typed:
    """JSON has a way to say null, and a program wrote it: only a column of nothing but ISO dates is taken as dates."""
    first = strings[int(present.argmax())].as_py()
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", first):
        for type in filter(types.is_temporal, candidates(first)):
            try:
                if len(strings) > 256:
                    strings[:64].cast(type)  # a cast that fails on every cell is slow
                return Typed(strings.cast(type))
            except pa.ArrowInvalid:
                continue
    return Typed(strings)


def _parse(texts: pa.Array, kinds: npt.NDArray[np.uint8], type: pa.DataType, options: ReadOptions) -> pa.Array:
    is_object = types.is_struct(type) or types.is_map(type)
    allowed = _OBJECT if is_object else _LIST if types.is_list(type) else _NUMBER | _BOOLEAN | _STRING
    if (wrong := (kinds | allowed) != allowed).any() or types.is_map(type):
        raise misfit(texts, int((wrong if wrong.any() else kinds > 0).argmax()), type)
    if types.is_nested(type):
        return (_objects if is_object else _lists)(texts, kinds > 0, type, options).values
    return parse(unquote(texts), type, options.model_copy(update={"decimal": None}))


def _objects(texts: pa.Array, present: _Flags, type: pa.DataType | None, options: ReadOptions) -> Typed:
    wanted = {} if type is None else {field.name.lower(): field for field in type}
    try:
        found = members(outline(_joined(texts)))
        if extra := [name for name in found if wanted and name.lower() not in wanted]:
            raise misfit(texts.drop_null(), int(first_characters(found[extra[0]]).argmax()), type)
        children = {name.lower(): (name, values) for name, values in found.items()}
        absent = ("", pa.nulls(int(present.sum()), pa.string()))
        typed = {
            field.name: read_values(children.get(key, absent)[1], field.type, options) for key, field in wanted.items()
        } or {name: read_values(values, None, options) for name, values in found.items()}
    except Misfit as error:
        raise Misfit(int(np.flatnonzero(present)[error.row]), str(error)) from None
    if not typed:
        return Typed(texts, NO_FIELDS)
    fields = [child.field(name) for name, child in typed.items()]
    objects = pa.StructArray.from_arrays([child.values for child in typed.values()], fields=fields)
    return Typed(objects if present.all() else objects.take(arrow_array(np.cumsum(present) - 1, present)))


def _lists(texts: pa.Array, present: _Flags, type: pa.DataType | None, options: ReadOptions) -> Typed:
    lists, items = elements(outline(_joined(texts)))
    rows = np.flatnonzero(present)[lists]
    try:
        child = read_values(items, None if type is None else type.value_type, options)
    except Misfit as error:
        raise Misfit(int(rows[error.row]), str(error)) from None
    offsets = arrow_array(np.searchsorted(rows, np.arange(len(texts) + 1)).astype(np.int32))
    return Typed(pa.ListArray.from_arrays(offsets, child.values, pa.list_(child.field("item")), mask=texts.is_null()))


def _joined(texts: pa.Array) -> bytes:
    characters, bounds = bytes_of(texts)
    return characters[bounds[0] :].tobytes()
