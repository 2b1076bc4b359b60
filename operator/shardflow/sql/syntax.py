"""SQL text to DuckDB's syntax tree or bound plan, and back."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb

from shardflow.errors import InputError
from shardflow.planning.sqlcheck.boundary import RESERVED_PREFIX
from shardflow.planning.sqlcheck.effects import is_repeatable, read_parameters_from_variables, refuse_side_effects
from shardflow.planning.sqlcheck.expansion import expanded_size, star_growth
from shardflow.planning.sqlcheck.scopes import NUMBERED
from shardflow.planning.sqlcheck.tree import BoundaryError, Node
from shardflow.sql.connection import Cursor, cleaned, session, set_parameters

_MOST_CHARACTERS = 100_000
_MOST_EXPRESSIONS = 50_000
_MOST_STAR_GROWTH = 1000
_MOST_TOKENS = 200_000
_DEEPEST_BRACKETS = 40
_TOO_DEEP = "the query is nested too deeply; compute parts of it in CTEs or in tasks of their own"

_NOT_JSON = re.compile(r'"value":(-?(?:NAN|INF))')  # how DuckDB writes these FLOAT constants
_TOO_REPETITIVE = "the query repeats aliases, macros, lambdas, groupings or CASE operands too often; use a CTE"
_STRUCTURE = re.compile(rb"[][(){}]|(?:case|when|end)(?![\w$])", re.IGNORECASE)


@dataclass(frozen=True)
class Statement:
    cursor: Cursor
    tree: Node
    parameters: frozenset[str]
    is_repeatable: bool


@contextmanager
def statement(sql: str, values: Mapping[str, Any], parser: Callable[[Cursor, str], Node]) -> Iterator[Statement]:
    """Parsed SQL, and a cursor that holds the parameters it uses."""
    try:
        with session() as cursor:
            tree = parser(cursor, sql)
            repeatable = is_repeatable(tree)
            parameters = read_parameters_from_variables(tree, values)
            set_parameters(cursor, parameters, values)
            yield Statement(cursor, tree, parameters, repeatable)
    except RecursionError:
        raise BoundaryError(_TOO_DEEP) from None


def parse(cursor: Cursor, sql: str) -> Node:
    """The syntax tree of a user's SELECT."""
    _refuse_oversized(sql)
    answer = _ask(cursor, "json_serialize_sql(?)", sql)
    if answer["error"] and answer["error_type"] == "not implemented" and "Only SELECT" in answer["error_message"]:
        if re.search(r"\bpivot(_wider)?\b", sql, re.IGNORECASE):
            raise BoundaryError("PIVOT must know its columns before it runs; list them, as in ON name IN ('a', 'b')")
        raise BoundaryError("only a SELECT can run here; its result is the task's output")
    if answer["error"] and "Max expression depth" in answer["error_message"]:
        raise BoundaryError(_TOO_DEEP)
    if answer["error"]:
        raise BoundaryError(cleaned(answer["error_message"]) + _place(sql, answer.get("position")))
    if (count := len(answer["statements"])) != 1:
        raise BoundaryError(f"expected one SELECT but found {count}; chain steps with WITH, or as tasks")
    tree: Node = answer["statements"][0]["node"]
    refuse_side_effects(tree)
    # Listing the macros is slow, so it waits until they could matter.
    if all(expanded_size(tree, test, {}) > _MOST_EXPRESSIONS for test in (bool, lambda name: name in _macros())):
        raise BoundaryError(_TOO_REPETITIVE)
    if star_growth(tree, {}) > _MOST_STAR_GROWTH:
        raise BoundaryError("the query repeats its columns too often through *; list those it needs")
    return tree


def render(cursor: Cursor, tree: Node) -> str:
    document = json.dumps({"error": False, "statements": [{"node": tree}]})
    try:
        return str(cursor.execute("SELECT json_deserialize_sql(?)", [document]).fetchall()[0][0])
    except duckdb.Error as error:
        if "nesting depth" in str(error):
            raise BoundaryError(_TOO_DEEP) from error
        raise


def bound_plan(cursor: Cursor, sql: str) -> Node:
    answer = _ask(cursor, "json_serialize_plan(?, optimize := false, skip_null := true, skip_empty := true)", sql)
    if answer["error"]:
        raise InputError(cleaned(answer["error_message"]))
    plan: Node = answer["plans"][0]
    return plan


@cache
def _macros() -> frozenset[str]:
    with session() as cursor:
        found = cursor.execute("SELECT function_name FROM duckdb_functions() WHERE function_type = 'macro'")
        return frozenset(name for (name,) in found.fetchall())


def _ask(cursor: Cursor, function: str, sql: str) -> Node:
    text = cursor.execute(f"SELECT {function}", [sql]).fetchall()[0][0]
    if not text:
        raise InputError("the query has a constant that DuckDB cannot describe, such as a BIT; cast it from a column")
    answer: Node = json.loads(_NOT_JSON.sub(r'"value":"\1"', text))
    return answer


def _refuse_oversized(sql: str) -> None:
    if len(sql) > _MOST_CHARACTERS:
        raise BoundaryError(f"the query is longer than {_MOST_CHARACTERS:,} characters; pass long lists as inputs")
    if found := re.search(f'[\0\ud800-\udfff]|{RESERVED_PREFIX}|{NUMBERED}"', sql, re.IGNORECASE):
        raise BoundaryError(f"the query may not contain {found[0]!r}; remove it{_place(sql, found.start())}")
    text = sql.encode()
    marks = [word[0].lower() if (word := _STRUCTURE.match(text, at)) else b"" for at, _ in duckdb.tokenize(sql)]
    depth = 0
    for mark in marks:
        depth = max(0, depth + (mark in (b"(", b"[", b"{")) - (mark in (b")", b"]", b"}")))
        if depth > _DEEPEST_BRACKETS:
            raise BoundaryError(_TOO_DEEP)
    _refuse_copied_operands(marks)


def _refuse_copied_operands(marks: list[bytes]) -> None:
    """The parser copies the x of `CASE x WHEN` for every WHEN, before there is a tree to measure."""
    size = 0
    cases: list[tuple[int, int | None]] = []  # where each open one starts, and the size of its operand
    for mark in marks:
        size += 1
        if mark == b"case":
            cases.append((size, None))
        elif mark == b"end" and cases:
            cases.pop()
        elif mark == b"when" and cases:
            start, operand = cases[-1]
            cases[-1] = start, size - start - 1 if operand is None else operand
            size += operand or 0
        if size > _MOST_TOKENS:
            raise BoundaryError(_TOO_REPETITIVE)


def _place(sql: str, position: int | str | None) -> str:
    if position is None:
        return ""
    line = sql.count("\n", 0, int(position)) + 1
    return f" (line {line})"
