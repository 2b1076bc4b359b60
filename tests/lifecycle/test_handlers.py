import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from tests.lifecycle.helpers import DAY, places, spec, transitions
from tests.support import wait_until

from shardflow.api.workflow import WorkflowSpec
from shardflow.lifecycle.background import Background, catch_up
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.service import Service, Settings

MOVE = """
places: [Here, Moved, Broken]
transitions:
  - {name: arrive, from: [Created], to: [Here]}
  - {name: edit, from: [Here], to: [Here]}
  - {name: move, from: [Here], to: [Moved]}
  - {name: break, from: [Here], to: [Broken]}
  - {name: vanish, from: [Here], to: [Terminated]}
"""


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(server.answers.pop(0) if server.answers else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.received, server.answers, server.url = [], [], f"http://127.0.0.1:{server.server_port}/hooks"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_is_retried_in_order_and_no_redirect_is_followed(service, clock, webhook):
    service.settings = Settings(webhooks=(webhook.url,), retention=1)
    service.apply("files", spec(handlers=[{"transition": "create", "webhook": f"{webhook.url}/new", "retries": 2}]))
    webhook.answers += [500, 307, 500]
    service.create("files", "a")
    service.create("files", "b")
    catch_up(service)
    backlog = service.status().backlogs["files"]
    assert (backlog.waiting, backlog.tries) == (2, 1) and "answered 500" in backlog.error
    for _ in range(2):
        clock.now += DAY  # past the retention, which must spare what is yet to be handled
        catch_up(service)
    (letter,) = service.dead_letters()
    service.retry(letter.id)
    catch_up(service)
    assert [(path, body["subject"]) for path, body in webhook.received] == [("/hooks/new", item) for item in "aaaba"]
    assert service.dead_letters() == []


@pytest.mark.parametrize("suffix", ["-evil", "/../admin", "/%2e%2e/admin", "@example.invalid/", ":1/"])
def test_the_allow_list(service, suffix):
    with pytest.raises(Refused, match="allow-list"):
        service.apply("files", spec(handlers=[{"transition": "store", "webhook": "http://hooks.invalid/a"}]))
    allowed = "http://hooks.invalid" + ("/a" if "admin" in suffix or "evil" in suffix else "")
    service.settings = Settings(webhooks=(allowed,))
    assert service.apply("files", spec(handlers=[{"transition": "store", "webhook": f"{allowed}/b"}]))
    with pytest.raises(Refused, match="allow-list"):
        service.apply("files", spec(handlers=[{"transition": "store", "webhook": allowed + suffix}]))


def test_one_run_per_event_with_the_parameters_it_declares(service):
    service.create("files", "before")
    service.apply("files", spec(handlers=[{"transition": "create", "workflow": "index"}]))
    service.create("files", "a", {"size": 3})
    service.create("files", "b")
    catch_up(service)
    first, second = service.run_orders()
    assert service.run_orders() == [first, second] and first.run != second.run
    declared = {"item": {}, "attributes": {"type": "json"}, "other": 1}
    workflow = WorkflowSpec.parse({"parameters": declared, "tasks": [{"name": "t", "sql": "SELECT 1"}]}, "test")
    assert first.options(workflow).parameters == {"item": "a", "attributes": '{"size": 3}'}

    def start(order):
        started.append(order.run)
        if len(started) == 1:
            raise LookupError("no such workflow")

    started = []
    catch_up(service, start)
    service.retry(service.dead_letters()[0].id)
    catch_up(service, start)
    assert started == [first.run, second.run, first.run]
    assert (service.run_orders(), service.dead_letters()) == ([], [])
    assert [node.item for node in service.lineage("a", "down", model="files").nodes] == ["a", f"index/{first.run}"]


def test_a_handler_publishes_for_the_same_replica(service):
    service.apply("files", spec(handlers=[{"transition": "archive", "publish": "lose"}]))
    service.publish_batch([{"model": "files", "item": "a", "transition": t} for t in ("create", "store", "replicate")])
    service.publish("files", "a", "archive", replica=2)
    catch_up(service)
    assert places(service, "a") == {1: "Stored"}


def test_a_loop_of_handlers_ends_in_a_dead_letter(service):
    service.apply("move", spec(MOVE, handlers=[{"transition": "edit", "publish": "edit", "guard": {}}]))
    service.publish_batch([{"model": "move", "item": "a", "transition": t} for t in ("create", "arrive", "edit")])
    catch_up(service)
    assert "form a loop" in service.dead_letters()[0].error


def moving(tmp_path, **more):
    ends = {"from": "store://in", "to": str(tmp_path / "out")}
    steps = [{"copy": ends}, {"verify": ends, "retries": 0, "onFailure": "break"}, {"delete": "store://in"}]
    return spec(MOVE, handlers=[{"transition": "arrive"} | step for step in [*steps, {"publish": "move"}]], **more)


def test_copy_verify_delete(any_store, tmp_path):
    keys = ["a b/ü#1%20.txt", "plain"]
    with Service(tmp_path / "log", any_store) as service:
        service.apply("move", moving(tmp_path, collectors=[{"watch": "store://in", "publish": ["arrive"]}]))
        for key in keys:
            any_store.put(f"in/{key}", key.encode())
        catch_up(service)
        assert service.dead_letters() == []
        assert [places(service, key, "move") for key in keys] == [{1: "Moved"}] * 2
    assert [(tmp_path / "out" / key).read_text() for key in keys] == keys
    assert list(any_store.entries("in")) == []


@pytest.mark.parametrize("safeguard", [["copy"], ["copy", "verify"]])
def test_an_object_overwritten_since_it_was_copied_is_not_deleted(any_store, tmp_path, safeguard):
    ends = {"from": "store://in", "to": "store://out"}
    saving = [{"transition": "edit", action: ends} for action in safeguard]
    model = spec(MOVE, handlers=[*saving, {"transition": "move", "delete": "store://in"}])
    with Service(tmp_path / "log", any_store) as service:
        service.apply("move", model)
        for item in ("same", "overwritten"):
            any_store.put(f"in/{item}", b"old")
            service.publish_batch(
                [{"model": "move", "item": item, "transition": t} for t in ("create", "arrive", "edit")]
            )
        catch_up(service)
    any_store.put("in/overwritten", b"new")
    with Service(tmp_path / "log", any_store) as service:
        service.publish_batch([{"model": "move", "item": i, "transition": "move"} for i in ("same", "overwritten")])
        catch_up(service)
        [letter] = service.dead_letters()
    assert "in/overwritten was overwritten" in letter.error
    assert {entry.key: any_store.get(entry.key) for entry in any_store.entries("in")} == {"in/overwritten": b"new"}


def test_nothing_is_deleted_after_a_failed_verification_or_outside_the_location(service, store, tmp_path):
    model = moving(tmp_path)
    service.apply("move", model.model_copy(update={"handlers": model.handlers[1:]}))
    store.put("in/a", b"right")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a").write_text("wrong")
    for item in ("a", "../in/a"):
        service.publish_batch([{"model": "move", "item": item, "transition": t} for t in ("create", "arrive")])
    catch_up(service)
    assert (places(service, "a", "move"), store.get("in/a")) == ({1: "Broken"}, b"right")
    differs, escapes = service.dead_letters()
    assert "differs" in differs.error and "not an object's key" in escapes.error
    with pytest.raises(Refused, match="Shardflow's own"):
        service.apply("move", spec(MOVE, handlers=[{"transition": "arrive", "delete": "store://datasets/x"}]))


def test_a_watched_folder(service, tmp_path):
    folder = tmp_path / "watched"
    watch = {"watch": str(folder), "publish": ["arrive"], "changed": "edit", "removed": "vanish", "settle": "0s"}
    service.apply("move", spec(MOVE, collectors=[watch]))
    folder.mkdir()
    (folder / ".partial").touch()
    for content in ("one", "one more", None, "again"):
        (folder / "a").write_text(content) if content else (folder / "a").unlink()
        catch_up(service)
        catch_up(service)
    assert transitions(service, "a", "move") == ["create", "arrive", "edit", "vanish"]
    assert service.show("move", "a~2").attributes["size"] == 5
    folder.rename(tmp_path / "unmounted")
    catch_up(service)
    assert service.counts("move")["Here"] == 1 and "does not exist" in str(service.status().problems)


def test_a_file_counts_once_it_has_settled_and_a_refused_one_is_not_lost(service, clock, tmp_path):
    limited = MOVE.replace("to: [Here]}", "to: [Here], limit: {count: 1, per: 1m}}", 1)
    watch = {"watch": str(tmp_path / "store"), "publish": ["arrive"]}
    for name in "ab":
        service.store.put(name, b"x")
    for settle, expected in (("1h", 0), ("0s", 1), ("0s", 2)):
        service.apply("move", spec(limited, collectors=[watch | {"settle": settle}]))
        clock.now += 61
        catch_up(service)
        assert (service.counts("move")["Here"], service.counts("move")["Created"]) == (expected, 0)


def test_a_change_that_the_model_refuses_shows_until_it_is_gone(service):
    service.apply("move", spec(MOVE, collectors=[{"watch": "store://in", "publish": ["move"]}]))
    service.store.put("in/a", b"x")
    catch_up(service)
    assert "'move' is not enabled" in service.status().problems["move: watch store://in"]
    service.store.delete(["in/a"])
    catch_up(service)
    assert (service.status().problems, service.status().head) == ({}, 0)


def test_bucket_notifications_arrive_long_before_the_next_listing(s3_store, tmp_path):
    with Service(tmp_path / "log", s3_store) as service:
        s3_store.put("in/first", b"x")
        service.apply("move", spec(MOVE, collectors=[{"watch": "store://in", "every": "1h"}]))
        with Background(service):
            wait_until(lambda: service.counts("move")["Created"] == 1)
            wait_until(lambda: s3_store.put("in/second", b"x") or service.counts("move")["Created"] > 1)
