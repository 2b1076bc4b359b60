"""Rewriting a dataset as one file per partition, with every key's rows in the order they had."""

from collections.abc import Sequence
from functools import partial

from shardflow.datasets.layout import DataFile, by_span
from shardflow.datasets.merging import Target, read_stored, write_span
from shardflow.datasets.spans import Span, pack
from shardflow.datasets.table import Commit, Snapshot
from shardflow.datasets.writing import Writer, next_sequence
from shardflow.store.cache import Scratch


async def compact(writer: Writer) -> Snapshot | None:
    async def build(base: Snapshot | None) -> Commit | None:
        if base is None:
            return None
        state = base.state.model_copy(update={"operation": "compact", "writer": writer.identity, "run": None})
        spans = list(by_span(base.files).values())
        ranges = pack([sum(file.piece.size for file in files) for files in spans], state.partition_size)
        lots = [[file for files in spans[first:end] for file in files] for first, end in ranges]
        lots = [part for lot in lots if len(part := _bounded(lot, state.partition_size)) > 1]
        if not lots:
            return None
        target = Target(base.name, next_sequence(base), state, base.known_schema)
        removed = [file for lot in lots for file in lot]
        size = sum(file.piece.size for file in removed)
        written = await writer.runner.map([partial(_rewrite, target, lot) for lot in lots], size, state.partition_size)
        return Commit(state, base.schema, [file for files in written for file in files], removed)

    return await writer.update(build)


def _bounded(files: list[DataFile], partition_size: int) -> list[DataFile]:
    """One key can outgrow memory by appends. Then only its newest files are merged, which keeps their order."""
    if files[0].span.low != files[-1].span.high:
        return files
    _, count = next(pack([file.piece.size for file in reversed(files)], 2 * partition_size))
    return files[-count:]


def _rewrite(target: Target, files: Sequence[DataFile], scratch: Scratch) -> list[DataFile]:
    rows = read_stored(scratch, files, target.file_schema, target.state.untyped)
    return write_span(scratch, target, Span(files[0].span.low, files[-1].span.high), rows, may_cut=True)
