import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.sql.partitions import assert_same, numbered, tables

from shardflow.errors import InputError, ShardflowError
from shardflow.sql.limits import configure
from shardflow.sql.queries import BoundaryError, ParquetFiles, Split, execute, prepare

BY_K = Split(("t",), ("k",))
T = pa.table({"k": [2, 1, 2, None], "x": [5, 7, 3, 1], "s": ["z y", "b", "a", "c"]})
DIM = pa.table({"x": [3, 5], "label": ["three", "five"]})


def checked(sql, split=BY_K, table=T, **values):
    return prepare(sql, {"t": table.schema, "dim": DIM.schema}, values, split)


def run(sql, split=BY_K, table=T, **values):
    query = pickle.loads(pickle.dumps(checked(sql, split, table, **values)))
    inputs = {"t": numbered(table, split.keys if split else ()), "dim": numbered(DIM, ())}
    return execute(query, {name: rows.select(query.columns[name]) for name, rows in inputs.items()}, values).to_pydict()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT x FROM t", [5, 7, 3, 1]),
        ("SELECT x FROM t LIMIT 2", [5, 7]),
        ("SELECT x FROM t ORDER BY k DESC", [3, 5, 7, 1]),
        ("SELECT max(x) AS x FROM t GROUP BY k", [1, 5, 7]),
        ("SELECT max(x) AS x FROM t GROUP BY k LIMIT 2", [1, 5]),
        ("SELECT x, -_row AS _row FROM t", [1, 3, 7, 5]),
        ("SELECT t.x, t._row FROM t LEFT JOIN dim USING (x)", [5, 7, 3, 1]),
        ("SELECT row_number() OVER () AS x FROM t", [1, 2, 3, 4]),
        ("SELECT count(*) AS x FROM t", [4]),
        ("WITH RECURSIVE r(x) AS (SELECT 1 UNION SELECT x + 1 FROM r WHERE x < 3) FROM r", [1, 2, 3]),
        ("VALUES (2), (1)", [2, 1]),
    ],
)
def test_order_of_a_plain_result(sql, expected):
    assert list(run(sql, None).values()) == [expected]


def test_ties_fall_in_input_order():
    table = pa.table({"k": [1] * 3000, "x": range(3000, 0, -1), "same": [0] * 3000})
    ranked = run("SELECT k, x FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY same) = 2", table=table)
    assert ranked["x"] == [2999]
    assert run("SELECT k, list(label) AS l FROM t JOIN dim USING (x) GROUP BY k")["l"] == [["five", "three"]]


def test_rows_that_a_filter_leaves_of_a_batch_keep_their_place():
    table = pa.table({"k": [1] * 6000, "x": range(6000)})
    result = run("SELECT k, list(x) AS l FROM t WHERE x = 0 OR x > 2047 GROUP BY k", table=table)
    assert result["l"] == [[0, *range(2048, 6000)]]


def test_a_union_yields_its_sides_in_the_order_written():
    sides = " UNION ALL ".join(f"SELECT k, {side} AS side FROM t WHERE k = 1" for side in range(6))
    for _ in range(5):
        assert run(f"SELECT k, list(side) AS l FROM ({sides}) GROUP BY k")["l"] == [list(range(6))]


def test_keys_left_out_are_added_in_front():
    result = run("SELECT unnest(string_split(s, ' ')) AS word FROM t")
    assert list(result.items()) == [("k", [2, 2, 1, 2, None]), ("word", ["z", "y", "b", "a", "c"])]
    assert run("SELECT sum(x) AS n FROM t GROUP BY k ORDER BY 1") == {"k": [None, 1, 2], "n": [1, 7, 8]}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM t WHERE _row = 0",
        "SELECT t.* FROM t LEFT JOIN dim USING (x) WHERE t._row = 0",
        "SELECT DISTINCT COLUMNS(*) FROM t WHERE _ROW = 0",
        "SELECT * EXCLUDE (_row) FROM t WHERE _row = 0",
        "WITH a AS (SELECT *, _row FROM t) SELECT * FROM a WHERE _row = 0",
        "SELECT a.* FROM (SELECT *, _row FROM t) AS a WHERE _row = 0 ORDER BY ALL",
        "SELECT * FROM t WHERE EXISTS (FROM dim WHERE t._row = 0)",
        "SELECT * FROM t SEMI JOIN dim ON t._row = 0",
    ],
)
def test_stars_leave_out_row(sql):
    result = run(sql)
    assert list(result) == ["k", "x", "s"]
    assert sorted(result["x"]) == [1, 5, 7]


def test_only_what_is_used_is_asked_for():
    query = checked("SELECT k, max(_row) + $a AS n FROM t GROUP BY k", a=1, b=2)
    assert (query.columns, query.parameters) == ({"t": ("k", "_row"), "dim": ()}, {"a"})
    assert checked("WITH a AS (FROM t WHERE x > 1) SELECT k, count(*) FROM a GROUP BY k").columns["t"] == ("k", "x")
    assert checked("SELECT * EXCLUDE (s) FROM t").columns["t"] == ("k", "x")
    assert checked("SELECT k, lag(x) OVER (PARTITION BY k) FROM t").columns["t"] == ("k", "x")


@pytest.mark.parametrize(
    "value", ["'); DROP TABLE t; -- $b {{ }}\n\\", 2**40, 0.1, True, None, [1, 2], Decimal("1.50")]
)
def test_parameters_arrive_as_values(value):
    assert run("SELECT $a, $A AS other", None, a=value, A=1) == {"$a": [value], "other": [1]}


def test_a_text_parameter_compares_with_dates_in_utc():
    sql = "SELECT DATE '2024-01-02' > $day AS later, hour(TIMESTAMPTZ '2024-01-01 05:00:00+02') AS h"
    assert run(sql, None, day="2024-01-01") == {"later": [True], "h": [3]}


def test_integer_sums_are_64_bits_and_overflow_is_an_error():
    query = checked("SELECT k, sum(x) AS n, {'a': [sum(x)]} AS nested FROM t GROUP BY k")
    assert query.schema.types[1:] == [pa.int64(), pa.struct({"a": pa.list_(pa.int64())})]
    with pytest.raises(InputError, match="out of range"):
        run("SELECT k, sum(x) FROM t GROUP BY k", table=pa.table({"k": [1, 1], "x": [2**62] * 2}))


@pytest.mark.parametrize(
    ("sql", "deterministic"),
    [
        ("SELECT isnan('NaN'::FLOAT), isinf('-inf'::FLOAT), isinf('inf'::DOUBLE)", True),
        ("SELECT year(now())", False),
        ("SELECT current_date", False),
        ("SELECT current_timestamp", False),
        ("SELECT localtime", False),
        ("SELECT ago(INTERVAL 1 DAY)", False),
        ("SELECT age(TIMESTAMP '2020-01-01')", False),
        ("SELECT list_transform([1], lambda v: random())", False),
        ("SELECT uuid()", False),
        ("SELECT current_setting('memory_limit')", False),
        ("FROM t USING SAMPLE 1", False),
        ("FROM range((random() * 3)::INT)", False),
        ("FROM range(day(current_date))", False),
        ("FROM read_csv($path)", False),
        ("FROM read_text($path)", False),
        ("SELECT x, c.b FROM t JOIN read_csv($path) AS c(b) ON b = x", False),
        ("SELECT year(TIMESTAMPTZ '2020-01-01') + x, $path FROM t, range(2)", True),
    ],
)
def test_deterministic(sql, deterministic, tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    query = checked(sql, None, path=str(tmp_path / "a.csv"))
    assert query.deterministic == deterministic
    assert execute(query, {"t": T}, {"path": str(tmp_path / "a.csv")}).schema == query.schema


@pytest.mark.parametrize(
    "sql",
    [
        "",
        "SELECT 1; SELECT 2",
        "DROP TABLE t",
        "SELEC 1",
        "SELECT nosuch(x) FROM t",
        "SELECT $nosuch",
        "FROM nosuch",
        "SET threads = 4",
        "COPY t TO 'out.csv'",
        "EXPLAIN FROM t",
        "SUMMARIZE t",
        "PIVOT t ON s",
        "FROM query('FROM t')",
        "FROM enable_logging()",
        "FROM information_schema.tables",
        "FROM duckdb_tables",
        "SELECT setseed(0.5)",
        "WITH gone AS (DELETE FROM t RETURNING *) FROM gone",
    ],
)
def test_what_is_wrong_for_any_columns_is_told_apart(sql):
    with pytest.raises(BoundaryError):
        checked(sql, None)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT xs FROM t", 'column "xs" not found'),
        ("FROM dims", "did you mean 'dim'"),
        ("SELECT $limt", "did you mean 'limit'"),
        ("SELECT ?", "by name"),
        ("SELECT 1\nFROM t WHERE WHERE", r"line 2"),
        ("SELECT x, k AS X FROM t", "two columns named"),
        ("FROM t JOIN dim ON true", "two columns named 'x'"),
        ("SELECT rowid FROM t", "_row"),
        ("SELECT get_bit('01'::BIT, 1)", "BIT"),
        ("SELECT COLUMNS('.*') FROM t ORDER BY _row", "list the columns"),
        ("SELECT " + "(" * 50 + "1" + ")" * 50, "nested too deeply"),
        ("SELECT " + "NOT " * 5000 + "true", "nested too deeply"),
        ("SELECT " + "nullif(" * 30 + "1" + ", 1)" * 30, "too often"),
        ("SELECT 1 AS a0" + "".join(f", a{n} + a{n} AS a{n + 1}" for n in range(30)), "too often"),
        ("SELECT 2" + " + 1" * 150, "nested too deeply"),
        ("SELECT 1" + " + 1" * 5000, "nested too deeply"),
        ("SELECT '" + "a" * 200_000 + "'", "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_explained(sql, message):
    with pytest.raises(InputError, match=message):
        checked(sql, None, limit=1)


def test_a_failed_cast_names_the_value():
    with pytest.raises(InputError, match=r"^Could not convert string 'z y' to INT32[^\n]*$"):
        run("SELECT k, s::INT AS n FROM t")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT sum(x) AS n, count(*) AS c, max(upper(s)) AS s FROM gone", {"n": [None], "c": [0], "s": [None]}),
        ("SELECT x, g.y FROM dim LEFT JOIN gone AS g USING (x) WHERE z IS NULL", {"x": [3, 5], "y": [None, None]}),
        ("SELECT a.x, b.y FROM gone AS a, lost AS b WHERE a.day > '2024-01-01'", {"x": [], "y": []}),
        ("SELECT (SELECT count(p) FROM gone) + (SELECT count(p) FROM lost) AS n", {"n": [0]}),
        ("FROM dim UNION ALL FROM gone", DIM.to_pydict()),
        ("FROM gone", {}),
    ],
)
def test_an_input_with_unknown_columns_has_whatever_is_asked(sql, expected):
    query = prepare(sql, {"dim": DIM.schema}, {}, None, open_inputs=["gone", "lost"])
    assert execute(query, {"dim": DIM}, {}).to_pydict() == expected


def test_a_skipped_side_of_a_join_keeps_the_other():
    sql = "SELECT k, count(y) AS n FROM t FULL JOIN gone USING (k) GROUP BY k"
    query = prepare(sql, {"t": T.schema}, {}, Split(("t", "gone"), ("k",)), open_inputs=["gone"])
    assert execute(query, {"t": T}, {}).to_pydict() == {"k": [1, 2, None], "n": [0, 0, 0]}


def test_parquet_paths_are_literal_and_extra_columns_stay_hidden(tmp_path):
    folder = tmp_path / "k=9" / "it's"
    folder.mkdir(parents=True)
    pq.write_table(T[:2].append_column("extra", pa.array([0, 0])), folder / "b[1]*?.parquet")
    pq.write_table(T[2:].select(["s", "x", "k"]), folder / "a.parquet")
    pq.write_table(T, folder / "b1xy.parquet")
    paths = (folder / "b[1]*?.parquet", folder / "a.parquet")
    assert execute(checked("FROM t"), {"t": ParquetFiles(paths, T.schema)}, {}) == T
    assert execute(checked("FROM t"), {"t": ParquetFiles((), T.schema)}, {}) == T[:0]


@pytest.mark.parametrize(("condition", "kept"), [("f > 100", [1]), ("f < 100", [2, 3])])
def test_nan_is_larger_than_what_a_files_statistics_show(condition, kept, tmp_path):
    pq.write_table(table := pa.table({"k": [1, 2, 3], "f": [float("nan"), 1, 5]}), tmp_path / "t.parquet")
    files = ParquetFiles((tmp_path / "t.parquet",), table.schema)
    assert execute(checked(f"SELECT k FROM t WHERE {condition}", table=table), {"t": files}, {})[0].to_pylist() == kept


@pytest.mark.parametrize(
    ("sql", "order_sensitive", "row_wise"),
    [
        ("SELECT k, unnest([x, g]) FROM t WHERE x > 1", True, True),
        ("SELECT k, sum(f), list(x) FROM t GROUP BY k", True, False),
        ("SELECT k, f, lag(x) OVER (PARTITION BY k) FROM t", True, False),
        ("SELECT k, sum(f) OVER (PARTITION BY k ORDER BY x) FROM t", True, False),
        ("SELECT DISTINCT ON (k) * FROM t", True, False),
        ("SELECT k, sum(x), max(f) FROM t GROUP BY k", False, False),
        ("SELECT k, sum(f) FROM t JOIN dim USING (x) GROUP BY k", False, False),
    ],
)
def test_files_out_of_order_are_sorted_when_it_matters(sql, order_sensitive, row_wise, tmp_path):
    table = tables(5000)["t"]
    pq.write_table(table, tmp_path / "t.parquet")
    query = checked(sql, table=table)
    assert (query.order_sensitive, query.row_wise) == (order_sensitive, row_wise)
    for sort_by in ("s", "g"), ("k",):
        files = ParquetFiles((tmp_path / "t.parquet",), table.schema, sort_by)
        expected = execute(query, {"t": table.sort_by([(name, "ascending") for name in sort_by]), "dim": DIM}, {})
        assert_same(execute(query, {"t": files, "dim": DIM}, {}), expected, sort_by)


@pytest.mark.parametrize("sql", ["sum(f), avg(f), stddev(f), list(x)", "sum(if(x >= 0 OR x IS NULL, 0.1, f)), min(f)"])
def test_a_plain_result_does_not_depend_on_batches(sql):
    table = tables(9000)["t"]
    query = checked(f"SELECT {sql} FROM t", None, table)
    chopped = pa.Table.from_batches(table.to_batches(max_chunksize=777))
    assert execute(query, {"t": chopped}, {}) == execute(query, {"t": table}, {})


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k, avg(x / 3) OVER (PARTITION BY k ROWS 2 PRECEDING), lag(s) OVER (PARTITION BY k) FROM t",
        "SELECT k, s, count(*) AS n FROM t GROUP BY k, s QUALIFY row_number() OVER (PARTITION BY k ORDER BY n) = 1",
        "SELECT k, sum(x / 3), list(label), any_value(s) FROM t JOIN dim USING (x) GROUP BY k",
        "SELECT k, sum(if(x > 1, 0.1, x / 3)), geomean(x) FROM t GROUP BY k",
        "SELECT k, x / sum(x / 3) OVER (PARTITION BY k) FROM t",
        "SELECT DISTINCT ON (k) * FROM t ORDER BY x",
    ],
)
def test_common_order_sensitive_queries_run_on_whole_partitions(sql):
    assert not checked(sql).isolated


def test_a_moving_average_follows_input_order():
    assert run("SELECT avg(x / 2) OVER (PARTITION BY k ROWS 1 PRECEDING) AS m FROM t")["m"] == [3.5, 2.0, 2.5, 0.5]


def test_column_types_survive():
    table = pa.table(
        {
            "k": pa.array(["a"]).dictionary_encode(),
            'odd "name"': pa.array([[{"a b": 1}]]),
            "at": pa.array([datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)]),
            "price": [Decimal("1.25")],
            "nothing": pa.nulls(1),
            "pair": pa.array([[1.0, 2.0]], pa.list_(pa.float32(), 2)),
            "tags": pa.array([[("a", 1)]], pa.map_(pa.large_string(), pa.int8())),
            "raw": [b"\0"],
        }
    )
    assert run("FROM t", table=table) == table.to_pydict()


def test_groups_are_folded_in_order_when_memory_is_short(tmp_path):
    rows = np.arange(1_200_000)
    table = pa.table({"k": rows % 400_000, "x": rows})
    query = checked("SELECT k, last(x) AS x FROM t GROUP BY k", table=table)
    try:
        configure(40 * 2**20, tmp_path)
        assert execute(query, {"t": table}, {}) == table[800_000:]
        configure(5 * 2**20, tmp_path)
        with pytest.raises(ShardflowError, match="lower partitionSize"):
            execute(query, {"t": table}, {})
    finally:
        configure(None, tmp_path)


def test_a_timeout_stops_the_query():
    query = checked("SELECT max(hash(range)) FROM range(1000000000000)", None)
    for seconds in (0, 0.05):
        with pytest.raises(TimeoutError):
            execute(query, {}, {}, timeout=seconds)
    assert execute(checked("FROM t"), {"t": T}, {}, timeout=60) == T


def test_threads_do_not_see_each_other():
    query = checked("SELECT k, sum(x) + $n AS n FROM t GROUP BY k", n=0)

    def total(n):
        return execute(query, {"t": T.slice(0, 1).set_column(1, "x", [[n]])}, {"n": n})["n"][0].as_py()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, range(200))) == list(range(0, 400, 2))


@pytest.mark.parametrize("order", ["v", "v DESC", "v NULLS FIRST", "v DESC NULLS FIRST", "s DESC, v", "span DESC"])
def test_the_top_rows_of_a_key_tie_in_input_order(order):
    table = pa.table(
        {
            "k": [1] * 7,
            "v": [0.0, None, -0.0, float("nan"), 2.0, 2.0, None],
            "s": ["b", "", None, "b", "a\0", "a", "b"],
            "n": range(7),
        }
    )
    span = "CASE WHEN n % 2 = 0 THEN INTERVAL 1 DAY ELSE to_hours(22 + n) END"
    top = "SELECT k, n FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY {}) <= 2"
    order = order.replace("span", span)
    query = prepare(top.format(order), {"t": table.schema}, {}, Split(("t",), ("k",)))
    expected = duckdb.from_arrow(table).query("t", top.format(f"{order}, n") + " ORDER BY n").to_arrow_table()
    assert not query.isolated
    assert execute(query, {"t": table}, {}) == expected
