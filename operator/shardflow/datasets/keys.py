"""Key columns in messages."""

from collections.abc import Sequence

import pyarrow as pa

from shardflow.errors import InputError, suggest


def describe_key(table: pa.Table, keys: Sequence[str], row: int) -> str:
    values = [table[name][row].as_py() for name in keys]
    shown = ("null" if value is None else repr(value) if isinstance(value, str) else str(value) for value in values)
    return ", ".join(f"{name}={text}" for name, text in zip(keys, shown, strict=True))


def require_columns(schema: pa.Schema, names: Sequence[str], role: str, owner: str) -> None:
    for name in names:
        if name not in schema.names:
            raise InputError(f"{role} '{name}' is not a column of {owner}: {suggest(name, schema.names)}")
