"""A body's view of one partition: its inputs in memory, and the groups it is called for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardflow.api.source import ReadOptions
from shardflow.datasets.blobs import holds_files
from shardflow.datasets.keys import describe_key
from shardflow.datasets.ordering import Runs, run_starts, take_sorted
from shardflow.datasets.schema import plain
from shardflow.planning.graph import Node
from shardflow.store.cache import Scratch

_NO_OPTIONS = ReadOptions.model_construct()  # a sandbox need not build a validator for this
_STRIDE = 256


@dataclass(frozen=True)
class Value:
    """What is on a port, in memory. Text for a Python body may be dictionary-encoded."""

    rows: pa.Table
    keys: tuple[str, ...] = ()
    scalar: str | None = None
    is_open: bool = False
    skipped: bool = False
    options: ReadOptions = field(default=_NO_OPTIONS)

    @property
    def holds_files(self) -> bool:
        return holds_files(self.rows.schema)


@dataclass(frozen=True)
class Groups:
    """The keys that a body is called for, in order, and each one's rows in every split input."""

    keys: pa.Table
    starts: Mapping[str, list[int]]
    lengths: Mapping[str, list[int]]

    @classmethod
    def of(cls, tables: Mapping[str, pa.Table], keys: Sequence[str]) -> "Groups":
        """From tables sorted by `keys`. A key that a table lacks has no rows in it."""
        edges = {name: _group_starts(table.select(keys)) for name, table in tables.items()}
        heads = [plain(take_sorted(table.select(keys), edges[name][:-1])) for name, table in tables.items()]
        if len(tables) == 1:
            [(name, only)] = edges.items()
            return cls(heads[0], {name: only[:-1].tolist()}, {name: np.diff(only).tolist()})
        together = pa.concat_tables(heads)
        runs = Runs.of(together, keys)
        _, firsts, groups = np.unique(np.repeat(runs.ranks, np.diff(runs.starts)), True, True)
        starts, lengths, seen = {}, {}, 0
        for name, own in edges.items():
            found = np.zeros((2, len(firsts)), np.int64)
            found[:, groups[seen : seen + len(own) - 1]] = own[:-1], np.diff(own)
            starts[name], lengths[name] = found.tolist()
            seen += len(own) - 1
        return cls(together.take(firsts), starts, lengths)

    def __len__(self) -> int:
        return int(self.keys.num_rows)

    def key(self, group: int) -> dict[str, Any]:
        return {name: self.keys[name][group].as_py() for name in self.keys.column_names}

    def describe(self, group: int) -> str:
        return describe_key(self.keys, self.keys.column_names, group)


@dataclass(frozen=True)
class Call:
    node: Node
    inputs: Mapping[str, Value]
    parameters: Mapping[str, Any]
    scratch: Scratch
    environments: Mapping[str, Mapping[str, str]]
    """Each task's `env`, by full name."""
    groups: Groups | None = None
    """Without groups the body is called once, as group 0, with everything."""

    def splits(self, name: str) -> bool:
        return self.groups is not None and name in self.groups.starts

    def rows(self, name: str, group: int) -> pa.Table:
        rows = self.inputs[name].rows
        if self.groups is None or not self.splits(name):
            return rows
        return rows.slice(self.groups.starts[name][group], self.groups.lengths[name][group])

    def key(self, group: int) -> dict[str, Any]:
        return self.groups.key(group) if self.groups is not None else {}


def _group_starts(keys: pa.Table) -> NDArray[np.int64]:
    """`run_starts` of sorted keys. No group starts between two equal rows, so most rows of large ones go unread."""
    count, names = keys.num_rows, keys.column_names
    if count > _STRIDE**2:
        probes = np.append(np.arange(0, count, _STRIDE), count - 1)
        before_changes = probes[run_starts(take_sorted(keys, probes), names)[1:-1] - 1]
        if len(before_changes) * 8 < len(probes):
            rows = np.minimum(before_changes[:, None] + np.arange(_STRIDE + 1), count - 1).ravel()
            return np.concatenate([[0], rows[run_starts(take_sorted(keys, rows), names)[1:-1]], [count]])
    return run_starts(keys, names)


def single_cell(rows: pa.Table, column: str | None) -> Any:
    return rows[column or 0][0].as_py() if rows.num_rows and rows.num_columns else None


def is_single_cell(schema: pa.Schema, rows: int, keys: Sequence[str], skipped: bool) -> bool:
    """Whether an input can be named as `$name`."""
    return skipped or (not keys and rows <= 1 and len(schema) == 1)
