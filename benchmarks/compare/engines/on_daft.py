"""The workloads on Daft's native runner."""

import daft
import pyarrow as pa
from daft import DataType, Window, col
from protocol import (
    FIRST_DAY,
    REQUEST,
    SIGNAL_NAMES,
    above_mean,
    driving_report,
    forecast,
    s3_settings,
    serve,
    trace_keys,
)

value = col("value")


def settings(uri):
    if not uri.startswith("s3://"):
        return None
    endpoint, key, secret, region = s3_settings()
    s3 = daft.io.S3Config(endpoint_url=endpoint, key_id=key, access_key=secret, region_name=region, use_ssl=False)
    return daft.io.IOConfig(s3=s3)


def read(files, format):
    io = settings(files[0])
    if format == "openxc":
        schema = {"name": DataType.string(), "value": DataType.string(), "timestamp": DataType.float64()}
        return daft.read_json(files, infer_schema=False, schema=schema, file_path_column="path", io_config=io)
    return {"parquet": daft.read_parquet, "csv": daft.read_csv, "jsonl": daft.read_json}[format](files, io_config=io)


def write(result, out):
    result.write_parquet(out, io_config=settings(out))


def answers(table, by, aggregate):
    return table.groupby(*by.split()).agg(aggregate.alias("answer"))


@daft.func.batch(return_dtype=DataType.float64())
def apply(values: daft.Series):
    return [above_mean(values.to_arrow().to_numpy())]


def per_group(table, key):
    return table.select(key, "value").groupby(key).map_groups(apply(value).alias("answer"))


def words(texts):
    return answers(texts.select(col("text").split(" ").alias("word")).explode("word"), "word", col("word").count())


def join(items, orders):
    return answers(items.join(orders, on="order_id"), "customer", (col("cents") * (100 - col("rebate"))).sum())


def figure4(traces):
    keys = trace_keys(traces.column_names)
    speed = daft.functions.when(col("name") == SIGNAL_NAMES[0], value).otherwise(None).cast(DataType.float64())
    rows = traces.where(col("name").is_in(SIGNAL_NAMES))
    rows = rows.select(*keys, "name", "timestamp", speed.alias("speed"), (value == "true").alias("down"))
    rows = rows.with_column(
        "before", col("down").lag(1).over(Window().partition_by(*keys, "name").order_by("timestamp"))
    )
    presses = (col("down") & ~col("before").fill_null(False)).cast(DataType.int64()).sum().alias("presses")
    figures = rows.groupby(*keys).agg(col("speed").max().alias("top"), col("speed").min().alias("bottom"), presses)
    return daft.from_pandas(driving_report(figures.to_pandas()))


def revenue(sales, products):
    sold = sales.where(col("day") >= FIRST_DAY).join(products.where(col("is_listed")), on="product")
    sold = sold.with_column("month", col("day").month())
    return answers(sold, "category month", (col("quantity") * col("price")).sum())


def requests(logs):
    client, path, status, size = (daft.functions.regexp_extract(col("line"), REQUEST, n) for n in range(1, 5))
    status, size = status.cast(DataType.int32()), size.cast(DataType.int64())
    return logs.select("host", client=client, path=path, status=status, answer=size)


def forecasts(sales):
    @daft.func.batch(return_dtype=DataType.float64())
    def of_product(day: daft.Series, quantity: daft.Series):
        return [forecast(pa.table({"day": day.to_arrow(), "quantity": quantity.to_arrow()}).to_pandas())]

    groups = sales.select("product", "day", "quantity").groupby("product")
    return groups.map_groups(of_product(col("day"), col("quantity")).alias("answer"))


WORKLOADS = {
    "map": lambda t: answers(t.where(col("name") == "vehicle_speed"), "driver vehicle trace", value.max()),
    "reduce": lambda t: answers(t, "driver", value.mean()),
    "shuffle_max": lambda t: answers(t, "vehicle", value.max()),
    "shuffle_avg": lambda t: answers(t, "vehicle", value.mean()),
    "large_groups": lambda t: per_group(t, "trace"),
    "tiny_groups": lambda t: per_group(t, "session"),
    "join": join,
    "skew": lambda t: answers(t, "site", col("bytes").sum()),
    "words": words,
    "figure4": figure4,
    "untuned_1": revenue,
    "untuned_2": requests,
    "untuned_3": forecasts,
    "untuned_4": lambda t: answers(
        t.where(col("name").endswith("_speed")), "name", value.cast(DataType.float64()).mean()
    ),
}

serve(WORKLOADS, read, write)
