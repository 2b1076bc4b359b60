import pickle

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from tests.sql.partitions import VALUES, tables

from shardflow.sql.queries import Split, execute, prepare

BY_K = Split(("t",), ("k",))
T = tables(5000, keys=300)["t"]


def combiner_of(sql, table=T):
    query = pickle.loads(pickle.dumps(prepare(sql, {"t": table.schema}, VALUES, BY_K)))
    return query, query.combiner


def combined(combiner, pieces):
    partial = [execute(combiner.partial, {"t": rows.select(combiner.partial.columns["t"])}, VALUES) for rows in pieces]
    return execute(combiner.final, {"t": pa.concat_tables(partial)}, VALUES)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k, count(*), count(s), sum(x), min(s), max(f), avg(x) FROM t GROUP BY ALL",
        "SELECT k, avg(x * 1234567890123457), avg(x::INT) FROM t GROUP BY ALL",
        "SELECT k, bool_and(x > 1), bool_or(x > 7), bit_xor(x), count_if(x > 7), sum(x > 1) FROM t GROUP BY k",
        "SELECT k, sum(f::DECIMAL(12, 3)) AS x, sum(x) FILTER (s = $word) AS s FROM t WHERE x > $limit GROUP BY 1",
        "SELECT upper(s), sum(a.x) // count(*) AS n FROM t AS a GROUP BY s, a.k HAVING count(*) > 1 ORDER BY max(f)",
        "SELECT k, g FROM t GROUP BY ALL",
        "SELECT k, avg(x) FROM t WHERE x < 0 GROUP BY ALL",
    ],
)
def test_two_steps_give_exactly_the_result_of_one(sql):
    query, combiner = combiner_of(sql)
    for pieces in [T], [T[:1], T[:0], T[1:3000], T[3000:]], [T[2500:], T[:2500]]:
        assert combined(combiner, pieces) == execute(query, {"t": T}, VALUES)


def test_a_partial_sum_may_pass_64_bits():
    table = pa.table({"k": [1] * 3, "x": [2**62] * 3})
    table = pa.concat_tables([table, table.set_column(1, "x", pc.negate(table["x"]))])
    _, combiner = combiner_of("SELECT k, sum(x) AS n FROM t GROUP BY k", table)
    assert combined(combiner, [table[:3], table[3:]]).to_pydict() == {"k": [1], "n": [0]}


@pytest.mark.parametrize(
    "sql",
    [
        "FROM t",
        "SELECT k, sum(f) FROM t GROUP BY k",
        "SELECT k, median(x) FROM t GROUP BY k",
        "SELECT k, count(DISTINCT x) FROM t GROUP BY k",
        "SELECT k, avg(f::DECIMAL(12, 3)) FROM t GROUP BY k",
        "SELECT k, wavg(k, k) FROM t GROUP BY k",
        "SELECT k, sum(x) FROM t GROUP BY k, ROLLUP (g)",
        "SELECT k, g + 1 AS h, sum(x) FROM t GROUP BY ALL",
        "SELECT k, k + 1 AS j, sum(x) FROM t WHERE j > 2 GROUP BY k",
        "SELECT k, sum(n) FROM (SELECT k, count(*) AS n FROM t GROUP BY k, g) GROUP BY k",
    ],
)
def test_other_queries_have_none(sql):
    assert combiner_of(sql)[1] is None
