from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.datasets.formats.delta_readers import through_delta

from shardflow.datasets.formats import casting
from shardflow.datasets.schema import conform, delta_schema, merge_schemas, parse_type, plain, storable, type_name
from shardflow.errors import InputError

NOON = datetime(2024, 1, 2, 12)
US, ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")


def one(values, type=None):
    return pa.table({"c": pa.array(values, type)})


def merged(*types, as_text=False):
    return merge_schemas([pa.schema({"c": type}) for type in types], as_text).field("c").type


@pytest.mark.parametrize(
    "name", ["string", "integer", "double", "boolean", "date", "timestamp", "timestamptz", "decimal(9,2)", "binary"]
)
def test_type_names_round_trip(name):
    assert type_name(parse_type(f" {name.upper()}")) == name


@pytest.mark.parametrize(
    ("name", "message"), [("strnig", "did you mean 'string'"), ("decimal", r"decimal\(18,2\)"), ("decimal(39,0)", "38")]
)
def test_a_wrong_type_name_gets_a_hint(name, message):
    with pytest.raises(InputError, match=message):
        parse_type(name)


@pytest.mark.parametrize(
    ("array", "type"),
    [
        (pa.array(["z", "a", None], pa.string_view()), pa.string()),
        (pa.array(["z", "a", None], pa.string_view()).dictionary_encode(), pa.string()),
        (pa.array([[], [b"a", None], None], pa.large_list_view(pa.large_binary())), pa.list_(pa.binary())),
        (pa.array([["z"], ["a"], None], pa.list_(pa.large_string(), 1)), pa.list_(pa.string(), 1)),
        (
            pa.array([{"x": 1}, {"x": 2}, None], pa.struct([pa.field("x", pa.uint8(), False)])),
            pa.struct({"x": pa.uint8()}),
        ),
        (
            pa.array([[("z", 0)], [("a", 1)], None], pa.map_(pa.large_string(), pa.int8())),
            pa.map_(pa.string(), pa.int8()),
        ),
        (pa.array(["1", "{}", None], pa.json_(pa.large_string())), pa.string()),
        (pa.array([1, 1, None], pa.run_end_encoded(pa.int32(), pa.int8())), pa.int8()),
        (pa.array([0, 1, None], pa.decimal32(3, 1)), pa.decimal128(3, 1)),
        (pa.array([0, 1, None], pa.duration("s")), pa.duration("s")),
    ],
)
def test_plain_changes_the_form_alone(array, type):
    table = plain(pa.table([array[1:]], pa.schema([pa.field("c", array.type, metadata={"a": "b"})], {"a": "b"})))
    table.validate(full=True)
    assert table.schema.equals(pa.schema({"c": type}), check_metadata=True)
    assert table["c"].to_pylist() == array[1:].to_pylist()
    assert plain(table) is table


def test_plain_splits_what_32_bit_offsets_cannot_hold(monkeypatch):
    monkeypatch.setattr(casting, "_LARGEST_CHUNK", 200)
    values = [f"{number:020}" for number in range(50)]
    column = plain(one(values, pa.large_string()))["c"]
    assert column.to_pylist() == values
    assert max(chunk.get_total_buffer_size() for chunk in column.chunks) < 200


STORED = [
    (255, pa.uint8(), 255),
    (2**32 - 1, pa.uint32(), 2**32 - 1),
    (2**64 - 1, pa.uint64(), Decimal(2**64 - 1)),
    (1.5, pa.float16(), 1.5),
    (NOON, pa.timestamp("ns"), NOON),
    (NOON.replace(tzinfo=UTC), pa.timestamp("s", "Asia/Tokyo"), NOON.replace(tzinfo=UTC)),
    (date(2024, 1, 2), pa.date64(), date(2024, 1, 2)),
    (time(1, 2, 3, 4), pa.time64("us"), "01:02:03.000004"),
    (timedelta(milliseconds=-1500), pa.duration("ms"), Decimal("-1.5")),
    (Decimal(10**40), pa.decimal256(50, 0), str(10**40)),
    (Decimal(1200), pa.decimal128(2, -2), Decimal(1200)),
    (b"ab", pa.binary(2), b"ab"),
    (None, pa.null(), None),
]


@pytest.mark.parametrize("nest", ["flat", "nested"])
def test_other_engines_read_every_storable_value(tmp_path, nest):
    def wrap(value):
        return value if nest == "flat" else [{"x": value}]

    columns = {
        f"a column, {index}": pa.array(
            [wrap(value), None], type if nest == "flat" else pa.list_(pa.struct({"x": type}), 1)
        )
        for index, (value, type, _) in enumerate(STORED)
    }
    table = storable(pa.table(columns))
    assert storable(pa.table(columns).schema.empty_table()).schema == table.schema
    assert "null" in str(table.schema)
    assert "null" not in str(delta_schema(table.schema))
    expected = [{name: wrap(case[2]) for name, case in zip(columns, STORED, strict=True)}, dict.fromkeys(columns)]
    by_deltalake, by_polars = through_delta(table, tmp_path)
    assert by_deltalake.to_pylist() == by_polars.to_dicts() == expected


@pytest.mark.parametrize(
    "table",
    [
        one([1], pa.timestamp("ns")),
        one([[{"x": -1}]], pa.list_(pa.struct({"x": pa.timestamp("ns", "UTC")}))),
        one([2**62], pa.timestamp("s")),
        one([(1, 2, 3)], pa.month_day_nano_interval()),
        one([{}]),
        one([{"x": 1, "X": 2}]),
        pa.table({"c": [1], "C": [2]}),
    ],
)
def test_what_delta_cannot_hold_is_refused_by_name(table):
    with pytest.raises(InputError, match=r"columns? 'c"):
        storable(table)


@pytest.mark.parametrize(
    ("types", "result"),
    [
        ((pa.null(), pa.int8(), pa.int32()), pa.int32()),
        ((pa.uint32(), pa.int8()), pa.int64()),
        ((pa.uint64(), pa.int8()), pa.decimal128(20, 0)),
        ((pa.int32(), pa.float32()), pa.float64()),
        ((pa.int64(), pa.decimal128(5, 2)), pa.decimal128(21, 2)),
        ((pa.date32(), US), US),
        ((pa.timestamp("ms", "Asia/Tokyo"), ZONED), ZONED),
        ((pa.list_(pa.null()), pa.list_(pa.int8())), pa.list_(pa.int8())),
        ((pa.struct({"x": pa.int8()}), pa.struct({"y": US, "X": pa.int16()})), pa.struct({"x": pa.int16(), "y": US})),
    ],
)
def test_the_narrowest_type_that_holds_all(types, result):
    assert merged(*types) == result


@pytest.mark.parametrize("types", [(pa.int8(), pa.bool_()), (US, ZONED), (pa.list_(US), US), (pa.string(), US)])
def test_types_with_nothing_in_common(types):
    assert merged(*types, as_text=True) == pa.string()
    with pytest.raises(InputError, match="column 'c' has the types"):
        merged(*types)


SCALARS = [pa.null(), pa.int8(), pa.uint16(), pa.int64(), pa.float32(), pa.float64(), pa.decimal128(30, 25), US, ZONED]


@given(
    st.lists(st.sampled_from([*SCALARS, pa.date32(), *map(pa.list_, SCALARS)]), min_size=1, max_size=4), st.randoms()
)
def test_the_order_of_schemas_does_not_matter(types, random):
    assert merged(*types, as_text=True) == merged(*random.sample(types, len(types)), as_text=True)


def test_conform_selects_renames_adds_and_casts():
    table = pa.table({"extra": [0, 0], "N": [1, 2**60], "s": [{"X": 1}, None], "l": [[1], None], "d": [0.1, None]})
    inner = pa.struct({"y": US, "x": pa.float64()})
    schema = pa.schema({"n": pa.float64(), "new": inner, "s": inner, "l": pa.string(), "d": pa.decimal128(3, 2)})
    result = conform(table, schema)
    assert result.schema == schema
    assert result.to_pylist() == [
        {"n": 1.0, "new": None, "s": {"y": None, "x": 1.0}, "l": "[1]", "d": Decimal("0.1")},
        {"n": 2.0**60, "new": None, "s": None, "l": None, "d": None},
    ]
    assert conform(result, schema) is result


@pytest.mark.parametrize(
    ("value", "type"),
    [
        (2**53 + 1, pa.float64()),
        (2**63 - 1, pa.float64()),
        ([2**53 + 1], pa.list_(pa.float64())),
        (Decimal("0.12345678901234567890123"), pa.float64()),
        (0.1, pa.float32()),
        (0.123, pa.decimal128(5, 2)),
        (1.5, pa.int64()),
        (300, pa.int8()),
        (2, pa.bool_()),
        (NOON, pa.date32()),
        (NOON, ZONED),
        (NOON, pa.int64()),
        (b"\xff", pa.string()),
        ({"x": 1, "y": 2}, pa.struct({"x": pa.int64()})),
        (1, pa.null()),
    ],
)
def test_conform_never_changes_a_value(value, type):
    with pytest.raises(InputError, match="column 'c'"):
        conform(one([value]), pa.schema({"c": type}))
