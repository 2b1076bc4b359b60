"""Inputs of other shapes than those the engine was tuned on. They are a fair test only while nobody tunes to them."""

import os
from pathlib import Path

from benchmarks.compare.inputs import Files, Input, numbered, pick
from benchmarks.compare.workloads import ROOT, task, workload

PUBLIC_TRACES = Path(os.environ.get("SHARDFLOW_TEST_DATA", ROOT.parent / "shared/data")) / "openxc"
_RECORDS = {"mpg-driving2.trace": 19_438, "mpg-idling.trace": 51_810}
_WIDE_ROW = 8
"""How many rows of the other inputs a wide one counts for."""


def _or_null(expression: str, salt: int) -> str:
    return f"CASE WHEN {pick(5, salt)} > 0 THEN {expression} END"


def _url(choices: int, salt: int) -> str:
    return (
        f"'https://shop.example/catalogue/département/' || md5({pick(choices, salt)}::TEXT) || '/index.html?view=full'"
    )


def _wide(rows: int) -> Files:
    columns = [f"{_or_null(_url(20_000, 0), 1)} AS url", f"{_or_null(_url(3000, 2), 3)} AS referrer"]
    columns += [f"{_or_null(pick(10**6, 10 + m), 20 + m)} AS m{m}" for m in range(10)]
    columns += [f"{_or_null(f'hex(hash(n, {m}))', 30 + m)} AS note{m}" for m in range(6)]
    columns += [f"TIMESTAMP '2026-01-01' + to_seconds({pick(10**7, 4)}) AS seen", f"{pick(2, 5)} = 0 AS is_mobile"]
    return numbered(", ".join(columns), rows // _WIDE_ROW)


def _clicks(rows: int) -> Files:
    """In no order, with a few pages far more popular than the rest."""
    page = f"'/page/' || floor(pow(5000, {pick(10**6, 1)} / 1e6))::INTEGER"
    return numbered(f"{pick(rows // 50)} AS visitor, {pick(86_400, 2)} AS second, {page} AS page", rows)


def _real_traces(rows: int) -> Files:
    """Copies of two of Ford's OpenXC traces."""
    for copy in range(max(1, rows // sum(_RECORDS.values()))):
        for number, name in enumerate(_RECORDS):
            yield f"car-{copy}/trip-{number}.json", f"SELECT content FROM read_text('{PUBLIC_TRACES / name}')"


WIDE = Input("wide", ("url",), _wide)
CLICKS = Input("clicks", ("visitor",), _clicks)
OPENXC = Input("openxc", ("car", "trip"), _real_traces, "{car}/{trip}.json", "jsonl", {"value": "string"})

_REFERRERS = "SELECT referrer, sum(m0 + m1) AS answer FROM t WHERE note0 IS NOT NULL GROUP BY referrer"
_PAUSES = """
    SELECT visitor, count(*) AS answer
    FROM (SELECT visitor, second - lag(second) OVER (PARTITION BY visitor ORDER BY second) AS pause FROM t)
    WHERE pause > 1800 GROUP BY visitor
"""
_VISITORS = "SELECT page, count(DISTINCT visitor) AS answer FROM t GROUP BY page"
_SPEEDS = "SELECT name, avg(value::DOUBLE) AS answer FROM t WHERE suffix(name, '_speed') GROUP BY name"

UNTUNED = tuple(
    workload(f"untuned-{number}", title, (source,), by, task(source, reduce={"by": by}, sql=sql))
    for number, (title, source, by, sql) in enumerate(
        (
            ("Wide rows, long keys, nulls", WIDE, "referrer", _REFERRERS),
            ("Window, rows in random order", CLICKS, "visitor", _PAUSES),
            ("Distinct count, uneven keys", CLICKS, "page", _VISITORS),
            ("Real OpenXC traces, copied", OPENXC, "name", _SPEEDS),
        ),
        start=1,
    )
)
