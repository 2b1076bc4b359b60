"""Text that repeats travels dictionary-encoded, and integers narrowed. Nothing of that may show."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.project import dataset

import shardflow
from shardflow.datasets.encoding import FEWEST_ROWS, decoded_bytes, encode_repeats
from shardflow.datasets.shuffle import gather, histogram, scatter, shares_of
from shardflow.datasets.spans import WHOLE_RING, cut
from shardflow.datasets.tokens import Placement, positions
from shardflow.store.cache import FileCache
from shardflow.store.objects import Store

MANY = 3 * FEWEST_ROWS


def rows_of(count, seed, words=("", "é", "b", None), run=1):
    random = np.random.default_rng(seed)
    return pa.table(
        {
            "k": pa.array([None, *"abcdefg"]).take(random.integers(0, 8, count // run).repeat(run)),
            "word": pa.array(words, pa.string()).take(random.integers(0, len(words), count)),
            "edge": pa.array([None, -(128**seed) - 1, 128**seed]).take(random.integers(0, 3, count)),
            "n": np.arange(count) + seed * 10**6,
        }
    )


def save(project, name, rows, **options):
    pq.write_table(rows, project.file(f"in/{name}.parquet", b""), **options)


def ingest(project, size="64Mi", uri="in/*.parquet", **spec):
    project.run(dataset("d", ["k"], partitionSize=size, source={"uri": uri}, **spec))
    return shardflow.read("d", "arrow", store=project.store).sort_by("k")


def stored_files(project):
    return set((project.folder / "store/datasets/d").glob("*.parquet"))


@pytest.mark.parametrize("size", ["64Mi", "400Ki"])
def test_rows_keep_their_values_and_order_however_each_file_holds_its_text(project, size):
    parts = [rows_of(MANY, 1), rows_of(9, 2), rows_of(MANY, 3, list(map(str, range(MANY))), FEWEST_ROWS)]
    parts += [rows_of(MANY, 4, [None]), rows_of(MANY, 5, ["x", "y"])]
    save(project, 0, parts[0], row_group_size=5000)
    save(project, 1, parts[1])
    save(project, 2, parts[2])
    save(project, 3, parts[3])
    assert ingest(project, size) == pa.concat_tables(parts[:4]).sort_by("k")
    save(project, 4, parts[4], use_dictionary=False, column_encoding={"word": "DELTA_BYTE_ARRAY"})
    assert ingest(project, size) == pa.concat_tables(parts).sort_by("k")
    assert {pq.read_schema(file).field("k").type for file in stored_files(project)} == {pa.string()}


def test_a_rewritten_file_holds_no_trace_of_the_rows_that_went(project):
    save(project, "a", rows_of(MANY, 1, ["private"]))
    save(project, "b", rows_of(MANY, 2, ["public"]))
    ingest(project)
    before = stored_files(project)
    save(project, "a", rows_of(MANY, 1, ["public"]))
    ingest(project)
    [file] = stored_files(project) - before
    assert pq.read_table(file, read_dictionary=["word"])["word"].chunk(0).dictionary.to_pylist() == ["public"]


def test_encoded_text_is_checked_and_typed_like_any_other(project):
    rows = rows_of(MANY, 1, ["7"])
    save(project, "7", rows)
    assert set(ingest(project, uri="in/{word}.parquet", columns={"word": "integer"})["word"].to_pylist()) == {7}
    save(project, "7", pa.concat_tables([rows, rows_of(1, 1, ["x"])]))
    for name, columns, problem in [("*", {"word": "integer"}, "'x' does not fit"), ("{word}", {}, "the file has 'x'")]:
        failure = project.fail(dataset("d", ["k"], source={"uri": f"in/{name}.parquet"}, columns=columns))
        assert f"row {MANY + 1}, column 'word': {problem}" in failure.message


@pytest.mark.parametrize("words", [["a", "bbbbbbbbbbbb", None], ["a"] * 2000 + ["b" * 100_000]])
def test_sizes_are_those_of_the_plain_text(words):
    rows = rows_of(MANY, 1, words)
    assert encode_repeats(rows).nbytes < rows.nbytes
    assert decoded_bytes(encode_repeats(rows)) == pytest.approx(rows.nbytes, rel=0.02)


@pytest.mark.parametrize("placement", [Placement(("k",), ("k",)), Placement(("word",), ("word", "n"))])
def test_each_span_gathers_exactly_its_rows(tmp_path, placement):
    parts = [rows_of(MANY, 1), rows_of(5, 4), rows_of(MANY, 8, [f"{n:0200}" for n in range(300)])]
    rows = pa.concat_tables(parts)
    where = positions(rows, placement)
    with FileCache(Store(tmp_path), tmp_path).scratch() as scratch:
        spills = [scatter(scratch, "spills", part, placement, 16) for part in parts]
        for span in cut(WHOLE_RING, *histogram(spills), rows.nbytes // 5):
            found = gather(scratch, shares_of(spills, span), rows.schema)
            order = [(name, "ascending") for name in placement.spread]
            assert found.sort_by(order) == rows.filter((span.low <= where) & (where <= span.high)).sort_by(order)


@pytest.mark.parametrize("second", ["aaa", "bbb"])
def test_a_dictionary_that_lists_a_value_twice_is_read_right(project, second):
    words = pa.DictionaryArray.from_arrays(np.arange(MANY, dtype=np.int32) % 3, ["aaa", second, "ccc", "ddd"])
    rows = pa.table({"k": np.arange(MANY), "word": words})
    save(project, "a", rows, compression="none", store_schema=False, write_statistics=False)
    content = (project.folder / "in/a.parquet").read_bytes()
    if second == "bbb":  # as another writer might leave it
        project.file("in/a.parquet", content.replace(b"bbb", b"aaa").replace(b"parquet-cpp", b"parquet-xyz"))
    assert ingest(project)["word"].to_pylist() == ["aaa", "aaa", "ccc"] * (MANY // 3)
