"""Which columns of a sample look like keys, and which like measurements. They are guesses, for a person to check."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_LONGEST_LABEL = 64
_MOST_MEASURES = 3
_MOST_CANDIDATES = 50
_IDENTIFYING = re.compile(r"(?i:(^|[^a-z])(id|key|code|uuid|sku|sk|no|nr|number))$|[a-z](Id|ID)$")


@dataclass(frozen=True)
class _Candidate:
    name: str
    is_label: bool
    """It names things rather than measuring them."""
    is_time: bool
    has_gaps: bool
    groups: bool


def propose_keys(rows: pa.Table) -> list[str]:
    """A column that groups the rows, then one that tells a group's rows apart, if there is one."""
    usable = [column.name for column in rows.schema if _may_be_key(column)][:_MOST_CANDIDATES]
    candidates = [_judge(name, rows[name]) for name in usable]
    if not candidates:
        return []
    group = min(candidates, key=lambda c: (not (c.is_label or c.is_time), not c.groups, c.has_gaps, not c.is_label))
    others = [c for c in candidates if c is not group and not c.has_gaps and (c.is_label or c.is_time)]
    if not _are_unique(rows, [group.name]):
        for other in sorted(others, key=lambda c: not _IDENTIFYING.search(c.name)):
            if _are_unique(rows, [group.name, other.name]):
                return [group.name, other.name]
    return [group.name]


def propose_measures(schema: pa.Schema, keys: Sequence[str]) -> list[str]:
    """Numbers worth summarising, fractions first."""
    numbers = [c for c in schema if types.is_floating(c.type) or types.is_decimal(c.type)]
    numbers += [c for c in schema if types.is_integer(c.type) and not _IDENTIFYING.search(c.name)]
    return [c.name for c in numbers if c.name not in keys and c.name.isprintable()][:_MOST_MEASURES]


def _may_be_key(column: pa.Field) -> bool:
    kinds = (types.is_string, types.is_integer, types.is_temporal, types.is_boolean)
    return column.name.isprintable() and any(is_kind(column.type) for is_kind in kinds)


def _judge(name: str, values: pa.ChunkedArray) -> _Candidate:
    if types.is_string(values.type):
        is_label = (pc.max(pc.utf8_length(values)).as_py() or 0) <= _LONGEST_LABEL
    else:
        is_label = bool(_IDENTIFYING.search(name))
    groups = 1 < pc.count_distinct(values).as_py() < len(values) - values.null_count
    return _Candidate(name, is_label, types.is_temporal(values.type), values.null_count > 0, groups)


def _are_unique(rows: pa.Table, names: Sequence[str]) -> bool:
    numbered = rows.select(names).rename_columns([str(n) for n in range(len(names))])  # Arrow reads ".a" as a path
    return bool(len(numbered.group_by(numbered.column_names).aggregate([])) == len(rows))
