import csv
import io
import json
from datetime import UTC, date, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from tests.datasets.formats.delta_readers import through_delta

from shardflow.api.source import ReadOptions, Source
from shardflow.datasets.formats.reading import read_file
from shardflow.datasets.sources.listing import list_source
from shardflow.errors import InputError


def parquet(columns, **options):
    output = io.BytesIO()
    pq.write_table(pa.table(columns), output, **options)
    return output.getvalue()


def test_public_parquet_files_round_trip_through_delta(read_source, shared_data, tmp_path):
    paths = sorted((shared_data / "parquet").glob("*.parquet"))
    assert len(paths) >= 12
    for path in paths:
        original = pq.read_table(path, coerce_int96_timestamp_unit="us")
        by_deltalake, by_polars = through_delta(read_source(path, chunk_bytes=1 << 16), tmp_path / path.stem)
        assert repr(by_deltalake.to_pylist()) == repr(original.to_pylist()), path.name
        assert repr(by_polars.to_dicts()) == repr(pl.DataFrame(original).to_dicts()), path.name
        if (expected := path.with_name(path.stem + "_expect.csv")).exists():
            rows = [["" if value is None else str(value) for value in row] for row in by_polars.rows()]
            assert rows == list(csv.reader(expected.read_text().splitlines()))[1:]


def test_parquet_takes_declared_types_and_known_names(read):
    content = parquet({"N ": ["1", "x"], "t": pa.array([1, 2], pa.timestamp("ns"))})
    with pytest.raises(InputError, match=r"x\.parquet: column 't'.*without loss"):
        read(content, name="x.parquet")
    table = read(content, name="x.parquet", names=["n"], columns={"t": "string"})
    assert table.to_pylist()[0] == {"n": "1", "t": "1970-01-01 00:00:00.000000001"}
    with pytest.raises(InputError, match=r"x\.parquet: row 2, column 'n': 'x' does not fit"):
        read(content, name="x.parquet", columns={"n": "integer", "t": "string"})


def test_int96_keeps_far_dates_and_refuses_nanoseconds(read):
    far = {"t": [datetime(9999, 12, 31), None], "l": [[datetime(1, 1, 1)], None]}
    assert read(parquet(far, use_deprecated_int96_timestamps=True), name="x.parquet").to_pydict() == far
    with pytest.raises(InputError, match="column 't' has INT96 timestamps with nanoseconds"):
        read(parquet({"t": pa.array([1], pa.timestamp("ns"))}, use_deprecated_int96_timestamps=True), name="x.parquet")


def test_empty_and_damaged_parquet(read):
    content = parquet({"a": pa.array([], pa.uint8())})
    assert read(content, name="x.parquet").schema == pa.schema({"a": pa.int16()})
    text = parquet({"name": ["text"]}, compression="none", store_schema=False)
    for damaged in (b"", content[:-9], text.replace(b"name", b"n\xffme"), text.replace(b"text", b"t\xffxt")):
        with pytest.raises(InputError, match=r"cannot read 0/x\.parquet as parquet"):
            read(damaged, name="x.parquet")


@pytest.mark.parametrize("name", ["x.parquet", "x.csv", "x.jsonl"])
def test_chunks_are_about_the_size_asked_for(tmp_path, name):
    frame = pl.DataFrame({"n": range(40_000), "text": "x" * 100})
    {"x.parquet": frame.write_parquet, "x.csv": frame.write_csv, "x.jsonl": frame.write_ndjson}[name](tmp_path / name)
    [file] = list_source(str(tmp_path / name), {})
    chunks = list(read_file(tmp_path / name, file, ReadOptions(), chunk_bytes=1 << 18))
    assert all(1 << 17 < chunk.nbytes < 1 << 19 for chunk in chunks[:-1])
    assert len(chunks) > 8
    assert pa.concat_tables(chunks)["n"].to_pylist() == list(range(40_000))


def test_a_delta_source_gives_the_current_rows(read_source, tmp_path):
    noon = datetime(2024, 1, 2, 12, tzinfo=UTC)
    rows = [
        {"n": n, "code": code, "day": date(2024, 1, 2), "at": noon}
        for n, code in enumerate(["12", "a/b %20=é", None, "12"])
    ]
    write_deltalake(tmp_path, pa.Table.from_pylist(rows), partition_by=["code", "day", "at"])
    DeltaTable(tmp_path).delete("n = 3")
    write_deltalake(
        tmp_path, pa.Table.from_pylist([rows[0] | {"n": 4, "new": 1.5}]), mode="append", schema_mode="merge"
    )
    expected = [row | {"new": None} for row in rows[:3]] + [rows[0] | {"n": 4, "new": 1.5}]
    for uri in (tmp_path, f"{tmp_path}/"):
        assert read_source(uri, format="delta").sort_by("n").to_pylist() == expected
    assert Source(uri="x", format="delta").drops_missing
    with pytest.raises(InputError, match=r"is a Delta table.*`format: delta`"):
        read_source(f"{tmp_path}/**/*.parquet")


def test_delta_features_that_change_rows_are_refused(read_source, tmp_path):
    with pytest.raises(InputError, match="is not a Delta table"):
        read_source(tmp_path, format="delta")
    write_deltalake(tmp_path, pa.table({"n": range(40)}), configuration={"delta.enableDeletionVectors": "true"})
    assert len(read_source(tmp_path, format="delta")) == 40
    log = tmp_path / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    row_three = "^Bg9^0rr910000000000iXQKl0rr91000005c8Xg0@@r3"
    vector = {"storageType": "i", "pathOrInlineDv": row_three, "sizeInBytes": 34, "cardinality": 1}
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(InputError, match="uses deletionVectors"):
        read_source(tmp_path, format="delta")


def test_delta_column_mapping_is_refused(read_source, tmp_path):
    write_deltalake(tmp_path, pa.table({"n": [1]}), configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(InputError, match="uses columnMapping"):
        read_source(tmp_path, format="delta")
