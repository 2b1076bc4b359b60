import daft
from daft import col
from protocol import above_mean, serve


@daft.func.batch(return_dtype=daft.DataType.float64())
def apply(values: daft.Series):
    return [above_mean(values.to_arrow().to_numpy())]


def run(workload, data, out):
    def table(name):
        return daft.read_parquet(f"{data}/{name}/*.parquet")

    signals, value = table("signals"), col("value")
    speeds = signals.where(col("name") == "vehicle_speed")
    result = {
        "map": lambda: speeds.groupby("driver", "vehicle", "trace").agg(value.max().alias("answer")),
        "reduce": lambda: signals.groupby("driver").agg(value.mean().alias("answer")),
        "shuffle": lambda: signals.groupby("vehicle").agg(value.max().alias("answer")),
        "shuffle-floats": lambda: signals.groupby("vehicle").agg(value.mean().alias("answer")),
        "large-groups": lambda: (
            signals.select("trace", "value").groupby("trace").map_groups(apply(value).alias("answer"))
        ),
        "tiny-groups": lambda: table("sessions").groupby("session").map_groups(apply(value).alias("answer")),
        "words": lambda: (
            table("texts")
            .select(col("text").split(" ").alias("word"))
            .explode("word")
            .groupby("word")
            .agg(col("word").count().alias("answer"))
        ),
    }[workload]()
    result.write_parquet(out)


serve(run)
