"""Arrow tables as Polars frames. Encoded text becomes plain text, without a copy of its bytes for each row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from shardflow.datasets.encoding import encoded_columns
from shardflow.datasets.ranking import whole

_VIEW = np.dtype("V16")  # how both libraries refer to one text
_ROWS_AT_ONCE = 1 << 16


def as_polars(rows: pa.Table) -> Any:
    import polars as pl

    encoded = [rows.column_names[index] for index in encoded_columns(rows.schema)]
    if not encoded:
        return pl.from_arrow(rows, rechunk=True)
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    return pl.DataFrame(columns | {name: text_slices(name, rows[name])(0, len(rows)) for name in encoded}).rechunk()


def text_slices(name: str, column: pa.ChunkedArray) -> Callable[[int, int], Any]:
    """Gives the Series of so many rows of an encoded column, from a start."""
    import polars as pl

    text = whole(column)
    if text.null_count == len(text) or text.dictionary.null_count:
        return pl.Series(name, text.cast(pa.string())).slice
    words = text.dictionary.cast(pa.string_view())
    _, buffer, *content = words.buffers()
    views, indices = np.frombuffer(buffer, _VIEW)[words.offset :], np.asarray(text.indices.fill_null(0))

    def series(start: int, length: int) -> Any:
        buffer = pa.allocate_buffer(length * _VIEW.itemsize)
        wanted, taken = indices[start : start + length], np.frombuffer(buffer, _VIEW)
        for first in range(0, length, _ROWS_AT_ONCE):  # NumPy first copies the indices to wider ones
            views.take(wanted[first : first + _ROWS_AT_ONCE], out=taken[first : first + _ROWS_AT_ONCE], mode="clip")
        validity = text.indices.slice(start, length).is_valid().buffers()[1] if text.null_count else None
        return pl.Series(name, pa.Array.from_buffers(pa.string_view(), length, [validity, buffer, *content]))

    return series
