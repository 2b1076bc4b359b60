"""Whatever is accepted gives the same rows in the same order however the input is split."""

import duckdb
import pytest
from tests.sql.corpus import DEFINED, OPEN, REFUSED, lines
from tests.sql.partitions import SPLIT, VALUES, Layouts, tables

from shardflow.errors import InputError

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
