"""How large a query becomes when DuckDB binds it. Aliases and macros are copied at each use, so a short text can double
again and again."""

from collections.abc import Callable
from typing import Any

from shardflow.planning.sqlcheck.tree import function_name


def expanded_size(tree: Any, is_macro: Callable[[str], bool], aliases: dict[str, int]) -> int:
    """An estimate of the number of expressions, taking every macro to use its arguments twice."""
    if isinstance(tree, list):
        return sum(expanded_size(item, is_macro, aliases) for item in tree)
    if not isinstance(tree, dict):
        return 0
    if tree.get("class") == "COLUMN_REF":
        size = aliases.get(".".join(tree["column_names"]).lower(), 1)
    else:
        inner = {} if "select_list" in tree else aliases
        size = sum(expanded_size(child, is_macro, inner) for child in tree.values() if child) + ("class" in tree)
    if tree.get("class") == "FUNCTION" and not tree["is_operator"] and is_macro(function_name(tree)):
        size *= 2
    if "class" in tree and tree["alias"]:
        aliases[tree["alias"].lower()] = size
    return size
