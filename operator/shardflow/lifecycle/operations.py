"""Marks the service's methods that are its interface, so that their signatures also define its HTTP routes."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from pydantic import ValidationError, validate_call
from pydantic_core import PydanticSerializationError

from shardflow.api.base import field_path
from shardflow.lifecycle.net import Refused

P = ParamSpec("P")
R = TypeVar("R")

NEEDS_ADMIN: dict[str, bool] = {}
"""Every operation, by name."""


def operation(method: Callable[P, R]) -> Callable[P, R]:
    """Open to a namespace's token. Its arguments are validated, whoever calls it."""
    NEEDS_ADMIN[method.__name__] = False
    validated = cache(lambda: validate_call(method))

    @wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return validated()(*args, **kwargs)
        except ValidationError as error:
            problems = error.errors(include_input=False)[:5]
            raise Refused("Invalid", "; ".join(_describe(method, problem) for problem in problems)) from None
        except (PydanticSerializationError, UnicodeEncodeError) as error:
            raise Refused("Invalid", f"attributes must be JSON values: {error}") from None

    return call


def admin_operation(method: Callable[P, R]) -> Callable[P, R]:
    """For the operator alone: what it sets is declared in Kubernetes resources."""
    call = operation(method)
    NEEDS_ADMIN[method.__name__] = True
    return call


def _describe(method: Callable[..., object], problem: Any) -> str:
    first, *rest = problem["loc"] or ["arguments"]
    name = method.__code__.co_varnames[first] if isinstance(first, int) else first
    message = "must not hold control characters" if "\\x00" in problem["msg"] else problem["msg"]
    return f"{field_path([name, *rest])}: {message.removeprefix('Value error, ')}"
