import pandas as pd
from protocol import serve
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

spark = (
    SparkSession.builder.master("local[*]")
    .config("spark.driver.memory", "8g")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.sql.shuffle.partitions", "16")
    .config("spark.ui.enabled", "false")
    .config("spark.ui.showConsoleProgress", "false")
    .getOrCreate()
)


def per_group(table, key):
    def apply(rows: pd.DataFrame) -> pd.DataFrame:
        values = rows["value"].to_numpy()
        return pd.DataFrame({key: rows[key][:1], "answer": float((values > values.mean()).sum())})

    return table.select(key, "value").groupBy(key).applyInPandas(apply, f"{key} long, answer double")


def run(workload, data, out):
    def table(name):
        return spark.read.parquet(f"{data}/{name}")

    signals = table("signals")
    speeds = signals.where("name = 'vehicle_speed'")
    result = {
        "map": lambda: speeds.groupBy("driver", "vehicle", "trace").agg(f.max("value").alias("answer")),
        "reduce": lambda: signals.groupBy("driver").agg(f.avg("value").alias("answer")),
        "shuffle": lambda: signals.groupBy("vehicle").agg(f.max("value").alias("answer")),
        "shuffle-floats": lambda: signals.groupBy("vehicle").agg(f.avg("value").alias("answer")),
        "large-groups": lambda: per_group(signals, "trace"),
        "tiny-groups": lambda: per_group(table("sessions"), "session"),
        "words": lambda: (
            table("texts")
            .select(f.explode(f.split("text", " ")).alias("word"))
            .groupBy("word")
            .agg(f.count("*").alias("answer"))
        ),
    }[workload]()
    result.write.parquet(out)


serve(run)
