"""The benchmark's own checks must be able to fail, and its page must not flatter."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benchmarks.compare import bottleneck, page, plan, tables
from benchmarks.compare.answers import summarise
from benchmarks.compare.results import Cell, Results, Timing

CELL = Cell("words", plan.SIZES[2])


@pytest.mark.parametrize(
    ("words", "counts", "differs"),
    [("cba", [3.0, 2.0, 1.0], False), ("abc", [2, 1, 3], True), ("ab", [1, 2], True), ("abcc", [1, 2, 1, 2], True)],
)
def test_answers_are_compared_key_by_key(tmp_path, words, counts, differs):
    results = Results(tmp_path / "results.json")
    for engine, keys, values in (("cli", "abc", [1, 2, 3]), ("daft", words, counts)):
        pq.write_table(pa.table({"word": list(keys), "answer": values}), file := tmp_path / f"{engine}.parquet")
        results.record(CELL.on(engine), Timing(1, answer=summarise(plan.WORKLOADS["words"], [file])))
    assert bool(Results.load(results.path).disagreements()) == differs


@pytest.mark.parametrize(
    ("daft", "shown"),
    [(Timing(1.99), "**1.9x**"), (Timing(0.5), "**0.50x**"), (Timing(2, is_stopped=True), "over 2.0x")],
)
def test_the_page_shows_the_lead_over_the_fastest_peer(tmp_path, daft, shown):
    timings = {"cli": Timing(1), "daft": daft, "spark": Timing(2, is_stopped=True), "ray": Timing(excuse="failed")}
    results = Results(tmp_path / "results.json", {CELL.on(engine): timing for engine, timing in timings.items()})
    shutil.copy(Path(__file__).parents[1] / "docs/performance.md", tmp_path)
    page.write(results, plan.SIZES, tmp_path)
    assert f"| over 2.0 | failed | {shown} |" in (tmp_path / "performance.md").read_text()
    assert str(tables.lead(results, CELL)) in (tmp_path / "performance-lead.svg").read_text()


@pytest.mark.parametrize("count", [lambda partitions: 5 * partitions, lambda partitions: partitions * (partitions + 3)])
def test_linear_and_squared_counts_are_carried_forward(count):
    runs = [{"partitions": 10}, {"partitions": 100}]
    assert bottleneck.extrapolate(runs, lambda run: count(run["partitions"])) == pytest.approx(count(149_011))
