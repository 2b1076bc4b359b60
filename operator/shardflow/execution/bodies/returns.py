"""What bodies return, group by group, as one table with the keys added."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from shardflow.api.parameters import as_text
from shardflow.api.task import PortType
from shardflow.datasets.blobs import store_tree
from shardflow.datasets.keys import describe_key
from shardflow.datasets.ordering import comparable
from shardflow.datasets.pieces import digest_of
from shardflow.datasets.schema import conform, merge_schemas, plain
from shardflow.errors import InputError
from shardflow.execution.bodies.calls import Call, Value

SCALAR_COLUMN = "value"
_LONGEST_FOLDER_NAME = 150


class Returns:
    """One port's results. Neighbours of one kind are converted together, which is what makes tiny groups cheap."""

    def __init__(self, call: Call, declared: PortType | None) -> None:
        self._call = call
        self._declared = declared
        self._parts: list[tuple[pa.Table, list[int], list[int]]] = []
        self._kinds: set[str] = set()
        self._kind: object = None
        self._items: list[Any] = []
        self._groups: list[int] = []
        self._counts: list[int] = []

    def add(self, group: int, returned: Any) -> None:
        if type(returned) is dict and self._kind == "rows":
            self._items.append(returned.copy())
            self._groups.append(group)
            self._counts.append(1)
            return
        if returned is None and (self._call.groups is not None or self._declared in ("table", "file")):
            return
        kind, items, count = self._classify(group, returned)
        if kind != self._kind:
            self._convert()
            self._kind = kind
        self._items += items
        self._groups.append(group)
        self._counts.append(count)

    def _classify(self, group: int, returned: Any) -> tuple[object, list[Any], int]:
        if self._declared == "file" or isinstance(returned, Path):
            self._kinds.add("file")
            files = self._store(group, Path(returned))
            return files.schema, [files], files.num_rows
        if isinstance(returned, Iterator):
            returned = list(returned)
        frame = as_frame(returned)
        is_rows = isinstance(returned, dict) or (
            isinstance(returned, list) and all(isinstance(r, dict) for r in returned)
        )
        if frame is None and (self._declared == "scalar" or not is_rows):
            if self._declared == "table":
                raise InputError(f"the output is declared a table, but got {type(returned).__name__}")
            self._kinds.add("scalar")
            return "scalars", [{SCALAR_COLUMN: returned}], 1
        if self._declared == "scalar":
            raise InputError("the output is declared a scalar, but got a table: return one value")
        self._kinds.add("table")
        if frame is None:
            rows = [dict(row) for row in ([returned] if isinstance(returned, dict) else returned)]
            return "rows", rows, len(rows)
        kind = frame.schema if isinstance(frame, pa.Table) else (frame.columns, frame.dtypes)
        return (type(frame), kind), [frame], len(frame)

    def _store(self, group: int, local: Path) -> pa.Table:
        if not local.exists():
            raise InputError(f"the returned path {local} does not exist")
        folders = [_folder_name(value) for value in self._call.key(group).values()]
        return store_tree(self._call.scratch.store, local, "/".join(folders + [local.name] * local.is_file()))

    def _convert(self) -> None:
        if self._items:
            if isinstance(self._kind, str):
                table = _from_rows(self._items)
            elif isinstance(self._items[0], pa.Table):
                table = pa.concat_tables(self._items)
            else:
                table = sys.modules["polars"].concat(self._items, rechunk=True).to_arrow()
            self._parts.append((plain(table), self._groups, self._counts))
        self._items, self._groups, self._counts = [], [], []

    def finish(self) -> Value:
        self._convert()
        if len(self._kinds) > 1:
            raise InputError(f"it returned a {' for some keys and a '.join(sorted(self._kinds))} for others: pick one")
        groups = self._call.groups
        tables = [table for table, _, _ in self._parts]
        if groups is not None:
            keyed = (_with_keys(t, groups.keys.take(np.repeat(owners, counts))) for t, owners, counts in self._parts)
            tables = [groups.keys.slice(0, 0), *keyed]
        schema = merge_schemas(table.schema for table in tables)
        rows = pa.concat_tables([schema.empty_table(), *(conform(table, schema) for table in tables)])
        keys = tuple(groups.keys.column_names) if groups is not None else ()
        return Value(rows, keys, SCALAR_COLUMN if self._kinds == {"scalar"} else None, is_open=not self._parts)


def as_table(rows: Any) -> pa.Table:
    frame = as_frame(rows)
    if frame is None and not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise InputError(
            f"cannot use a {type(rows).__name__} as rows: give a Polars, pandas or Arrow table, or a list of dicts"
        )
    return plain(_from_rows(rows) if frame is None else pa.table(frame))


def as_frame(returned: Any) -> Any:
    """An Arrow table or a Polars frame, if `returned` is any kind of table."""
    library, name = type(returned).__module__.partition(".")[0], type(returned).__name__
    if library == "polars" and name in ("DataFrame", "LazyFrame", "Series"):
        return (
            returned.collect() if name == "LazyFrame" else returned.to_frame() if name == "Series" else returned.clone()
        )
    if library == "pandas" and name in ("DataFrame", "Series"):
        frame = returned.to_frame() if name == "Series" else returned
        return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names)).replace_schema_metadata()
    return pa.table(returned) if hasattr(returned, "__arrow_c_stream__") else None


def _from_rows(rows: Sequence[dict[Any, Any]]) -> pa.Table:
    names = dict.fromkeys(chain.from_iterable(rows))
    if not names:
        return pa.table({SCALAR_COLUMN: pa.nulls(len(rows))}).select([])
    return pa.table({str(name): _column(str(name), [row.get(name) for row in rows]) for name in names})


def _column(name: str, cells: list[Any]) -> pa.Array | pa.ChunkedArray:
    """Arrow would settle a mix of types by the first it meets, and so by where the partition starts."""
    kinds = set(map(type, cells)) - {type(None)}
    try:
        if len(kinds) < 2:
            return pa.array(cells)
        alike = [pa.table({name: pa.array([c if type(c) is kind else None for c in cells])}) for kind in kinds]
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(f"cannot store what it returned as '{name}': {error}") from None
    schema = merge_schemas(table.schema for table in alike)
    offsets = {kind: n * len(cells) for n, kind in enumerate(kinds)}
    picks = [offsets.get(type(cell), 0) + n for n, cell in enumerate(cells)]
    return pa.concat_tables(conform(table, schema) for table in alike)[name].take(picks)


def _with_keys(table: pa.Table, keys: pa.Table) -> pa.Table:
    for name in set(keys.column_names) & set(table.column_names):
        own, expected = conform(table.select([name]), keys.select([name]).schema)[name], keys[name]
        if not comparable(name, own).equals(comparable(name, expected)):
            row = next(n for n in range(len(own)) if own[n] != expected[n])
            raise InputError(
                f"for key {describe_key(keys, keys.column_names, row)} it returned {describe_key(table, [name], row)}: "
                "a key cannot change, so give that column another name"
            )
    rest = [name for name in table.column_names if name not in keys.column_names]
    return pa.table([*keys.columns, *(table[name] for name in rest)], [*keys.column_names, *rest])


def _folder_name(key: Any) -> str:
    """A safe name that differs for every key."""
    name = "%null" if key is None else quote(as_text(key), safe=" =+,@") or "%empty"
    name = "%2E" + name[1:] if name.startswith(".") else name
    return name if len(name) <= _LONGEST_FOLDER_NAME else f"{name[:_LONGEST_FOLDER_NAME]}~{digest_of(name.encode())}"
