"""The workloads on Ray Data, on one local node."""

import io
import os

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import ray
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
)
from ray.data.aggregate import Count, Max, Mean, Sum
from ray.data.expressions import col

ray.init(address="local", include_dashboard=False, log_to_driver=False, _node_ip_address="127.0.0.1")
ray.data.DataContext.get_current().enable_progress_bars = False
CORES = os.cpu_count()


def read(files, format):
    paths, filesystem = arrow_place(files)
    if format == "openxc":  # its JSON reader refuses a column of mixed types
        return ray.data.read_binary_files(paths, include_paths=True, filesystem=filesystem)
    reader = {"parquet": ray.data.read_parquet, "csv": ray.data.read_csv, "jsonl": ray.data.read_json}[format]
    return reader(paths, filesystem=filesystem)


def is_raw(table):
    return "bytes" in table.columns()


def parse(content):
    return pd.read_json(io.BytesIO(content), lines=True, convert_dates=False, dtype={"value": "string"})


def answers(table, by, aggregate, column):
    keys = by.split()
    groups = table.select_columns([*keys, column]).groupby(keys, num_partitions=CORES)
    return groups.aggregate(aggregate(column, alias_name="answer"))


def per_group(table, key):
    def apply(rows):
        return {key: rows[key][:1], "answer": [above_mean(rows["value"])]}

    groups = table.select_columns([key, "value"]).groupby(key, num_partitions=4 * CORES)
    return groups.map_groups(apply, batch_format="numpy")


def words(texts):
    def split(batch):
        return pa.table({"word": pc.list_flatten(pc.split_pattern(batch["text"], " "))})

    split_up = texts.select_columns(["text"]).map_batches(split, batch_format="pyarrow")
    return split_up.groupby("word", num_partitions=CORES).aggregate(Count(alias_name="answer"))


def join(items, orders):
    orders = orders.select_columns(["order_id", "customer", "rebate"])
    joined = items.select_columns(["order_id", "cents"]).join(orders, "inner", num_partitions=CORES, on=("order_id",))
    return answers(joined.with_column("paid", col("cents") * (100 - col("rebate"))), "customer", Sum, "paid")


def figure4(traces):
    def of_trace(rows):
        return pd.DataFrame([{"vehicle": rows["vehicle"].iloc[0]} | trace_figures(rows)])

    if is_raw(traces):
        figures = traces.map(lambda file: {"path": file["path"]} | trace_figures(parse(file["bytes"])))
    else:
        rows = traces.filter(expr=col("name").is_in(SIGNAL_NAMES))
        figures = rows.groupby("trace", num_partitions=4 * CORES).map_groups(of_trace, batch_format="pandas")
    return ray.data.from_pandas(driving_report(figures.to_pandas()))


def revenue(sales, products):
    """The small table goes to every task."""
    listed = pa.Table.from_pylist(
        products.filter(expr=col("is_listed")).select_columns(["product", "category"]).take_all()
    )

    def priced(batch):
        sold = batch.join(listed, "product", join_type="inner")
        paid = pc.multiply(sold["quantity"], sold["price"])
        return pa.table({"category": sold["category"], "month": pc.month(sold["day"]), "paid": paid})

    recent = sales.select_columns(["day", "product", "quantity", "price"]).filter(expr=col("day") >= FIRST_DAY)
    return answers(recent.map_batches(priced, batch_format="pyarrow"), "category month", Sum, "paid")


def requests(logs):
    def split(batch):
        client, path, status, size = pc.extract_regex(batch["line"], NAMED_REQUEST).flatten()
        columns = [batch["host"], client, path, status.cast("int32"), size.cast("int64")]
        return pa.table(columns, ["host", "client", "path", "status", "answer"])

    return logs.map_batches(split, batch_format="pyarrow")


def forecasts(sales):
    groups = sales.select_columns(["product", "day", "quantity"]).groupby("product", num_partitions=4 * CORES)
    return groups.map_groups(
        lambda rows: pd.DataFrame({"product": rows["product"][:1], "answer": forecast(rows)}), batch_format="pandas"
    )


def speeds(records):
    def keep(rows):
        rows = pd.concat(map(parse, rows["bytes"])) if "bytes" in rows else rows
        return rows[rows["name"].str.endswith("_speed")][["name", "value"]].astype({"value": "float64"})

    return answers(records.map_batches(keep, batch_format="pandas"), "name", Mean, "value")


WORKLOADS = {
    "map": lambda t: answers(t.filter(expr=col("name") == "vehicle_speed"), "driver vehicle trace", Max, "value"),
    "reduce": lambda t: answers(t, "driver", Mean, "value"),
    "shuffle_max": lambda t: answers(t, "vehicle", Max, "value"),
    "shuffle_avg": lambda t: answers(t, "vehicle", Mean, "value"),
    "large_groups": lambda t: per_group(t, "trace"),
    "tiny_groups": lambda t: per_group(t, "session"),
    "join": join,
    "skew": lambda t: answers(t, "site", Sum, "bytes"),
    "words": words,
    "figure4": figure4,
    "untuned_1": revenue,
    "untuned_2": requests,
    "untuned_3": forecasts,
    "untuned_4": speeds,
}


def write(result, out):
    [path], filesystem = arrow_place([out])
    result.write_parquet(path, filesystem=filesystem)


serve(WORKLOADS, read, write)
