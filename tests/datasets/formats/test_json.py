import json
from datetime import date
from decimal import Decimal
from functools import partial

import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardflow.errors import InputError

RECORDS = [{"a": 1, "s": 'x"{,:\\', "o": {"l": [1.5, None]}}, {"a": None, "s": "é\n😀", "o": None}]
PADDING = {"pad": "x" * 9000}  # small blocks are checked by Python alone


@pytest.fixture(scope="session")
def read_json(read):
    return partial(read, name="data.json")


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("chunk_bytes", [5, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        lines(RECORDS),
        "\ufeff\r\n" + lines(RECORDS).replace("\n", "\r\n\r\n"),
        json.dumps(RECORDS, ensure_ascii=False, separators=(",", ":")),
        "\n" + json.dumps(RECORDS, indent=2) + "\n",
        "".join(json.dumps(record, indent="\t") for record in RECORDS),
    ],
)
def test_every_layout_gives_the_same_rows(read_json, content, chunk_bytes):
    assert read_json(content, chunk_bytes=chunk_bytes).to_pylist() == RECORDS


def test_a_record_without_fields_is_a_row(read_json):
    assert read_json('{"a":1}\n{}', chunk_bytes=1).to_pylist() == [{"a": 1}, {"a": None}]


def test_one_object_is_one_row_and_an_empty_list_none(read_json):
    assert read_json("[ ]", "", '{"a": [1]}').to_pylist() == [{"a": [1]}]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1.50", "true", '"up"', "null", '{"x": 1}'], ["1.50", "true", "up", None, '{"x": 1}']),
        (["1", "2.5", "-Infinity"], [1.0, 2.5, float("-inf")]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", "1.0"], ["9007199254740993", "1.0"]),
        (["1" + "0" * 30, "1"], ["1" + "0" * 30, "1"]),
        (['"12"', '""', '"NA"'], ["12", "", "NA"]),
        (['"2024-01-02"', "null"], [date(2024, 1, 2), None]),
        (['"2024-01-02"', '""'], ["2024-01-02", ""]),
        (
            ["{}", '{"x": 1}', '{"X": 2.5, "y": []}'],
            [{"x": None, "y": None}, {"x": 1.0, "y": None}, {"x": 2.5, "y": []}],
        ),
        (["{}", "1"], ["{}", "1"]),
        (["[1.0]", "[]", '[null, "x"]'], [["1.0"], [], [None, "x"]]),
        (["[[1], []]", "[null]"], [[[1], []], [None]]),
    ],
)
def test_values_are_the_same_in_one_file_and_in_many(read_json, texts, values):
    records = [f'{{"v": {text}}}\n' for text in texts]
    assert read_json("".join(records))["v"].to_pylist() == values
    assert read_json(*records)["v"].to_pylist() == values


def test_a_field_may_first_appear_late(read_json):
    table = read_json('{"a":1}\n' * 200_000 + '{"A":2,"late":true}')
    assert table.slice(199_999).to_pylist() == [{"a": 1, "late": None}, {"a": 2, "late": True}]


def test_declared_types_are_read_from_the_original_text(read_json):
    content = '{"a": 0.12345678901234567890, "b": "12", "c": 1.10}'
    table = read_json(content, columns={"a": "decimal(21,20)", "b": "integer", "c": "string"})
    assert table.to_pylist() == [{"a": Decimal("0.12345678901234567890"), "b": 12, "c": "1.10"}]


@pytest.mark.parametrize("first", [{"n": 1}, PADDING, {"n": 1, "o": [PADDING]}])
@pytest.mark.parametrize(
    ("record", "message"),
    [
        ('{"a": 1', "not valid JSON"),
        ('{"a": "x}', "not valid JSON"),
        ('{"a": 01}', "not valid JSON"),
        ('{"a": 1,}', "not valid JSON"),
        ('{"a": [1}]', "not valid JSON"),
        ("12", "expecting an object"),
        ("null", "expecting an object"),
        ('[{"a": 1}]', "expecting an object"),
        ('{"a": 1, "A": 2}', "has 'a' twice"),
        ('{"o": [{"b": 1, "b": 2}]}', "column 'o': an object has 'b' twice"),
        ('{"a": "\\ud800"}', "half of a surrogate pair"),
        ('{"n": true}', "column 'n': 'true' does not fit the type integer"),
        ('{"n": [1]}', r"column 'n': '\[1\]' does not fit"),
        pytest.param('{"a":' * 40 + "1" + "}" * 40, "nested more than 32 deep", id="deep"),
        pytest.param('{"a":' + "[" * 50_000, "nested more than 32 deep", id="very deep"),
        pytest.param(json.dumps(dict.fromkeys(range(3000))), "more than 2,000 different fields", id="wide"),
    ],
)
def test_a_bad_record_is_refused_by_name_and_line(read_json, first, record, message):
    good = json.dumps(first)
    for content in (f"{good}\n\n{record}\n{good}\n", f"[{good},\n\n{record},\n{good}]"):
        with pytest.raises(InputError, match=f"data.json, line 3\\b.*{message}"):
            read_json(content, columns={"n": "integer"})


@pytest.mark.parametrize(
    "content", ['[{"a":1}', '[{"a":1},]', '[{"a":1}] x', '[{"a":1} {"a":2}]', '{"a":1},{"a":2}', "["]
)
def test_a_broken_list_is_refused(read_json, content):
    with pytest.raises(InputError, match="line 1: the record is not valid JSON"):
        read_json(content)


VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2**53 + 1, 1.5, "", 'a"\\', "[{,:", "2024-01-02", "2024-01-02T10:00:00"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)


@settings(max_examples=100)
@given(st.lists(VALUES, min_size=2, max_size=3))
def test_the_outcome_does_not_depend_on_how_records_are_split(read_json, values):
    records = [{"v": value} for value in values]
    together, apart = read_json(json.dumps(records)), read_json(*map(json.dumps, records))
    assert together.to_pylist() == apart.to_pylist()


@settings(max_examples=100)
@given(VALUES, st.integers(0, 60), st.integers(0, 1), st.sampled_from(["", *'{}[]",:\\0 \t']))
def test_damaged_text_is_accepted_only_if_it_is_still_json(read_json, value, at, removed, inserted):
    tail = "," + json.dumps([{"v": value}, {"w": 1}])[1:]
    content = "[" + json.dumps(PADDING) + tail[:at] + inserted + tail[at + removed :]
    try:
        records = json.loads(content)
    except ValueError:
        records = [None]
    if all(isinstance(record, dict) for record in records):
        assert len(read_json(content)) == len(records)
    else:
        with pytest.raises(InputError):
            read_json(content)


@pytest.mark.parametrize("columns", [None, {"value": "string"}])
@pytest.mark.parametrize(
    ("name", "records", "speeds", "top"),
    [
        ("mpg-driving2.trace", 19438, 1228, 57.91),
        ("mpg-idling.trace", 51810, 3766, 0),
        ("python-trace-shorter.json", 1000, 230, 0),
    ],
)
def test_real_traces(read_source, shared_data, name, records, speeds, top, columns):
    table = read_source(shared_data / "openxc" / name, format="jsonl", columns=columns)
    values = table.filter(pc.equal(table["name"], "vehicle_speed"))["value"].cast("double")
    assert (len(table), len(values), pc.max(values).as_py()) == (records, speeds, top)


def test_a_real_trace_that_is_not_json(read_source, shared_data):
    with pytest.raises(InputError, match=r"android-tracetxt\.trace, line 1"):
        read_source(shared_data / "openxc" / "android-tracetxt.trace", format="jsonl")


@pytest.mark.parametrize("layout", ["{}\n", "[{}]"])
@pytest.mark.parametrize("odd", [{}, {"é": 1, "n": 2}, {"n": 3}, {"n": 4, "é": "a", "more": True}])
def test_many_records_with_the_same_keys_and_one_without(read, layout, odd):
    records = [{"n": n, "é": None if n % 3 else 'a":,}'} for n in range(2000)]
    records[1500] = odd or records[1500]
    lines = [json.dumps(record, ensure_ascii=False) for record in records]
    rows = read(layout.format((",\n" if layout[0] == "[" else "\n").join(lines)), name="x.json").to_pylist()
    assert [row["n"] for row in rows] == [record["n"] for record in records]
    assert [row["é"] for row in rows] == [record.get("é") and str(record["é"]) for record in records]


@pytest.mark.parametrize(
    ("record", "last", "message"),
    [('{"a":1,"A":2}', "", "line 1: .* twice"), ('{"a":1,"b":2}', '{"a":1,"b":02}', "line 2001: .* not valid JSON")],
)
def test_many_records_with_the_same_keys_are_still_checked(read, record, last, message):
    with pytest.raises(InputError, match=message):
        read(f"{record}\n" * 2000 + last, name="x.jsonl")
