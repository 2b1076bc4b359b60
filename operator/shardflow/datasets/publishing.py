"""Writing a collection that a workflow computed into a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from shardflow.api.dataset import DatasetSpec
from shardflow.api.workflow import WriteMode
from shardflow.datasets.collection import Collection, Partition, Piece
from shardflow.datasets.keys import require_columns
from shardflow.datasets.layout import ORIGIN, DataFile, adopt_file
from shardflow.datasets.merging import Target, require_matching, with_origin, write_span
from shardflow.datasets.ordering import sort_by_keys
from shardflow.datasets.pieces import read_pieces
from shardflow.datasets.regrouping import coalesce, regroup
from shardflow.datasets.schema import conform, declared_types, delta_schema, merge_schemas, storable
from shardflow.datasets.shuffle import Spill, blocks_for, scatter
from shardflow.datasets.spans import WHOLE_RING
from shardflow.datasets.table import Commit, Snapshot, State
from shardflow.datasets.writing import Drop, Writer, layout_of, next_sequence, stage
from shardflow.errors import InputError
from shardflow.store.cache import Scratch


@dataclass(frozen=True)
class Publication:
    writer: Writer
    rows: Collection
    spec: DatasetSpec | None
    mode: WriteMode | None
    """None is a replace that nobody asked for by name."""
    drop: Drop
    identity: str
    """Makes publishing twice the same as once."""

    async def prepare(self, base: Snapshot | None) -> Commit | None:
        """Checks everything and writes the files, which stay invisible until the commit."""
        if base and (self.rows.skipped or base.has_committed(self.identity)):
            return None
        if self.rows.is_open and not (base or self.spec or self.rows.schema.names):
            return None  # a table needs a column, and nothing says which
        require_ownership(base, self.writer.identity, self.mode)
        mode = self.mode or "replace"
        layout = self._layout(base if mode != "replace" else None)
        schema = self._schema(base, layout, mode)
        state = self.writer.next_state(base, layout, schema, mode)
        state = state.model_copy(update={"origins": state.origins + 1})
        source_keys = self.rows.keys if self.rows.keys != layout.keys else ()
        target = Target(self.writer.dataset, next_sequence(base), state, schema, [state.origins], source_keys)
        in_place = _in_place(self.rows, target) if mode == "replace" else None
        change = await (self._shuffled(base, target) if in_place is None else self._direct(target, in_place))
        return replace(change, identities=[self.identity])

    def _layout(self, base: Snapshot | None) -> State:
        if self.spec:
            return layout_of(self.spec)
        if base:
            return base.state
        keys, token = self.rows.keys, self.rows.placement.token
        partition_key = token if token and keys[: len(token)] == token else keys[:1]
        scalar = self.rows.scalar if keys and self.mode in (None, "replace") else None
        return State(keys=keys, partition_key=partition_key, partition_size=self.rows.partition_size, scalar=scalar)

    def _schema(self, base: Snapshot | None, layout: State, mode: WriteMode) -> pa.Schema:
        own = storable(self.rows.schema.empty_table()).schema
        if ORIGIN in own.names or "_row" in own.names:
            raise InputError(f"the column names {ORIGIN} and _row are reserved: rename the column")
        needed = (*layout.keys, *filter(None, [layout.scalar]))
        if self.rows.is_open:
            own = pa.schema({name: pa.null() for name in needed or own.names})
        require_columns(own, needed, "key", "the result")
        keeps = base is not None and (mode != "replace" or self.rows.is_open)
        merged = merge_schemas([base.known_schema, own]) if base and keeps else own
        declared: Mapping[str, pa.DataType] = declared_types(self.spec.columns) if self.spec else {}
        return pa.schema((column.name, declared.get(column.name, column.type)) for column in merged)

    async def _direct(self, target: Target, partitions: Sequence[Partition]) -> Commit:
        jobs = [partial(_write_partition, target, self.rows.schema, partition) for partition in partitions]
        written = await self.writer.runner.map(jobs, self.rows.size, target.state.partition_size)
        files = [file for group in written for file in group]
        return Commit(target.state, delta_schema(target.schema), files, replaces_all=True)

    async def _shuffled(self, base: Snapshot | None, target: Target) -> Commit:
        size, partition_size = self.rows.size, target.state.partition_size
        job = partial(
            _scatter, self.writer.staging, target, self.rows.schema, self.drop, blocks_for(size, partition_size)
        )
        spills = await self.writer.runner.map(
            [partial(job, pieces) for pieces in self.rows.batches()], size, partition_size
        )
        return await stage(self.writer, base, target, spills, self.drop)


def require_ownership(base: Snapshot | None, writer: str, mode: WriteMode | None) -> None:
    if base and mode is None and (others := set(base.state.writers) - {writer}):
        raise InputError(
            f"dataset '{base.name}' holds rows written by {', '.join(sorted(others))}: to overwrite them, "
            "state the output's mode (replace, append or replaceWhere), or write to another dataset"
        )


def _in_place(rows: Collection, target: Target) -> list[Partition] | None:
    """The collection's partitions, if they are also partitions of the dataset."""
    state = target.state
    if rows.size <= state.partition_size:
        return [Partition(WHOLE_RING, rows.pieces)] if rows.partitions else []
    hashed_alike = all(rows.schema.field(key).type == target.schema.field(key).type for key in state.keys)
    if not hashed_alike or rows.placement.token != state.partition_key:
        return None
    same = rows.placement.spread == state.keys
    partitions = rows.partitions if same else regroup(rows, state.partition_key)
    return None if partitions is None else coalesce(partitions, state.partition_size // 4)


def _storable_rows(scratch: Scratch, target: Target, schema: pa.Schema, pieces: Sequence[Piece]) -> pa.Table:
    rows = read_pieces(scratch, pieces, schema, encoded=True)
    return conform(storable(rows, encoded=True), target.schema, encoded=True)


def _write_partition(target: Target, schema: pa.Schema, partition: Partition, scratch: Scratch) -> list[DataFile]:
    state, first = target.state, partition.pieces[0]
    is_ready = len(partition.pieces) == 1 and first.is_parquet and not target.source_keys and state.scalar is None
    if is_ready and first.size <= 2 * state.partition_size:
        adopted = adopt_file(
            scratch, target.dataset, target.sequence, partition.span, first, delta_schema(target.schema)
        )
        if adopted:
            return [adopted]
    rows = sort_by_keys(_storable_rows(scratch, target, schema, partition.pieces), target.source_keys)
    return write_span(scratch, target, partition.span, with_origin(rows, 0), may_cut=True)


def _scatter(
    folder: str, target: Target, schema: pa.Schema, drop: Drop, blocks: int, pieces: Sequence[Piece], scratch: Scratch
) -> Spill:
    rows = _storable_rows(scratch, target, schema, pieces)
    require_matching(rows, drop.rows, "the result")
    return scatter(scratch, folder, with_origin(rows, -1), target.state.placement, blocks)
