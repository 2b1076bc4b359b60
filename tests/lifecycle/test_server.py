import json
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from tests.lifecycle.helpers import ADMIN, FILES, Server, places, spec, transitions
from tests.support import wait_until

from shardflow.errors import StoreError
from shardflow.lifecycle.access import namespace_token
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.operations import NEEDS_ADMIN
from shardflow.lifecycle.subscriber import Subscriber


def post(server, route, body, token, **headers):
    headers = {"Authorization": f"Bearer {token}"} | {name.replace("_", "-"): text for name, text in headers.items()}
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(urllib.request.Request(f"{server.url}/v1/{route}", content, headers)) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)


def test_kill_loses_and_doubles_nothing_and_subscribers_see_one_order(tmp_path):
    server, done = Server(tmp_path), threading.Event()
    acknowledged, orders = {}, [[], []]

    def publish(item, size):
        with server.tenant("a") as client:
            client.publish_batch([{"model": "files", "item": item, "transition": t} for t in ("create", "store")])
            step = 0
            while not done.is_set():
                steps = [(("replicate", "lose")[n % 2], n) for n in range(step, step + size)]
                step += size
                batch = [{"model": "files", "item": item, "transition": t, "attributes": {"n": n}} for t, n in steps]
                acknowledged.update(zip(client.publish_batch(batch), [(item, n) for _, n in steps], strict=True))

    def follow(seen):
        with server.tenant("a") as client:
            for page in client.follow(0, [], threading.Event()):
                seen += [(event.sequence, event.item, event.attributes.get("n")) for event in page.events]
                if seen and seen[-1][1] == "last":
                    return

    def let_more_through():
        goal = len(acknowledged) + 300
        wait_until(lambda: len(acknowledged) > goal)

    with ThreadPoolExecutor(6) as threads:
        with server:
            server.admin("a").apply("files", spec())
            publishers = [threads.submit(publish, f"item-{size}", size) for size in (1, 2, 7, 30)]
            followers = [threads.submit(follow, seen) for seen in orders]
            let_more_through()
        for _ in range(2):
            with server:
                let_more_through()
        with server:
            done.set()
            assert [publisher.result() for publisher in publishers] == [None] * 4
            last = server.tenant("a").create("files", "last").sequence
            assert [follower.result() for follower in followers] == [None] * 2
    assert orders[0] == orders[1]
    assert [sequence for sequence, _, _ in orders[0]] == list(range(1, last + 1))
    assert {sequence: (item, n) for sequence, item, n in orders[0] if n is not None} == acknowledged


def test_timers_and_the_store_survive_a_restart(tmp_path, s3_store, minio):
    server = Server(tmp_path)
    with server, server.admin("a") as admin:
        server.as_operator("a", "store", url=s3_store.url, variables=minio)
        handlers = [{"transition": "expire", "delete": "store://in"}]
        admin.apply("files", spec(FILES.replace("30d", "300ms"), handlers=handlers))
        s3_store.put("in/a", b"x")
        admin.back_up(tmp_path / "backup")
        admin.publish_batch([{"model": "files", "item": "a", "transition": t} for t in ("create", "store")])
    with server:
        wait_until(lambda: not s3_store.exists("in/a"))
        server.process.terminate()
        assert server.process.wait() == 0
    assert minio["AWS_SECRET_ACCESS_KEY"].encode() not in (tmp_path / "backup").read_bytes()


def test_a_damaged_log_takes_down_no_other_namespace_and_can_be_restored(tmp_path, service):
    service.create("files", "a")
    service.back_up(tmp_path / "backup")
    (folder := tmp_path / "data" / "namespaces" / "broken").mkdir(parents=True)
    (folder / "log.sqlite").write_bytes(b"not a database" * 100)
    with Server(tmp_path / "data") as server:
        assert server.tenant("other").status().head == 0
        with pytest.raises(StoreError, match="not a database"):
            server.tenant("broken", patience=0).status()
        server.as_operator("broken", "remove_namespace")
        server.admin("broken").restore(tmp_path / "backup")
        assert places(server.tenant("broken"), "a") == {1: "Created"}


def test_one_namespace_cannot_reach_another(server, remote, namespace):
    remote.create("files", "secret")
    other = server.tenant("other")
    assert places(server.tenant(namespace), "secret") == {1: "Created"}
    assert (other.read(None, []).events, "files" in other.models()) == ([], False)
    token = namespace_token(ADMIN, "other")
    forged = f"{namespace}.{token.partition('.')[2]}"
    for route in (*NEEDS_ADMIN, "follow", "cloudevents/files", "store", "remove_namespace", "orders"):
        assert post(server, route, {}, forged)[0] == post(server, route, {}, "")[0] == 401
        assert post(server, route, {}, token, Shardflow_Namespace=namespace)[0] == 403
    for route in ("apply", "remove", "set_trigger", "finish_order", "store", "remove_namespace", "orders"):
        assert post(server, route, {}, token)[0] == 403
    with pytest.raises(Refused, match="only the operator"):
        other.restore(server.folder / "server.lock")
    with pytest.raises(Refused, match="name a namespace"):
        server.admin("../other").models()


def test_a_model_cannot_reach_the_servers_folders(remote, tmp_path):
    with pytest.raises(Refused, match="is a folder"):
        remote.apply("files", spec(handlers=[{"transition": "store", "delete": str(tmp_path)}]))
    (tmp_path / "private").touch()
    watchers = [{"watch": str(tmp_path), "settle": "0s"}, {"watch": "store://in"}]
    remote.apply("files", spec(collectors=watchers))
    wait_until(lambda: "not been registered" in str(remote.status().problems))
    assert remote.status().head == 0


def test_bad_requests(server, remote, namespace):
    token = namespace_token(ADMIN, namespace)
    for body in (b"{", b"[]", b"[" * 100_000, {"model": 1}, {"model": "files", "item": "a", "self": 1, "other": 2}):
        assert post(server, "show", body, token)[0] == 400
    assert post(server, "read", {"after": 1 << 70, "selections": []}, token)[0] == 400
    with pytest.raises(Refused, match="8 MiB"):
        remote.publish_batch([{"model": "files", "item": "x" * 1000, "transition": "create"}] * 9000)


def test_cloud_events_in_every_mode(server, remote, namespace):
    collectors = [
        {"cloudEvent": "new", "publish": ["create", "store"]},
        {"cloudEvent": "copy", "publish": ["replicate"]},
    ]
    remote.apply("files", spec(collectors=collectors))
    token, route = namespace_token(ADMIN, namespace), "cloudevents/files"
    event = {"specversion": "1.0", "id": "1", "source": "/x", "type": "new", "subject": "a b", "data": {"size": 3}}
    assert post(server, route, event, token, Content_Type="application/cloudevents+json") == (200, [1, 2])
    again = [event, event | {"id": "2", "type": "copy"}]
    assert post(server, route, again, token, Content_Type="application/cloudevents-batch+json") == (200, [1, 2, 3])
    binary = {"ce_specversion": "1.0", "ce_id": "3", "ce_source": "/x", "ce_type": "copy", "ce_subject": "a%20b"}
    assert post(server, route, {"site": "B"}, token, Content_Type="application/json", **binary) == (200, [4])
    assert post(server, route, b"", token, **binary | {"ce_type": "other"})[0] == 400
    assert transitions(remote, "a b") == ["create", "store", "replicate", "replicate"]
    assert remote.show("files", "a b").attributes == {"size": 3, "site": "B"}


def test_the_operator_is_woken_for_run_orders_and_metrics_show_them(server, remote, namespace):
    remote.apply("files", spec(handlers=[{"transition": "create", "workflow": "index"}]))
    orders = partial(server.as_operator, "", "orders")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(orders, seen=orders(seconds=0)["version"], seconds=60)
        remote.create("files", "private-name")
        (order,) = waiting.result(timeout=20)["byNamespace"][namespace]
        Subscriber(remote, "private-name")
        with urllib.request.urlopen(f"{server.url}/metrics") as response:
            metrics = response.read().decode()
        assert f'shardflow_lifecycle_queued_runs{{tenant="{namespace}"}} 1.0' in metrics
        assert "private-name" not in metrics
        remote.finish_order(order["run"])
        assert namespace not in orders(seconds=0)["byNamespace"]
