"""Turns a condition on rows into one on a file's least and greatest values, false only if no row can match."""

from collections.abc import Mapping

from shardflow.planning.sqlcheck.tree import Node, call, column, constant, kind, walk

# The columns of the table of bounds, which has one row for each file.
LEAST, GREATEST, NAN = "least ", "greatest ", "not a number"

_AT_MOST, _AT_LEAST = "COMPARE_LESSTHANOREQUALTO", "COMPARE_GREATERTHANOREQUALTO"
_BELOW, _ABOVE, _EQUAL = "COMPARE_LESSTHAN", "COMPARE_GREATERTHAN", "COMPARE_EQUAL"
_MIRRORED = {_EQUAL: _EQUAL, _BELOW: _ABOVE, _ABOVE: _BELOW, _AT_MOST: _AT_LEAST, _AT_LEAST: _AT_MOST}
_VARYING = {"COLUMN_REF", "COLLATE", "STAR", "POSITIONAL_REFERENCE"}


def over_bounds(condition: Node, may_be_nan: Mapping[str, bool]) -> Node:
    """The result is NULL where nothing is known. `may_be_nan` lists the columns with bounds, in lower case."""
    name = kind(condition)
    if name in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
        return _joined(name, [over_bounds(child, may_be_nan) for child in condition["children"]])
    if name == "COMPARE_BETWEEN":
        ends = [(_AT_LEAST, condition["lower"]), (_AT_MOST, condition["upper"])]
        return _joined("CONJUNCTION_AND", [_bounded(condition["input"], *end, may_be_nan) for end in ends])
    if name == "COMPARE_IN":
        subject, *options = condition["children"]
        return _joined("CONJUNCTION_OR", [_bounded(subject, _EQUAL, option, may_be_nan) for option in options])
    if name in _MIRRORED and kind(condition["left"]) == "COLUMN_REF":
        return _bounded(condition["left"], name, condition["right"], may_be_nan)
    if name in _MIRRORED:
        return _bounded(condition["right"], _MIRRORED[name], condition["left"], may_be_nan)
    return _unknown()


def cast_columns(plan: Node) -> set[str]:
    """The text columns that are compared as another type, whose order their bounds say nothing about."""
    operands = [node["children"][0] for node in walk(plan) if kind(node) == "OPERATOR_CAST"]
    return {
        operand.get("alias", "").lower()
        for operand in operands
        if kind(operand) == "BOUND_REF" and operand["return_type"]["id"] == "VARCHAR"
    }


def _bounded(subject: Node, comparison: str, value: Node, may_be_nan: Mapping[str, bool]) -> Node:
    name = subject["column_names"][0].lower() if len(subject.get("column_names", [])) == 1 else ""
    if name not in may_be_nan or any(node.get("class") in _VARYING for node in walk(value)):
        return _unknown()
    least, greatest = column(LEAST + name), column(GREATEST + name)
    if comparison == _EQUAL:
        possible = _joined("CONJUNCTION_AND", [_compare(_AT_MOST, least, value), _compare(_AT_LEAST, greatest, value)])
    else:
        possible = _compare(comparison, least if comparison in (_BELOW, _AT_MOST) else greatest, value)
    if may_be_nan[name]:  # NaN is above every number, and bounds leave it out
        return _joined("CONJUNCTION_OR", [possible, _compare(comparison, column(NAN), value)])
    return possible


def _compare(comparison: str, left: Node, right: Node) -> Node:
    return {"class": "COMPARISON", "type": comparison, "left": left, "right": right}


def _joined(conjunction: str, children: list[Node]) -> Node:
    return {"class": "CONJUNCTION", "type": conjunction, "children": children} if children[1:] else children[0]


def _unknown() -> Node:
    return _compare(_EQUAL, constant(0), call("nullif", constant(0), constant(0)))
