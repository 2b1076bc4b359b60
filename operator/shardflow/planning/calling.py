"""Which parameters a body gets."""

import ast
import re
from collections.abc import Collection, Mapping
from typing import Any

from shardflow.api.parameters import bind_parameters
from shardflow.api.task import Task
from shardflow.errors import InputError, suggest
from shardflow.planning.graph import Node


def parameters_for_call(node: Node, visible: Mapping[str, Any]) -> dict[str, Any]:
    """A called workflow's parameters: the task's, else the caller's value of that name, else the default."""
    assert node.inner and node.task.workflow
    declared = node.inner.spec.parameters
    inherited = {name: value for name, value in visible.items() if name in declared}
    return bind_parameters(declared, inherited | node.task.workflow.parameters, as_typed=False)


def parameters_used(task: Task, names: Collection[str], modules: Mapping[str, str]) -> list[str]:
    """The parameters that could change a Python or command body's result. `modules` holds shipped source."""
    if not task.python:
        return list(names)
    module, _, function = (task.python.function or ":run").partition(":")
    source = task.python.source or modules.get(module, "")
    mentions = [found for found in ast.walk(parse_source(source)) if function in _bound_names(found)]
    if len(mentions) != 1 or not isinstance(defined := mentions[0], ast.FunctionDef):
        return list(names)
    if defined.decorator_list or defined.args.kwarg:
        return list(names)
    return [name for name in names if name in {arg.arg for arg in (*defined.args.args, *defined.args.kwonlyargs)}]


def _bound_names(node: ast.AST) -> tuple[object, ...]:
    return tuple(getattr(node, field, None) for field in ("name", "id", "asname"))


def check_source(source: str) -> None:
    """Refuses only what is sure to fail: a function may come to be called `run` in many ways."""
    defined = [node.name for node in parse_source(source).body if isinstance(node, ast.FunctionDef)]
    if not re.search(r"\brun\b|import\s*\*|\b(exec|globals)\b", source):
        raise InputError(f"the code defines no function 'run': {suggest('run', defined)}")


def parse_source(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise InputError(
            f"line {error.lineno} of the Python source: {error.msg}: {(error.text or '').strip()}"
        ) from None
    except (RecursionError, MemoryError, ValueError):
        raise InputError("the Python source is too deeply nested, or is not text: simplify it") from None
