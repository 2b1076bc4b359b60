"""Four sensors take ten samples each, at the same time."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor

from shardflow.lifecycle.connecting import connect


def sense(sensor):
    uploaded = 0
    for _ in range(10):
        sample = f"{sensor}/{uuid.uuid4()}"
        lifecycles.create("samples", sample)
        if lifecycles.publish("samples", sample, "offer").transition == "offer":
            lifecycles.publish("samples", sample, "upload", attributes={"celsius": round(random.gauss(12, 3), 1)})
            uploaded += 1
    return uploaded


with connect() as lifecycles, ThreadPoolExecutor() as sensors:
    print(f"uploaded {sum(sensors.map(sense, ['north', 'east', 'south', 'west']))} of 40 samples")
