"""A checked query, as it travels from the driver to the workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from shardflow.planning.sqlcheck.keys import Split


@dataclass(frozen=True)
class ParquetFiles:
    """Local files in order, each holding at least the columns of `schema`."""

    paths: tuple[Path, ...]
    schema: pa.Schema
    sort_by: tuple[str, ...] = ()  # if set, the right order is a stable sort of the files' rows by these columns
    constants: Mapping[str, str] = field(default_factory=dict)  # columns with one value in all rows, as text


@dataclass(frozen=True)
class Subqueries:
    """Another query's results on one or more partitions, unsorted, computed within the query that reads them."""

    query: "Query"
    inputs: tuple[Mapping[str, "Rows"], ...]
    values: Mapping[str, Any]


Rows: TypeAlias = pa.Table | ParquetFiles | Subqueries


@dataclass(frozen=True)
class Scan:
    """A table that the query's text reads, and how to make it from an input."""

    table: str
    input: str
    select_list: str
    is_empty: bool
    is_repeated: bool  # the query reads it more than once


@dataclass(frozen=True)
class Combiner:
    """An aggregate in two steps: `partial` runs on any partitioning of one input, and `final` on its results."""

    partial: "Query"
    final: "Query"


@dataclass(frozen=True)
class Query:
    schema: pa.Schema
    columns: Mapping[str, tuple[str, ...]]  # what each input must supply
    parameters: frozenset[str]
    deterministic: bool
    row_wise: bool  # each result row depends on one row of the split input, and their order is kept
    order_sensitive: bool  # whether the order of the input rows can change the result
    text: str  # what runs; it has `schema`'s columns, and then `_row` if that orders the result
    inner_text: str | None  # the same without a final sort, if the rows would be the same inside another query
    summarises: bool  # it probably gives far fewer rows than it reads
    scans: tuple[Scan, ...]
    split: Split | None
    isolated: bool  # only running each key on its own, from one batch, makes the result independent of partitions
    may_spill: bool  # groups that spill to disk are merged again in no fixed order
    find_combiner: Callable[[str], Combiner | None] | None = field(default=None, compare=False, repr=False)

    def combiner(self, over: str) -> Combiner | None:
        """Its two steps, if this input may be cut anywhere. They are worked out only for the tasks that need them."""
        return self.find_combiner(over) if self.find_combiner else None
