"""A result never depends on the number of partitions or workers."""

import math
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tests.project import Project, python, workflow

from shardflow.datasets import relay

SCHEMA = pa.schema({"a": pa.int64(), "b": pa.string(), "g": pa.string(), "x": pa.int64()})
ROWS = {"t": {"dataset": "rows"}}
TASKS = [
    {"name": "sql-map", "inputs": ROWS, "map": {}, "sql": "SELECT a, b, sum(x * (_row + 1)) FROM t GROUP BY ALL"},
    {"name": "sql-rows", "inputs": ROWS, "map": {}, "sql": "SELECT a, b, x FROM t WHERE x % 2 = 0"},
    {"name": "in-place", "inputs": ROWS, "reduce": {"by": "a"}, "sql": "SELECT a, list(x) FROM t GROUP BY a"},
    {"name": "combined", "inputs": ROWS, "reduce": {"by": "g"}, "sql": "SELECT g, count(*), max(x) FROM t GROUP BY g"},
    {"name": "shuffled", "inputs": ROWS, "reduce": {"by": "g"}, "sql": "SELECT g, list(x) FROM t GROUP BY g"},
    {"name": "plain", "inputs": ROWS, "sql": "SELECT coalesce(list(x), []) AS xs FROM t"},
    {"name": "py-map", "inputs": ROWS, "map": {}, "python": python("def run(t): return {'xs': t['x'].to_list()}")},
    {
        "name": "py-reduce",
        "inputs": ROWS,
        "reduce": {"by": "g"},
        "python": python("def run(t): return t.select('x').head(3)"),
    },
    {
        "name": "join",
        "inputs": {"left": {"task": "py-map"}, "right": {"task": "sql-rows"}},
        "reduce": {"by": "b", "over": ["left", "right"]},
        "python": python("def run(left, right): return {'left': len(left), 'right': len(right)}"),
    },
]
FLOW = workflow(*TASKS, outputs={f"o{n}": {"task": t["name"], "dataset": t["name"]} for n, t in enumerate(TASKS)})


def nulls_last(key):
    return [(True, 0) if value is None else (False, value) for value in key]


def grouped(rows, *columns):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row[3])
    return sorted(groups.items(), key=lambda group: nulls_last(group[0]))


def expected(rows):
    rows = sorted(rows, key=lambda row: nulls_last(row[:2]))
    by_key, by_g = grouped(rows, 0, 1), grouped(rows, 2)
    return {
        "sql-map": [(*key, sum(x * n for n, x in enumerate(xs, 1))) for key, xs in by_key],
        "sql-rows": [(a, b, x) for a, b, _, x in rows if x % 2 == 0],
        "in-place": [(*key, xs) for key, xs in grouped(rows, 0)],
        "combined": [(*key, len(xs), max(xs)) for key, xs in by_g],
        "shuffled": [(*key, xs) for key, xs in by_g],
        "plain": [([row[3] for row in rows],)],
        "py-map": [(*key, xs) for key, xs in by_key],
        "py-reduce": [(*key, x) for key, xs in by_g for x in xs[:3]],
        "join": [
            (b, sum(key[1] == b for key, _ in by_key), sum(x % 2 == 0 for x in xs)) for (b,), xs in grouped(rows, 1)
        ],
    }


def check(rows, partition_size, workers, appends=1):
    """Returns the number of partitions."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        table = pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)
        for n in range(appends):
            part = table[len(rows) * n // appends : len(rows) * (n + 1) // appends]
            written = project.write("rows", part, ["a", "b"], partition_size)
        report = project.run(FLOW, workers=workers)
        assert {task["name"]: project.tuples(task["name"]) for task in TASKS} == expected(rows)
        assert report.tasks["sql-map"].partitions == written.partitions
        return written.partitions


@pytest.mark.parametrize(("partitions", "workers"), [(1, 3), (2, 1), (127, 2), (128, 3), (129, 1), (257, 4)])
def test_exact_partition_counts_with_null_keys_and_most_rows_on_one_key(partitions, workers):
    keys = [(None, None), *((n // 3, [None, "", "k"][n % 3]) for n in range(partitions - 1))]
    chosen = keys + [keys[-1]] * 9 * partitions
    rows = [(*key, [None, "x", "y", "é"][n * 7 % 4], n * 37 % 101) for n, key in enumerate(chosen)]
    assert check(rows[::2] + rows[1::2], 1, workers) == partitions


@st.composite
def skewed_rows(draw):
    key = st.tuples(st.none() | st.integers(-3, 20), st.none() | st.sampled_from(["", "a", "b", "ü"]))
    hot, share = draw(key), draw(st.sampled_from([0, 9]))
    keys = draw(
        st.permutations([k for key in draw(st.lists(key, min_size=5, max_size=25)) for k in [key] + [hot] * share])
    )
    return [(*key, draw(st.none() | st.sampled_from("pqr")), draw(st.integers(-50, 50))) for key in keys]


@settings(max_examples=8)
@given(skewed_rows(), st.sampled_from([1, 60, 200, 1000]), st.integers(1, 3), st.integers(1, 3))
@example([], 1, 2, 1)
def test_any_rows_in_any_partitions(rows, partition_size, workers, appends):
    check(rows, partition_size, workers, appends)


def test_rows_large_enough_for_files_and_indexed_spills():
    rows = [(n * 31 % 40, f"b{n % 7}", f"g{n * 13 % 301}", n % 97) for n in range(40_000)]
    assert check(rows, 100_000, 2, appends=2) > 8


def test_only_a_reduce_whose_groups_are_scattered_shuffles(project):
    rows = [{"a": n % 50, "b": str(n % 3), "g": str(n % 11), "x": n} for n in range(3000)]
    project.write("rows", rows, ["a", "b"], 5000)
    tasks = project.run(FLOW).tasks
    assert [name for name in ("sql-map", "in-place", "shuffled", "py-reduce") if tasks[name].bytes_shuffled] == [
        "shuffled",
        "py-reduce",
    ]


@pytest.mark.parametrize("partition_size", [1, 10_000])
def test_result_types_do_not_depend_on_which_keys_share_a_partition(project, partition_size):
    project.write("rows", [{"k": k, "x": None if k == 0 else k} for k in range(4)], ["k"], partition_size)
    body = python("""
        import datetime, pandas as pd
        def run(t: pd.DataFrame, k):
            moment = datetime.date(2026, 1, 1) if k == 0 else datetime.datetime(2026, 1, 1, 12)
            return {"type": str(t["x"].dtype), "mixed": [None, 1, 2.5, 3][k], "moment": moment}
    """)
    project.run(workflow({"name": "types", "inputs": ROWS, "map": {}, "python": body}), workers=1)
    assert [(kind, mixed, moment.hour) for _, kind, mixed, moment in project.tuples()] == [
        ("float64", None, 0),
        ("int64", 1.0, 12),
        ("int64", 2.5, 12),
        ("int64", 3.0, 12),
    ]


def test_a_query_that_could_see_the_boundary_is_refused_before_any_task_runs(project):
    project.write("rows", [{"k": 1, "x": 1}], ["k"])
    touched = project.folder / "touched"
    failure = project.fail(
        workflow(
            {"name": "first", "inputs": ROWS, "map": {}, "command": ["touch", str(touched)]},
            {"name": "total", "inputs": {"t": {"task": "first"}}, "map": {}, "sql": "SELECT k FROM t LIMIT 1"},
        )
    )
    assert "task 'total'" in failure.message
    assert "LIMIT" in failure.message
    assert not touched.exists()


@pytest.mark.parametrize("form", ["pl.DataFrame", "pl.LazyFrame", "pd.DataFrame", "pa.Table", "list[dict]"])
def test_repeating_text_reaches_python_as_plain_text(project, form):
    rows = [{"k": [None, "b", "a"][n % 3], "tag": [None, "", "x", "y"][n % 4], "n": n} for n in range(24_000)]
    project.write("tagged", rows[:12_000], ["k"])
    project.write("tagged", [row | {"k": row["k"] and row["k"].replace("a", "c")} for row in rows[12_000:]])
    source = f"""
        import pandas as pd, polars as pl, pyarrow as pa

        def run(t: {form}, k):
            t = t.collect() if isinstance(t, pl.LazyFrame) else t
            t = pl.from_arrow(pa.table(t)) if isinstance(t, pd.DataFrame) else pl.DataFrame(t)
            assert t["tag"].dtype == pl.String and t["k"].unique().to_list() == [k]
            return {{"tags": t["tag"].head(4).to_list(), "rising": t["n"].is_sorted(), "rows": len(t)}}
    """
    project.run(workflow({"name": "m", "inputs": {"t": {"dataset": "tagged"}}, "map": {}, "python": python(source)}))
    assert project.tuples() == [
        ("a", ["x", "", None, "y"], True, 4000),
        ("b", ["", None, "y", "x"], True, 8000),
        ("c", ["x", "", None, "y"], True, 4000),
        (None, [None, "y", "x", ""], True, 8000),
    ]


@pytest.mark.parametrize("crowding", [0, 2500])
def test_a_join_moves_only_the_input_that_lies_by_other_keys(project, crowding):
    project.write("items", [{"o": n // 4 * 3, "cents": n} for n in range(4000)], ["o"], partition_size="8Ki")
    orders = [{"c": n % 7, "o": n} for n in range(0, 3300, 5)] + [{"c": 9, "o": 3}] * crowding
    project.write("orders", orders, ["c"], partition_size="8Ki")
    join = {
        "name": "join",
        "inputs": {"i": {"dataset": "items"}, "r": {"dataset": "orders"}},
        "reduce": {"by": "o", "over": ["r", "i"]},
        "sql": "SELECT o, count(c) AS orders, count(cents) AS items FROM i FULL JOIN r USING (o) GROUP BY o",
    }
    report = project.run(workflow(join))
    ordered, sold = Counter(order["o"] for order in orders), dict.fromkeys(range(0, 3000, 3), 4)
    pairs = {o: (ordered[o], sold.get(o, 0)) for o in ordered.keys() | sold.keys()}
    assert sorted(project.tuples()) == sorted((o, a * (b or 1), b * (a or 1)) for o, (a, b) in pairs.items())
    assert (report.tasks["join"].bytes_shuffled > 25_000) == bool(crowding)


def test_one_huge_group_is_aggregated_by_many_workers(project):
    rows = [{"site": "big" if n % 10 else "small", "hour": n // 20, "f": n / 7} for n in range(4000)]
    project.write("visits", rows, ["site", "hour"], partition_size="8Ki")
    total = {"inputs": {"t": {"dataset": "visits"}}, "sql": "SELECT site, sum(f) AS f FROM t GROUP BY site"}
    report = project.run(workflow({"name": "total", "reduce": {"by": "site"}} | total))
    assert report.tasks["total"].partitions > 8
    assert dict(project.tuples()) == {s: math.fsum(r["f"] for r in rows if r["site"] == s) for s in ("big", "small")}


def test_a_reduce_with_few_rows_per_group_goes_back_to_a_shuffle(project):
    numbers = np.arange(120_000)
    project.write("rows", pa.table({"k": numbers // 100, "g": numbers // 3 * 2 + numbers % 2}), ["k"], "512Ki")
    count = {"inputs": ROWS, "reduce": {"by": "g"}, "sql": "SELECT g, count(*) FROM t GROUP BY g"}
    first, again = (project.run(workflow({"name": "count"} | count)).tasks["count"] for _ in range(2))
    assert first.done == first.partitions == again.reused == again.partitions < 4
    assert dict(project.tuples()) == Counter((numbers // 3 * 2 + numbers % 2).tolist())


def test_a_plain_aggregate_of_a_large_input_is_spread_over_the_workers(project):
    rows = [{"k": n // 20, "g": n % 3, "f": n / 7} for n in range(4000)]
    project.write("rows", rows, ["k"], partition_size="8Ki")
    project.write("names", [{"g": 0, "label": "none"}, {"g": 1, "label": "some"}, {"g": 2, "label": "some"}], ["g"])
    total = {
        "name": "total",
        "inputs": ROWS | {"names": {"dataset": "names"}},
        "keys": ["label"],
        "sql": "SELECT label, sum(f) FROM t JOIN names USING (g) GROUP BY label",
    }
    sums = [math.fsum(row["f"] for row in rows if bool(row["g"]) == some) for some in (False, True)]
    for size, is_spread in ("8Ki", True), ("1Mi", False):
        assert (project.run(workflow(total, partitionSize=size)).tasks["total"].partitions > 8) == is_spread
        assert project.tuples() == list(zip(("none", "some"), sums, strict=True))


def test_a_reduce_that_is_declared_a_scalar_may_have_several_partial_columns(project):
    project.write("rows", [{"k": n // 20, "g": n % 2, "x": n} for n in range(2000)], ["k"], partition_size="8Ki")
    mean = {"inputs": ROWS, "outputs": {"mean": "scalar"}, "sql": "SELECT g, avg(x) FROM t GROUP BY g"}
    project.run(workflow({"name": "mean", "reduce": {"by": "g"}} | mean))
    assert project.tuples() == [(0, 999.0), (1, 1000.0)]


@pytest.mark.parametrize("site", ["it's", "", "a\0b", -5])
def test_a_key_that_fills_whole_files_keeps_its_value(project, site):
    rows = [{"site": site if n % 10 else None, "hour": n // 500, "x": n} for n in range(12_000)]
    project.write("rows", rows, ["site", "hour"], partition_size="64Ki")
    sql = "SELECT site, hour, typeof(site), typeof(hour), sum(x) FROM t GROUP BY ALL"
    project.run(workflow({"name": "sums", "inputs": ROWS, "map": {}, "sql": sql}))
    sums = Counter()
    for row in rows:
        sums[row["site"], row["hour"], "BIGINT" if site == -5 else "VARCHAR", "BIGINT"] += row["x"]
    assert {row[:-1]: row[-1] for row in project.tuples()} == sums


def test_durations_in_a_large_result_reach_sql_and_datasets(project):
    project.write("rows", pa.table({"k": np.arange(5000)}), ["k"])
    source = "import polars as pl\ndef run(t): return t.with_columns(wait=pl.duration(seconds='k'))"
    waits = {"name": "waits", "inputs": ROWS, "map": {}, "python": python(source, batch=True)}
    top = {"name": "top", "inputs": {"t": {"task": "waits"}}, "sql": "SELECT max(wait)::TEXT FROM t"}
    project.run(workflow(waits, top, outputs={name: {"task": name, "dataset": name} for name in ("waits", "top")}))
    assert project.tuples("top") == [("01:23:19",)]
    assert project.tuples("waits") == [(k, k) for k in range(5000)]


def test_intervals_in_a_large_result_reach_the_next_task(project):
    project.write("rows", pa.table({"k": np.arange(12_000) // 3000, "g": np.arange(12_000) % 3000}), ["k"])
    longest = {"inputs": ROWS, "reduce": {"by": "g"}, "sql": "SELECT g, max(to_seconds(g + k)) AS d FROM t GROUP BY g"}
    total = {"name": "total", "inputs": {"t": {"task": "longest"}}, "sql": "SELECT sum(epoch(d)) FROM t"}
    project.run(workflow({"name": "longest"} | longest, total))
    assert project.tuples() == [(sum(range(3, 3003)),)]


def test_a_wide_shuffle_goes_in_rounds_and_keeps_the_order(project, monkeypatch):
    rows = [{"k": n // 10, "g": n * 31 % 700, "n": n} for n in range(8000)]
    project.write("wide", rows, ["k"], partition_size="8Ki")
    listed = {"inputs": {"t": {"dataset": "wide"}}, "sql": "SELECT g, list(n) AS ns FROM t GROUP BY g", "cache": False}
    flow = workflow({"name": "listed", "reduce": {"by": "g"}} | listed)
    direct = project.run(flow).tasks["listed"].bytes_shuffled
    monkeypatch.setattr(relay, "FAN_IN", 3)
    assert project.run(flow).tasks["listed"].bytes_shuffled > 1.5 * direct
    assert project.tuples() == [(g, [row["n"] for row in rows if row["g"] == g]) for g in range(700)]
