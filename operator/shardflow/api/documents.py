"""YAML files as plain data, read as kubectl would read them and refused quickly when they are out of all proportion."""

from pathlib import Path
from typing import Any

import yaml

from shardflow.errors import InputError

LARGEST_FILE = 16 << 20
DEEPEST_NESTING = 64
MOST_VALUES = 1_000_000


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is given twice: keep one", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"  # a parameter may be called n or on
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_clock_time = node.tag.endswith((":int", ":float")) and ":" in node.value
        return node.value if is_clock_time or node.tag.endswith(":timestamp") else super().construct_object(node, deep)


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
    except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not YAML text: {' '.join(str(error).split())}") from None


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
