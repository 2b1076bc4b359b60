import pyarrow as pa
import pyarrow.compute as pc
import ray
from protocol import serve
from ray.data.aggregate import Count, Max, Mean
from ray.data.expressions import col

ray.init(include_dashboard=False, log_to_driver=False, _node_ip_address="127.0.0.1")
ray.data.DataContext.get_current().enable_progress_bars = False


def per_group(table, key):
    def apply(rows):
        return {key: rows[key][:1], "answer": [float((rows["value"] > rows["value"].mean()).sum())]}

    return table.groupby(key, num_partitions=8).map_groups(apply, batch_format="numpy")


def words(batch):
    return pa.table({"word": pc.list_flatten(pc.split_pattern(batch["text"], " "))})


def run(workload, data, out):
    def table(name, *columns):
        return ray.data.read_parquet(f"{data}/{name}").select_columns(list(columns))

    def aggregate(rows, keys, function):
        return rows.groupby(keys, num_partitions=2).aggregate(function("value", alias_name="answer"))

    keys = ["driver", "vehicle", "trace"]
    result = {
        "map": lambda: aggregate(
            table("signals", *keys, "name", "value").filter(expr=col("name") == "vehicle_speed"), keys, Max
        ),
        "reduce": lambda: aggregate(table("signals", "driver", "value"), "driver", Mean),
        "shuffle": lambda: aggregate(table("signals", "vehicle", "value"), "vehicle", Max),
        "shuffle-floats": lambda: aggregate(table("signals", "vehicle", "value"), "vehicle", Mean),
        "large-groups": lambda: per_group(table("signals", "trace", "value"), "trace"),
        "tiny-groups": lambda: per_group(table("sessions", "session", "value"), "session"),
        "words": lambda: (
            table("texts", "text")
            .map_batches(words, batch_format="pyarrow")
            .groupby("word", num_partitions=2)
            .aggregate(Count(alias_name="answer"))
        ),
    }[workload]()
    result.write_parquet(out)


serve(run)
