"""Turns a user's SQL into a Query: binds it, checks the partition boundary, and settles every order in it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa

from shardflow.errors import InputError, suggest
from shardflow.planning.sqlcheck.boundary import result_keys
from shardflow.planning.sqlcheck.effects import is_repeatable, scanned_table
from shardflow.planning.sqlcheck.exact_sums import sum_floats_exactly
from shardflow.planning.sqlcheck.keys import Split
from shardflow.planning.sqlcheck.operators import columns_read, operators
from shardflow.planning.sqlcheck.order import SUMS, Order, study
from shardflow.planning.sqlcheck.scopes import NUMBERED, expose_row
from shardflow.planning.sqlcheck.ties import break_ties, order_fully, pin_unions
from shardflow.planning.sqlcheck.tree import ROW, BoundaryError, Node, column, copied, kind, modifier, quoted, walk
from shardflow.sql.binding import NULL_TYPE, PLACEHOLDER, Bound, Catalog
from shardflow.sql.column_types import arrow_types, stored_type, survives_arrow
from shardflow.sql.model import Query, Scan
from shardflow.sql.syntax import parse, render, statement

_ROW_WISE = {"GET", "PROJECTION", "FILTER", "UNNEST", "MATERIALIZED_CTE", "CTE_REF"}
_SUMMARISING = {"AGGREGATE_AND_GROUP_BY", "DISTINCT"}


def compile_query(
    sql: str,
    schemas: Mapping[str, pa.Schema],
    values: Mapping[str, Any],
    split: Split | None,
    open_inputs: Collection[str],
    is_scattered: bool,
) -> Query:
    with statement(sql, values, parse) as parsed:
        query = compile_tree(parsed.tree, Catalog(parsed.cursor, schemas, open_inputs), split, is_scattered)
    return replace(query, parameters=parsed.parameters, deterministic=query.deterministic and parsed.is_repeatable)


def compile_tree(tree: Node, catalog: Catalog, split: Split | None, is_scattered: bool = False) -> Query:
    if split:
        _require_key_columns(catalog, split)
    if ROW in str(tree).lower():
        expose_row(tree, catalog.inputs)
    bound = catalog.bind(tree)
    # The caller supplies `_row` where the user names it; elsewhere it only breaks ties, and any rising number will do.
    given_rows = {table for table, columns in columns_read(bound.plan).items() if ROW in columns}
    shown = _shown_positions(bound)
    if split:
        bound, shown = _with_keys(tree, bound, shown, catalog, split)
    tree, bound, order = _settled(*with_exact_sums(tree, bound, catalog, split, is_scattered), catalog, split)
    columns, scans = _reading(tree, bound, catalog, given_rows, split)
    spelling = {key.lower(): key for key in split.keys} if split else {}
    names = [spelling.get(bound.names[position].lower(), bound.names[position]) for position in shown]
    text, sort, by_row = _finished_text(tree, bound, shown, order, catalog)
    kinds = _operator_kinds(bound)
    row_wise = bool(split) and order.keeps_input_order and kinds <= _ROW_WISE and not given_rows and not by_row
    order_sensitive = order.uses_input_order or any(scan.table.endswith(NUMBERED) for scan in scans)
    nests = (
        order.is_settled and (row_wise or not order_sensitive) and all(survives_arrow(bound.types[at]) for at in shown)
    )
    return Query(
        schema=pa.schema(zip(names, arrow_types(tuple(stored_type(bound.types[at]) for at in shown)), strict=True)),
        columns=columns,
        parameters=frozenset(),
        deterministic=is_repeatable(bound.plan),
        row_wise=row_wise,
        order_sensitive=order_sensitive,
        text=text + sort,
        inner_text=text if nests and not by_row else None,
        summarises=bool(kinds & _SUMMARISING) or bool(tree.get("qualify")),
        scans=scans,
        split=split,
        isolated=not order.is_settled,
        may_spill=not order.folds_groups_in_order,
    )


def _require_key_columns(catalog: Catalog, split: Split) -> None:
    for name in split.over:
        for key in split.keys:
            if catalog.is_open(name):
                catalog.ask_for(name, key)
            elif key not in (columns := catalog.columns(name.lower())):
                raise InputError(f"input '{name}' has no key column '{key}'; {suggest(key, columns)}")


def _shown_positions(bound: Bound) -> list[int]:
    seen = set()
    for name in bound.names:
        if name.lower() in seen and name != PLACEHOLDER:
            raise InputError(f"the result has two columns named '{name}'; rename one with AS, or join with USING")
        seen.add(name.lower())
    return [position for position, name in enumerate(bound.names) if name.lower() not in (ROW, PLACEHOLDER)]


def _with_keys(tree: Node, bound: Bound, shown: list[int], catalog: Catalog, split: Split) -> tuple[Bound, list[int]]:
    """Checks the boundary, and puts in front the keys that the query leaves out."""
    held = result_keys(bound.plan, split)
    missing = [key for key in split.keys if key.lower() not in map(str.lower, bound.names)]
    if missing:
        lacking = InputError(f"the result lacks the key {', '.join(missing)}; add it to every SELECT on the way")
        if kind(tree) != "SELECT_NODE":
            raise lacking
        # At the end, they leave alone the positions that GROUP BY and ORDER BY may use.
        tree["select_list"] += map(column, missing)
        shown = [*range(len(bound.names), len(bound.names) + len(missing)), *shown]
        try:
            bound = catalog.bind(tree)
        except duckdb.Error:
            raise lacking from None
        held = result_keys(bound.plan, split)
    for key in split.keys:
        if held[[name.lower() for name in bound.names].index(key.lower())] != key:
            raise BoundaryError(
                f"the result's column '{key}' must be the key itself; select {key} unchanged from "
                f"{' or '.join(split.over)} (with USING after an outer join), and name any other value differently"
            )
    return bound, shown


def with_exact_sums(
    tree: Node, bound: Bound, catalog: Catalog, split: Split | None, is_scattered: bool
) -> tuple[Node, Bound]:
    """Rewrites the float sums, unless their rows come in a settled order at no cost."""
    order = study(bound.plan, bool(split))
    if not (order.float_sums and (order.aggregates & SUMS or is_scattered)):
        return tree, bound
    rewrite = partial(sum_floats_exactly, plan_of=lambda tree: catalog.bind(tree).plan, parse=catalog.expression)
    exact, rebound = _rewritten(tree, bound, catalog, rewrite)
    # DuckDB numbers the rows to correlate a subquery with a list, which an outer query's exact sum holds.
    return (exact, rebound) if _operator_kinds(rebound) == _operator_kinds(bound) else (tree, bound)


def _operator_kinds(bound: Bound) -> set[str]:
    return set(map(kind, operators(bound.plan)))


def _rewritten(tree: Node, bound: Bound, catalog: Catalog, rewrite: Callable[[Node], None]) -> tuple[Node, Bound]:
    """A rewriting only ever makes a query faster, so one that does not fit is dropped."""
    rewritten = copied(tree)
    unnamed = list(zip(_unnamed_columns(tree), _unnamed_columns(rewritten), strict=True))
    try:
        rewrite(rewritten)
        for before, after in unnamed:
            if before != after:  # its text is its name, which UNPIVOT or to_json can turn into a value
                after["alias"] = catalog.text_of(before)
        rebound = catalog.bind(rewritten)
    except (duckdb.Error, InputError, RecursionError):
        return tree, bound
    return (rewritten, replace(rebound, names=bound.names)) if rebound.types == bound.types else (tree, bound)


def _unnamed_columns(tree: Node) -> list[Node]:
    """The expressions that nested queries select without an alias."""
    items = (item for node in walk(tree) if node is not tree for item in node.get("select_list", ()))
    return [item for item in items if not item["alias"] and all(kind(node) != "STAR" for node in walk(item))]


def _settled(tree: Node, bound: Bound, catalog: Catalog, split: Split | None) -> tuple[Node, Bound, Order]:
    """The query with its ties broken, as far as rewriting can break them."""
    order = study(bound.plan, bool(split))
    if not order.is_settled:
        tree, bound = _rewritten(tree, bound, catalog, lambda copy: break_ties(copy, catalog.inputs, order))
        order = study(bound.plan, bool(split))
    if split and order.unordered_windows:
        raise BoundaryError(
            f"the window of {min(order.unordered_windows)}() has no ORDER BY, and its rows come from a subquery or "
            f"grouping that has no order; add one, such as ORDER BY {ROW} with {ROW} selected in the subquery"
        )
    return tree, bound, order


def _finished_text(tree: Node, bound: Bound, shown: list[int], order: Order, catalog: Catalog) -> tuple[str, str, bool]:
    """The SQL that runs, its final sort, and whether it ends with a `_row` that is still to be sorted by."""
    row = [position for position, name in enumerate(bound.names) if name.lower() == ROW]
    has_order, text, sort = modifier(tree, "ORDER") is not None, bound.text, ""
    if order.uses_input_order and pin_unions(tree):
        text = render(catalog.cursor, tree)
    if has_order or (modifier(tree, "LIMIT") and not order.keeps_input_order):
        order_fully(tree, row + shown)
        text = render(catalog.cursor, tree)
    elif not order.keeps_input_order:
        sort = " ORDER BY ALL"
    selected = shown if has_order else shown + row
    items = []
    for position in selected:
        stored = stored_type(bound.types[position])
        items.append(f"#{position + 1}" if stored == str(bound.types[position]) else f"#{position + 1}::{stored}")
    return f"SELECT {', '.join(items) or 'NULL'} FROM ({text})", sort, selected != shown


def _reading(
    tree: Node, bound: Bound, catalog: Catalog, given_rows: set[str], split: Split | None
) -> tuple[dict[str, tuple[str, ...]], tuple[Scan, ...]]:
    read = columns_read(bound.plan)
    needed: dict[str, set[str]] = {name: set() for name in catalog.inputs.values()}
    by_place = any(
        node.get("column_name_alias") or kind(node) in ("STAR", "POSITIONAL_REFERENCE") for node in walk(tree)
    )
    times_scanned = Counter(map(scanned_table, operators(bound.plan)))
    scans = []
    for table in catalog.tables_in(tree):
        name, types, items = catalog.input_of(table), catalog.columns(table), []
        used = read.get(table, set()) - (set() if table in given_rows else {ROW})
        if split and name in split.over:
            used |= set(split.keys)
        if table in read and not used:
            used = {min(types, key=lambda column: types[column] == "VARCHAR")}  # something must carry the row count
        for column_name, sql_type in types.items():
            if column_name in used and sql_type != NULL_TYPE and not catalog.is_open(name):
                items.append(f"{quoted(column_name)}::{sql_type} AS {quoted(column_name)}")
            elif column_name == ROW:
                items.append(f"row_number() OVER () AS {ROW}")
            elif by_place or column_name in used or quoted(column_name)[1:-1].lower() in bound.text.lower():
                items.append(f"NULL::{sql_type} AS {quoted(column_name)}")  # its name or place must still exist
        if not catalog.is_open(name):
            needed[name] |= used
        is_empty = catalog.is_open(name) or table not in read
        scans.append(Scan(table, name, ", ".join(items) or "NULL", is_empty, times_scanned[table] > 1))
    columns = {
        name: tuple(c for c in catalog.columns(name.lower() + NUMBERED) if c in used - {PLACEHOLDER}) if used else ()
        for name, used in needed.items()
    }
    return columns, tuple(scans)
