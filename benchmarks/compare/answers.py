"""A result in a few numbers, which change if a row is lost or a value is wrong or under the wrong key."""

from collections.abc import Sequence
from pathlib import Path

import duckdb
from benchmarks.compare.workloads import Workload


def summarise(workload: Workload, files: Sequence[Path]) -> list[float]:
    keys = ", ".join(f'"{column}"' for column in workload.by)
    texts = ", ".join(f"coalesce(\"{column}\"::TEXT, 'null')" for column in workload.by)
    query = f"""
        SELECT count(*), sum(n), sum(n * weight), fsum(total), fsum(total * weight) FROM (
            SELECT 1 + hash(concat_ws('/', {texts})) % 1009 AS weight, count(*) AS n,
                   fsum("{workload.answer}"::DOUBLE) AS total
            FROM read_parquet($files, hive_partitioning = false, union_by_name = true) GROUP BY {keys}
        )
    """
    duckdb.execute("SET enable_progress_bar = false")
    return [float(figure or 0) for figure in duckdb.execute(query, {"files": list(map(str, files))}).fetchall()[0]]
