import os

import dask.dataframe as dd
import pandas as pd
from distributed import Client
from protocol import above_mean, serve


def per_group(table, key):
    meta = pd.Series(dtype="float64", name="value", index=pd.Index([], dtype="int64", name=key))
    return table.groupby(key)["value"].apply(lambda values: above_mean(values.to_numpy()), meta=meta)


def run(workload, data, out):
    def table(name):
        return dd.read_parquet(f"{data}/{name}")

    signals = table("signals")
    speeds = signals[signals["name"] == "vehicle_speed"]
    result = {
        "map": lambda: speeds.groupby(["driver", "vehicle", "trace"])["value"].max(),
        "reduce": lambda: signals.groupby("driver")["value"].mean(),
        "shuffle": lambda: signals.groupby("vehicle")["value"].max(),
        "shuffle-floats": lambda: signals.groupby("vehicle")["value"].mean(),
        "large-groups": lambda: per_group(signals[["trace", "value"]], "trace"),
        "tiny-groups": lambda: per_group(table("sessions"), "session"),
        "words": lambda: table("texts")["text"].str.split(" ").explode().astype("string").value_counts(),
    }[workload]()
    result.rename("answer").reset_index().to_parquet(out, write_index=False)


if __name__ == "__main__":
    with Client(n_workers=os.cpu_count(), threads_per_worker=1, dashboard_address=None):
        serve(run)
