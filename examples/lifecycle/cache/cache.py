"""The cache's reader and writer. They only touch cache/ and publish; the model's handlers move the data."""

import os
import secrets
import threading
import time

from shardflow.lifecycle.connecting import connect
from shardflow.lifecycle.messages import Selection
from shardflow.store.objects import Store

store = Store(os.environ.get("SHARDFLOW_STORE", ".shardflow"))


def publish_and_await(key, transition, outcome):
    event, deadline = lifecycles.publish("cached", key, transition), time.monotonic() + 60
    wanted = [Selection(model="cached", item=key, transition=outcome)]
    for page in lifecycles.follow(event.sequence, wanted, threading.Event()):
        if page.events:
            return
        if time.monotonic() > deadline:
            raise SystemExit(f"{key} was not {outcome}: see `shardflow lifecycle status`")


def write(key, content):
    lifecycles.create("cached", key)
    store.put(f"cache/{key}", content)
    publish_and_await(key, "write", "flushed")


def read(key):
    if "miss" in lifecycles.show("cached", key, history=False).enabled:
        publish_and_await(key, "miss", "fetched")
    else:
        lifecycles.publish("cached", key, "hit")
    return store.get(f"cache/{key}")


with connect() as lifecycles:
    key = f"report-{secrets.token_hex(4)}.txt"
    write(key, b"forty-two")
    print("in the origin:", store.get(f"origin/{key}").decode())
    print("read:", read(key).decode())
    publish_and_await(key, "evict", "evicted")  # rather than wait for an hour
    print("in the cache after eviction:", store.exists(f"cache/{key}"))
    print("read:", read(key).decode())
    print(*(event.transition for event in lifecycles.show("cached", key).history))
