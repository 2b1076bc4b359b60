import json

from tests.controller.builders import NOW

from shardflow.api.protocol import CANCEL_ANNOTATION, RUN_ANNOTATION
from shardflow.api.runs import Failure
from shardflow.api.status import Crew, Status
from shardflow.controller import intake, outcome
from shardflow.controller.intake import Policy
from shardflow.controller.outcome import Event

ON_APPLY = Policy(run_on_apply=True)


def apply(status, spec, annotations=None, policy=ON_APPLY):
    intake.take_spec(status, intake.spec_hash(spec), policy, annotations or {}, NOW)
    handled = intake.take_annotations(status, annotations or {}, None, NOW)
    outcome.conclude(status, 1, None, Event("Template", "no run"), NOW)
    return handled


def conditions(status):
    return {condition.type: condition.status for condition in status.conditions}


def test_applying_again_or_suspending_starts_no_run():
    status = Status()
    for spec in ({"tasks": 1}, {"tasks": 1}, {"tasks": 1, "suspend": True, "history": {"limit": 1}}):
        apply(status, spec)
    assert [entry.phase for entry in status.runs] == ["Pending"]
    assert conditions(status) == {"Ready": "False", "Reconciling": "True"}


def test_a_changed_spec_stops_the_old_run_before_the_new_one_starts():
    status = Status()
    apply(status, {"tasks": 1})
    old = status.runs[0]
    old.crew = Crew(name="crew")
    apply(status, {"tasks": 2})
    assert old.ending.reason == "Cancelled"
    assert intake.next_to_start(status, ON_APPLY) is None
    outcome.end(status, old, old.ending, NOW)
    assert intake.next_to_start(status, ON_APPLY) is status.runs[1]
    assert status.failure is None


def test_a_run_annotation_replaces_the_run_of_the_apply_and_counts_once():
    status, annotations = Status(), {RUN_ANNOTATION + "mine": json.dumps({"workers": 2}), "other": ""}
    for _ in range(2):
        assert apply(status, {"tasks": 1}, annotations) == [RUN_ANNOTATION + "mine"]
    assert [(entry.run, intake.options_of(entry).workers) for entry in status.runs] == [("mine", 2)]


def test_bad_options_fail_that_run_with_an_example():
    status = Status()
    apply(status, {}, {RUN_ANNOTATION + "mine": '{"parameter": {}}'})
    assert (status.phase, conditions(status)) == ("Failed", {"Ready": "False", "Stalled": "True"})
    assert '{"parameters":' in status.message


def test_a_template_is_neither_ready_nor_failing():
    status = Status()
    apply(status, {}, policy=Policy(run_on_apply=False))
    assert (status.runs, status.conditions) == ([], [])


def test_a_run_that_still_waits_in_its_annotation_can_be_cancelled():
    status = Status()
    annotations = {f"{RUN_ANNOTATION}r{number:03}": "" for number in range(100)} | {CANCEL_ANNOTATION + "r099": ""}
    handled = apply(status, {}, annotations)
    assert RUN_ANNOTATION + "r099" in handled and RUN_ANNOTATION + "r098" not in handled
    assert status.runs[-1].phase == "Cancelled"


def test_a_long_backfill_of_noisy_failures_runs_in_order_and_keeps_status_small():
    status, order, largest = Status(), [], 0
    annotations = {f"{RUN_ANNOTATION}r{number:03}": '{"parameters": {"day": "2026-01-01"}}' for number in range(120)}
    noise = "€" * 20_000
    while True:
        for name in apply(status, {}, annotations):
            del annotations[name]
        largest = max(largest, len(status.model_dump_json(exclude_none=True).encode()))
        if not (entry := intake.next_to_start(status, ON_APPLY)):
            break
        order.append(entry.run)
        outcome.end(status, entry, Failure(reason="not a word", message=noise, key=noise, traceback=noise), NOW)
    assert order == [f"r{number:03}" for number in range(120)]
    assert largest < 40_000
    assert status.failure.reason == "TaskFailed"
