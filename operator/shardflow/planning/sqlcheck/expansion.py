"""How large a query becomes when DuckDB binds it. Aliases and macros are copied at each use, so a short text can double
again and again."""

from collections.abc import Callable
from typing import Any

from shardflow.planning.sqlcheck.tree import function_name, kind

_NARROWING = ("relation_name", "exclude_list", "qualified_exclude_list", "expr")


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
    if tree.get("syntax_type") == "LAMBDA_KEYWORD":  # a plan holds its body twice
        size *= 2
    size += 2 * len(tree.get("group_sets", ()))  # a CUBE of n columns is 2^n of them
    if "class" in tree and tree["alias"]:
        aliases[tree["alias"].lower()] = size
    return size


def star_growth(tree: Any, ctes: dict[str, int]) -> int:
    """At least how many times some SELECT repeats the columns of an input, as `SELECT *, *` doubles them."""
    if not isinstance(tree, dict | list):
        return 1
    if isinstance(tree, list):
        return max((star_growth(item, ctes) for item in tree), default=1)
    if kind(tree) == "BASE_TABLE":
        return ctes.get(tree["table_name"].lower(), 1)
    for entry in tree.get("cte_map", {}).get("map", ()):
        ctes[entry["key"].lower()] = star_growth(entry["value"], ctes)
    if kind(tree) == "JOIN" and tree["ref_type"] == "CROSS":
        return star_growth(tree["left"], ctes) + star_growth(tree["right"], ctes)
    if "select_list" not in tree:
        return star_growth([child for field, child in tree.items() if child and field != "cte_map"], ctes)
    whole = [item for item in tree["select_list"] if kind(item) == "STAR" and not any(map(item.get, _NARROWING))]
    return len(whole) * star_growth(tree["from_table"], ctes) or 1
