"""The raw files that workloads read. They are made from row numbers alone, so every run gets the same ones."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
from benchmarks.harness import resource

WORDS_PER_LINE = 20
ITEMS_PER_ORDER = 8
_RECORDS_PER_TRACE = 100_000

Files = Iterator[tuple[str, str]]
"""Each file's path, and the query for its rows."""


@dataclass(frozen=True)
class Input:
    name: str
    keys: tuple[str, ...]
    files: Callable[[int], Files]
    pattern: str = "*.parquet"
    format: str = "parquet"
    columns: dict[str, str] = field(default_factory=dict)
    partition_size: str | None = None

    def dataset(self, raw: str | None = None) -> dict[str, Any]:
        """Its manifest, with the files under `raw` as the source."""
        source = raw and {"uri": f"{raw}/{self.pattern}", "format": self.format}
        spec = {
            "keys": list(self.keys),
            "columns": self.columns,
            "source": source,
            "partitionSize": self.partition_size,
        }
        return resource("CollectionalDataset", self.name, **{name: value for name, value in spec.items() if value})

    def generate(self, rows: int, cache: Path) -> Path:
        """The folder's name holds a digest of the queries, so that a changed input is never taken from the cache."""
        files = list(self.files(rows))
        folder = cache / f"{self.name}-{hashlib.sha256(repr(files).encode()).hexdigest()[:8]}"
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            with duckdb.connect() as database, ThreadPoolExecutor(os.cpu_count()) as threads:
                list(threads.map(lambda file: self._write(database, partial / file[0], file[1]), files))
            partial.rename(folder)
        return folder

    def _write(self, database: duckdb.DuckDBPyConnection, path: Path, query: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        verbatim = "(FORMAT csv, HEADER false, QUOTE '')" if self.format == "jsonl" else ""
        with database.cursor() as cursor:
            cursor.execute(f"SET enable_progress_bar = false; COPY ({query}) TO '{path}' {verbatim}")


def numbered(select: str, rows: int, suffix: str = "parquet", files: int = 8) -> Files:
    """`select` gives the columns of row `n`."""
    for file in range(files):
        yield f"{file}.{suffix}", f"SELECT {select} FROM {_range(rows, file, files)}"


def pick(choices: int, salt: int = 0) -> str:
    """An expression for an evenly spread integer below `choices`."""
    return f"(hash(n * 64 + {salt}) % {choices})::BIGINT"


def _range(rows: int, part: int, parts: int) -> str:
    return f"range({rows * part // parts}, {rows * (part + 1) // parts}) AS numbers(n)"


def _signals(rows: int, suffix: str = "parquet") -> Files:
    """A thousand traces, one after the other: 32 per driver, in 50 vehicles that the drivers share."""
    trace = f"(n * 1000 // {rows})"
    select = f"""
        'driver-' || {trace} // 32 AS driver, 'v' || {trace} % 50 AS vehicle, {trace} AS trace,
        ['vehicle_speed', 'engine_speed', 'odometer', 'fuel_level'][1 + n % 4] AS name, {pick(12000)} / 100 AS value
    """
    for path, query in numbered(select, rows, suffix):
        yield path, f"SELECT to_json(t)::TEXT FROM ({query}) AS t" if suffix == "jsonl" else query


def _traces(rows: int) -> Files:
    """OpenXC records, as examples/figure4 takes them: `value` is a number or a boolean."""
    names = "['vehicle_speed', 'brake_pedal_status', 'odometer', 'latitude', 'longitude'][1 + n % 5]"
    count = max(10, rows // _RECORDS_PER_TRACE)
    for trace in range(count):
        speed = f"({trace * 37 % 60 * 100} + {pick(3000)}) / 100"
        value = f"CASE n % 5 WHEN 1 THEN (hash(n // 50) % 4 = 0)::TEXT ELSE ({speed})::TEXT END"
        line = f"""concat('{{"name":"', {names}, '","value":', {value}, ',"timestamp":', 1364323939 + n // 5, '.5}}')"""
        driver = trace // 2 % 25
        path = f"driver-{driver}/v{driver + trace % 2:03}/t{trace:04}.json"
        yield path, f"SELECT {line} FROM {_range(rows, trace, count)}"


def _sessions(rows: int) -> Files:
    return numbered(f"n // 40 AS session, {pick(12001)}::DOUBLE AS value", rows)


def _texts(rows: int) -> Files:
    words = ", ".join(f"'w' || {pick(223, 2 * m)} * {pick(227, 2 * m + 1)}" for m in range(WORDS_PER_LINE))
    return numbered(f"n // 1000 AS page, concat_ws(' ', {words}) AS text", rows // WORDS_PER_LINE)


def _items(rows: int) -> Files:
    return numbered(f"n // {ITEMS_PER_ORDER} AS order_id, 1 + {pick(9999)} AS cents", rows)


def _orders(rows: int) -> Files:
    return numbered(f"{pick(10_000, 1)} AS customer, n AS order_id, {pick(30, 2)} AS rebate", rows // ITEMS_PER_ORDER)


def _visits(rows: int) -> Files:
    site = "'site-' || CASE WHEN hash(n // 100) % 10 > 0 THEN 0 ELSE 1 + hash(-(n // 100)) % 1000 END"
    return numbered(f"{site} AS site, n // 10000 AS hour, {pick(5000)} AS bytes", rows)


_TRACE = ("driver", "vehicle", "trace")
SIGNALS = Input("signals", _TRACE, _signals)
SIGNALS_CSV = Input("signals-csv", _TRACE, lambda rows: _signals(rows, "csv"), "*.csv", "csv")
SIGNALS_JSONL = Input("signals-jsonl", _TRACE, lambda rows: _signals(rows, "jsonl"), "*.jsonl", "jsonl")
TRACES = Input("traces", _TRACE, _traces, "{driver}/{vehicle}/{trace}.json", "jsonl", {"value": "string"})
SESSIONS = Input("sessions", ("session",), _sessions)
TEXTS = Input("texts", ("page",), _texts)
ITEMS = Input("items", ("order_id",), _items)
ORDERS = Input("orders", ("customer",), _orders)
VISITS = Input("visits", ("site", "hour"), _visits)
