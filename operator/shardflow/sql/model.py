"""A checked query, as it travels from the driver to the workers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from shardflow.planning.sqlcheck.keys import Split


@dataclass(frozen=True)
class ParquetFiles:
    """Local files in order, each holding at least the columns of `schema`."""

    paths: tuple[Path, ...]
    schema: pa.Schema


@dataclass(frozen=True)
class Scan:
    """A table that the query's text reads, and how to make it from an input."""

    table: str
    input: str
    select_list: str
    is_open: bool


@dataclass(frozen=True)
class Combiner:
    """A Reduce in two steps: `partial` runs on any partitioning of the input, `final` on its shuffled results."""

    partial: "Query"
    final: "Query"


@dataclass(frozen=True)
class Query:
    schema: pa.Schema
    columns: Mapping[str, tuple[str, ...]]  # what each input must supply
    parameters: frozenset[str]
    deterministic: bool
    row_wise: bool  # each result row depends on one row of the split input, and their order is kept
    combiner: Combiner | None
    text: str  # what runs; it has `schema`'s columns, and then `_row` if that orders the result
    scans: tuple[Scan, ...]
    per_key: Split | None  # set when only running each key on its own makes the result independent of partitions
