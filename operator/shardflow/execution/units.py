"""One partition of one task: everything a worker needs to compute it and record the result."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from shardflow.datasets.collection import Collection
from shardflow.datasets.keys import require_columns
from shardflow.datasets.ordering import sort_by_keys
from shardflow.datasets.partitioning import write_collection
from shardflow.datasets.shuffle import SPILL_FORMAT, Spill, scatter
from shardflow.datasets.spans import WHOLE_RING, Span
from shardflow.datasets.tokens import Placement
from shardflow.execution.bodies.calls import Call, Groups, Value
from shardflow.execution.feeds import Feed
from shardflow.execution.records import Record, Results
from shardflow.planning.graph import Node
from shardflow.store.cache import Scratch

if TYPE_CHECKING:
    from shardflow.execution.bodies.applying import Prepare
    from shardflow.execution.bodies.sql import QueryCall
    from shardflow.sql.queries import Query


@dataclass(frozen=True)
class Unit:
    node: Node
    feeds: Mapping[str, Feed]
    values: Mapping[str, Any]
    partition_size: int
    span: Span = WHOLE_RING
    keys: tuple[str, ...] = ()
    """What a Map or Reduce groups by."""
    placement: Placement = field(default_factory=Placement)
    query: "Query | None" = None
    stripe: tuple[int, int] = (0, 1)
    """Takes only the nth of so many runs of the groups, when there are fewer partitions than workers."""
    environments: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)

    @property
    def files(self) -> tuple[str, ...]:
        """Those of its own partition."""
        return tuple(key for name, feed in self.feeds.items() if name in self.node.over for key in feed.files)

    def identity(self) -> object:
        return [{name: feed.identity() for name, feed in self.feeds.items()}, self.span, self.stripe, self.placement]

    def __call__(
        self, record: Record, scratch: Scratch, marker: memoryview | None = None, body: "Prepare | None" = None
    ) -> Results:
        values = self._compute(scratch, marker, body)
        with scratch.timing("writing"):
            results = {port: self._write(scratch, record.folder, value) for port, value in values.items()}
            record.save(scratch.store, results)
        return results

    def load(self, scratch: Scratch) -> Call:
        inputs = {name: feed.value(scratch, encoded=bool(self.node.task.python)) for name, feed in self.feeds.items()}
        is_batch = self.node.task.python is not None and self.node.task.python.batch
        split = {name: inputs[name].rows for name in self.node.over}
        groups = Groups.of(split, self.keys) if split and not is_batch else None
        return Call(self.node, inputs, self.values, scratch, self.environments, groups)

    def chosen(self, call: Call) -> range:
        count, (nth, of) = 1 if call.groups is None else len(call.groups), self.stripe
        return range(count * nth // of, count * (nth + 1) // of)

    def describe_group(self, scratch: Scratch, group: int) -> str | None:
        groups = self.load(scratch).groups if self.keys and group >= 0 else None
        return groups.describe(group) if groups is not None else None

    def _compute(self, scratch: Scratch, marker: memoryview | None, body: "Prepare | None") -> dict[str, Value]:
        if self.query:
            return {self.node.ports[0]: self.query_call().value(scratch)}
        from shardflow.execution.bodies.applying import apply, apply_to_batch, body_of

        call = self.load(scratch)
        if self.keys and call.groups is None:
            return apply_to_batch(call, self.keys)
        return apply(call, self.chosen(call), marker, body or body_of)

    def query_call(self) -> "QueryCall":
        from shardflow.execution.bodies.sql import QueryCall

        assert self.query
        return QueryCall(self.node.task, self.query, self.feeds, self.values, self.keys)

    def _write(self, scratch: Scratch, folder: str, value: Value) -> Collection:
        rows, keys, placement = value.rows, value.keys, self.placement
        if new_keys := tuple(self.node.task.keys or ()):
            if not value.is_open:
                require_columns(rows.schema, new_keys, "key", "the result")
                rows = sort_by_keys(rows, new_keys)
            keys, placement = new_keys, Placement(new_keys[:1], new_keys)
        # A partition may grow to twice the size before it is cut. A stripe shares its span, so it never is.
        limit = sys.maxsize if self.stripe[1] > 1 else self.partition_size * (2 if self.keys else 1)
        result = write_collection(scratch, folder, rows, self.partition_size, keys, placement, self.span, limit)
        return replace(result, scalar=value.scalar, is_open=value.is_open)


@dataclass(frozen=True)
class Scatter:
    """The producing half of a shuffle, for one lot of pieces."""

    feed: Feed
    placement: Placement
    blocks: int

    def identity(self) -> object:
        return [self.feed.identity(), self.blocks, SPILL_FORMAT]

    def __call__(self, record: Record, scratch: Scratch) -> list[Spill]:
        rows = self.feed.load(scratch, encoded=True)
        spills = [scatter(scratch, record.folder, rows, self.placement, self.blocks)] if rows.num_rows else []
        with scratch.timing("shuffling"):
            record.save(scratch.store, spills)
        return spills
