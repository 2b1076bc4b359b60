"""The workloads on Spark in local mode, with a thread per core."""

import signal
from threading import Thread

import pandas as pd
import pyarrow as pa
from protocol import FIRST_DAY, REQUEST, SIGNAL_NAMES, above_mean, driving_report, forecast, serve, trace_keys
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as f

spark = (
    SparkSession.builder.master("local[*]")
    .config("spark.driver.memory", "8g")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.sql.shuffle.partitions", "16")
    .config("spark.sql.sources.parallelPartitionDiscovery.threshold", "10000")  # listing local files needs no job
    .config("spark.ui.enabled", "false")
    .config("spark.ui.showConsoleProgress", "false")
    .getOrCreate()
)
# PySpark's own handler would use the connection on which the main thread is waiting.
signal.signal(signal.SIGINT, lambda *_: Thread(target=spark.sparkContext.cancelAllJobs).start())
SIGNALS = "driver string, vehicle string, trace long, name string, value double"  # spares it a pass to infer them
value = f.col("value")


def read(files, format):
    if format == "openxc":
        records = spark.read.json(files, schema="name string, value string, timestamp double")
        return records.withColumn("path", f.col("_metadata.file_path"))
    if format == "parquet":
        return spark.read.parquet(*files)
    return spark.read.csv(files, SIGNALS, header=True) if format == "csv" else spark.read.json(files, SIGNALS)


def answers(table, by, aggregate):
    return table.groupBy(*by.split()).agg(aggregate.alias("answer"))


def per_group(table, key):
    def apply(rows: pa.Table) -> pa.Table:
        return pa.table({key: rows[key][:1], "answer": [above_mean(rows["value"].to_numpy())]})

    return table.select(key, "value").groupBy(key).applyInArrow(apply, f"{key} long, answer double")


def figure4(traces):
    keys = trace_keys(traces.columns)
    speed, down = f.when(f.col("name") == SIGNAL_NAMES[0], value.cast("double")), value == "true"
    before = f.lag(down, 1, False).over(Window.partitionBy(*keys).orderBy("name", "timestamp"))
    rows = traces.where(f.col("name").isin(SIGNAL_NAMES)).withColumn("press", down & ~before)
    figures = f.max(speed).alias("top"), f.min(speed).alias("bottom"), f.count_if("press").alias("presses")
    return spark.createDataFrame(driving_report(rows.groupBy(*keys).agg(*figures).toPandas()))


def revenue(sales, products):
    sold = sales.where(f.col("day") >= FIRST_DAY).join(f.broadcast(products.where("is_listed")), "product")
    return answers(sold.withColumn("month", f.month("day")), "category month", f.expr("sum(quantity * price)"))


def requests(logs):
    client, path, status, size = (f.regexp_extract("line", REQUEST, n) for n in range(1, 5))
    columns = {"client": client, "path": path, "status": status.cast("int"), "answer": size.cast("long")}
    return logs.withColumns(columns).drop("line")


def forecasts(sales):
    def apply(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"product": rows["product"][:1], "answer": forecast(rows)})

    groups = sales.select("product", "day", "quantity").groupby("product")
    return groups.applyInPandas(apply, "product long, answer double")


WORKLOADS = {
    "map": lambda t: answers(t.where("name = 'vehicle_speed'"), "driver vehicle trace", f.max(value)),
    "reduce": lambda t: answers(t, "driver", f.avg(value)),
    "shuffle_max": lambda t: answers(t, "vehicle", f.max(value)),
    "shuffle_avg": lambda t: answers(t, "vehicle", f.avg(value)),
    "large_groups": lambda t: per_group(t, "trace"),
    "tiny_groups": lambda t: per_group(t, "session"),
    "join": lambda items, orders: answers(
        items.join(orders, "order_id"), "customer", f.expr("sum(cents * (100 - rebate))")
    ),
    "skew": lambda t: answers(t, "site", f.sum("bytes")),
    "words": lambda t: answers(t.select(f.explode(f.split("text", " ")).alias("word")), "word", f.count("*")),
    "figure4": figure4,
    "untuned_1": revenue,
    "untuned_2": requests,
    "untuned_3": forecasts,
    "untuned_4": lambda t: answers(t.where(f.col("name").endswith("_speed")), "name", f.avg(value.cast("double"))),
}

serve(WORKLOADS, read, lambda result, out: result.write.parquet(out))
