"""SQL bodies: `prepare` checks one in the driver, and `execute` runs it on a partition."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from shardflow.planning.sqlcheck.keys import Split
from shardflow.planning.sqlcheck.tree import BoundaryError
from shardflow.sql.combining import find_combiner
from shardflow.sql.model import Combiner, ParquetFiles, Query, Rows, Subqueries
from shardflow.sql.preparing import compile_query
from shardflow.sql.running import execute

__all__ = ["BoundaryError", "Combiner", "ParquetFiles", "Query", "Rows", "Split", "Subqueries", "execute", "prepare"]


def prepare(
    sql: str,
    inputs: Mapping[str, pa.Schema],
    values: Mapping[str, Any],
    split: Split | None,
    open_inputs: Collection[str] = (),
    is_scattered: bool = False,
) -> Query:
    """Checks a query and works out its result. `open_inputs` are empty, and have whatever columns it asks for.

    `is_scattered` says that a group may hold several primary keys, whose rows need not lie together.
    """
    query = compile_query(sql, inputs, values, split, open_inputs, is_scattered)
    if (split and len(split.over) > 1) or open_inputs or not (query.summarises and query.deterministic):
        return query
    used = {name: values[name] for name in query.parameters}
    find = partial(find_combiner, sql, dict(inputs), used, split, is_scattered, query.schema)
    return replace(query, find_combiner=find)
