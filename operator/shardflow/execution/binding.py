"""Fitting a task to the data it has been given: its keys, its query, and the columns and files it must read."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shardflow.api.quantities import format_size, size_in_bytes
from shardflow.api.source import ReadOptions
from shardflow.api.task import Input
from shardflow.datasets.blobs import FILE_SCHEMA, holds_files
from shardflow.datasets.collection import Collection, Partition
from shardflow.datasets.keys import require_columns
from shardflow.datasets.ordering import comparable
from shardflow.datasets.schema import merge_schemas, type_name
from shardflow.errors import InputError
from shardflow.execution.feeds import make_filter
from shardflow.execution.records import fingerprint
from shardflow.execution.splitting import Source
from shardflow.planning.graph import Node

if TYPE_CHECKING:
    from shardflow.sql.queries import Query


@dataclass(frozen=True)
class Binding:
    keys: tuple[str, ...]
    """What a Map or Reduce groups by."""
    sources: Mapping[str, Source]
    query: "Query | None"


def bind(
    node: Node, inputs: Mapping[str, Collection], values: Mapping[str, Any], queries: MutableMapping[str, "Query"]
) -> Binding:
    """Raises InputError if they do not fit. `queries` remembers prepared queries."""
    keys = group_keys(node, inputs)
    schemas = {name: rows.schema for name, rows in inputs.items()} | _with_common_keys(node, inputs, keys)
    query = _prepare(node, inputs, schemas, values, keys, queries) if node.task.sql is not None else None
    sources = {}
    for name, rows in inputs.items():
        try:
            own_keys = keys if name in node.over else ()
            sources[name] = _source(node.task.inputs[name], rows, schemas[name], own_keys, values, query, name)
        except InputError as error:
            raise InputError(f"input '{name}': {error}") from None
    return Binding(keys, sources, query)


def group_keys(node: Node, inputs: Mapping[str, Collection]) -> tuple[str, ...]:
    if node.task.reduce:
        return tuple(node.task.reduce.by)
    if not node.task.map:
        return ()
    rows = inputs[node.over[0]]
    if not rows.keys and not rows.is_open:
        raise InputError(
            f"map needs a collection, but input '{node.over[0]}' has no keys: give the task that makes it `keys`"
        )
    return rows.keys


def require_small_whole_inputs(node: Node, binding: Binding) -> None:
    limit = size_in_bytes(node.task.max_whole_input)
    for name, source in binding.sources.items():
        if node.over and name not in node.over and source.rows.size > limit and not holds_files(source.schema):
            raise InputError(
                f"input '{name}' ({format_size(source.rows.size)}) would go whole to every worker, and the limit is "
                f"{format_size(limit)}: join it by naming it in reduce.over, or raise maxWholeInput"
            )


def _with_common_keys(node: Node, inputs: Mapping[str, Collection], keys: tuple[str, ...]) -> dict[str, pa.Schema]:
    """The split inputs' schemas, with one type for each key."""
    for name in node.over:
        if not inputs[name].is_open:
            require_columns(inputs[name].schema, keys, "key", f"input '{name}'")
    own = [pa.schema(column for column in inputs[name].schema if column.name in keys) for name in node.over]
    try:
        common = {column.name: column for column in merge_schemas([pa.schema(dict.fromkeys(keys, pa.null())), *own])}
    except InputError as error:
        types = (
            f"{name} has {', '.join(map(type_name, schema.types))}" for name, schema in zip(node.over, own, strict=True)
        )
        raise InputError(f"{error} ({'; '.join(types)})") from None
    for name, column in common.items():
        comparable(name, pa.chunked_array([], column.type))
    return {name: pa.schema(({c.name: c for c in inputs[name].schema} | common).values()) for name in node.over}


def _prepare(
    node: Node,
    inputs: Mapping[str, Collection],
    schemas: Mapping[str, pa.Schema],
    values: Mapping[str, Any],
    keys: tuple[str, ...],
    queries: MutableMapping[str, "Query"],
) -> "Query":
    from shardflow.sql.queries import Split, prepare

    open_inputs = [name for name, rows in inputs.items() if rows.is_open]
    is_scattered = any(not inputs[name].keys or not set(inputs[name].keys) <= set(keys) for name in node.over)
    is_scattered |= not node.over and any(rows.keys for rows in inputs.values())
    split = Split(node.over, keys) if keys else None
    arguments = (node.task.sql or "", schemas, values, split, open_inputs, is_scattered)
    identity = fingerprint(arguments)
    if identity not in queries:
        queries[identity] = prepare(*arguments)
    return queries[identity]


def _source(
    stated: Input,
    rows: Collection,
    schema: pa.Schema,
    keys: tuple[str, ...],
    values: Mapping[str, Any],
    query: "Query | None",
    name: str,
) -> Source:
    where = make_filter(stated.where, rows.schema, values) if stated.where and not rows.is_open else None
    if where and rows.partitions:
        may_match = iter(where.may_match(rows.pieces))
        kept = (Partition(p.span, tuple(piece for piece in p.pieces if next(may_match))) for p in rows.partitions)
        rows = replace(rows, partitions=tuple(partition for partition in kept if partition.pieces))
    is_ordered = query is None or query.order_sensitive or "_row" in query.columns.get(name, ())
    wanted = query.columns.get(name, ()) if query else stated.columns
    if wanted is not None and not rows.is_open:
        if query is None:
            require_columns(schema, wanted, "column", "the input")
            wanted = [*wanted, *filter(None, [rows.scalar]), *(FILE_SCHEMA.names if holds_files(schema) else ())]
        needed = {*wanted, *keys, *(rows.keys if is_ordered else ())} or set(schema.names[:1])
        schema = pa.schema(column for column in schema if column.name in needed)
    return Source(
        rows, schema, ReadOptions(**stated.model_dump(include=set(ReadOptions.model_fields))), where, is_ordered
    )
