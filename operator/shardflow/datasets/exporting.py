"""Writing rows in the formats that other programs read, one table at a time so that memory stays bounded."""

import base64
import json
from collections.abc import Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from io import BytesIO
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from shardflow.datasets.ahead import map_ahead
from shardflow.datasets.pieces import write_parquet
from shardflow.datasets.polars_frames import as_polars
from shardflow.datasets.schema import plain
from shardflow.errors import InputError

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "sheet")
_FORMULA_START = r"^([=+\-@\t\r])"
_ROWS_AS_TEXT = 100_000


def export(tables: Iterable[pa.Table], schema: pa.Schema, format: str, sink: IO[bytes]) -> None:
    """Text may be dictionary-encoded. `sheet` is CSV for spreadsheets: marked as UTF-8, with formulas quoted."""
    if format == "parquet":
        filled = (table for table in tables if len(table))
        write_parquet(next(filled, schema.empty_table()), filled, sink)
    elif format in ("json", "jsonl"):
        _write_json(_cut(tables), sink, as_list=format == "json")
    elif format in FORMATS:
        _write_text(_cut(tables), schema, format, sink)
    else:
        raise InputError(f"cannot write rows as {format}: choose from {', '.join(FORMATS)}")


def _cut(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return (table.slice(first, _ROWS_AS_TEXT) for table in tables for first in range(0, len(table), _ROWS_AS_TEXT))


def _write_text(tables: Iterable[pa.Table], schema: pa.Schema, format: str, sink: IO[bytes]) -> None:
    import polars as pl

    separator, is_sheet = "\t" if format == "tsv" else ",", format == "sheet"

    def lines(table: pa.Table) -> bytes:
        frame = as_polars(_flat(plain(table) if is_sheet else table, is_sheet))
        frame.write_csv(text := BytesIO(), separator=separator, include_header=False)
        return text.getvalue()

    header = pa.table([pa.array(schema.names, pa.string())], ["name"])
    names = _flat(header, is_sheet)["name"].to_pylist()
    sink.write(pl.DataFrame(schema=names).write_csv(separator=separator, include_bom=is_sheet).encode())
    sink.writelines(map_ahead(lines, tables))


def _flat(table: pa.Table, is_sheet: bool) -> pa.Table:
    def flatten(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type) or pa.types.is_duration(column.type):
            column = pa.array([None if cell is None else cell_text(cell) for cell in column.to_pylist()], pa.string())
        if is_sheet and pa.types.is_string(column.type):
            return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")
        return column

    return pa.table([flatten(column) for column in table.columns], table.column_names)


def _write_json(tables: Iterable[pa.Table], sink: IO[bytes], as_list: bool) -> None:
    if not as_list:
        sink.writelines(map_ahead(_json_lines, tables))
        return
    opening = b"[\n"
    for lines in map_ahead(_json_lines, tables):
        sink.writelines([opening, memoryview(lines.replace(b"\n", b",\n"))[:-2]])
        opening = b",\n"
    sink.write(b"[]\n" if opening == b"[\n" else b"\n]\n")


def _json_lines(table: pa.Table) -> bytes:
    """JSON has no NaN or infinity, so they become null. Bytes become base64, and maps lists of entries."""
    import polars as pl

    frame = as_polars(table)
    columns = [_encoded(pl.col(name), kind).alias(name) for name, kind in frame.schema.items()]
    frame.select(columns).write_ndjson(text := BytesIO())
    return text.getvalue()


def _encoded(column: Any, kind: Any) -> Any:
    import polars as pl

    if kind == pl.Binary:
        return column.bin.encode("base64")
    if kind == pl.Map:
        return _encoded(column.map.entries(), pl.List(pl.Struct({"key": kind.key, "value": kind.value})))
    if kind == pl.List:
        return column.list.eval(_encoded(pl.element(), kind.inner))
    if kind == pl.Struct:
        return column.struct.with_fields(_encoded(pl.field(part.name), part.dtype) for part in kind.fields)
    return column


def cell_text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, list | dict | bool):
        return json.dumps(cell, default=cell_text, ensure_ascii=False)
    return format(cell, "f") if isinstance(cell, Decimal) else str(cell)
