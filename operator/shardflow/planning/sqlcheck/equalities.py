"""The equalities by which a join pairs rows, whether they stand in its ON clause or in a WHERE above it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardflow.planning.sqlcheck.keys import Key, Rows, column_index, key_of
from shardflow.planning.sqlcheck.tree import Node, kind

# What two compared expressions hold, and whether the comparison lets nulls match.
Pair = tuple[Key | None, Key | None, bool]

_NULLS_MATCH = {"COMPARE_EQUAL": False, "COMPARE_NOT_DISTINCT_FROM": True}


@dataclass(frozen=True)
class Equality:
    left: int
    right: int
    nulls_match: bool


@dataclass(frozen=True)
class Demands:
    """What a WHERE above an operator demands of its output, by column index."""

    equal: Sequence[Equality] = ()
    true: Sequence[int] = ()

    def within(self, start: int, stop: int) -> "Demands":
        inside = range(start, stop)
        kept = [equality for equality in self.equal if equality.left in inside and equality.right in inside]
        return Demands(
            [Equality(equality.left - start, equality.right - start, equality.nulls_match) for equality in kept],
            [index - start for index in self.true if index in inside],
        )


NOTHING = Demands()


def demands_of(conditions: list[Node]) -> Demands:
    parts = [part for condition in conditions for part in _conjuncts(condition)]
    equal = []
    for part in parts:
        if kind(part) in _NULLS_MATCH:
            one, other = map(column_index, part["children"])
            if one is not None and other is not None:
                equal.append(Equality(min(one, other), max(one, other), _NULLS_MATCH[kind(part)]))
    return Demands(equal, [part["index"] for part in parts if kind(part) == "BOUND_REF"])


def join_equalities(join: Node, left_width: int) -> Iterator[Equality]:
    """The pairs of plain columns that a join compares, numbered as in its output."""
    for one, other, nulls_match in _equated(join):
        left, right = column_index(one), column_index(other)
        if left is not None and right is not None:
            yield Equality(left, left_width + right, nulls_match)


def compared_keys(join: Node, left: Rows, right: Rows) -> list[Pair]:
    return [(key_of(one, left.columns), key_of(other, right.columns), nulls) for one, other, nulls in _equated(join)]


def share_keys(columns: list[Key | None], equalities: list[Equality]) -> None:
    """After an inner join, a column that equals a key is that key too."""
    for equality in equalities:
        one, other = columns[equality.left], columns[equality.right]
        columns[equality.left], columns[equality.right] = one or other, other or one


def _equated(join: Node) -> Iterator[tuple[Node, Node, bool]]:
    for condition in join.get("conditions", []):
        if condition["comparison"] in _NULLS_MATCH:
            yield condition["left"], condition["right"], _NULLS_MATCH[condition["comparison"]]


def _conjuncts(condition: Node) -> list[Node]:
    if kind(condition) != "CONJUNCTION_AND":
        return [condition]
    return [part for child in condition["children"] for part in _conjuncts(child)]
