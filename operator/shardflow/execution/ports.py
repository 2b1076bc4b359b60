"""Giving a task its inputs in the kind it needs: scalars as values, files as tables or as a collection."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from shardflow.api.source import ReadOptions
from shardflow.api.task import Task
from shardflow.datasets.blobs import holds_files
from shardflow.datasets.collection import Collection
from shardflow.datasets.partitioning import write_collection
from shardflow.datasets.pieces import read_inline, read_pieces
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
        elif rows.scalar and not rows.keys and not rows.rows:
            values[name] = None
    return values


def reads_as_table(node: Node, name: str, rows: Collection) -> bool:
    """Whether a plain file input has to be parsed before the task can be planned."""
    task, source = node.task, node.task.inputs[name]
    wants_rows = task.sql is not None or source.where or source.columns or (task.reduce and name in node.over)
    return bool(holds_files(rows.schema) and not rows.keys and source.format != "file" and wants_rows)


async def adapt(run: Run, node: Node, step: Step, name: str, rows: Collection) -> Collection:
    if reads_as_table(node, name, rows):
        job = partial(_parse, run.results_folder(False, "parsed"), rows, node.task.inputs[name])
        return (await _unlisted(step).map([job], 0, 1))[0]
    if node.task.map and name in node.over and holds_files(rows.schema) and not rows.keys:
        return (await _unlisted(step).map([partial(_key_by_path, run.results_folder(False, "keyed"), rows)], 0, 1))[0]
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


def _unlisted(step: Step) -> Step:
    return replace(step, tally=Tally())


def _parse(folder: str, files: Collection, options: ReadOptions, scratch: Scratch) -> Collection:
    rows = parse_stored(scratch, read_pieces(scratch, files.pieces, files.schema), options)
    return replace(write_collection(scratch, folder, rows, files.partition_size), is_open=not rows.num_columns)


def _key_by_path(folder: str, files: Collection, scratch: Scratch) -> Collection:
    rows = read_pieces(scratch, files.pieces, files.schema).sort_by("path")
    rows = rows.set_column(rows.schema.get_field_index("root"), "root", rows["path"])
    return write_collection(scratch, folder, rows, files.partition_size, ("path",), Placement(("path",), ("path",)))
