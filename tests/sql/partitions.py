"""Awkward tables, and the comparison of a query's result on all rows with its results on partitions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardflow.sql.queries import ParquetFiles, Split, execute, prepare

SPLIT = Split(("t", "u"), ("k",))
VALUES = {"limit": 3, "word": "b"}


def tables(rows, keys=12, seed=0):
    """`t` and `u` have null keys, keys on one side only, ties, duplicates and most rows on one key."""
    random = np.random.default_rng(seed)

    def holed(values):
        return pa.array(values, mask=random.random(len(values)) < 0.05)

    def words(count):
        return holed(random.choice(["a", "A", "b", "b c", "c d e"], count))

    skewed = np.where(random.random(rows) < 0.6, 2, random.integers(0, keys, rows))
    few = 3 * keys
    return {
        "t": pa.table(
            {
                "k": holed(skewed),
                "g": holed(random.integers(0, 3, rows)),
                "x": holed(random.integers(0, 9, rows)),
                "f": holed(random.choice(random.random(rows // 3 + 1) * 1000, rows)),
                "s": words(rows),
            }
        ),
        "u": pa.table(
            {
                "k": pa.concat_arrays([holed(random.integers(2, keys + 2, few)), pa.nulls(1, pa.int64())]).cast(
                    "int32"
                ),
                "g": holed(random.integers(0, 3, few + 1)),
                "y": holed(random.integers(0, 9, few + 1)),
            }
        ),
        "dim": pa.table({"id": holed(random.integers(0, 12, 14)), "label": words(14), "rate": random.random(14)}),
    }


def schemas(inputs):
    return {name: table.schema for name, table in inputs.items()}


def key_rows(table, keys):
    return list(zip(*(table[key].to_pylist() for key in keys), strict=True))


def numbered(table, keys):
    """The table with `_row`: the position within the key, or within the table if there are no keys."""
    seen, positions = {}, []
    for key in key_rows(table, keys) if keys else [()] * len(table):
        positions.append(seen.get(key, 0))
        seen[key] = positions[-1] + 1
    return table.append_column("_row", pa.array(positions, pa.int64()))


class Layouts:
    """The same inputs whole, and in several random partitionings, one of them as Parquet files."""

    def __init__(self, inputs, split, folder):
        self.split, self.schemas, self._folder, self._files = split, schemas(inputs), folder, {}
        self.whole = {name: numbered(table, split.keys * (name in split.over)) for name, table in inputs.items()}
        self.partitionings = [self._partitioned(count, np.random.default_rng(count)) for count in (2, 3, 5)]

    def _partitioned(self, count, random):
        home, parts = {}, [dict(self.whole) for _ in range(count)]
        for name in self.split.over:
            table = self.whole[name]
            # With more than two partitions, the last stays empty.
            places = [
                home.setdefault(key, random.integers(max(2, count - 1))) for key in key_rows(table, self.split.keys)
            ]
            for index, part in enumerate(parts):
                rows = table.filter(np.array(places) == index)
                if count == 3:  # as a dataset stores them
                    rows = self.by_key(rows)
                cut = random.integers(len(rows) + 1)
                part[name] = pa.concat_tables([rows[:cut], rows[cut:]])
        return parts

    def by_key(self, table):
        return table.take(pc.sort_indices(table, [(key, "ascending") for key in self.split.keys]))

    def _as_files(self, table):
        if id(table) not in self._files:
            paths = tuple(self._folder / f"{id(table)}-{half}.parquet" for half in range(2))
            for path, rows in zip(paths, (table[: len(table) // 3], table[len(table) // 3 :]), strict=True):
                pq.write_table(rows, path, row_group_size=3000)
            self._files[id(table)] = ParquetFiles(paths, table.drop_columns("_row").schema)
        return self._files[id(table)]

    def run(self, query, parts, from_files=False):
        def given(name, table):
            wanted = query.columns[name]
            return self._as_files(table) if from_files and "_row" not in wanted else table.select(wanted)

        results = [execute(query, {name: given(name, rows) for name, rows in part.items()}, VALUES) for part in parts]
        assert all(result.schema == query.schema for result in results)
        return self.by_key(pa.concat_tables(results))

    def prepare(self, sql):
        return prepare(sql, self.schemas, VALUES, self.split)

    def assert_independent(self, query):
        expected = self.run(query, [self.whole])
        for parts in self.partitionings:
            assert_same(self.run(query, parts, from_files=len(parts) == 3), expected, query.text)
        return expected


def assert_same(actual, expected, context):
    """Bit for bit. Arrow holds that NaN differs from itself, so text decides when it objects."""
    same = actual.equals(expected) or (
        actual.schema == expected.schema and str(actual.to_pydict()) == str(expected.to_pydict())
    )
    assert same, context
