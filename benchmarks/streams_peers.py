"""The stream benchmarks' workloads as Dask and Ray tasks, on warm worker processes. Prints the seconds of one burst.

benchmarks/streams.py starts it in a network namespace of its own.
"""

import fcntl
import json
import os
import socket
import struct
import sys
import time
from functools import partial
from pathlib import Path

_SET_FLAGS, _UP = 0x8914, 1


def read(path):
    return int(path.read_text())


def double(number):
    return 2 * number


def describe(number):
    return {"value": number + 1}


def tiny_steps(path, settings):
    return [read, double, describe]


def paper_steps(path, settings):
    import synthetic

    last = partial(synthetic.extremes, shot=int(path.parent.name), chunk=int(path.stem), **settings["parameters"])
    return [synthetic.derivative, synthetic.second_derivative, last]


def call(step, value):
    return step(value)


def call_all(steps, value):
    for step in steps:
        value = step(value)
    return value


def enlist(folder, workers):
    """Puts every other worker process in the slow group, and holds it until all have one."""
    for number in range(workers):
        try:
            (folder / str(number)).touch(exist_ok=False)
        except FileExistsError:
            continue
        os.environ["SHARDFLOW_GROUP"] = "clumsy" if number % 2 else "swift"
        while len(os.listdir(folder)) < workers:
            time.sleep(0.01)
        return


def on_dask(settings, roll):
    from distributed import Client

    client = Client(n_workers=settings["workers"], threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
    client.run(enlist, roll, settings["workers"])

    def burst(files, steps):
        if settings["fused"]:
            return client.gather(client.map(call_all, steps, files, pure=False))
        for column in zip(*steps, strict=True):
            files = client.map(call, column, files, pure=False)
        return client.gather(files)

    return burst, client.close


def on_ray(settings, roll):
    import ray

    ray.init(num_cpus=settings["workers"], include_dashboard=False, _node_ip_address="127.0.0.1", logging_level="ERROR")
    ray.get([ray.remote(enlist).remote(roll, settings["workers"]) for _ in range(settings["workers"])])
    one, whole = ray.remote(call).remote, ray.remote(call_all).remote

    def burst(files, steps):
        if settings["fused"]:
            return ray.get(list(map(whole, steps, files)))
        return ray.get([one(c, one(b, one(a, file))) for (a, b, c), file in zip(steps, files, strict=True)])

    return burst, ray.shutdown


def main(settings):
    if [name for _, name in socket.if_nameindex() if name == "lo"] != ["lo"] or Path(
        "/proc/net/route"
    ).read_text().count("\n") > 1:
        raise SystemExit("run this inside `unshare -n`")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    folder = Path(settings["folder"])
    (roll := folder / f"roll-{os.getpid()}").mkdir()
    burst, close = {"dask": on_dask, "ray": on_ray}[settings["system"]](settings, roll)
    steps_for = {"tiny": tiny_steps, "paper": paper_steps}[settings["workload"]]
    for shot in "01":
        started = time.perf_counter()
        files = sorted((folder / "prepared" / shot).iterdir(), key=lambda file: int(file.stem))
        results = burst(files, [steps_for(file, settings) for file in files])
        seconds = time.perf_counter() - started
        assert len(results) == len(files)
    close()
    print(seconds)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
