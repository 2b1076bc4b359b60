"""Calling any body once per group, or once for everything."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardflow.datasets.keys import require_columns
from shardflow.datasets.ordering import sort_by_keys
from shardflow.datasets.schema import conform, plain
from shardflow.errors import InputError
from shardflow.execution.bodies import programs, python
from shardflow.execution.bodies.calls import Call, Groups, Value
from shardflow.execution.bodies.returns import Returns
from shardflow.execution.failures import TaskError, failure_of

Body = Callable[[int], Any]
"""Gives a group's result: by port if there are several."""
Prepare = Callable[[Call], Body]


def body_of(call: Call) -> Body:
    task = call.node.task
    if task.python:
        return python.prepare(call, task.python)
    if task.command:
        return programs.prepare_command(call, task.command)
    if task.container:
        return programs.prepare_container(call, task.container)
    from shardflow.execution.bodies import workflow

    return workflow.prepare(call, apply)


def apply(
    call: Call,
    chosen: range = range(1),
    marker: MutableSequence[int] | memoryview | None = None,
    prepare: Prepare = body_of,
) -> dict[str, Value]:
    """The results of the `chosen` groups. `marker[0]` shows the one in hand to whoever finds this process dead."""
    marker = marker or [0]
    returns = {port: Returns(call, call.node.task.outputs.get(port)) for port in call.node.ports}
    add = returns[call.node.ports[0]].add if len(returns) == 1 else _by_port(returns)
    with environment(call.environments.get(call.node.name, {})):
        body = prepare(call) if chosen else lambda group: None
        try:
            with _kept(None):  # what a module set as it was imported stays, as the module does
                for group in chosen:
                    marker[0] = group
                    add(group, body(group))
        except (TaskError, InputError) as error:
            key = call.groups.describe(group) if call.groups is not None else None
            raise TaskError(failure_of(error, call.node.name).model_copy(update={"key": key})) from None
    marker[0] = -1
    return {port: collected.finish() for port, collected in returns.items()}


def apply_to_batch(call: Call, keys: tuple[str, ...]) -> dict[str, Value]:
    """`batch: true`: one call for the partition, which may return rows only for keys that it was given."""
    given = pa.concat_tables(plain(call.inputs[name].rows.select(keys)) for name in call.node.over)
    results = {}
    for port, value in apply(call).items():
        rows = value.rows if value.rows.num_rows or not value.is_open else given.slice(0, 0)
        require_columns(rows.schema, keys, "key", "the result (with batch: true, return the keys too)")
        rows = conform(rows, pa.schema(given.schema.field(c.name) if c.name in keys else c for c in rows.schema))
        rows = sort_by_keys(rows, keys)
        groups = Groups.of({"given": sort_by_keys(given, keys), "returned": rows}, keys)
        if 0 in groups.lengths["given"]:
            stray = groups.describe(groups.lengths["given"].index(0))
            raise InputError(f"it returned rows for key {stray}, which it was not given: a key cannot change")
        results[port] = replace(value, rows=rows, keys=keys, scalar=None)
    return results


def _by_port(returns: Mapping[str, Returns]) -> Callable[[int, Any], None]:
    def add(group: int, returned: Mapping[str, Any]) -> None:
        for port, collected in returns.items():
            collected.add(group, returned[port])

    return add


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    follow_zone = time.tzset if "TZ" in variables else lambda: None  # the C library reads it only when told to
    try:
        with _kept(variables):
            os.environ.update(variables)
            follow_zone()
            yield
    finally:
        follow_zone()


@contextmanager
def _kept(names: Iterable[str] | None) -> Iterator[None]:
    """Puts back these environment variables, or all, so that no later task in this process sees a change."""
    before = dict(os.environ) if names is None else {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        added = dict.fromkeys(os.environ.keys() - before.keys()) if names is None else {}
        for name, value in (before | added).items():
            if value is None:
                os.environ.pop(name, None)
            elif os.environ.get(name) != value:
                os.environ[name] = value
