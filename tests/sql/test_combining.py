import math
import pickle
import random

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from tests.sql.partitions import VALUES, schemas, tables

from shardflow.sql.queries import Split, execute, prepare

BY_K = Split(("t",), ("k",))
T = tables(5000, keys=300)["t"]
WHOLE = {"dim": tables(10)["dim"]}


def combiner_of(sql, table=T, split=BY_K):
    query = pickle.loads(pickle.dumps(prepare(sql, schemas({"t": table, **WHOLE}), VALUES, split, is_scattered=True)))
    return query, query.combiner("t")


def combined(combiner, pieces):
    partial = [
        execute(combiner.partial, {"t": rows.select(combiner.partial.columns["t"]), **WHOLE}, VALUES) for rows in pieces
    ]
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
        "SELECT DISTINCT k, upper(s), 1 FROM t ORDER BY 2 DESC",
        "SELECT k, sum(x), sum(t.x), sum(k) FROM t GROUP BY ALL",
        "SELECT k, sum(f), avg(f), sum(x), avg(f * 1e-9), sum(f::FLOAT), sum(f * 1e17) FROM t GROUP BY ALL",
        "SELECT k, round(avg(f) FILTER (x > $limit), 3) AS f FROM t GROUP BY k HAVING sum(f) > 0 ORDER BY sum(f * 2)",
        "SELECT k, avg(x) FROM t WHERE x < 0 GROUP BY ALL",
        "SELECT k, g + 1 AS h, 'all' AS tag, sum(x) FROM t GROUP BY ALL",
        "SELECT k, x % 2 AS x, count(*) FROM t GROUP BY ALL ORDER BY x DESC",
        "SELECT k, x % 2 AS x, count(*) FROM t GROUP BY k, x",
        "SELECT k, x % 2 AS h, t.x % 2 + 1, sum(x) FROM t GROUP BY 1, h HAVING h > 0",
        "SELECT k, -g AS g, count(*) FROM t GROUP BY k, g ORDER BY g",
        "SELECT k, g, grouping(g), sum(x) FROM t GROUP BY k, ROLLUP (g)",
        "SELECT k, count(DISTINCT x), sum(DISTINCT g) FILTER (s = 'b'), count(*), avg(f) FROM t GROUP BY k",
        "SELECT k, x, count(DISTINCT x), median(DISTINCT g + k) FROM t GROUP BY k, x",
        "SELECT k, g, sum(x) FROM t GROUP BY k, g QUALIFY rank() OVER (PARTITION BY k ORDER BY count(*)) = 1",
        "SELECT t.k, d.label, sum(f * rate) FROM t LEFT JOIN dim AS d ON x = id GROUP BY k, label",
        "SELECT k, count(t.g), count(d.g), count(g) FROM t LEFT JOIN (SELECT 1 AS g) AS d USING (g) GROUP BY k",
        "SELECT k, count(g), count(d.g) FROM t NATURAL LEFT JOIN (SELECT 1 AS g) AS d GROUP BY k",
        "SELECT k, count(*) FROM t WHERE x IN (SELECT max(id) FROM dim GROUP BY label) GROUP BY k",
        "WITH w AS (SELECT k, unnest(string_split(s, ' ')) AS word FROM t) SELECT word, count(*) FROM w GROUP BY k, 1",
        "SELECT k, sum(x) FROM (SELECT * FROM t UNION ALL SELECT * FROM t WHERE g = 1) GROUP BY k",
    ],
)
def test_two_steps_give_exactly_the_result_of_one(sql):
    query, combiner = combiner_of(sql)
    for pieces in [T], [T[:1], T[:0], T[1:3000], T[3000:]], [T[2500:], T[:2500]]:
        assert combined(combiner, pieces) == execute(query, {"t": T, **WHOLE}, VALUES)


@pytest.mark.parametrize("rows", ["t", "t WHERE x < 0"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), count_if(x > 1), avg(x), avg(f), min(s), 'all' FROM {}",
        "SELECT count(DISTINCT s), count(*), count_if(x > 1), avg(x), sum(f), bit_xor(x) FROM {}",
        "SELECT g, count(x), avg(x) FROM {} GROUP BY ROLLUP (g)",
        "SELECT k, max(g) AS top FROM {} GROUP BY k ORDER BY top LIMIT 7",
        "SELECT k, row_number() OVER (ORDER BY max(g)) FROM {} GROUP BY k",
    ],
)
def test_a_plain_task_has_two_steps_too(sql, rows):
    query, combiner = combiner_of(sql.format(rows), split=None)
    assert combined(combiner, [T[2500:], T[:0], T[:2500]]) == execute(query, {"t": T}, VALUES)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'all', count(*) FROM t GROUP BY 1",
        "SELECT count(*) FROM (FROM t LIMIT 5)",
        "SELECT count(*) FROM dim LEFT JOIN t ON id = x",
        "SELECT count(*) FROM t WHERE x > (SELECT avg(x) FROM t)",
        "SELECT count(*) FROM dim",
        "SELECT n + 1 FROM (SELECT count(*) AS n FROM t)",
        "SELECT sum(_row) FROM t",
        "SELECT k, row_number() OVER () FROM t GROUP BY k",
        "SELECT DISTINCT ON (g) g, x, count(*) FROM t GROUP BY g, x",
    ],
)
def test_other_plain_tasks_have_one(sql):
    assert combiner_of(sql, split=None)[1] is None


def test_a_float_sum_in_the_order_of_the_rows_stays_whole():
    assert prepare("SELECT k, sum(f) FROM t GROUP BY k", {"t": T.schema}, {}, BY_K).combiner("t") is None


def test_a_float_sum_in_having_reads_the_column_and_not_an_alias():
    table = pa.table({"k": [1, 2], "f": [-1.5, 1.5]})
    query, combiner = combiner_of("SELECT k, k * 10 AS f FROM t GROUP BY k HAVING sum(f) > 0", table)
    assert execute(query, {"t": table}, {}).to_pydict() == {"k": [2], "f": [20]}
    assert combined(combiner, [table]).to_pydict() == {"k": [2], "f": [20]}


@pytest.mark.parametrize("aggregate", ["sum(f)", "round(avg(f * 2), 1)", '"first"(x ORDER BY g)'])
def test_a_rewritten_column_of_a_subquery_keeps_its_name(aggregate):
    sql = f"SELECT k, name FROM (UNPIVOT (SELECT k, {aggregate} FROM t GROUP BY k) ON COLUMNS(* EXCLUDE k))"
    query = combiner_of(sql)[0]
    assert "shardflow_" in query.text
    names = duckdb.sql(f"SELECT {aggregate} FROM (SELECT 1.5 AS f, 1 AS x, 1 AS g)").columns
    assert execute(query, {"t": T}, {})["name"].unique().to_pylist() == names


@pytest.mark.parametrize("total", ["(SELECT sum(t.f))", f"sum(f) + 0 * greatest({', '.join(['sum(f)'] * 100)})"])
def test_float_sums_that_do_not_fit_the_formula_are_added_in_order(total):
    query, combiner = combiner_of(f"SELECT k, {total} AS total FROM t GROUP BY k")
    assert combiner is None
    assert execute(query, {"t": T.filter(pc.field("k") == 2)}, {})["total"].to_pylist() == [
        pytest.approx(pc.sum(T.filter(pc.field("k") == 2)["f"]).as_py())
    ]


def float_sums(values):
    table = pa.table({"k": [1] * len(values), "f": pa.array(values, pa.float64())})
    query, combiner = combiner_of("SELECT k, sum(f) AS total, avg(f) AS mean FROM t GROUP BY k", table)
    [once], [twice] = (
        execute(query, {"t": table}, {}).to_pylist(),
        combined(combiner, [table[1:], table[:1]]).to_pylist(),
    )
    assert repr(once) == repr(twice)
    return once["total"], once["mean"]


@pytest.mark.parametrize("scale", [1e-300, 1e-25, 1e-7, 1, 1e9, 2.0**50, 1e17, 1e300])
def test_float_sums_are_accurate_at_any_scale(scale):
    generator = random.Random(1)
    values = [generator.uniform(-1, 3) * scale for _ in range(3000)]
    assert float_sums(values) == pytest.approx((math.fsum(values), math.fsum(values) / 3000), rel=1e-14, abs=0)
    assert float_sums([-values[0], None]) == (-values[0], -values[0])


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([0.1] * 10, "1.0"),
        ([1e15, 0.001, -1e15], "0.001"),
        ([None, None], "None"),
        ([0.0, -0.0], "0.0"),
        ([5e-324, 5e-324], "1e-323"),
        ([1.5e308, -1.5e308, 2.0], "2.0"),
        ([math.inf, 1.0], "inf"),
        ([math.inf, -math.inf], "nan"),
        ([math.nan, 1.0, None], "nan"),
    ],
)
def test_float_sums_of_awkward_values(values, total):
    assert repr(float_sums(values)[0]) == total


def test_a_partial_sum_may_pass_64_bits():
    table = pa.table({"k": [1] * 3, "x": [2**62] * 3})
    table = pa.concat_tables([table, table.set_column(1, "x", pc.negate(table["x"]))])
    _, combiner = combiner_of("SELECT k, sum(x) AS n FROM t GROUP BY k", table)
    assert combined(combiner, [table[:3], table[3:]]).to_pydict() == {"k": [1], "n": [0]}


@pytest.mark.parametrize(
    "sql",
    [
        "FROM t",
        "SELECT DISTINCT ON (k) k, x FROM t",
        "SELECT DISTINCT k, unnest([x, g]) FROM t",
        "SELECT DISTINCT k, count(*) OVER (PARTITION BY k) FROM t",
        "SELECT k, stddev(f) FROM t GROUP BY k",
        "SELECT k, sum(f * random()) FROM t GROUP BY k",
        "SELECT k, list(f) FROM t GROUP BY k",
        "SELECT k, max(f, 3) FROM t GROUP BY k",
        "SELECT k, to_json(struct_pack(g)) FROM t GROUP BY k, g",
        "SELECT k, epoch(max(to_hours(x * 10000000))) FROM t GROUP BY k",
        "SELECT k, alias(g) FROM t GROUP BY k, g",
        "SELECT k, median(k), count(*) FROM t GROUP BY k",
        "SELECT k, sum(x), sum(t.x), sum(t.x::BIGINT), wavg(k, k) FROM t GROUP BY k",
        "SELECT k, median(x) FROM t GROUP BY k",
        "SELECT k, median(x), count(*) FROM t GROUP BY ALL",
        "SELECT k, list(DISTINCT x) FROM t GROUP BY k",
        "SELECT k, avg(f::DECIMAL(12, 3)) FROM t GROUP BY k",
        "SELECT k, wavg(k, k) FROM t GROUP BY k",
        "SELECT k, -g AS g, count(*) FROM t GROUP BY k, g HAVING g > 0",
        "SELECT k, list_transform([1, 2], lambda g: g + 1) FROM t GROUP BY k, g",
        "SELECT k, t::VARCHAR FROM t GROUP BY k, g, x, f, s",
        "SELECT k, s::ENUM('b c', 'c d e', 'b', 'a', 'A') AS e FROM t GROUP BY ALL ORDER BY e",
        "SELECT k, count(*) FROM (SELECT DISTINCT k, x FROM t) GROUP BY k",
        "SELECT k, count(*) FROM t AS a JOIN t AS b USING (k, f) GROUP BY k",
        "SELECT k, sum(r) FROM (SELECT k, rank() OVER (PARTITION BY k ORDER BY x) AS r FROM t) GROUP BY k",
        "SELECT k, k + 1 AS j, sum(x) FROM t WHERE j > 2 GROUP BY k",
        "SELECT k, sum(n) FROM (SELECT k, count(*) AS n FROM t GROUP BY k, g) GROUP BY k",
    ],
)
def test_other_queries_have_none(sql):
    assert combiner_of(sql)[1] is None
