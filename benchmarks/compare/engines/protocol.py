"""What the peers' scripts share. They run in the peers' environment, so they import nothing of the project.

A script takes orders as JSON lines on its standard input, and answers on the descriptor that its argument names.
SIGINT abandons the order in progress.
"""

import json
import os
import sys
import time
import traceback
from datetime import date

SIGNAL_NAMES = ["vehicle_speed", "brake_pedal_status"]
SPEED_LIMIT = 50
FIRST_DAY = date(2026, 1, 1)
REQUEST_PARTS = ("client", "path", "status", "size")
REQUEST = r'^(\S+) .*"GET (\S+) [^"]*" (\d+) (\d+)$'
NAMED_REQUEST = REQUEST.replace("(", "(?P<{}>").format(*REQUEST_PARTS)


def serve(workloads, read, write):
    """`workloads` holds a function per workload, which takes its tables. Those without one copy their table."""
    replies = os.fdopen(int(sys.argv[1]), "w", buffering=1)
    print("{}", file=replies)
    for line in sys.stdin:
        order, started = json.loads(line), time.perf_counter()
        try:
            compute = (lambda table: table) if order["is_copy"] else workloads[order["workload"].replace("-", "_")]
            write(compute(*(read(**table) for table in order["tables"])), order["out"])
            reply = {"seconds": time.perf_counter() - started}
        except (Exception, KeyboardInterrupt):
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), file=replies)


def s3_settings():
    names = ("ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION")
    return [os.environ[f"AWS_{name}"] for name in names]


def arrow_place(uris):
    """Paths, and the `filesystem` argument for them."""
    if not uris[0].startswith("s3://"):
        return uris, None
    from pyarrow.fs import S3FileSystem

    endpoint, key, secret, region = s3_settings()
    filesystem = S3FileSystem(endpoint_override=endpoint, access_key=key, secret_key=secret, region=region)
    return [uri.removeprefix("s3://") for uri in uris], filesystem


def above_mean(values) -> float:
    """The function that every engine applies to each group's NumPy array."""
    return float((values > values.mean()).sum())


def forecast(sales) -> float:
    """The function that every engine applies to each product's pandas rows."""
    return float(sales.groupby("day")["quantity"].sum().ewm(span=28).mean().iloc[-1])


def trace_keys(columns):
    """Raw traces are told apart by their files."""
    return ["path"] if "path" in columns else ["vehicle", "trace"]


def trace_figures(signals):
    """Figure 4's three Maps, on the pandas rows of one trace."""
    speeds = signals["value"][signals["name"] == "vehicle_speed"].astype("float64")
    pedal = signals[signals["name"] == "brake_pedal_status"].sort_values("timestamp")
    down = (pedal["value"].str.lower() == "true").astype(bool)
    return {"top": speeds.max(), "bottom": speeds.min(), "presses": (down & ~down.shift(1, fill_value=False)).sum()}


def driving_report(traces):
    """The rest of Figure 4, which is small enough for pandas: from each trace's top, bottom and presses."""
    import pandas as pd

    if "path" in traces:
        traces = traces.assign(vehicle=traces["path"].astype(str).str.split("/").str[-2])
    vehicles = traces.groupby("vehicle").agg({"top": "max", "bottom": "min", "presses": "sum"})
    report = {f"brake presses in {vehicle}": int(presses) for vehicle, presses in vehicles["presses"].items()}
    for name, figures in (("traces", traces), ("vehicles", vehicles)):
        report[f"{name} ever over the limit"] = int((figures["top"] > SPEED_LIMIT).sum())
        report[f"{name} always over the limit"] = int((figures["bottom"] > SPEED_LIMIT).sum())
    return pd.DataFrame({"measure": list(report), "count": list(report.values())})
