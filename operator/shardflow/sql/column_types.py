"""Types on their way between Arrow and DuckDB. Asking DuckDB takes a query, so its answers are remembered."""

from functools import lru_cache
from typing import cast

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from shardflow.planning.sqlcheck.tree import quoted
from shardflow.sql.connection import register, session

_STORED_AS = {"hugeint": "BIGINT", "uhugeint": "BIGINT", "bignum": "BIGINT", "enum": "VARCHAR"}
_SAME_IN_ARROW = {
    *("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UBIGINT", "FLOAT", "DOUBLE", "DECIMAL", "VARCHAR"),
    *("BLOB", "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"),
}


def survives_arrow(sql_type: DuckDBPyType) -> bool:
    """Whether a result column of this type is sure to come back from storage as it was."""
    return stored_type(sql_type).removesuffix("[]").partition("(")[0] in _SAME_IN_ARROW


def stored_type(sql_type: DuckDBPyType) -> str:
    """The type under which a result column leaves DuckDB."""
    if sql_type.id not in ("list", "map", "struct"):
        return _STORED_AS.get(sql_type.id, str(sql_type))
    children = cast(list[tuple[str, DuckDBPyType]], sql_type.children)
    inner = [stored_type(child) for _, child in children]
    if inner == [str(child) for _, child in children]:
        return str(sql_type)
    if sql_type.id == "struct":
        fields = (f"{quoted(name)} {stored}" for (name, _), stored in zip(children, inner, strict=True))
        return f"STRUCT({', '.join(fields)})"
    return f"{inner[0]}[]" if sql_type.id == "list" else f"MAP({', '.join(inner)})"


@lru_cache(maxsize=1024)
def arrow_types(types: tuple[str, ...]) -> list[pa.DataType]:
    with session() as cursor:
        nulls = ", ".join(f"NULL::{sql_type}" for sql_type in types) or "NULL"
        return list(cursor.sql(f"SELECT {nulls}").to_arrow_table().schema.types[: len(types)])


@lru_cache(maxsize=1024)
def sql_types(types: tuple[pa.DataType, ...]) -> list[str]:
    schema = pa.schema((f"column{position}", arrow_type) for position, arrow_type in enumerate(types))
    with session() as cursor:
        register(cursor, "typed", pa.Table.from_batches([], schema))
        return [str(sql_type) for sql_type in cursor.table("typed").types[: len(types)]]
