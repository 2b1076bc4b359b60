"""Text that repeats, held as a dictionary and an index per row, which is many times faster to move, compare and write.

It is a form in memory and in spills only. Schemas, sizes and Parquet files are those of the plain text.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ENCODED_TEXT = pa.dictionary(pa.int32(), pa.string())
FEWEST_ROWS = 4096
"""Encoding fewer takes longer than it saves."""
_ROWS_PER_VALUE = 8
_SHORT_TEXT = 256
_SAMPLED = np.modf(np.arange(1024) * (1 + 5**0.5) / 2)[0]  # golden steps keep time with no period in the rows


def encoded_columns(schema: pa.Schema) -> list[int]:
    return [index for index, kind in enumerate(schema.types) if kind == ENCODED_TEXT]


def decoded_schema(schema: pa.Schema) -> pa.Schema:
    for index in encoded_columns(schema):
        schema = schema.set(index, schema.field(index).with_type(pa.string()))
    return schema


def with_column(table: pa.Table, index: int, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The table with one column in another form."""
    return table.set_column(index, table.field(index).with_type(column.type), column)


def constant(text: pa.Array, rows: int) -> pa.DictionaryArray:
    """The one value of `text`, repeated."""
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), text, safe=False)


def encode_repeats(table: pa.Table) -> pa.Table:
    """The same rows, with each text column encoded if its first rows show that to be worth it."""
    for index, kind in enumerate(table.schema.types if table.num_rows >= FEWEST_ROWS else ()):
        if kind == pa.string() and len(table[index][:FEWEST_ROWS].unique()) * _ROWS_PER_VALUE <= FEWEST_ROWS:
            table = with_column(table, index, table[index].dictionary_encode())
    return table


def unified(table: pa.Table) -> pa.Table:
    """The same rows, with each encoded column in one array. Arrow would merge the dictionaries at every use."""
    for index in encoded_columns(table.schema):
        if table[index].num_chunks != 1:
            table = with_column(table, index, table[index].combine_chunks())
    return table


def concatenate(tables: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    """Tables of `schema`, one after the other. A column that only some have encoded takes the form of most rows."""
    tables = [table for table in tables if table.num_rows] or tables[:1]
    if not tables:
        return pa.Table.from_batches([], schema)
    forms = [table.schema.types for table in tables]
    for index, kinds in enumerate(zip(*forms, strict=True) if forms.count(forms[0]) < len(forms) else ()):
        if kinds.count(kinds[0]) < len(kinds):
            votes = sum(len(t) if kind == ENCODED_TEXT else -len(t) for t, kind in zip(tables, kinds, strict=True))
            form = ENCODED_TEXT if votes > 0 else pa.string()
            tables = [with_column(table, index, table[index].cast(form)) for table in tables]
    return pa.concat_tables(tables)


def without_unused(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Parquet would store the whole dictionary, even the values of rows that were deleted or lie elsewhere."""
    is_used = np.zeros(len(column.dictionary), bool)
    indices = np.asarray(column.indices.drop_null() if column.null_count else column.indices)
    for some in (indices[:FEWEST_ROWS], indices):
        is_used[some[:1]] = is_used[some.take(np.flatnonzero(some[1:] != some[:-1]) + 1)] = True
        if is_used.all():
            return column
    renumbered = pc.take(np.cumsum(is_used, dtype=np.int32) - 1, column.indices, boundscheck=False)
    return pa.DictionaryArray.from_arrays(renumbered, column.dictionary.filter(is_used), safe=False)


def decoded_bytes(table: pa.Table | pa.RecordBatch) -> int:
    """About the bytes that the rows take as plain text."""
    encoded = encoded_columns(table.schema)
    if not encoded:
        return int(table.nbytes)
    columns = (table.column(index) for index in encoded)
    chunks = (chunk for column in columns for chunk in getattr(column, "chunks", [column]))
    others = table.select([index for index in range(table.num_columns) if index not in encoded])
    return int(others.nbytes) + sum(4 * len(chunk) + _text_bytes(chunk) for chunk in chunks)


def _text_bytes(column: pa.DictionaryArray) -> int:
    lengths, indices = pc.binary_length(column.dictionary), column.indices
    if len(column) > FEWEST_ROWS and (pc.max(lengths).as_py() or 0) <= _SHORT_TEXT:  # so a sample can miss little
        indices = indices.take((_SAMPLED * len(column)).astype(np.int64))
    return int(pc.sum(lengths.take(indices)).as_py() or 0) * len(column) // max(len(indices), 1)
