"""YAML files as plain data, read as kubectl would read them and refused quickly when they are out of all proportion."""

from pathlib import Path
from typing import Any

import yaml

from shardflow.api.base import DEEPEST_NESTING
from shardflow.errors import InputError, one_line

LARGEST_FILE = 16 << 20
MOST_VALUES = 1_000_000

_LONGEST_NUMBER = 1000
_SCALAR_KINDS = ("str", "int", "float", "bool", "null", "timestamp")


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise _problem(f"'{key.value}' is given twice: keep one", key)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"  # a parameter may be called n or on
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Makes only what JSON can hold."""
        kind = node.tag.removeprefix("tag:yaml.org,2002:")
        if kind not in (_SCALAR_KINDS if isinstance(node, yaml.ScalarNode) else ("map", "seq")):
            raise _problem(f"YAML reads this as '{kind}', which a manifest cannot hold: write text in quotes", node)
        is_number = kind in ("int", "float")
        if kind == "timestamp" or (is_number and ":" in node.value):  # a date or a time of day
            return node.value
        if is_number and len(node.value) > _LONGEST_NUMBER:
            raise _problem("this is too long for a number: put it in quotes", node)
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise _problem(f"this is not a valid {kind}: put text in quotes, without a tag", node) from None


def _problem(message: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=node.start_mark)


def read_documents(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise InputError(
                f"{path} is over {LARGEST_FILE >> 20} MiB: a manifest names data and code, it does not hold them"
            )
        _require_proportion(content, path)
        return [document for document in yaml.load_all(content, _Loader) if document is not None]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem} {error.context or ''}".rstrip()) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML text: {one_line(error)}") from None


def _require_proportion(content: bytes, path: Path) -> None:
    """Measures from events, because building the tree is what deep nesting and nested aliases would exhaust."""
    open_nodes: list[tuple[str | None, int]] = []
    deepest: list[int] = []
    anchored: dict[str | None, tuple[int, int]] = {}
    values = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        size, height = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, values))
            deepest.append(0)
            anchored[event.anchor] = (MOST_VALUES, 0)  # until it closes, an alias to it is endless
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, first), size, height = open_nodes.pop(), 0, deepest.pop() + 1
            anchored[anchor] = (values - first, height)
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchored.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.ScalarEvent):
            size += len(event.value) // 100
            anchored[event.anchor] = (size, 0)
        values += size
        if deepest:
            deepest[-1] = max(deepest[-1], height)
        if len(open_nodes) + height > DEEPEST_NESTING or values > MOST_VALUES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(
                f"{path}, line {line}: a manifest may be nested {DEEPEST_NESTING} deep and "
                f"hold {MOST_VALUES:,} values, aliases included: simplify it"
            )
