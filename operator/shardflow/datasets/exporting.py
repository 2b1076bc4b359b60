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
from shardflow.datasets.schema import plain
from shardflow.datasets.splicing import Part, splice
from shardflow.errors import InputError

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "sheet")
_FORMULA_START = r"^([=+\-@\t\r])"
_ROWS_AS_PARQUET, _ROWS_AS_TEXT = 1 << 20, 100_000
_ROWS_PER_WORD = 64  # a dictionary that is small beside its rows


def export(tables: Iterable[pa.Table], schema: pa.Schema, format: str, sink: IO[bytes]) -> None:
    """Text may be dictionary-encoded. `sheet` is CSV for spreadsheets: marked as UTF-8, with formulas quoted."""
    if format == "parquet":
        splice(Part.of(schema.empty_table()), map_ahead(parquet_part, _cut(tables, _ROWS_AS_PARQUET)), sink)
    elif format in ("json", "jsonl"):
        _write_json(_cut(tables, _ROWS_AS_TEXT), sink, as_list=format == "json")
    elif format in FORMATS:
        _write_text(_cut(tables, _ROWS_AS_TEXT), schema, format, sink)
    else:
        raise InputError(f"cannot write rows as {format}: choose from {', '.join(FORMATS)}")


def parquet_part(rows: pa.Table) -> Part:
    """Every row group would repeat a whole dictionary, and Arrow gives one up when the next chunk has another."""

    def writable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        if not pa.types.is_dictionary(column.type):
            return column
        text = column.combine_chunks()
        return text if len(text.dictionary) * _ROWS_PER_WORD <= len(text) else column.cast(column.type.value_type)

    return Part.of(pa.table([writable(column) for column in rows.columns], rows.column_names))


def as_polars(rows: pa.Table) -> Any:
    """Dictionary-encoded text becomes plain text, without a copy of its bytes for each row."""
    import polars as pl

    encoded = [column.name for column in rows.schema if pa.types.is_dictionary(column.type)]
    if not encoded:
        return pl.from_arrow(rows, rechunk=True)
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for name in encoded:
        text = columns[name].combine_chunks()
        columns[name] = pl.Series(text.dictionary).gather(pl.Series(text.indices))
    return pl.DataFrame(columns).rechunk()


def _cut(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    return (table.slice(first, rows) for table in tables for first in range(0, len(table), rows))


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
