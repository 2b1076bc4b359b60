"""Typed workflow parameters. They are values all the way: never pasted into code."""

import json
from collections.abc import Mapping
from datetime import date, datetime
from functools import cache
from typing import Any, Literal, Self

from pydantic import JsonValue, TypeAdapter, ValidationError, model_validator

from shardflow.api.base import Spec
from shardflow.errors import InputError, suggest

ParameterType = Literal["string", "integer", "number", "boolean", "date", "timestamp", "json"]

_PYTHON_TYPES: dict[ParameterType, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "date": date,
    "timestamp": datetime,
    "json": JsonValue,
}


class Parameter(Spec):
    """A value given to a run. Written as a bare default (`limit: 50`) or with these fields."""

    type: ParameterType = "string"
    """The type every value must have. Default: that of `default`."""
    default: JsonValue = None
    """The value when a run gives none. Without it the parameter is required."""
    description: str | None = None
    """What the parameter is for."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_default(cls, given: Any) -> Any:
        fields = given if isinstance(given, dict) else {"default": given}
        kind = next((name for name, python in _PYTHON_TYPES.items() if type(fields.get("default")) is python), None)
        return {"type": kind or ("string" if fields.get("default") is None else "json")} | fields

    @model_validator(mode="after")
    def _check_default(self) -> Self:
        if self.default is not None:
            self.convert(self.default)
        return self

    def as_given(self, value: Any) -> str:
        """The text that converts to `value`."""
        return json.dumps(value) if self.type == "json" else as_text(value)

    def convert(self, value: Any, is_text: bool = False) -> Any:
        """`value` as this type. Only text from a command line is parsed as JSON."""
        try:
            if isinstance(value, str):
                value.encode()  # a command line may hold bytes that are no text
            if self.type == "json" and isinstance(value, str) and is_text:
                return _adapter("json").validate_json(value)
            if self.type in ("date", "timestamp") and isinstance(value, str):
                return _PYTHON_TYPES[self.type].fromisoformat(value)
            return _adapter(self.type).validate_python(value, strict=not isinstance(value, str))
        except (ValidationError, ValueError):
            raise ValueError(f"{value!r} is not of type {self.type}") from None


@cache
def _adapter(kind: ParameterType) -> TypeAdapter[Any]:
    return TypeAdapter(_PYTHON_TYPES[kind])


def bind_parameters(
    declared: Mapping[str, Parameter], given: Mapping[str, Any], as_typed: bool = True
) -> dict[str, Any]:
    """Every declared parameter's value, from `given` or its default. `as_typed`: text is from a command line."""
    for name in given.keys() - declared.keys():
        raise InputError(f"unknown parameter '{name}': {suggest(name, declared)}")
    values: dict[str, Any] = {}
    for name, parameter in declared.items():
        value = given.get(name, parameter.default)
        if value is None and not as_typed and name in given:  # a null key, or a skipped task's result
            values[name] = None
            continue
        if value is None:
            raise InputError(f"parameter '{name}' is required: pass -p {name}=VALUE or give it a default")
        try:
            values[name] = parameter.convert(value, as_typed and name in given)
        except ValueError as error:
            raise InputError(f"parameter '{name}': {error}") from None
    return values


def as_text(value: Any) -> str:
    """A parameter, key or scalar as a command's environment and a run's record hold it."""
    if isinstance(value, date):
        return value.isoformat()
    if value is None:
        return ""
    return json.dumps(value, default=as_text) if isinstance(value, bool | list | dict) else str(value)
