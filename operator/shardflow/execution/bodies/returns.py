"""What bodies return, group by group, as one table with the keys added."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from shardflow.api.parameters import as_text
from shardflow.api.task import PortType
from shardflow.datasets.blobs import store_tree
from shardflow.datasets.keys import describe_key, merged_columns, require_one_spelling
from shardflow.datasets.ordering import comparable
from shardflow.datasets.pieces import digest_of
from shardflow.datasets.schema import conform
from shardflow.errors import InputError
from shardflow.execution.bodies.calls import Call, Value
from shardflow.execution.bodies.conversions import as_frame, as_row, from_frames, from_rows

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
            if not isinstance(returned, Path | str):
                raise InputError(f"the output is declared a file, but got {type(returned).__name__}: return a Path")
            self._kinds.add("file")
            files = self._store(group, Path(returned))
            return files.schema, [files], files.num_rows
        if (frame := as_frame(returned)) is not None:
            if self._declared == "scalar":
                raise InputError("the output is declared a scalar, but got a table: return one value")
            self._kinds.add("table")
            kind = frame.schema if isinstance(frame, pa.Table) else (frame.columns, frame.dtypes)
            return (type(frame), kind), [frame], len(frame)
        if self._declared != "scalar" and (rows := self._rows(returned)) is not None:
            self._kinds.add("table")
            return "rows", rows, len(rows)
        if self._declared == "table":
            raise InputError(f"the output is declared a table, but got {type(returned).__name__}")
        self._kinds.add("scalar")
        return "scalars", [{SCALAR_COLUMN: returned}], 1

    def _rows(self, returned: Any) -> list[dict[Any, Any]] | None:
        """Under Map or Reduce any list is rows, so that an empty one means the same whatever other keys return."""
        if not isinstance(returned, list):
            return None if (row := as_row(returned)) is None else [row]
        rows = [as_row(item) for item in returned]
        if self._call.groups is None and self._declared != "table" and None in rows:
            return None
        return [{SCALAR_COLUMN: item} if row is None else row for item, row in zip(returned, rows, strict=True)]

    def _store(self, group: int, local: Path) -> pa.Table:
        if not local.exists():
            raise InputError(f"the returned path {local} does not exist")
        folders = [_folder_name(value) for value in self._call.key(group).values()]
        return store_tree(self._call.scratch.store, local, "/".join(folders + [local.name] * local.is_file()))

    def _convert(self) -> None:
        if self._items:
            convert = from_rows if isinstance(self._kind, str) else from_frames
            self._parts.append((convert(self._items), self._groups, self._counts))
        self._items, self._groups, self._counts = [], [], []

    def finish(self) -> Value:
        self._convert()
        if len(self._kinds) > 1:
            raise InputError(f"it returned a {' for some keys and a '.join(sorted(self._kinds))} for others: pick one")
        groups = self._call.groups
        tables = [table for table, _, _ in self._parts]
        if groups is not None:
            keyed = (with_keys(t, groups.keys.take(np.repeat(owners, counts))) for t, owners, counts in self._parts)
            tables = [groups.keys.slice(0, 0), *keyed]
        schema = merged_columns([table.schema for table in tables])
        rows = pa.concat_tables([schema.empty_table(), *(conform(table, schema) for table in tables)])
        keys = tuple(groups.keys.column_names) if groups is not None else ()
        return Value(rows, keys, SCALAR_COLUMN if self._kinds == {"scalar"} else None, is_open=not self._parts)


def with_keys(table: pa.Table, keys: pa.Table) -> pa.Table:
    for name in set(keys.column_names) & set(table.column_names):
        own, expected = conform(table.select([name]), keys.select([name]).schema)[name], keys[name]
        if not comparable(name, own).equals(comparable(name, expected)):
            row = next(n for n in range(len(own)) if own[n] != expected[n])
            raise InputError(
                f"for key {describe_key(keys, keys.column_names, row)} it returned {describe_key(table, [name], row)}: "
                "a key cannot change, so give that column another name"
            )
    rest = [name for name in table.column_names if name not in keys.column_names]
    require_one_spelling([*keys.column_names, *rest])
    return pa.table([*keys.columns, *(table[name] for name in rest)], [*keys.column_names, *rest])


def _folder_name(key: Any) -> str:
    """A safe name that differs for every key."""
    name = "%null" if key is None else quote(as_text(key), safe=" =+,@") or "%empty"
    name = "%2E" + name[1:] if name.startswith(".") else name
    return name if len(name) <= _LONGEST_FOLDER_NAME else f"{name[:_LONGEST_FOLDER_NAME]}~{digest_of(name.encode())}"
