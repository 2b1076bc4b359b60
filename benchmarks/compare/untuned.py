"""Inputs of other shapes than those the engine was tuned on. They are a fair test only while nobody tunes to them."""

import os
from pathlib import Path

from benchmarks.compare.inputs import Files, Input, numbered, pick
from benchmarks.compare.workloads import ROOT, task, workload

PUBLIC_TRACES = Path(os.environ.get("SHARDFLOW_TEST_DATA", ROOT.parent / "shared/data")) / "openxc"
_RECORDS = {"mpg-driving2.trace": 19_438, "mpg-idling.trace": 51_810}
_PRODUCTS = 2000
_LOG_LINE = 4
"""How many rows of the other inputs a line of a log counts for."""


def _sales(rows: int) -> Files:
    """Two years of 300 shops, in the order of time."""
    select = f"""
        {pick(300)} AS shop, DATE '2025-01-01' + (n * 730 // {rows})::INTEGER AS day, {pick(_PRODUCTS, 1)} AS product,
        1 + {pick(9, 2)} AS quantity, (99 + {pick(9900, 3)}) / 100 AS price
    """
    return numbered(select, rows)


def _products(_: int) -> Files:
    return numbered(
        f"n AS product, 'category-' || {pick(40)} AS category, {pick(5, 1)} > 0 AS is_listed", _PRODUCTS, files=1
    )


def _logs(rows: int) -> Files:
    """The access logs of 40 web servers."""
    line = f"""concat(
        '10.', {pick(256, 1)}, '.', {pick(256, 2)}, '.7 - - [',
        strftime(TIMESTAMP '2026-01-01' + to_seconds(n // 20), '%d/%b/%Y:%H:%M:%S'), ' +0000] "GET /',
        ['item', 'search', 'cart', 'static'][1 + {pick(4, 3)}], '/', {pick(50_000, 4)}, ' HTTP/1.1" ',
        [200, 200, 200, 200, 304, 404, 500][1 + {pick(7, 5)}], ' ', {pick(90_000, 6)}
    )"""
    return numbered(f"'web-' || {pick(40)} AS host, {line} AS line", rows // _LOG_LINE)


def _real_traces(rows: int) -> Files:
    """Copies of two of Ford's OpenXC traces."""
    for copy in range(max(1, rows // sum(_RECORDS.values()))):
        for number, name in enumerate(_RECORDS):
            yield f"car-{copy}/trip-{number}.json", f"SELECT content FROM read_text('{PUBLIC_TRACES / name}')"


SALES = Input("sales", ("shop",), _sales)
PRODUCTS = Input("products", ("product",), _products)
LOGS = Input("logs", ("host",), _logs)
OPENXC = Input("openxc", ("car", "trip"), _real_traces, "{car}/{trip}.json", "jsonl", {"value": "string"})

_REVENUE = {
    "name": "first",
    "inputs": {"sales": {"dataset": "sales"}, "products": {"dataset": "products"}},
    "sql": """
        SELECT category, month(day) AS month, sum(quantity * price) AS answer
        FROM sales JOIN products USING (product) WHERE is_listed AND day >= DATE '2026-01-01' GROUP BY ALL
    """,
}
_REQUESTS = r"""
    SELECT host, part.client, part.path, part.status::INTEGER AS status, part.size::BIGINT AS answer
    FROM (
        SELECT host, regexp_extract(
            line, '^(\S+) .*"GET (\S+) [^"]*" (\d+) (\d+)$', ['client', 'path', 'status', 'size']
        ) AS part FROM t
    )
"""
_FORECAST = {
    "name": "first",
    "inputs": {"t": {"dataset": "sales", "columns": ["day", "quantity"]}},
    "reduce": {"by": "product"},
    "python": {
        "source": """
import pandas as pd
def run(t: pd.DataFrame):
    return {"answer": float(t.groupby("day")["quantity"].sum().ewm(span=28).mean().iloc[-1])}
"""
    },
}
_SPEEDS = "SELECT name, avg(value::DOUBLE) AS answer FROM t WHERE suffix(name, '_speed') GROUP BY name"

UNTUNED = (
    workload("untuned-1", "Star join, monthly revenue", (SALES, PRODUCTS), "category month", _REVENUE),
    workload(
        "untuned-2", "Parse logs, keep every row", (LOGS,), "host client path status", task(LOGS, map={}, sql=_REQUESTS)
    ),
    workload("untuned-3", "pandas forecast per product", (SALES,), "product", _FORECAST),
    workload(
        "untuned-4", "Real OpenXC traces, copied", (OPENXC,), "name", task(OPENXC, reduce={"by": "name"}, sql=_SPEEDS)
    ),
)
