"""Large groups are found by probing, and their text is filled in group by group. Neither may change a row."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from shardflow.datasets.schema import plain
from shardflow.execution.bodies.calls import Groups
from shardflow.execution.bodies.frames import by_group, whole

LENGTHS = [1, 255, 1, 256, 257, 2, 3, 70_000, 1, 511, 30_000, 1, 1]


def rows_in_groups(lengths):
    group = np.repeat(np.arange(len(lengths)), lengths)
    words = pa.array(["short", None, "a text too long to be held in its view", ""]).take(np.arange(len(group)) % 4)
    rows = pa.table(
        {
            "outer": pa.array(["a", None]).take((group >= 5).astype(int)),
            "inner": group,
            "word": words,
            "nothing": pa.nulls(len(group), pa.string()),
        }
    )
    chunks = (rows[first : first + 40_001] for first in range(0, len(rows), 40_001))
    return pa.concat_tables(
        pa.table([c.dictionary_encode() if c.type == pa.string() else c for c in chunk.columns], chunk.column_names)
        for chunk in chunks
    )


@pytest.mark.parametrize("lengths", [LENGTHS, [70_000], [65_536, 1], [3] * 30_000])
def test_groups_start_where_the_keys_change(lengths):
    groups = Groups.of({"t": rows_in_groups(lengths)}, ["outer", "inner"])
    assert groups.lengths["t"] == lengths
    assert groups.keys["inner"].to_pylist() == list(range(len(lengths)))


@pytest.mark.parametrize("columns", [["outer", "inner", "word", "nothing"], ["word", "outer"]])
def test_encoded_text_reaches_polars_as_plain_text(columns):
    rows = rows_in_groups(LENGTHS)
    groups = Groups.of({"t": rows, "other": plain(rows[:1]).set_column(1, "inner", [[-1]])}, ["outer", "inner"])
    frame_of, expected = by_group(rows.select(columns), None, groups, "t"), pl.DataFrame(plain(rows.select(columns)))
    frames = [frame_of(group) for group in range(len(groups))]
    assert [len(frame) for frame in frames] == [0, *LENGTHS]
    assert all(frame.schema == expected.schema for frame in frames)
    assert pl.concat(frames).equals(expected)
    assert whole(rows.select(columns), None)(0).equals(expected)
