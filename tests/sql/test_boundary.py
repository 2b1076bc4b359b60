"""Whatever is accepted gives the same rows in the same order however the input is split."""

import duckdb
import pyarrow as pa
import pytest
from tests.sql.corpus import DEFINED, OPEN, REFUSED, lines
from tests.sql.partitions import SPLIT, VALUES, Layouts, tables

from shardflow.errors import InputError
from shardflow.sql.queries import BoundaryError, Split, prepare

INPUTS = tables(5000)


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    return Layouts(INPUTS, SPLIT, tmp_path_factory.mktemp("partitions"))


@pytest.fixture(scope="module")
def plain_duckdb():
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, table in INPUTS.items():
            connection.from_arrow(table).create(name)
        yield connection


@pytest.mark.parametrize("sql", lines(DEFINED))
def test_safe_queries_give_what_duckdb_gives_on_all_rows(sql, layouts, plain_duckdb):
    result = layouts.assert_independent(layouts.prepare(sql))
    used = {name: value for name, value in VALUES.items() if f"${name}" in sql}
    expected = plain_duckdb.sql(sql, params=used).to_arrow_table()
    assert result.column_names == expected.column_names
    assert len(result) == len(expected) > 0
    assert plain_duckdb.from_arrow(result).except_(plain_duckdb.from_arrow(expected)).fetchall() == []


@pytest.mark.parametrize("sql", lines(OPEN))
def test_ties_and_rounding_do_not_depend_on_partitions(sql, layouts):
    assert len(layouts.assert_independent(layouts.prepare(sql))) > 0


@pytest.mark.parametrize(("sql", "advice"), [line.split(" => ") for line in lines(REFUSED)])
def test_queries_that_see_the_boundary_are_refused_with_a_fix(sql, advice, layouts):
    with pytest.raises(InputError, match=advice):
        layouts.prepare(sql)


@pytest.mark.parametrize(
    ("safe", "unsafe"),
    [
        ("SELECT g, k, sum(f) FROM t GROUP BY ALL", "SELECT k, sum(f) FROM t GROUP BY ALL"),
        ("SELECT x, y FROM t FULL JOIN u USING (g, k)", "SELECT k, t.g FROM t JOIN u USING (k)"),
        ("SELECT t.* FROM t, u WHERE t.g = u.g AND t.k = u.k", "SELECT t.* FROM t, u WHERE t.g = u.k AND t.k = u.g"),
        ("SELECT sum(f) OVER (PARTITION BY g, k ORDER BY x) FROM t", "SELECT sum(f) OVER (PARTITION BY k, k) FROM t"),
        ("SELECT k, g FROM t UNION SELECT k, g FROM u", "SELECT k, g FROM t UNION SELECT g, k FROM u"),
    ],
)
def test_every_one_of_several_keys_counts(safe, unsafe, tmp_path):
    layouts = Layouts(tables(300, keys=4), Split(("t", "u"), ("k", "g")), tmp_path)
    assert len(layouts.assert_independent(layouts.prepare(safe))) > 0
    with pytest.raises(BoundaryError):
        layouts.prepare(unsafe)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k COLLATE nocase AS k, count(*) FROM t GROUP BY 1",
        "SELECT k, count(*) OVER (PARTITION BY k COLLATE nocase) FROM t",
        "SELECT DISTINCT ON (k COLLATE nocase) k FROM t",
        "SELECT a.k FROM t AS a JOIN t AS b ON a.k COLLATE nocase = b.k",
        "SELECT a.k FROM t AS a, t AS b WHERE a.k = b.k COLLATE nocase",
        "SELECT a.k FROM t AS a JOIN (SELECT k COLLATE nocase AS k FROM t) AS b USING (k)",
        "SELECT k FROM t UNION SELECT k COLLATE nocase FROM t",
        "SELECT a.k FROM t AS a JOIN t AS b ON a.k::INT = b.k::INT",
    ],
)
def test_text_keys_must_be_compared_exactly(sql):
    with pytest.raises(BoundaryError):
        prepare(sql, {"t": pa.schema({"k": pa.string()})}, {}, Split(("t",), ("k",)))
