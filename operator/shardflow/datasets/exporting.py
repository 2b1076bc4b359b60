"""Writing rows in the formats that other programs read, one table at a time so that memory stays bounded."""

import base64
import json
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardflow.errors import InputError

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "sheet")
_FORMULA_START = r"^([=+\-@\t\r])"


def export(tables: Iterable[pa.Table], schema: pa.Schema, format: str, sink: IO[bytes]) -> None:
    """`sheet` is CSV for spreadsheets: marked as UTF-8, with text that they would run as a formula quoted."""
    if format == "parquet":
        with pq.ParquetWriter(sink, schema) as writer:
            for table in tables:
                writer.write_table(table)
    elif format in ("json", "jsonl"):
        _write_json(tables, sink, as_list=format == "json")
    elif format in FORMATS:
        _write_text(tables, schema, format, sink)
    else:
        raise InputError(f"cannot write rows as {format}: choose from {', '.join(FORMATS)}")


def _write_text(tables: Iterable[pa.Table], schema: pa.Schema, format: str, sink: IO[bytes]) -> None:
    import polars as pl

    separator, is_sheet = "\t" if format == "tsv" else ",", format == "sheet"
    header = pa.table([pa.array(schema.names, pa.string())], ["name"])
    names = _flat(header, is_sheet)["name"].to_pylist()
    pl.DataFrame(schema=names).write_csv(sink, separator=separator, include_bom=is_sheet)
    for table in tables:
        pl.DataFrame(_flat(table, is_sheet)).write_csv(sink, separator=separator, include_header=False)


def _flat(table: pa.Table, is_sheet: bool) -> pa.Table:
    def flatten(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type) or pa.types.is_duration(column.type):
            column = pa.array([None if cell is None else cell_text(cell) for cell in column.to_pylist()], pa.string())
        if is_sheet and pa.types.is_string(column.type):
            return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")
        return column

    return pa.table([flatten(column) for column in table.columns], table.column_names)


def _write_json(tables: Iterable[pa.Table], sink: IO[bytes], as_list: bool) -> None:
    opening = b"[\n"
    for table in tables:
        for batch in table.to_batches(max_chunksize=100_000):
            if lines := _json_lines(batch):
                sink.write(opening + lines[:-1].replace(b"\n", b",\n") if as_list else lines)
                opening = b",\n"
    if as_list:
        sink.write(b"[]\n" if opening == b"[\n" else b"\n]\n")


def _json_lines(batch: pa.RecordBatch) -> bytes:
    """JSON has no NaN or infinity, so they become null. Bytes become base64, and maps lists of entries."""
    import polars as pl

    frame = pl.DataFrame(batch)
    text = [_encoded(pl.col(name), kind).alias(name) for name, kind in frame.schema.items()]
    return frame.select(text).write_ndjson().encode()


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
