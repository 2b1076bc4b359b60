"""Python bodies: finding the function, and giving each argument the form its annotation asks for."""

import importlib
import inspect
import linecache
import sys
import traceback
import types
from collections.abc import Callable, Collection, Iterator
from copy import deepcopy
from functools import cache
from pathlib import Path, PurePath
from typing import Any, get_args, get_origin

from shardflow.api.runs import Failure
from shardflow.api.task import Python
from shardflow.datasets.blobs import restore_files
from shardflow.datasets.pieces import digest_of
from shardflow.errors import InputError, suggest
from shardflow.execution.bodies.calls import Call, single_cell
from shardflow.execution.bodies.files import entry_of, parse_stored
from shardflow.execution.bodies.frames import TABLE_FORMS, by_group, whole
from shardflow.execution.failures import TaskError
from shardflow.planning.graph import Node

Argument = Callable[[int], Any]
"""Gives an argument's value for a group."""

_OUTPUT_ARGUMENT = "output"


def prepare(call: Call, body: Python) -> Callable[[int], Any]:
    function = load_function(call.node.name, body.source, body.function)
    arguments = _bind(call, function)
    taken = (*call.inputs, *call.parameters, *(call.groups.keys.column_names if call.groups is not None else ()))
    invoke = invoker(function, call.node, dict(arguments).keys() - taken)
    return lambda group: invoke({name: argument(group) for name, argument in arguments})


def invoker(function: Callable[..., Any], node: Node, built_in: Collection[str]) -> Callable[[dict[str, Any]], Any]:
    """Calls it with arguments by name. `built_in` are those that are no input, parameter or key."""
    ports, has_ports, gets_folder = node.ports, bool(node.task.outputs), _OUTPUT_ARGUMENT in built_in

    def invoke(given: dict[str, Any]) -> Any:
        try:
            returned = function(**given)
            if type(returned) is not dict:
                returned = _evaluated(returned)
        except BaseException as error:
            raise user_error(error) from None
        if returned is None and gets_folder and any(given[_OUTPUT_ARGUMENT].iterdir()):
            returned = given[_OUTPUT_ARGUMENT]
        return by_port(returned, ports) if has_ports else returned

    return invoke


def _evaluated(returned: Any) -> Any:
    """Whatever is lazy is still the user's code, and fails as such."""
    if type(returned).__name__ == "LazyFrame":
        return returned.collect()
    is_lazy = isinstance(returned, Iterator) and not hasattr(returned, "__arrow_c_stream__")
    return list(returned) if is_lazy else returned


def by_port(returned: Any, ports: tuple[str, ...]) -> Any:
    if len(ports) == 1:
        return returned[ports[0]] if isinstance(returned, dict) and tuple(returned) == ports else returned
    if returned is not None and (not isinstance(returned, dict) or returned.keys() != set(ports)):
        raise InputError(f"it must return a dict with exactly its outputs as keys: {', '.join(ports)}")
    return {port: _evaluated((returned or {}).get(port)) for port in ports}


def user_error(error: BaseException) -> TaskError:
    """The error with only the frames of the user's own code."""
    trace = traceback.TracebackException.from_exception(error)
    own = (frame for frame in trace.stack if frame.filename != __file__ and "importlib" not in frame.filename)
    trace.stack = traceback.StackSummary.from_list(list(own))
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return TaskError(Failure(message=message, traceback="".join(trace.format())))


@cache
def load_function(task: str, source: str | None, function: str | None) -> Callable[..., Any]:
    module_name, _, name = (function or f"task_{digest_of(repr([task, source]).encode())}:run").partition(":")
    try:
        if source is None:
            module = importlib.import_module(module_name)
        else:
            filename = f"<task {task}>"
            linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
            module = sys.modules[module_name] = types.ModuleType(module_name)
            exec(compile(source, filename, "exec"), vars(module))
    except BaseException as error:
        raise user_error(error) from None
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        defined = [known for known, value in vars(module).items() if inspect.isfunction(value)]
        raise InputError(f"the code defines no function '{name}': {suggest(name, defined)}")
    if inspect.iscoroutinefunction(found):
        raise InputError(f"'{name}' is async: make it a plain function that calls asyncio.run")
    return found


def _bind(call: Call, function: Callable[..., Any]) -> list[tuple[str, Argument]]:
    keys = call.groups.keys.column_names if call.groups is not None else []
    forms = argument_forms(function, [*call.inputs, *call.parameters], keys)
    return [(name, argument_for(call, name, form)) for name, form in forms.items()]


def argument_forms(function: Callable[..., Any], given: list[str], on_request: list[str]) -> dict[str, str | None]:
    """The arguments to pass, each with the form that its annotation asks for. `**rest` takes all those `given`."""
    declared = inspect.signature(function).parameters.values()
    available = [*given, *on_request]
    annotations = {p.name: p.annotation for p in declared if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    for parameter in declared:
        if parameter.kind is parameter.VAR_KEYWORD:
            annotations = dict.fromkeys(given) | annotations
        elif parameter.name in annotations and parameter.name not in (*available, _OUTPUT_ARGUMENT):
            if parameter.default is parameter.empty:
                hint = suggest(parameter.name, available)
                raise InputError(f"argument '{parameter.name}' is not an input, parameter or key: {hint}")
            del annotations[parameter.name]
    return {name: _form(annotation, function) for name, annotation in annotations.items()}


def _form(annotation: Any, function: Callable[..., Any]) -> str | None:
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
        except NameError:  # imported only for type checkers
            library = annotation.partition(".")[0]
            return {"pl": "polars", "pd": "pandas", "pa": "pyarrow"}.get(library, library)
    if get_origin(annotation) is list and any((get_origin(item) or item) is dict for item in get_args(annotation)):
        return "rows"
    if type(None) in get_args(annotation):
        return _form(next(option for option in get_args(annotation) if option is not type(None)), function)
    annotation = get_origin(annotation) or annotation
    if not isinstance(annotation, type) or issubclass(annotation, PurePath):
        return "path" if isinstance(annotation, type) else None
    return "lazy" if annotation.__name__ == "LazyFrame" else annotation.__module__.partition(".")[0]


def argument_for(call: Call, name: str, form: str | None) -> Argument:
    if name in call.inputs:
        return _input(call, name, form)
    if call.groups is not None and name in call.groups.keys.column_names:
        if name in call.parameters:
            raise InputError(f"argument '{name}' is both a key and a parameter: rename the parameter")
        keys: list[Any] = call.groups.keys[name].to_pylist()
        return keys.__getitem__
    if name in call.parameters:
        return _constant(call.parameters[name])
    return lambda group: call.scratch.new_folder()


def _constant(value: Any) -> Argument:
    """Each call gets its own copy: what one changed would otherwise reach the next in the same partition."""
    return (lambda group: deepcopy(value)) if isinstance(value, list | dict) else (lambda group: value)


def _input(call: Call, name: str, form: str | None) -> Argument:
    value = call.inputs[name]
    wants_table = form in TABLE_FORMS
    if value.skipped and not call.splits(name):
        return _constant(None)
    if value.scalar and not wants_table:
        if not call.splits(name):
            return _constant(single_cell(value.rows, value.scalar))
        assert call.groups is not None
        cells, starts, lengths = (
            value.rows[value.scalar].to_pylist(),
            call.groups.starts[name],
            call.groups.lengths[name],
        )
        return lambda group: cells[starts[group]] if lengths[group] else None
    if value.holds_files and not wants_table:
        return _files(call, name)
    if form == "path":
        raise InputError(f"argument '{name}' is annotated as a path, but the input is a table: annotate a DataFrame")
    if not value.holds_files or value.options.format == "file":
        return _tables(call, name, form)

    def parsed(group: int) -> Argument:
        rows = parse_stored(call.scratch, call.rows(name, group), value.options, value.keys)
        return whole(rows, form)

    return (lambda group: parsed(group)(0)) if call.splits(name) else parsed(0)


def _files(call: Call, name: str) -> Argument:
    value = call.inputs[name]
    is_one_value = not value.keys or (call.splits(name) and set(value.keys) <= set(call.key(0)))

    def restore(group: int) -> Path:
        folder, files = call.scratch.new_folder(), call.rows(name, group)
        restore_files(call.scratch, files, folder)
        return folder / entry_of(files, is_one_value)

    return restore if call.splits(name) else _constant(restore(0))


def _tables(call: Call, name: str, form: str | None) -> Argument:
    rows = call.inputs[name].rows
    return (
        by_group(rows, form, call.groups, name) if call.groups is not None and call.splits(name) else whole(rows, form)
    )
