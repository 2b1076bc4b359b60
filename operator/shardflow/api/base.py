"""What every resource shares: strict camelCase fields, names, and errors a person can act on."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from shardflow import startup
from shardflow.errors import InputError, suggest

GROUP = "shardflow.io"
VERSION = "v1alpha1"
DEEPEST_NESTING = 64

_MOST_ERRORS_SHOWN = 10
_MOST_ERRORS_READ = 100_000
_ARGO_FIELDS = {
    "activeDeadlineSeconds": ("timeout", "deadline"),
    "arguments": ("parameters", "inputs"),
    "dependencies": ("after",),
    "depends": ("after",),
    "memoize": ("cache",),
    "retryStrategy": ("retries",),
    "script": ("python",),
    "templateRef": ("workflow",),
    "templates": ("tasks",),
    "withItems": ("map",),
    "withParam": ("map",),
}
_LISTS = {"command": "[sh, -c, 'echo hello']", "env": "[{name: A, value: b}]"}


def is_resource_name(name: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?", name) is not None


def check_resource_name(name: str) -> str:
    if not is_resource_name(name):
        raise ValueError(
            f"'{name}' is not a valid name: use at most 63 lower-case letters, digits, '-' and '.', "
            "starting and ending with a letter or digit"
        )
    return name


def _check_identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,62}", name):
        raise ValueError(f"'{name}' must work as a name in SQL, Python and the environment: use letters, digits and _")
    return name


ResourceName = Annotated[str, AfterValidator(check_resource_name)]
Identifier = Annotated[str, AfterValidator(_check_identifier)]


def require_distinct(names: Iterable[str], what: str) -> None:
    """SQL, Delta and environment variables all fold case, so names must differ by more than that."""
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise ValueError(f"{what} '{name}' appears twice: rename or remove one")
        seen.add(name.lower())


def is_nested_beyond(value: object, depth: int) -> bool:
    """Goes level by level, since recursion is what a deep value would exhaust."""
    level: list[Any] = [[value]]
    for _ in range(depth + 1):
        inner = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in inner if isinstance(child, dict | list | tuple)]):
            return False
    return True


def field_path(steps: Iterable[int | str]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=startup.describes_fields,
        frozen=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, document: object, where: str) -> Self:
        """Validates `document`, or raises an InputError that names `where` and each wrong field."""
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            if (count := error.error_count()) > _MOST_ERRORS_READ:
                raise InputError(f"{where}: {count:,} values are wrong: validate a shorter one to see why") from None
            problems = [_describe(problem, where) for problem in error.errors(include_url=False)[:_MOST_ERRORS_SHOWN]]
            raise InputError("\n".join(problems)) from None
        except UnicodeEncodeError as error:  # pydantic cannot quote it in a message
            raise InputError(f"{where}: {error.object!a} holds bytes that are not UTF-8: retype it") from None

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Spec(Model):
    """A part of a manifest. A field it does not know is a mistake, never ignored."""

    @classmethod
    def parse(cls, document: object, where: str) -> Self:
        """What Kubernetes hands over has been through no file's checks."""
        if is_nested_beyond(document, DEEPEST_NESTING):
            raise InputError(f"{where}: a manifest may be nested {DEEPEST_NESTING} deep: simplify it")
        return super().parse(document, where)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for name in given:
                if name not in known and name not in cls.model_fields:
                    ours = next((each for each in _ARGO_FIELDS.get(name, ()) if each in known), str(name))
                    raise ValueError(f"unknown field '{name}': {suggest(ours, known)}")
        elif isinstance(given, str | int | float | list):
            own = [cls.model_fields[name].alias or name for name in cls.__annotations__ if name in cls.model_fields]
            raise ValueError(f"write this as {{FIELD: VALUE}}, with fields such as {', '.join(own[:4])}")
        return given

    def _exactly_one_of(self, *fields: str) -> None:
        names = {field: type(self).model_fields[field].alias or field for field in fields}
        given = [name for field, name in names.items() if getattr(self, field) is not None]
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise ValueError(f"set exactly one of {', '.join(names.values())}{found}")


class Metadata(Model):
    name: ResourceName
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Resource(Spec):
    api_version: Literal["shardflow.io/v1alpha1"]
    metadata: Metadata

    @model_validator(mode="before")
    @classmethod
    def _drop_status(cls, given: Any) -> Any:
        """What `kubectl get -o yaml` prints is a valid manifest."""
        return {k: v for k, v in given.items() if k != "status"} if isinstance(given, dict) else given

    @property
    def name(self) -> str:
        return self.metadata.name


def _describe(problem: Any, where: str) -> str:
    path = field_path(problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = "this field is required"
    elif problem["type"] == "list_type":
        message = f"write this as a list, such as {_LISTS.get(path.rpartition('.')[2], '[a, b]')}"
    elif problem["type"] in ("dict_type", "model_type"):
        message = "write this as a mapping, such as {NAME: …}"
    elif problem["type"] == "string_type" and isinstance(problem["input"], bool | int | float):
        message = f"YAML read this as {problem['input']!r}, not as text: put it in quotes"
    return f"{where}: {path}: {message}" if path else f"{where}: {message}"
