"""What other engines read from a Delta table whose files pyarrow wrote."""

import polars as pl
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.transaction import AddAction

from shardflow.datasets.schema import conform, delta_schema


def through_delta(table, folder):
    """The storable table as deltalake and as Polars read it back."""
    schema = delta_schema(table.schema)
    delta = DeltaTable.create(folder, Schema.from_arrow(schema))
    pq.write_table(conform(table, schema), folder / "rows.parquet")
    added = AddAction("rows.parquet", (folder / "rows.parquet").stat().st_size, {}, 0, True, "{}")
    delta.create_write_transaction([added], "append", Schema.from_arrow(schema))
    return DeltaTable(folder).to_pyarrow_dataset().to_table(), pl.read_delta(str(folder))
