"""A workflow under Map or Reduce: all its tasks run in memory for one group, then for the next."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardflow.api.task import Input
from shardflow.datasets.blobs import restore_files
from shardflow.datasets.keys import require_columns
from shardflow.datasets.ordering import sort_by_keys
from shardflow.errors import InputError
from shardflow.execution.bodies import sql
from shardflow.execution.bodies.calls import Call, Value, is_single_cell, single_cell
from shardflow.execution.bodies.files import entry_of, parse_stored
from shardflow.execution.failures import TaskError, failure_of
from shardflow.planning.calling import parameters_for_call
from shardflow.planning.graph import Node
from shardflow.sql.conditions import holds, matching
from shardflow.sql.queries import prepare as prepare_query

Apply = Callable[[Call], dict[str, Value]]

_SKIPPED = Value(pa.table({}), is_open=True, skipped=True)


def prepare(call: Call, apply: Apply) -> Callable[[int], Any]:
    def run(group: int) -> Any:
        inputs = {name: _for_group(call, name, group) for name in call.inputs}
        outputs = _run_workflow(replace(call, inputs=inputs, groups=None), call.key(group), apply)
        returned = {port: as_returned(call, value) for port, value in outputs.items()}
        return returned if len(returned) > 1 else next(iter(returned.values()), None)

    return run


def _for_group(call: Call, name: str, group: int) -> Value:
    value = call.inputs[name]
    is_one_value = call.splits(name) and set(value.keys) <= set(call.key(group))
    return replace(value, rows=call.rows(name, group), keys=() if is_one_value else value.keys)


def _run_workflow(call: Call, key: Mapping[str, Any], apply: Apply) -> dict[str, Value]:
    graph = call.node.inner
    assert graph
    parameters = parameters_for_call(call.node, {**call.parameters, **key, **cells_of(call.inputs)})
    results: dict[str, dict[str, Value]] = {}
    for name, node in graph.steps.items():
        try:
            inputs = {}
            for port, source in node.task.inputs.items():
                producer = graph.steps.get(source.task or "")
                value = (
                    results[source.task or ""][producer.port(source.port)]
                    if producer
                    else call.inputs[source.input or ""]
                )
                inputs[port] = _selected(value, source, parameters)
            results[name] = _run_task(replace(call, node=node, inputs=inputs, parameters=parameters), key, apply)
        except (InputError, TaskError) as error:
            raise TaskError(failure_of(error, node.name)) from None
    return {name: results[out.task][graph.steps[out.task].port(out.port)] for name, out in graph.spec.outputs.items()}


def _selected(value: Value, source: Input, parameters: Mapping[str, Any]) -> Value:
    rows = value.rows
    if source.where and not value.is_open:
        rows = rows.filter(matching(source.where, rows, parameters))
    if source.columns is not None and not (value.is_open or value.holds_files or value.scalar):
        require_columns(rows.schema, source.columns, "column", "the input")
        rows = rows.select([name for name in rows.column_names if name in (*source.columns, *value.keys)])
    return replace(value, rows=rows, options=source)


def _run_task(call: Call, key: Mapping[str, Any], apply: Apply) -> dict[str, Value]:
    node, values = call.node, {**call.parameters, **cells_of(call.inputs)}
    if node.task.when and not holds(node.task.when, values):
        return dict.fromkeys(node.ports, _SKIPPED)
    if node.inner:
        return _run_workflow(call, key, apply)
    results = apply(call) if node.task.sql is None else {node.ports[0]: run_query(call, node, values)}
    return {port: replace(v, rows=sort_by_keys(v.rows, node.task.keys or ())) for port, v in results.items()}


def run_query(call: Call, node: Node, values: Mapping[str, Any]) -> Value:
    tables = {
        name: parse_stored(call.scratch, value.rows, value.options, value.keys)
        if value.holds_files and value.options.format != "file"
        else value.rows
        for name, value in call.inputs.items()
    }
    open_inputs = [name for name, value in call.inputs.items() if value.is_open]
    query = prepare_query(node.task.sql or "", {n: t.schema for n, t in tables.items()}, values, None, open_inputs)
    inputs = {name: sql.numbered(table, query.columns.get(name, ()), ()) for name, table in tables.items()}
    return sql.run(node.task, query, inputs, values, ())


def cells_of(inputs: Mapping[str, Value]) -> dict[str, Any]:
    return {
        name: single_cell(value.rows, value.scalar)
        for name, value in inputs.items()
        if value.scalar or is_single_cell(value.rows.schema, value.rows.num_rows, value.keys, value.skipped)
    }


def as_returned(call: Call, value: Value) -> Any:
    if value.is_open:
        return None
    if value.holds_files:
        folder = call.scratch.new_folder()
        restore_files(call.scratch, value.rows, folder)
        return folder / entry_of(value.rows, is_one_value=True)
    return single_cell(value.rows, value.scalar) if value.scalar else value.rows
