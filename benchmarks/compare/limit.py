"""The least a task could cost: its query in one DuckDB process, or a bare loop of its function in one Python process.

As a script, it takes BODY KEY OUT FILE… and prints the time of the work alone.
"""

import sys
import time


def query(sql: str, out: str, files: list[str]) -> float:
    import duckdb

    started = time.perf_counter()
    duckdb.execute(f"SET enable_progress_bar = false; COPY (WITH t AS (FROM read_parquet({files})) {sql}) TO '{out}'")
    return time.perf_counter() - started


def loop(source: str, key: str, out: str, files: list[str]) -> float:
    import numpy  # noqa: F401  (Polars would import it during the first call)
    import polars as pl

    started, names, results = time.perf_counter(), {}, []
    exec(source, names)
    for file in files:
        rows, start = pl.read_parquet(file, columns=[key, "value"]).rechunk(), 0
        values = rows.select("value")
        for length, value in rows[key].rle().struct.unnest().iter_rows():
            results.append(names["run"](values.slice(start, length)) | {key: value})
            start += length
    pl.DataFrame(results).write_parquet(out)
    return time.perf_counter() - started


if __name__ == "__main__":
    body, key, out, *files = sys.argv[1:]
    print(query(body, out, files) if body.startswith("SELECT") else loop(body, key, out, files))
