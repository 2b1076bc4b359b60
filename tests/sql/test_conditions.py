import datetime

import pyarrow as pa
import pytest

from shardflow.errors import InputError
from shardflow.sql.conditions import check_condition, holds, matching, may_match

NAN = float("nan")
VALUES = {"n": 3, "day": "2024-01-02", "nothing": None}
FILES = [
    pa.table({"x": [1, 2, None], "f": [0.5, NAN, 1.0], "s": ["03", "1", "1"], "day": [datetime.date(2024, 1, 1)] * 3}),
    pa.table({"x": [3, 5, 9], "f": [2.0, 3.0, None], "s": ["4", "7", "8"], "day": [datetime.date(2024, 1, 2)] * 3}),
]
SCHEMA = FILES[0].schema


def bounds_of(table):
    known = {name: [v for v in values if v is not None and v == v] for name, values in table.to_pydict().items()}
    return {name: (min(values), max(values)) for name, values in known.items()}


def test_holds():
    assert holds("$n > 2 AND $day LIKE '2024%'  -- why", VALUES)
    assert not holds("$n > 3", VALUES)
    assert not holds("$nothing", VALUES)


def test_matching_counts_null_as_false():
    assert matching("x < $n", FILES[0], VALUES) == pa.array([True, True, False])
    assert matching("true", FILES[0], VALUES) == pa.array([True] * 3)
    assert matching("x < $n", FILES[0][:0], VALUES) == pa.array([], pa.bool_())


def test_a_condition_says_what_it_uses():
    checked = check_condition("DAY < current_date AND x = $n", SCHEMA, VALUES)
    assert (checked.columns, checked.parameters, checked.deterministic) == (("x", "day"), {"n"}, False)
    assert check_condition("x = $n", SCHEMA, VALUES).deterministic


@pytest.mark.parametrize(
    "condition",
    [
        "",
        "x",
        "y > 1",
        "x > 1, x < 2",
        "x > 1 big",
        "true WHERE false",
        "true LIMIT 1",
        "true UNION SELECT false",
        "true; DROP TABLE input",
        "true) OR (true",
        "DISTINCT x > 1",
        "x > (SELECT 1)",
        "max(x) > 1",
        "geomean(x) > 1",
        "row_number() OVER () = 1",
        "unnest([true, false])",
        "COLUMNS(*) IS NULL",
    ],
)
def test_anything_but_one_test_of_one_row_is_refused(condition):
    with pytest.raises(InputError):
        check_condition(condition, SCHEMA, VALUES)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("x >= $n", [False, True]),
        ("$n > X", [True, False]),
        ("x > 2.5", [False, True]),
        ("x = -1 OR x > 9", [False, False]),
        ("x BETWEEN 2 AND 3", [True, True]),
        ("x NOT BETWEEN 1 AND 2", [True, True]),
        ("x IN (0, 5, 10)", [False, True]),
        ("x NOT IN (1, 2)", [True, True]),
        ("x < 3 AND s LIKE '0%'", [True, False]),
        ("x < 3 OR s LIKE '7%'", [True, True]),
        ("x IS NULL", [True, True]),
        ("x < f * 2", [True, True]),
        ("day = $day", [False, True]),
        ("day < $day::DATE - INTERVAL 1 HOUR", [True, False]),
        ("day < today() AND x > 100", [True, True]),
        ("s >= '4'", [False, True]),
        ("s = 3", [True, True]),
        ("s IN (3, 7)", [True, True]),
        ("f < 2", [True, False]),
        ("f = 3", [False, True]),
        ("f > 5", [True, True]),
        ("f = 'NaN'", [True, True]),
    ],
)
def test_files_are_skipped_only_if_no_row_matches(condition, expected):
    assert may_match(condition, SCHEMA, VALUES, [*map(bounds_of, FILES), {}]) == [*expected, True]
    for table, kept in zip(FILES, expected, strict=True):
        assert kept or matching(condition, table, VALUES).true_count == 0


def test_text_in_double_quotes_is_explained():
    with pytest.raises(InputError, match='"FR" is no column: if it is text, use single quotes'):
        check_condition('s = "FR"', SCHEMA, {})
