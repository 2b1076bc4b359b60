"""An input's rows as the kind of table that a Python body asks for, group by group."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from shardflow.datasets.encoding import encoded_columns
from shardflow.datasets.polars_frames import as_polars, text_slices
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
    places = encoded_columns(rows.schema) if is_large else []
    if not places:
        cut = _in_memory_as(rows, form).slice
        return _converted(lambda group: cut(starts[group], lengths[group]), form)
    texts = {place: text_slices(rows.column_names[place], rows[place]) for place in places}
    others = as_polars(rows.select([place for place in range(rows.num_columns) if place not in texts]))

    def with_text(group: int) -> Any:
        """Text is most of a partition's bytes, and filling in one group's stays within the CPU's cache."""
        frame = others.slice(starts[group], lengths[group])
        for place, text in texts.items():
            column = text(starts[group], lengths[group])
            frame = frame.insert_column(place, column) if frame.width else column.to_frame()
        return frame

    return _converted(with_text, form)


def _converted(part: Callable[[int], Any], form: str | None) -> Callable[[int], Any]:
    """Group by group, because pandas picks a column's type by whether the rows it sees hold a null."""
    method = _CONVERSIONS.get(form or "")
    return (lambda group: getattr(part(group), method)()) if method else part


def _is_polars(form: str | None) -> bool:
    return form not in ("pandas", "rows", "pyarrow")


def _in_memory_as(rows: pa.Table, form: str | None) -> Any:
    return as_polars(rows) if _is_polars(form) else plain(rows)
