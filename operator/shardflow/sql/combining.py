"""Splits an aggregate into one on each partition and one on their results, so that one row per group travels.

Only exact aggregates qualify: any rounding would depend on where the partitions were cut.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from shardflow.errors import InputError
from shardflow.planning.sqlcheck.boundary import result_keys
from shardflow.planning.sqlcheck.decomposition import (
    MERGED_BY,
    Inseparable,
    Steps,
    group_in_place_of_distinct,
    merges_only_partials,
    rows_grouped,
    shows_partial_names,
    take_apart,
)
from shardflow.planning.sqlcheck.exact_sums import gathered
from shardflow.planning.sqlcheck.keys import Split
from shardflow.planning.sqlcheck.tree import become, copied, quoted
from shardflow.sql.binding import Catalog
from shardflow.sql.column_types import sql_types
from shardflow.sql.model import Combiner, Query
from shardflow.sql.preparing import compile_tree, with_exact_sums
from shardflow.sql.syntax import parse, statement

# Wide enough that no partial sum overflows unless the total does.
_PARTIAL_SUM = "DECIMAL(38, 0)"
# No query names it, so the boundary check accepts only what treats every row on its own.
_KEY_OF_EACH_ROW = "\0"


def find_combiner(
    sql: str,
    schemas: Mapping[str, pa.Schema],
    values: Mapping[str, Any],
    split: Split | None,
    is_scattered: bool,
    result: pa.Schema,
    name: str,
) -> Combiner | None:
    try:
        with statement(sql, values, parse) as parsed:
            catalog = Catalog(parsed.cursor, schemas, ())
            group_in_place_of_distinct(parsed.tree)
            final, bound = with_exact_sums(parsed.tree, catalog.bind(parsed.tree), catalog, split, is_scattered)
            template = parse(parsed.cursor, f'SELECT * FROM {quoted(name)} AS "partial rows"')
            rows = catalog.bind(rows_grouped(final, bound.plan, *template["select_list"]))
            result_keys(rows.plan, Split((name,), (_KEY_OF_EACH_ROW,)))
            steps = take_apart(final, rows.names, split.keys if split else (), template["from_table"])
            first = _finished(steps, catalog)
            partials = Catalog(parsed.cursor, {name: first.schema}, ())
            plan = partials.bind(final).plan
            if not merges_only_partials(plan, steps) or shows_partial_names(plan):
                return None
            second = compile_tree(final, partials, split)
    except (Inseparable, InputError):  # such as a WHERE that names an alias, which the partial step does not have
        return None
    # An isolated query could tell in which order its groups were made, and that depends on the partitions.
    if second.isolated or second.schema.types != result.types:
        return None
    return Combiner(
        replace(first, parameters=parsed.parameters), replace(second, parameters=parsed.parameters, schema=result)
    )


def _finished(steps: Steps, catalog: Catalog) -> Query:
    """The partial step. The final one is left to merge its results."""
    bound = catalog.bind(steps.partial)
    types = dict(zip(bound.names, map(str, bound.types), strict=True))
    if any("INTERVAL" in sql_type for sql_type in types.values()):
        raise Inseparable  # Arrow counts nanoseconds, which overflow after 292 years
    expression = cache(catalog.expression)
    for aggregate, function, columns in steps.merges:
        merged = _merge(function, [quoted(column) for column in columns], types[columns[0]])
        become(aggregate, copied(expression(merged)))
    for item in steps.partial["select_list"][len(steps.groups) :]:
        if types[item["alias"]] == "HUGEINT":
            become(item, expression(f"NULL::{_PARTIAL_SUM}") | {"child": item | {"alias": ""}})
    first = compile_tree(steps.partial, catalog, None)
    stored = sql_types(tuple(first.schema.field(group).type for group in steps.groups))
    if first.order_sensitive or stored != [types[group] for group in steps.groups]:
        raise Inseparable
    return replace(first, text=first.inner_text or first.text)  # the final step needs them in no order


def _merge(function: str, columns: list[str], partial_type: str) -> str:
    if function == "list":
        return f"flatten({gathered(columns[0], f'{columns[0]} IS NOT NULL')})"
    if function == "avg":
        # Dividing the sum by the count would round differently from DuckDB's own average.
        state = (
            f"{{'count': coalesce(sum({columns[1]}), 0)::UBIGINT, 'value': coalesce(sum({columns[0]}), 0)::HUGEINT}}"
        )
        return f"finalize(to_aggregate_state({state}, 'avg', ['BIGINT']))"
    if function in ("count", "count_star"):
        return f"coalesce(sum({columns[0]}), 0)::BIGINT"
    return f"{MERGED_BY[function]}({columns[0]})::{partial_type}"
