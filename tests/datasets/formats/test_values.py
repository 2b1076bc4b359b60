from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardflow.datasets.formats.reading import captured_columns
from shardflow.datasets.sources.listing import SourceFile
from shardflow.errors import InputError

BIG = 2**53 + 1


def column(*cells):
    return "k;v\n" + "".join(f"x;{cell}\n" for cell in cells)


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", " -2 ", "+3", "", "N/A", "\N{MINUS SIGN}4"], {}, [1, -2, 3, None, None, -4]),
        (["NA", "1", "2.50", "1e3", "-inf"], {}, [None, 1.0, 2.5, 1000.0, float("-inf")]),
        ([BIG, "1"], {}, [BIG, 1]),
        (["TRUE", "false", ""], {}, [True, False, None]),
        (
            ["2024-01-02", "2024/3/4", "25/12/2024", "1.2.2024"],
            {},
            [date(2024, *d) for d in ((1, 2), (3, 4), (12, 25), (2, 1))],
        ),
        (
            ["2024-01-02", "2024-01-02 3:04:05.1000000"],
            {},
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 100000)],
        ),
        (["2024-01-02T04:00+01:00", "2024-01-02 03:00:00 UTC"], {}, [datetime(2024, 1, 2, 3, tzinfo=UTC)] * 2),
        (["01/02/2024"], {"dateOrder": "DMY"}, [date(2024, 2, 1)]),
        (["1/2/2024 10:30"], {"dateOrder": "MDY"}, [datetime(2024, 1, 2, 10, 30)]),
        (["1.234", "1,5", "1\xa0234,5"], {"decimal": ","}, [1234.0, 1.5, 1234.5]),
        (["1,234", "7"], {"decimal": "."}, [1234, 7]),
        (["007", "12.0", "1e3"], {"columns": {"v": "integer"}}, [7, 12, 1000]),
        (
            ["0.1", "12345678901234567.89"],
            {"columns": {"V": "decimal(20,2)"}},
            [Decimal("0.1"), Decimal("12345678901234567.89")],
        ),
        (["yes", "0"], {"columns": {"v": "boolean"}}, [True, False]),
        (["2024-01-02 00:00:00"], {"columns": {"v": "date"}}, [date(2024, 1, 2)]),
    ],
)
def test_cells_become_values(read, cells, options, values):
    assert typed(read(column(*cells), **options)[1].to_pylist()) == typed(values)


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["-01.5", "2"],
        ["+15551234567", "1"],
        ["0x1F", "2"],
        ["1.50", "text"],
        [str(BIG), "1.5"],
        [str(2**64), "1"],
        ["12E999", "1"],
        ["true", "1"],
        ["NA", "NA"],
        ["NA", "DE"],
        ["01/02/2024", "soon"],
        ["1,5", "many"],
        ["2024-02-30", "2024-02-01"],
        ["2024-01-02T00:00:00.123456789", "2024-01-02"],
        ["2024-01-02T00:00Z", "2024-01-02T00:00"],
    ],
)
def test_what_no_type_holds_stays_as_written(read, cells):
    assert read(column(*cells))["v"].to_pylist() == cells
    assert read(*map(column, cells))["v"].to_pylist() == cells


@pytest.mark.parametrize(
    ("cells", "type", "message"),
    [
        (["25/12/2024", "01/02/2024"], None, "'01/02/2024' can be two dates: set `dateOrder: DMY`"),
        (["1", "1,5"], None, "'1,5' has a comma: set `decimal"),
        (["1.5", "1,234"], None, "'1,234' has a comma: set `decimal"),
        (["1", "1.5", "x"], "integer", "'1.5' does not fit the type integer"),
        (["1", "0x10"], "integer", "'0x10' does not fit"),
        (["1", "300"], "int8", "'300' does not fit"),
        (["1", BIG], "double", f"'{BIG}' does not fit the type double"),
        (["1", "1.234"], "decimal(5,2)", "'1.234' does not fit"),
        (["1", 2**128 + 5], "decimal(38,0)", "'3402.*' does not fit"),
        (["2024-01-02", "2024-01-02 10:00"], "date", "'2024-01-02 10:00' does not fit"),
        (["2024-01-02", "2024-01-02 10:00Z"], "timestamp", "'2024-01-02 10:00Z' does not fit"),
    ],
)
def test_an_ambiguous_or_unfit_cell_is_named(read, cells, type, message):
    with pytest.raises(InputError, match=f"data.csv, line 3, column 'v': {message}"):
        read(column(*cells), columns=type and {"v": type})


def test_the_unfit_cell_is_found_among_many(read):
    with pytest.raises(InputError, match="line 3002, column 'v': 'x'"):
        read(column(*range(3000), "x", *range(3000), "y"), columns={"v": "double"}, chunk_bytes=20000)


CELLS = [
    ["1", "-0", " 7", "+3", "007", BIG, 2**53, 2**70, "1.50", "1.234", "1e3", "1,5", "1,234", "1.234,5", "inf"],
    ["2024-01-02", "2024-01-02 10:00", "2024-01-02T10:00Z", "01/02/2024", "13/02/2024 1:00", "02/13/2024", "1.2.2024"],
    ["true", "FALSE", "1", "x"],
]


@settings(max_examples=60)
@given(
    st.sampled_from(CELLS).flatmap(
        lambda cells: st.lists(st.sampled_from([*cells, "", "NA", "x"]), min_size=2, max_size=3)
    ),
    st.sampled_from([{}, {}, {"decimal": ",", "dateOrder": "DMY"}, {"decimal": ".", "dateOrder": "MDY"}]),
)
def test_the_outcome_does_not_depend_on_how_rows_are_split(read, cells, options):
    def outcome(*contents, **more):
        try:
            return read(*contents, **options, **more)
        except InputError as error:
            return str(error).partition("column")[2]

    assert outcome(column(*cells)) == outcome(*map(column, cells)) == outcome(column(*cells), chunk_bytes=1)


def test_a_column_may_appear_in_some_files_only(read):
    assert read("a\n1\n", "B,A\nx,2.5\n").to_pylist() == [{"a": 1.0, "B": None}, {"a": 2.5, "B": "x"}]


def test_captures_are_typed_like_cells(read_source, tmp_path):
    for name in ("7_2024-01-02_1.csv", "10_2024-01-03_01.csv"):
        (tmp_path / name).write_text("v\n1\n")
    assert read_source(f"{tmp_path}/{{n}}_{{day}}_{{code}}.csv").to_pylist() == [
        {"v": 1, "n": 7, "day": date(2024, 1, 2), "code": "1"},
        {"v": 1, "n": 10, "day": date(2024, 1, 3), "code": "01"},
    ]


def test_a_column_must_agree_with_its_capture(read_source, tmp_path):
    (tmp_path / "07.csv").write_text("N,v\n7,a\n,b\n")
    assert read_source(f"{tmp_path}/{{n}}.csv")["n"].to_pylist() == [7, 7]
    (tmp_path / "8.csv").write_text("n,v\n8,a\n9,b\n")
    with pytest.raises(InputError, match=r"8\.csv, line 3, column 'n': the file has '9' but its path has '8'"):
        read_source(f"{tmp_path}/{{n}}.csv")


def test_captures_alone_make_one_row():
    file = SourceFile("x", "/x", 0, "", {"Shot": "3", "frame": "4"})
    assert captured_columns(file, names=["shot"], types={"frame": pa.string()}).to_pylist() == [
        {"shot": 3, "frame": "4"}
    ]
    with pytest.raises(InputError, match="x, its path, column 'frame': '4' does not fit the type date"):
        captured_columns(file, types={"frame": pa.date32()})
