"""The workloads on Dask DataFrame, with a worker process per core."""

import os

import dask.dataframe as dd
import pandas as pd
from distributed import Client
from fsspec.implementations.arrow import ArrowFSWrapper
from protocol import LONG_PAUSE, SIGNAL_NAMES, above_mean, arrow_place, driving_report, serve, trace_figures, trace_keys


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


def wide(table):
    kept = table[table["note0"].notnull()]
    return kept.assign(total=kept["m0"] + kept["m1"]).groupby("referrer", dropna=False)["total"].sum()


def window(clicks):
    def pauses(rows):
        rows = rows.sort_values("second")
        return rows[rows.groupby("visitor")["second"].diff() > LONG_PAUSE].groupby("visitor").size()

    return clicks[["visitor", "second"]].shuffle("visitor").map_partitions(pauses)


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
    "untuned_1": wide,
    "untuned_2": window,
    "untuned_3": lambda t: t.groupby("page")["visitor"].nunique(),
    "untuned_4": speeds,
}

if __name__ == "__main__":
    with Client(n_workers=os.cpu_count(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        serve(WORKLOADS, read, write)
