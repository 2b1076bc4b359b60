"""Column types: their names, their one physical form, what Delta can hold, and how differing ones combine."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import pyarrow as pa
from pyarrow import types

from shardflow.datasets.encoding import ENCODED_TEXT, decoded_schema
from shardflow.datasets.formats.casting import convert, is_listlike
from shardflow.errors import InputError, suggest

# Field metadata with which a reader tells `merge_schemas` what a chunk's types alone do not.
LOOKS_LIKE = b"shardflow.looks-like"
"""The column is still text, because it can be read in two ways as the type that this names."""
NO_VALUES = {b"shardflow.values": b"none"}
"""The column is text such as N/A, which stays so only if no other chunk has a type for it."""
NO_FIELDS = {b"shardflow.values": b"no fields"}
"""The column is the text of empty objects, which stays so only if no other chunk has fields for them."""
BEYOND_DOUBLE = {b"shardflow.values": b"beyond double"}
"""The column has integers that a double would round."""

MOST_NESTING = 32
_MOST_DIGITS = 38
_WRAPPERS = (pa.BaseExtensionType, pa.DictionaryType, pa.RunEndEncodedType)
_UNITS = ("s", "ms", "us", "ns")
_NAMES = {
    pa.string(): ("string", "text", "str", "varchar", "utf8"),
    pa.int64(): ("integer", "int", "long", "bigint", "int64"),
    pa.int32(): ("int32",),
    pa.int16(): ("int16", "smallint", "short"),
    pa.int8(): ("int8", "tinyint", "byte"),
    pa.float64(): ("double", "float", "number", "real", "float64"),
    pa.float32(): ("float32",),
    pa.bool_(): ("boolean", "bool"),
    pa.date32(): ("date",),
    pa.timestamp("us"): ("timestamp", "datetime", "timestamp_ntz"),
    pa.timestamp("us", "UTC"): ("timestamptz",),
    pa.binary(): ("binary", "bytes", "blob"),
}
_TYPES = {name: type for type, names in _NAMES.items() for name in names}
_PLAIN_FORMS = {
    pa.large_string().id: pa.string(),
    pa.string_view().id: pa.string(),
    pa.large_binary().id: pa.binary(),
    pa.binary_view().id: pa.binary(),
}
_SIGNED = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64(), 128: pa.decimal128(20, 0)}
_STORED_FORMS = {
    **{type.id: _SIGNED[type.bit_width * 2] for type in (pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64())},
    pa.float16().id: pa.float32(),
    pa.date64().id: pa.date32(),
    pa.time32("s").id: pa.string(),
    pa.time64("us").id: pa.string(),
    pa.duration("s").id: pa.decimal128(28, 9),
    pa.binary(1).id: pa.binary(),
}
_ALWAYS_STORABLE = {type.id for type in (pa.null(), *_NAMES) if not types.is_timestamp(type)}


def declared_types(columns: Mapping[str, str]) -> dict[str, pa.DataType]:
    return {name: parse_type(kind) for name, kind in columns.items()}


def parse_type(name: str) -> pa.DataType:
    """The type that an entry of `columns` names."""
    spelling = name.strip().lower()
    if found := re.fullmatch(r"(?:decimal|numeric) *\( *([0-9]{1,9}) *(?:, *([0-9]{1,9}) *)?\)", spelling):
        precision, scale = int(found[1]), int(found[2] or 0)
        if not 1 <= precision <= _MOST_DIGITS or scale > precision:
            raise InputError(f"'{name}' is not a type: a decimal has 1 to 38 digits, and no more after the point")
        return pa.decimal128(precision, scale)
    if spelling.startswith(("decimal", "numeric")):
        raise InputError(f"'{name}' is not a type: give the digits in all and after the point, as in decimal(18,2)")
    if spelling not in _TYPES:
        raise InputError(f"'{name}' is not a type: {suggest(spelling, [*_TYPES, 'decimal(18,2)'])}")
    return _TYPES[spelling]


def type_name(type: pa.DataType) -> str:
    """What users call the type."""
    if types.is_decimal(type):
        return f"decimal({type.precision},{type.scale})"
    if types.is_struct(type):
        return "struct<" + ", ".join(f"{field.name}: {type_name(field.type)}" for field in type) + ">"
    if types.is_map(type):
        return f"map<{type_name(type.key_type)}, {type_name(type.item_type)}>"
    if is_listlike(type):
        return f"list<{type_name(type.value_type)}>"
    return _NAMES[type][0] if type in _NAMES else str(type)


def plain(table: pa.Table, encoded: bool = False) -> pa.Table:
    """The same values in the one physical form of each logical type, nullable and without metadata."""
    return _retyped(table, _plain_type, encoded)


def storable(table: pa.Table, encoded: bool = False) -> pa.Table:
    """The same values in types that Delta holds. The result's types depend on the table's types alone."""
    _require_usable_names(table.schema.names, "")
    return _retyped(table, _storable_type, encoded)


def delta_schema(schema: pa.Schema) -> pa.Schema:
    """A storable schema without the null type, which Delta lacks."""

    def without_null(type: pa.DataType, column: str) -> pa.DataType:
        return pa.string() if types.is_null(type) else _with_children(type, column, without_null)

    return pa.schema([(field.name, without_null(field.type, field.name)) for field in schema])


def merge_schemas(schemas: Iterable[pa.Schema], as_text: bool = False) -> pa.Schema:
    """All columns, each with the narrowest type that holds it everywhere. With `as_text`, string is the last resort."""
    distinct: list[pa.Schema] = []
    for schema in schemas:
        if not distinct or not schema.equals(distinct[-1], check_metadata=True):
            distinct.append(schema)
    return pa.schema(_merge_fields(distinct, "", as_text))


def conform(table: pa.Table, schema: pa.Schema, encoded: bool = False) -> pa.Table:
    """The table with exactly these columns, null where it lacks one. A value that would change is an error.

    With `encoded`, here and above, text that is dictionary-encoded stays so.
    """
    if table.schema.equals(schema, check_metadata=True):
        return table
    if not len(schema):
        return table.select([])
    names = table.schema.names
    exact = {name: index for index, name in enumerate(names)}
    folded = {name.lower(): index for index, name in enumerate(names)}
    columns = []
    for field in schema:
        index = exact.get(field.name, folded.get(field.name.lower()))
        column = pa.chunked_array([pa.nulls(len(table))]) if index is None else table.column(index)
        columns.append(column)
    return _as_schema(columns, schema, encoded)


def decoded(table: pa.Table) -> pa.Table:
    """The same rows, with encoded text as plain text."""
    return conform(table, decoded_schema(table.schema))


_Retype = Callable[[pa.DataType, str], pa.DataType]


def _retyped(table: pa.Table, retype: _Retype, encoded: bool) -> pa.Table:
    schema = pa.schema([(field.name, retype(field.type, field.name)) for field in table.schema])
    if table.schema.equals(schema, check_metadata=True) or not len(schema):
        return table
    return _as_schema(table.columns, schema, encoded)


def _as_schema(columns: Sequence[pa.ChunkedArray], schema: pa.Schema, encoded: bool) -> pa.Table:
    converted = []
    for index, (column, field) in enumerate(zip(columns, list(schema), strict=True)):
        stays = encoded and column.type == ENCODED_TEXT and field.type == pa.string()
        schema = schema.set(index, field.with_type(ENCODED_TEXT)) if stays else schema
        converted.append(column if stays else _converted(column, field.type, field.name))
    return pa.Table.from_arrays(converted, schema=schema)


def _converted(column: pa.ChunkedArray, type: pa.DataType, name: str) -> pa.ChunkedArray:
    try:
        return convert(column, type)
    except (pa.ArrowException, ValueError) as error:
        source = pa.string() if column.type == ENCODED_TEXT else column.type
        raise InputError(
            f"column '{name}' ({type_name(source)}) cannot become {type_name(type)} without loss: {error}; "
            "convert or round it first, or make it a string"
        ) from None


def _with_children(type: pa.DataType, column: str, retype: _Retype) -> pa.DataType:
    if not type.num_fields:
        return type
    if types.is_struct(type):
        return pa.struct([(field.name, retype(field.type, f"{column}.{field.name}")) for field in type])
    if types.is_map(type):
        return pa.map_(retype(type.key_type, column), retype(type.item_type, column))
    return pa.list_(retype(type.value_type, column)) if is_listlike(type) else type


def _plain_type(type: pa.DataType, column: str) -> pa.DataType:
    if type.id in _ALWAYS_STORABLE:
        return type
    if isinstance(type, pa.BaseExtensionType):
        return pa.bool_() if type == pa.bool8() else _plain_type(type.storage_type, column)
    if types.is_dictionary(type) or types.is_run_end_encoded(type):
        return _plain_type(type.value_type, column)
    if types.is_decimal(type) and type.precision <= _MOST_DIGITS:
        return pa.decimal128(type.precision, type.scale)
    if types.is_fixed_size_list(type):
        return pa.list_(_plain_type(type.value_type, column), type.list_size)
    return _PLAIN_FORMS.get(type.id) or _with_children(type, column, _plain_type)


def _storable_type(type: pa.DataType, column: str, depth: int = 0) -> pa.DataType:
    if type.id in _ALWAYS_STORABLE:
        return type
    if depth > MOST_NESTING:
        raise InputError(f"column '{column}' is nested more than {MOST_NESTING} deep: flatten it or make it a string")
    type = _plain_type(type, column)
    if types.is_timestamp(type):
        return pa.timestamp("us", "UTC" if type.tz else None)
    if types.is_decimal(type):
        return _decimal([type]) or pa.string()
    if types.is_interval(type) or types.is_union(type) or type == pa.struct([]):
        raise InputError(
            f"column '{column}' has the type {type}, which a Delta table cannot hold: make it a number or a string"
        )
    if types.is_struct(type):
        _require_usable_names(type.names, f"{column}.")
    return _STORED_FORMS.get(type.id) or _with_children(
        type, column, lambda child, name: _storable_type(child, name, depth + 1)
    )


def _require_usable_names(names: Sequence[str], parent: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name:
            raise InputError(f"column '{parent}' has an empty name: give it one")
        if name.lower() in seen:
            raise InputError(
                f"columns '{parent}{seen[name.lower()]}' and '{parent}{name}' have the same name, "
                "since case does not count: rename one"
            )
        seen[name.lower()] = name


def _merge_fields(groups: Iterable[Iterable[pa.Field]], parent: str, as_text: bool) -> list[pa.Field]:
    found: dict[str, list[pa.Field]] = {}
    for fields in groups:
        for field in fields:
            found.setdefault(field.name.lower(), []).append(field)
    return [pa.field(same[0].name, _merge_types(same, parent + same[0].name, as_text)) for same in found.values()]


def _merge_types(fields: Sequence[pa.Field], column: str, as_text: bool) -> pa.DataType:
    kinds = [_noted_type(field) for field in fields if not types.is_null(field.type) and field.metadata != NO_VALUES]
    if not kinds:
        return pa.string() if any(field.metadata == NO_VALUES for field in fields) else pa.null()
    kinds = [_plain_type(type, column) if isinstance(type, _WRAPPERS) else type for type in kinds]
    if all(map(types.is_struct, kinds)):
        children = _merge_fields(kinds, f"{column}.", as_text)
        return pa.struct(children) if children or not as_text else pa.string()
    if all(map(types.is_map, kinds)):
        keys = _merge_types([type.key_field for type in kinds], column, as_text)
        return pa.map_(keys, _merge_types([type.item_field for type in kinds], column, as_text))
    if all(map(is_listlike, kinds)) and not (len(set(kinds)) == 1 and types.is_fixed_size_list(kinds[0])):
        return pa.list_(_merge_types([type.value_field for type in kinds], column, as_text))
    kinds = list({_plain_type(type, column) for type in kinds})
    merged = kinds[0] if len(kinds) == 1 else _widest_number(kinds) or _widest_time(kinds)
    if merged == pa.float64() and any(field.metadata == BEYOND_DOUBLE for field in fields):
        merged = None
    if merged is None and not as_text:
        names = " and ".join(sorted(map(type_name, kinds)))
        raise InputError(f"column '{column}' has the types {names}, and no type holds them all: convert it to one")
    return merged or pa.string()


def _noted_type(field: pa.Field) -> pa.DataType:
    if field.metadata == NO_FIELDS:
        return pa.struct([])
    looks_like = (field.metadata or {}).get(LOOKS_LIKE)
    return parse_type(looks_like.decode()) if looks_like else field.type


def _widest_number(kinds: Sequence[pa.DataType]) -> pa.DataType | None:
    if not all(types.is_integer(type) or types.is_floating(type) or types.is_decimal(type) for type in kinds):
        return None
    if any(map(types.is_floating, kinds)):
        narrow = all(type == pa.float32() or type.bit_width <= 16 for type in kinds)
        return pa.float32() if narrow else pa.float64()
    if any(map(types.is_decimal, kinds)):
        return _decimal(kinds)
    if all(map(types.is_unsigned_integer, kinds)):
        return max(kinds, key=lambda type: type.bit_width)
    return _SIGNED[max(type.bit_width * (1 + types.is_unsigned_integer(type)) for type in kinds)]


def _decimal(kinds: Sequence[pa.DataType]) -> pa.DataType | None:
    """The narrowest decimal that holds these decimals and integers, if there is one."""
    whole = scale = 0
    for type in kinds:
        if types.is_decimal(type):
            whole, scale = max(whole, type.precision - type.scale), max(scale, type.scale)
        else:
            whole = max(whole, len(str(2 ** (type.bit_width - types.is_signed_integer(type)))))
    return pa.decimal128(whole + scale, scale) if whole + scale <= _MOST_DIGITS else None


def _widest_time(kinds: Sequence[pa.DataType]) -> pa.DataType | None:
    if all(map(types.is_date, kinds)):
        return pa.date32()
    if all(map(types.is_time, kinds)) or all(map(types.is_duration, kinds)):
        return max(kinds, key=lambda type: _UNITS.index(type.unit))
    if not all(types.is_date(type) or types.is_timestamp(type) for type in kinds):
        return None
    unit = max((type.unit for type in kinds if types.is_timestamp(type)), key=_UNITS.index)
    zones = {getattr(type, "tz", None) for type in kinds}
    if len(zones) == 1:
        return pa.timestamp(unit, zones.pop())
    return None if None in zones else pa.timestamp(unit, "UTC")  # a time without a zone names no instant
