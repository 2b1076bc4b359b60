"""Checks on column names, and keys as messages show them."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from shardflow.datasets.schema import merge_schemas
from shardflow.errors import InputError, suggest


def describe_key(table: pa.Table, keys: Sequence[str], row: int) -> str:
    values = [table[name][row].as_py() for name in keys]
    shown = ("null" if value is None else repr(value) if isinstance(value, str) else str(value) for value in values)
    return ", ".join(f"{name}={text}" for name, text in zip(keys, shown, strict=True))


def require_columns(schema: pa.Schema, names: Sequence[str], role: str, owner: str) -> None:
    for name in names:
        if name not in schema.names:
            raise InputError(f"{role} '{name}' is not a column of {owner}: {suggest(name, schema.names)}")


def require_one_spelling(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise InputError(f"columns '{seen[name.lower()]}' and '{name}' differ at most in case: rename one")
        seen[name.lower()] = name


def merged_columns(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The columns of one result's parts. Unlike files' headers, these are code's names, so case is not forgiven."""
    require_one_spelling(dict.fromkeys(name for schema in schemas for name in schema.names))
    return merge_schemas(schemas)
