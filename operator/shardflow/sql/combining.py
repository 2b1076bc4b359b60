"""Splits a Reduce into an aggregate before the shuffle and one after it, so that one row per group travels.

Only exact aggregates qualify: any rounding would depend on where the partitions were cut.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from shardflow.errors import InputError
from shardflow.planning.sqlcheck.decomposition import MERGED_BY, merges_only_partials, plain_groups, take_apart
from shardflow.planning.sqlcheck.exact_sums import gathered
from shardflow.planning.sqlcheck.keys import Split
from shardflow.planning.sqlcheck.tree import Node, become, quoted
from shardflow.sql.binding import Catalog
from shardflow.sql.model import Combiner
from shardflow.sql.preparing import compile_tree, with_exact_sums
from shardflow.sql.syntax import parse, statement

# Wide enough that no partial sum overflows unless the total does.
_PARTIAL_SUM = "DECIMAL(38, 0)"


def find_combiner(
    sql: str, schema: pa.Schema, values: Mapping[str, Any], split: Split, result: pa.Schema
) -> Combiner | None:
    (name,) = split.over
    try:
        with statement(sql, values, parse) as parsed:
            catalog = Catalog(parsed.cursor, {name: schema}, ())
            final, bound = with_exact_sums(parsed.tree, catalog.bind(parsed.tree), catalog)
            if (groups := plain_groups(final, bound.plan)) is None:
                return None
            first = compile_tree(_taken_out(final, groups, catalog), catalog, None)
            partials = Catalog(parsed.cursor, {name: first.schema}, ())
            if not merges_only_partials(partials.bind(final).plan):
                return None
            second = compile_tree(final, partials, split)
    except InputError:  # such as a WHERE that names an alias, which the partial step does not have
        return None
    if second.schema.types != result.types:
        return None
    return Combiner(
        replace(first, parameters=parsed.parameters), replace(second, parameters=parsed.parameters, schema=result)
    )


def _taken_out(final: Node, groups: list[str], catalog: Catalog) -> Node:
    """The partial step. `final` is left to merge its results."""
    partial, merges = take_apart(final, groups)
    bound = catalog.bind(partial)
    types = dict(zip(bound.names, map(str, bound.types), strict=True))
    expression = cache(catalog.expression)
    for aggregate, function, columns in merges:
        merged = _merge(function, [quoted(column) for column in columns], types[columns[0]])
        become(aggregate, deepcopy(expression(merged)))
    for item in partial["select_list"]:
        if item["alias"] and types[item["alias"]] == "HUGEINT":
            become(item, expression(f"NULL::{_PARTIAL_SUM}") | {"child": item | {"alias": ""}})
    return partial


def _merge(function: str, columns: list[str], partial_type: str) -> str:
    if function == "list":
        return f"flatten({gathered(columns[0], f'{columns[0]} IS NOT NULL')})"
    if function == "avg":
        # Dividing the sum by the count would round differently from DuckDB's own average.
        state = f"{{'count': sum({columns[1]})::UBIGINT, 'value': coalesce(sum({columns[0]}), 0)::HUGEINT}}"
        return f"finalize(to_aggregate_state({state}, 'avg', ['BIGINT']))"
    return f"{MERGED_BY[function]}({columns[0]})::{partial_type}"
