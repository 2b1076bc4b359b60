"""What holds both in process and over HTTP."""

import json
import subprocess
import sys
import threading

import pytest
from tests.lifecycle.helpers import DAY, FILES, TAPE, places, spec, transitions
from tests.support import wait_until

from shardflow.errors import InputError
from shardflow.lifecycle.background import catch_up
from shardflow.lifecycle.messages import Selection
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.service import Service
from shardflow.lifecycle.subscriber import Subscriber


def stored(lifecycles, item="a", **attributes):
    lifecycles.create("files", item, attributes)
    return lifecycles.publish("files", item, "store")


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value.reason, str(caught.value)


def test_replica_numbers_are_never_reused(lifecycles):
    stored(lifecycles)
    lifecycles.publish("files", "a", "replicate")
    lifecycles.publish("files", "a", "lose", replica=2)
    lifecycles.publish("files", "a", "replicate")
    assert places(lifecycles, "a") == {1: "Stored", 3: "Stored"}
    assert refusal(lifecycles.publish, "files", "a", "lose", replica=2)[0] == "NotEnabled"
    assert lifecycles.counts("files") == {"Created": 0, "Stored": 2, "Terminated": 0}


def test_violations_are_refused_with_the_marking(lifecycles):
    stored(lifecycles)
    for name, expected in (("shred", "UnknownTransition"), ("store", "NotEnabled"), ("create", "Exists")):
        reason, message = refusal(lifecycles.publish, "files", "a", name)
        assert reason == expected and "replica 1 on Stored" in message
    lifecycles.publish("files", "a", "replicate")
    lifecycles.publish("files", "a", "expire", replica=2)
    reason, message = refusal(lifecycles.publish, "files", "a", "replicate")
    assert reason == "Terminated" and "replica 1 on Stored, replica 2 on Terminated" in message
    assert lifecycles.counts("files") == {"Created": 0, "Stored": 0, "Terminated": 1}
    assert refusal(lifecycles.publish, "files", "b", "store")[0] == "UnknownItem"
    assert refusal(lifecycles.create, "file", "b")[0] == "UnknownModel"
    assert refusal(lifecycles.create, "dataset-version", "b@1")[0] == "Forbidden"
    assert refusal(lifecycles.create, "files", "a\nb")[0] == "Invalid"
    assert refusal(lifecycles.create, "files", "b", {"x": object()})[0] == "Invalid"
    assert refusal(lifecycles.create, "files", "b", {"x": "y" * 70_000})[0] == "TooLarge"
    assert refusal(lifecycles.create, "files", "b", {"x": json.loads("[" * 40 + "]" * 40)})[0] == "TooLarge"
    assert lifecycles.status().head == 4
    assert refusal(lifecycles.read, 5, [])[0] == "Expired"


def test_weights_tags_and_guards(lifecycles):
    model = """
    places: [Part, Whole]
    transitions:
      - {name: split, from: [Created], to: [Part, Part, Part]}
      - {name: check, from: [Part], to: [Part], tag: [ok]}
      - {name: join, from: [Part, Part], to: [Whole], guard: {tagged: [ok]}, untag: [ok]}
    """
    lifecycles.apply("parts", spec(model))
    lifecycles.create("parts", "a")
    lifecycles.publish("parts", "a", "split")
    assert lifecycles.publish("parts", "a", "check", replica=3).tags == ["ok"]
    assert "it needs 2 on Part, tagged ok" in refusal(lifecycles.publish, "parts", "a", "join")[1]
    lifecycles.publish("parts", "a", "check", replica=2)
    assert lifecycles.publish("parts", "a", "join").tags == []
    assert places(lifecycles, "a", "parts") == {1: "Part", 2: "Whole"}


def test_either_identifier_of_a_composition_finds_the_whole_history(lifecycles):
    stored(lifecycles, size=3)
    lifecycles.publish("files", "a", "archive", compose_as="T7", attributes={"shelf": 2})
    lifecycles.publish("tape", "T7", "write")
    file, tape = lifecycles.show("files", "a"), lifecycles.show("tape", "T7")
    assert [event.transition for event in file.history] == ["create", "store", "archive", "create", "write"]
    assert file.history == tape.history
    assert (file.links[0].item, tape.links[0].item, tape.attributes) == ("T7", "a", {"size": 3, "shelf": 2})
    assert places(lifecycles, "a") == {1: "Stored"}
    assert refusal(lifecycles.publish, "files", "a", "archive", compose_as="T7")[0] == "Exists"
    assert refusal(lifecycles.publish, "files", "a", "replicate", compose_as="T8")[0] == "Invalid"


def test_a_batch_is_all_or_nothing_and_ids_make_repeats_harmless(lifecycles):
    batch = [
        {"model": "files", "item": "a", "transition": name, "id": name} for name in ("create", "store", "replicate")
    ]
    reason, message = refusal(
        lifecycles.publish_batch, [*batch, {"model": "files", "item": "a", "transition": "store"}]
    )
    assert reason == "NotEnabled" and "publications[3]" in message and lifecycles.status().head == 0
    assert lifecycles.publish_batch([*batch, batch[2]]) == [1, 2, 3, 3]
    assert lifecycles.publish_batch(batch) == [1, 2, 3]
    assert len(places(lifecycles, "a")) == 2
    assert refusal(lifecycles.publish, "files", "a", "lose", id="replicate")[0] == "Exists"
    assert refusal(lifecycles.publish_batch, batch * 4000)[0] == "Invalid"


def test_an_edit_that_would_strand_tokens_is_refused(lifecycles):
    stored(lifecycles)
    renamed = spec(FILES.replace("Stored", "Kept"))
    assert "1 on Stored" in refusal(lifecycles.apply, "files", renamed)[1]
    assert refusal(lifecycles.remove, "files")[0] == "Stranded"
    assert not lifecycles.apply("files", spec())
    lifecycles.publish("files", "a", "replicate")
    lifecycles.publish("files", "a", "expire")
    assert lifecycles.apply("files", renamed)
    lifecycles.remove("files")
    assert "files" not in lifecycles.models()


def test_backup_and_restore(lifecycles, tmp_path):
    stored(lifecycles)
    lifecycles.back_up(tmp_path / "backup")
    lifecycles.publish("files", "a", "expire")
    (tmp_path / "cut").write_bytes((tmp_path / "backup").read_bytes()[:10_000])
    with pytest.raises(InputError, match="damaged"):
        lifecycles.restore(tmp_path / "cut")
    assert places(lifecycles, "a") == {1: "Terminated"}
    lifecycles.restore(tmp_path / "backup")
    assert places(lifecycles, "a") == {1: "Stored"}
    assert lifecycles.publish("files", "a", "replicate").sequence == 4


def test_code_handlers_resume_from_a_durable_cursor(lifecycles):
    seen = []

    def run():
        subscriber = Subscriber(lifecycles, "indexer")

        @subscriber.on("files", transition="store")
        @subscriber.on("files", item="b", transition="create")
        def index(event, life_cycle, same_node):
            seen.append((event.item, event.transition, life_cycle.tokens[0].place, same_node))

        subscriber.run(follow=False)

    stored(lifecycles, "before")
    run()
    stored(lifecycles, "a")
    lifecycles.append([{"model": "files", "item": "b", "transition": "create"}], "elsewhere")
    run()
    run()
    assert seen == [("a", "store", "Stored", True), ("b", "create", "Created", False)]


def test_a_failing_code_handler_leaves_a_dead_letter_that_can_be_retried(lifecycles):
    subscriber, calls = Subscriber(lifecycles, "fragile"), []

    @subscriber.on("files", transition="store", retries=1, backoff=0)
    def fragile(event, *_):
        calls.append(event.item)
        if event.item == "a" and len(calls) < 3:
            raise OSError("disk full")

    stored(lifecycles, "a")
    stored(lifecycles, "b")
    subscriber.run(follow=False)
    (letter,) = lifecycles.dead_letters()
    assert (letter.handler, letter.event.item, letter.error) == ("fragile", "a", "OSError: disk full")
    lifecycles.retry(letter.id)
    subscriber.run(follow=False)
    assert (calls, lifecycles.dead_letters()) == (["a", "a", "b", "a"], [])


def test_followers_are_pushed_to(lifecycles):
    stop, items = threading.Event(), []

    def follow():
        for page in lifecycles.follow(0, [Selection(transition="store")], stop):
            items.extend(event.item for event in page.events)
            if len(items) == 2:
                stop.set()

    thread = threading.Thread(target=follow)
    thread.start()
    stored(lifecycles, "a")
    wait_until(lambda: items == ["a"])
    stored(lifecycles, "b")
    thread.join()
    assert items == ["a", "b"]


def test_timers_count_from_arrival_and_survive_a_restart(service, clock):
    stored(service)
    clock.now += 20 * DAY
    service.publish("files", "a", "replicate")
    service.publish("files", "a", "archive")
    stored(service, "b")
    clock.now += 10 * DAY + 1
    with Service(service.log.folder, clock=clock) as restarted:
        catch_up(restarted)
    assert (places(service, "a"), places(service, "b")) == ({1: "Terminated", 2: "Stored"}, {1: "Stored"})
    service.apply("files", spec(FILES.replace("30d", "5d")))
    catch_up(service)
    assert places(service, "b") == {1: "Terminated"}


def test_a_periodic_transition_does_not_put_off_expiry(service, clock):
    timed = FILES.replace("compose: tape", "compose: tape, after: 1d")
    service.apply("files", spec(timed + "  - {name: scrub, from: [Stored], to: [Stored], after: 12d}"))
    stored(service)
    for _ in range(31):
        clock.now += DAY + 1
        catch_up(service)
    assert transitions(service, "a") == ["create", "store", "archive", "create", "scrub", "scrub", "expire"]
    assert service.status().problems == {}


def test_a_timer_that_is_refused_shows_and_recovers(service, clock):
    service.remove("tape")
    service.apply("files", spec(FILES.replace("compose: tape", "compose: tape, after: 1s")))
    stored(service)
    clock.now += 2
    catch_up(service)
    assert "unknown model 'tape'" in service.status().problems["files: timer archive"]
    service.apply("tape", spec(TAPE))
    clock.now += 60
    catch_up(service)
    assert (places(service, "a", "tape"), service.status().problems) == ({1: "Created"}, {})


def test_throttles_hold_in_every_window(service, clock):
    model = """
    places: [Kept]
    transitions:
      - {name: keep, from: [Created], to: [Kept], limit: {count: 2, per: 10s, otherwise: skip}}
      - {name: skip, from: [Created], to: [Terminated]}
      - {name: send, from: [Kept], to: [Terminated], after: 100s, limit: {count: 1, per: 50s}}
    """
    service.apply("samples", spec(model))
    fired = []
    for number, pause in enumerate([0, 6, 3, 2, 1, 5]):
        clock.now += pause
        service.create("samples", str(number))
        fired.append(service.publish("samples", str(number), "keep", id=str(number)).transition)
    assert fired == ["keep", "keep", "skip", "keep", "skip", "keep"]
    assert service.publish("samples", "2", "keep", id="2").transition == "skip"
    service.publish("samples", "0", "send")
    assert refusal(service.publish, "samples", "1", "send")[0] == "Throttled"
    for left in (2, 1, 0):
        clock.now += 101
        catch_up(service)
        assert service.counts("samples")["Kept"] == left


def test_throttled_timers_queue_rather_than_all_wake_at_once(service, clock):
    service.apply("files", spec(FILES.replace("after: 30d", "after: 1s, limit: {count: 10, per: 10s}")))
    service.publish_batch(
        [{"model": "files", "item": str(n), "transition": t} for t in ("create", "store") for n in range(60)]
    )
    for _ in range(62):
        clock.now += 1.001
        catch_up(service)
        with service.log.reading() as db:
            assert db.execute("SELECT count(*) FROM items WHERE due < ?", [clock.now + 1.5]).fetchone()[0] <= 3
    assert service.counts("files")["Terminated"] == 60


def test_retention_keeps_items_and_never_hides_a_gap(service, clock):
    service.create("files", "a", {"size": 1})
    service.subscribe("slow", replay=True)
    clock.now += 91 * DAY
    catch_up(service)
    item = service.show("files", "a")
    assert (item.history, item.attributes) == ([], {"size": 1})
    assert refusal(service.read, service.subscribe("slow"), [])[0] == "Expired"
    assert service.publish("files", "a", "store").sequence == 2


def test_several_processes_share_a_log(service):
    stored(service)
    script = (
        "import sys, pathlib; from shardflow.lifecycle.service import Service; s = Service(pathlib.Path(sys.argv[1]))\n"
        "for _ in range(40): s.publish('files', 'a', 'replicate')"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script, service.log.folder]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert list(places(service, "a")) == list(range(1, 122))


def test_an_interrupt_at_any_moment_leaves_no_lock_held(service):
    script = """if True:
        import pathlib, signal, sys
        from shardflow.lifecycle.background import Background
        from shardflow.lifecycle.service import Service

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        service = Service(pathlib.Path(sys.argv[1]))
        for step in range(40):
            with Background(service):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.001 + step / 20_000)
                    for _ in range(10_000):
                        service.log.notify()
                        service.log.wait(service.log.version(), 0.0001)
                except KeyboardInterrupt:
                    pass
    """
    subprocess.run([sys.executable, "-c", script, service.log.folder], check=True, timeout=60)
