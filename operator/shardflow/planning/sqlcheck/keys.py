"""What is known about the columns of a plan's operator: which of them still hold a key of the split.

Every row that comes from split inputs belongs to one key. A column *is* that key in part when it holds one of the key's
values unchanged. An outer join weakens this to "the key, or NULL where this side had no match".
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from shardflow.planning.sqlcheck.tree import Node, kind, walk

# One side of one outer join: the join's identity, and whether it is the left side.
Side = tuple[tuple[int, ...], bool]

_MOST_CASES = 64
_SIGNED = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"]
_UNSIGNED = ["U" + name for name in _SIGNED]


@dataclass(frozen=True)
class Split:
    """The inputs in `over` are partitioned so that rows with equal `keys` (nulls equal) lie in one partition."""

    over: tuple[str, ...]
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Key:
    position: int
    # The cases in which the column is NULL instead; each is a set of join sides that are all unmatched.
    lost_when: frozenset[frozenset[Side]] = frozenset()

    @property
    def is_certain(self) -> bool:
        return not self.lost_when

    def padded(self, side: Side) -> "Key":
        return Key(self.position, self.lost_when | {frozenset({side})})

    def copied(self, copy: int) -> "Key":
        """The same column in one use of a CTE, whose joins match independently of those in other uses."""
        cases = (frozenset(((*join, copy), left) for join, left in case) for case in self.lost_when)
        return Key(self.position, frozenset(cases))


Columns = Sequence[Key | None]


@dataclass(frozen=True)
class Rows:
    """An operator's output. Rows that are not split are the same in every partition."""

    is_split: bool
    columns: Columns


def certain_positions(columns: Iterable[Key | None]) -> set[int]:
    return {key.position for key in columns if key and key.is_certain}


def key_of(expression: Node, columns: Columns) -> Key | None:
    inner = _uncast(expression)
    if inner and kind(inner) == "OPERATOR_COALESCE":
        return reduce(_coalesce, (key_of(child, columns) for child in inner["children"]))
    index = column_index(expression)
    return None if index is None else columns[index]


def column_index(expression: Node) -> int | None:
    """The column that an expression repeats, such that values are equal exactly when the column's are."""
    inner = _uncast(expression)
    return int(inner["index"]) if inner and kind(inner) == "BOUND_REF" else None


def _uncast(expression: Node) -> Node | None:
    """What stands inside any casts, unless a cast or a collation could make different values equal."""
    if any(node.get("collation") for node in walk(expression.get("return_type"))):
        return None
    if kind(expression) != "OPERATOR_CAST":
        return expression
    child = expression["children"][0]
    return _uncast(child) if _is_lossless(child.get("return_type"), expression["return_type"]) else None


def _is_lossless(source: Node | None, target: Node) -> bool:
    if source is None:
        return False
    if source == target or source["id"] == "NULL":
        return True
    if source["id"] in _SIGNED:
        return target["id"] in _SIGNED[_SIGNED.index(source["id"]) :]
    if source["id"] in _UNSIGNED:
        width = _UNSIGNED.index(source["id"])
        return target["id"] in _UNSIGNED[width:] + _SIGNED[width + 1 :]
    return False


def _coalesce(first: Key | None, second: Key | None) -> Key | None:
    if not first or not second or first.position != second.position:
        return None
    if len(first.lost_when) * len(second.lost_when) > _MOST_CASES:
        return first
    cases = {one | other for one in first.lost_when for other in second.lost_when}
    # No row of a join lacks both of its sides.
    return Key(first.position, frozenset(case for case in cases if len({join for join, _ in case}) == len(case)))
