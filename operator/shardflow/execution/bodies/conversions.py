"""Python values as Arrow tables, with types that do not depend on which values happen to be converted together."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

from shardflow.datasets.keys import require_one_spelling
from shardflow.datasets.schema import conform, merge_schemas, plain
from shardflow.errors import InputError

_SIMPLE = {int, float, str, bool, bytes}
_DEEPEST = 32


def as_table(rows: Any) -> pa.Table:
    if (frame := as_frame(rows)) is not None:
        return from_frames([frame])
    if not (isinstance(rows, list) and None not in (records := [as_row(row) for row in rows])):
        raise InputError(
            f"cannot use a {type(rows).__name__} as rows: give a Polars, pandas or Arrow table, or a list of dicts"
        )
    return from_rows(records)  # type: ignore[arg-type]


def as_row(value: Any) -> dict[Any, Any] | None:
    """A copy of a dict, dataclass or named tuple, as a dict."""
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else None


def as_frame(value: Any) -> Any:
    """An Arrow table or a Polars frame, if `value` is any kind of table."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "polars" and name in ("DataFrame", "LazyFrame", "Series"):
        return value.collect() if name == "LazyFrame" else value.to_frame() if name == "Series" else value.clone()
    if library == "pandas" and name in ("DataFrame", "Series"):
        return _from_pandas(value.to_frame(value.name or "value") if name == "Series" else value)
    return pa.table(value) if hasattr(value, "__arrow_c_stream__") else None


def _from_pandas(frame: Any) -> pa.Table:
    """An index is data unless it is mere row numbers."""
    try:
        if any(frame.index.names) or (len(frame) and frame.index.dtype.kind not in "iu"):
            frame = frame.reset_index()
        return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"cannot store the pandas frame: {'; '.join(map(str, error.args))}") from None


def from_frames(frames: Sequence[Any]) -> pa.Table:
    """Frames of one library and one schema."""
    if isinstance(frames[0], pa.Table):
        return _checked(pa.concat_tables(frames))
    import polars as pl

    frame = pl.concat(frames, rechunk=True)
    for name, kind in frame.schema.items():
        if "Object" in str(kind):
            raise InputError(f"column '{name}' holds Python objects: convert them to numbers or text")
    wide = [name for name, kind in frame.schema.items() if kind in (pl.Int128, pl.UInt128)]
    return _checked(frame.cast(dict.fromkeys(wide, pl.Decimal(38, 0))).to_arrow())


def from_rows(rows: Sequence[dict[Any, Any]]) -> pa.Table:
    names = dict.fromkeys(chain.from_iterable(rows))
    if not names:
        return pa.table({"nothing": pa.nulls(len(rows))}).select([])
    columns = [_column(str(name), [row.get(name) for row in rows]) for name in names]
    return _checked(pa.table(columns, [str(name) for name in names]))


def _checked(table: pa.Table) -> pa.Table:
    require_one_spelling(table.column_names)
    return plain(table)


def _column(name: str, cells: list[Any], depth: int = 0) -> pa.Array:
    """Arrow would settle a mix of types by the first it meets, so each kind is converted alone and then merged."""
    if depth > _DEEPEST:
        raise InputError(f"'{name}' is nested more than {_DEEPEST} deep: flatten it, or make it text")
    types = set(map(type, cells)) - {type(None)}
    if len(types) < 2 and types <= _SIMPLE:
        return _array(name, cells)
    kinds = [_kind(cell) for cell in cells]
    distinct = [kind for kind in dict.fromkeys(kinds) if kind is not None]
    alike = [
        _alike(name, kind, [c if k == kind else None for c, k in zip(cells, kinds, strict=True)], depth)
        for kind in distinct
    ]
    if len(alike) == 1:
        return alike[0]
    tables = [plain(pa.table([array], [name])) for array in alike]
    schema = merge_schemas(table.schema for table in tables)
    offsets = {kind: n * len(cells) for n, kind in enumerate(distinct)}
    picks = [offsets.get(kind, 0) + n for n, kind in enumerate(kinds)]
    return pa.concat_tables(conform(table, schema) for table in tables)[0].take(picks).combine_chunks()


def _kind(cell: Any) -> Hashable:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, datetime):
        return "zoned" if cell.tzinfo else "zoneless"
    if isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.dtype != object:
        return cell.dtype.str if cell.dtype.kind != "U" else "list"
    if as_row(cell) is not None:
        return "struct"
    is_list = isinstance(cell, list | tuple | np.ndarray) or type(cell).__name__ == "Series"
    return "list" if is_list else id(type(cell))


def _alike(name: str, kind: Hashable, cells: list[Any], depth: int) -> pa.Array:
    missing = pa.array([cell is None for cell in cells])
    if kind == "list":
        offsets = pa.array(accumulate((0 if cell is None else len(cell) for cell in cells), initial=0), pa.int32())
        items = [item for cell in cells if cell is not None for item in cell]
        return pa.ListArray.from_arrays(offsets, _column(name, items, depth + 1), mask=missing)
    if kind == "struct":
        rows = [as_row(cell) or {} for cell in cells]
        fields = list(dict.fromkeys(chain.from_iterable(rows)))
        require_one_spelling([f"{name}.{field}" for field in fields])
        columns = [_column(f"{name}.{field}", [row.get(field) for row in rows], depth + 1) for field in fields]
        return (
            pa.StructArray.from_arrays(columns, list(map(str, fields)), mask=missing) if fields else _array(name, cells)
        )
    array = _array(name, cells)
    return array.cast(pa.timestamp(array.type.unit, "UTC")) if kind == "zoned" else array


def _array(name: str, cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        kind = next(type(cell).__name__ for cell in cells if cell is not None)
        why = "it is not a number, text, date, list or dict" if "did not recognize" in str(error) else error
        raise InputError(f"cannot store the {kind} in '{name}': {why}") from None
