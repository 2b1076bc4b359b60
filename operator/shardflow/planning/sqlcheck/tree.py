"""Reading and building the JSON trees in which DuckDB describes a query."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from shardflow.errors import InputError

Node = dict[str, Any]
T = TypeVar("T")

ROW = "_row"
BY_ALL = "FORCE_AGGREGATES"  # how a tree says GROUP BY ALL
_BRANCHES = (dict, list)
_INCIDENTAL = {"alias", "query_location", "query_location_length"}


class BoundaryError(InputError):
    """A query is wrong whatever the columns of its inputs are: in its syntax, its names or what it does."""


def walk(tree: Any, enter: Callable[[Node], bool] | None = None, with_types: bool = False) -> Iterator[Node]:
    """Every node, parents first. What lies below a node is skipped unless `enter` accepts the node.

    The insides of constants and the types of expressions are most of a plan, and come only `with_types`.
    """
    skipped = "" if with_types else "return_type"
    pending = [tree]
    while pending:
        item = pending.pop()
        if type(item) is dict:
            yield item
            if (with_types or item.get("type") != "VALUE_CONSTANT") and (enter is None or enter(item)):
                for field, child in reversed(item.items()):
                    if type(child) in _BRANCHES and child and field != skipped:
                        pending.append(child)
        elif type(item) is list:
            pending += reversed(item)


def kind(node: Node) -> str:
    found = node.get("type")
    return found.removeprefix("LOGICAL_") if isinstance(found, str) else ""


def function_name(node: Node) -> str:
    """The function that a node of a syntax tree or plan calls, or else an empty string."""
    name = node["qname"]["path"][-1] if node.get("qname") else node.get("function_name")
    return name.lower() if isinstance(name, str) else ""


def essence(tree: Any, shortened: Callable[[list[str]], list[str]] = list) -> Any:
    """An expression without what differs between two mentions of it."""
    if isinstance(tree, list):
        return [essence(item, shortened) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("class") == "COLUMN_REF":
        return shortened([name.lower() for name in tree["column_names"]])
    return {name: essence(value, shortened) for name, value in tree.items() if name not in _INCIDENTAL}


def copied(tree: T) -> T:
    """A deep copy, ten times as fast as `copy.deepcopy` makes one."""
    copy: T = pickle.loads(pickle.dumps(tree))
    return copy


def become(node: Node, replacement: Node) -> None:
    """Replaces an expression where it stands, keeping its alias."""
    changed = replacement | {"alias": node.get("alias", "")}
    node.clear()
    node.update(changed)


def column(*names: str, alias: str = "") -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": alias, "column_names": list(names)}


def constant(value: int | str) -> Node:
    literal = {"kind": "STRING" if isinstance(value, str) else "INTEGER", "text": str(value)}
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": literal}


def call(name: str, *positional: Node, **named: Node) -> Node:
    given = [*(("", value) for value in positional), *named.items()]
    return {
        "class": "FUNCTION",
        "type": "FUNCTION",
        "function_name": name,
        "qualified_name": {"path": [name]},
        "distinct": False,
        "filter": None,
        "order_bys": {"type": "ORDER_MODIFIER", "orders": []},
        "arguments": [{"name": label, "expression": value} for label, value in given],
    }


def arguments(function: Node) -> list[Node]:
    return [argument["expression"] for argument in function.get("arguments", [])]


def ascending(expression: Node) -> Node:
    return {"type": "ORDER_DEFAULT", "null_order": "ORDER_DEFAULT", "expression": expression}


def modifier(query: Node, name: str) -> Node | None:
    """A query's ORDER, LIMIT or DISTINCT clause."""
    return next((clause for clause in query["modifiers"] if kind(clause).startswith(name)), None)


def groups_by_all(select: Node) -> bool:
    return bool(select["aggregate_handling"] == BY_ALL)


def has_group_by(select: Node) -> bool:
    return bool(select["group_expressions"]) or groups_by_all(select)


def tables_of(source: Node) -> Iterator[Node]:
    """The entries of a FROM clause, without the joins between them."""
    if kind(source) == "JOIN":
        yield from tables_of(source["left"])
        yield from tables_of(source["right"])
    else:
        yield source


def alias_of(table: Node) -> str:
    name: str = table.get("alias") or table.get("table_name", "")
    return name


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
