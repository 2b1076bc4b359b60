"""Giving a task its inputs in the kind it needs: scalars as values, files as tables or as a collection."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from shardflow.api.source import ReadOptions
from shardflow.api.task import Task
from shardflow.datasets.blobs import holds_files, told_apart
from shardflow.datasets.collection import Collection
from shardflow.datasets.ordering import sort_by_keys
from shardflow.datasets.partitioning import write_collection
from shardflow.datasets.pieces import read_inline, read_pieces
from shardflow.datasets.regrouping import union
from shardflow.datasets.spans import WHOLE_RING
from shardflow.datasets.tokens import Placement
from shardflow.errors import InputError
from shardflow.execution.binding import bind
from shardflow.execution.bodies.calls import is_single_cell, single_cell
from shardflow.execution.bodies.files import parse_stored
from shardflow.execution.context import Run
from shardflow.execution.records import Results
from shardflow.execution.software import Software
from shardflow.execution.stages import Stage, empty_result
from shardflow.execution.stepping import Step
from shardflow.execution.tracking import Tally
from shardflow.planning.graph import Node
from shardflow.store.cache import Scratch

_LARGEST_VALUE = 16 << 20


async def scalar_values(run: Run, node: Node, inputs: Mapping[str, Collection]) -> dict[str, Any]:
    """The inputs that can be named as `$name`, if anything in the task can name one."""
    task, values = node.task, {}
    if not (task.sql or task.when or task.workflow or any(source.where for source in task.inputs.values())):
        return {}
    for name, rows in inputs.items():
        if is_single_cell(rows.schema, rows.rows, rows.keys, rows.skipped) and rows.size <= _LARGEST_VALUE:
            if any(piece.key for piece in rows.pieces):
                table = await asyncio.to_thread(run.pool.bench.read, rows)
            else:
                table = read_inline(rows.pieces[0]) if rows.pieces else pa.table({})
            values[name] = single_cell(table, None)
    return values


def _is_parsed(node: Node, name: str, rows: Collection) -> bool:
    """Whether files must become rows before the task can be planned. `where` on a collection of files picks files."""
    task, source = node.task, node.task.inputs[name]
    names_columns = source.where or source.columns or (task.reduce and name in node.over)
    wants_rows = task.sql is not None or (names_columns and not rows.keys)
    return bool(holds_files(rows.schema) and source.format != "file" and wants_rows)


async def adapt(run: Run, node: Node, step: Step, name: str, rows: Collection) -> Collection:
    folder = run.results_folder(False, "inputs")
    if holds_files(rows.schema):
        rows = await asyncio.to_thread(_files_or_rows, run, rows)
    if node.task.map and name in node.over and holds_files(rows.schema) and not rows.keys:
        [rows] = await _unlisted(step).map([partial(_key_by_path, folder, rows)], 0, 1)
    if _is_parsed(node, name, rows):
        parts = [replace(rows, partitions=(partition,)) for partition in rows.partitions] or [rows]
        jobs = [partial(_parse, folder, part, node.task.inputs[name]) for part in parts]
        rows = union(await _unlisted(step).map(jobs, rows.size, rows.partition_size))
    return rows


async def filtered(
    run: Run, node: Node, step: Step, name: str, rows: Collection, values: Mapping[str, Any]
) -> Collection:
    """An input of a called workflow, with its `where` applied."""
    source = node.task.inputs[name]
    if not source.where or rows.is_open:
        return rows
    query = f'FROM "{name}"'
    task = Task.model_validate({"name": name, "inputs": {name: source}, "sql": query, "map": {} if rows.keys else None})
    selecting = Node(f"{node.name}/{name}", task, (), (name,) if rows.keys else (), ("rows",))
    binding = bind(selecting, {name: rows}, values, run.queries)
    results = await Stage.of(run, selecting, binding, values, Software(), _unlisted(step)).execute()
    return replace(results["rows"], scalar=rows.scalar)


def skipped_results(run: Run, node: Node, inputs: Mapping[str, Collection], values: Mapping[str, Any]) -> Results:
    try:
        empty = empty_result(node, bind(node, inputs, values, run.queries), run.partition_size())
    except InputError:  # what it would have needed may be the very reason it was skipped
        empty = Collection(pa.schema([]), (), run.partition_size(), is_open=True)
    return dict.fromkeys(node.ports, replace(empty, skipped=True))


def _files_or_rows(run: Run, rows: Collection) -> Collection:
    first = tuple(replace(partition, pieces=partition.pieces[:1]) for partition in rows.partitions[:1])
    some_rows = run.pool.bench.read(replace(rows, partitions=first))
    return replace(rows, schema=told_apart(run.store, rows.schema, some_rows))


def _unlisted(step: Step) -> Step:
    return replace(step, tally=Tally())


def _parse(folder: str, files: Collection, options: ReadOptions, scratch: Scratch) -> Collection:
    listed = sort_by_keys(read_pieces(scratch, files.pieces, files.schema), files.keys)
    rows = parse_stored(scratch, listed, options, files.keys)
    span = files.partitions[0].span if files.partitions else WHOLE_RING
    parsed = write_collection(scratch, folder, rows, files.partition_size, files.keys, files.placement, span)
    return replace(parsed, is_open=not rows.num_rows and rows.num_columns == len(files.keys))


def _key_by_path(folder: str, files: Collection, scratch: Scratch) -> Collection:
    rows = read_pieces(scratch, files.pieces, files.schema).sort_by("path")
    rows = rows.set_column(rows.schema.get_field_index("root"), "root", rows["path"])
    return write_collection(scratch, folder, rows, files.partition_size, ("path",), Placement(("path",), ("path",)))
