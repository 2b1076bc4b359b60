"""An input's rows as the kind of table that a Python body asks for, group by group."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from shardflow.datasets.exporting import as_polars
from shardflow.datasets.schema import plain
from shardflow.execution.bodies.calls import Groups

TABLE_FORMS = ("polars", "lazy", "pandas", "pyarrow", "rows")
_CONVERSIONS = {"pandas": "to_pandas", "rows": "to_pylist", "lazy": "lazy"}
_LARGE_GROUP = 2000


def whole(rows: pa.Table, form: str | None) -> Callable[[int], Any]:
    """Each call gets its own table, so that what one changes does not reach the next."""
    if form == "pandas":
        frame = plain(rows).to_pandas()
        return lambda group: frame.copy(deep=False)
    cut = _in_memory_as(rows, form).slice
    return _converted(lambda group: cut(0), form)


def by_group(rows: pa.Table, form: str | None, groups: Groups, name: str) -> Callable[[int], Any]:
    starts, lengths = groups.starts[name], groups.lengths[name]
    is_large = _is_polars(form) and rows.num_rows > _LARGE_GROUP * len(groups)
    keys = [key for key in groups.keys.column_names if is_large and pa.types.is_dictionary(rows[key].type)]
    if not keys or len(keys) == rows.num_columns:
        cut = _in_memory_as(rows, form).slice
        return _converted(lambda group: cut(starts[group], lengths[group]), form)
    cut, heads = as_polars(rows.drop_columns(keys)).slice, as_polars(groups.keys)
    places = [(place, heads[key]) for place, key in enumerate(rows.column_names) if key in keys]

    def with_keys(group: int) -> Any:
        """Text keys are most of a narrow partition's bytes, and filling in one group's stays within the CPU's cache."""
        frame = cut(starts[group], lengths[group])
        for place, column in places:
            frame.insert_column(place, column.new_from_index(group, lengths[group]))
        return frame

    return _converted(with_keys, form)


def _converted(part: Callable[[int], Any], form: str | None) -> Callable[[int], Any]:
    """Group by group, because pandas picks a column's type by whether the rows it sees hold a null."""
    method = _CONVERSIONS.get(form or "")
    return (lambda group: getattr(part(group), method)()) if method else part


def _is_polars(form: str | None) -> bool:
    return form not in ("pandas", "rows", "pyarrow")


def _in_memory_as(rows: pa.Table, form: str | None) -> Any:
    return as_polars(rows) if _is_polars(form) else plain(rows)
