"""The workloads on Dask DataFrame, with a worker process per core."""

import os

import dask.dataframe as dd
import pandas as pd
from distributed import Client
from fsspec.implementations.arrow import ArrowFSWrapper
from protocol import (
    FIRST_DAY,
    NAMED_REQUEST,
    SIGNAL_NAMES,
    above_mean,
    arrow_place,
    driving_report,
    forecast,
    serve,
    trace_figures,
    trace_keys,
)


def arrow_json(file, **_):
    """Dask opens files as text, and Arrow's quick reader wants bytes."""
    return pd.read_json(file.buffer, lines=True, engine="pyarrow", dtype_backend="pyarrow")


def read(files, format):
    if format == "parquet":
        paths, filesystem = arrow_place(files)
        return dd.read_parquet(paths, filesystem=ArrowFSWrapper(filesystem) if filesystem else "fsspec")
    if format == "csv":
        return dd.read_csv(files, engine="pyarrow", dtype_backend="pyarrow")
    if format == "jsonl":
        return dd.read_json(files, lines=True, engine=arrow_json)
    # Arrow's reader refuses a column of mixed types.
    return dd.read_json(files, lines=True, convert_dates=False, dtype={"value": "string"}, include_path_column=True)


def write(result, out):
    table = result.rename("answer").reset_index() if isinstance(result, dd.Series) else result
    [path], filesystem = arrow_place([out])
    table.to_parquet(path, write_index=False, filesystem=filesystem and ArrowFSWrapper(filesystem))


def per_group(table, key):
    meta = pd.Series(dtype="float64", name="value", index=pd.Index([], dtype="int64", name=key))
    return table[[key, "value"]].groupby(key)["value"].apply(lambda values: above_mean(values.to_numpy()), meta=meta)


def join(items, orders):
    joined = items.merge(orders, on="order_id")
    return joined.assign(paid=joined["cents"] * (100 - joined["rebate"])).groupby("customer")["paid"].sum()


def figure4(traces):
    """No trace spans two files, so no shuffle is needed."""
    keys = trace_keys(traces.columns)

    def figures(rows):
        groups = rows.groupby(keys, observed=True)
        return pd.DataFrame([dict(zip(keys, key, strict=True)) | trace_figures(trace) for key, trace in groups])

    meta = dict.fromkeys(keys, "string") | {"top": "float64", "bottom": "float64", "presses": "int64"}
    rows = traces[traces["name"].isin(SIGNAL_NAMES)][[*keys, "name", "value", "timestamp"]]
    return dd.from_pandas(driving_report(rows.map_partitions(figures, meta=meta).compute()))


def revenue(sales, products):
    sales = sales[sales["day"] >= FIRST_DAY]
    sold = sales.merge(products[products["is_listed"]].repartition(npartitions=1), on="product")
    sold = sold.assign(month=sold["day"].astype("date32[pyarrow]").dt.month, paid=sold["quantity"] * sold["price"])
    return sold.groupby(["category", "month"])["paid"].sum(split_out=1)


def requests(logs):
    parts = logs["line"].str.extract(NAMED_REQUEST).astype({"status": "int32", "size": "int64"})
    return parts.rename(columns={"size": "answer"}).assign(host=logs["host"])


def forecasts(sales):
    meta = pd.Series(dtype="float64", index=pd.Index([], dtype="int64", name="product"))
    return sales[["product", "day", "quantity"]].groupby("product").apply(forecast, meta=meta)


def speeds(records):
    kept = records[records["name"].str.endswith("_speed")][["name", "value"]]
    return kept.astype({"value": "float64"}).groupby("name")["value"].mean()


WORKLOADS = {
    "map": lambda t: t[t["name"] == "vehicle_speed"].groupby(["driver", "vehicle", "trace"])["value"].max(split_out=1),
    "reduce": lambda t: t.groupby("driver")["value"].mean(),
    "shuffle_max": lambda t: t.groupby("vehicle")["value"].max(),
    "shuffle_avg": lambda t: t.groupby("vehicle")["value"].mean(),
    "large_groups": lambda t: per_group(t, "trace"),
    "tiny_groups": lambda t: per_group(t, "session"),
    "join": join,
    "skew": lambda t: t.groupby("site")["bytes"].sum(),
    "words": lambda t: t["text"].str.split(" ").explode().astype("string").rename("word").value_counts(),
    "figure4": figure4,
    "untuned_1": revenue,
    "untuned_2": requests,
    "untuned_3": forecasts,
    "untuned_4": speeds,
}

if __name__ == "__main__":
    with Client(n_workers=os.cpu_count(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        serve(WORKLOADS, read, write)
