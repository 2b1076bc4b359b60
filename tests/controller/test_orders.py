from datetime import timedelta

import pytest
from tests.controller.builders import NOW, spec

from shardflow.api.runs import Failure
from shardflow.api.status import Crew, WorkflowStatus
from shardflow.controller import intake, orders, outcome
from shardflow.lifecycle.messages import RunOrder


def mailbox(count, values=None):
    due = [RunOrder(run=f"run-{n}", workflow="report", values=values or {}, cause="why") for n in range(count)]
    return orders.Mailbox(lambda: None, orders=due)


def triggered(dataset="raw", writes=None, concurrency="Queue", **fields):
    outputs = {"out": {"task": "one", "dataset": writes, "mode": "append"}} if writes else {}
    return spec(trigger={"datasets": [dataset], "concurrency": concurrency}, outputs=outputs, **fields)


def start(status):
    status.runs[-1].crew, status.runs[-1].started_at = Crew(name="crew"), NOW


@pytest.mark.parametrize(("concurrency", "taken"), [("Queue", 1), ("Allow", intake.MOST_UNFINISHED)])
def test_orders_wait_in_the_service_until_they_can_start(concurrency, taken):
    status, box, workflow = WorkflowStatus(), mailbox(60), triggered(concurrency=concurrency)
    orders.take_order(status, triggered(suspend=True), box, NOW)
    assert status.runs == []
    for _ in range(60):
        orders.take_order(status, workflow, box, NOW)
        orders.take_order(status, workflow, box, NOW)
        start(status)
    assert [entry.run for entry in status.runs] == [f"run-{n}" for n in range(taken)]
    assert all(entry.crew for entry in status.runs)


def test_an_order_is_settled_once_its_start_is_written_and_no_restart_or_edit_repeats_or_ends_it():
    status, box, workflow = WorkflowStatus(), mailbox(1, {"item": "a", "key": "k"}), spec(parameters={"item": "x"})
    orders.take_order(status, workflow, box, NOW)
    assert intake.options_of(status.runs[0]).parameters == {"item": "a"}
    box.runs = status.runs
    assert list(box.settled()) == []
    start(status)
    assert list(box.settled()) == [("run-0", None)]
    intake.take_spec(status, "edited", intake.Policy(run_on_apply=False), {}, NOW)
    assert status.runs[0].ending is None
    outcome.end(status, status.runs[0], None, NOW)
    assert mailbox(1).next_order(status) is None


def test_a_run_that_cannot_start_is_a_dead_letter_that_can_be_retried():
    status, box = WorkflowStatus(), mailbox(1)
    orders.take_order(status, spec(), box, NOW)
    outcome.end(status, status.runs[0], Failure(message="no such dataset"), NOW)
    box.runs = status.runs
    assert (list(box.settled()), box.next_order(status)) == ([("run-0", "no such dataset")], None)
    box.taken.clear()
    orders.take_order(status, spec(), box, NOW)
    assert ([entry.phase for entry in status.runs], list(box.settled())) == (["Pending"], [])


def test_new_data_replaces_a_run_and_waits_for_it_to_stop():
    status, box, workflow = WorkflowStatus(), mailbox(2), triggered(concurrency="Replace")
    orders.take_order(status, workflow, box, NOW)
    start(status)
    orders.take_order(status, workflow, box, NOW)
    assert [entry.ending.reason for entry in status.runs] == ["Cancelled"]


def test_the_newest_trigger_of_a_cycle_is_refused():
    specs = {"z": triggered("a", "b"), "y": triggered("b", "c"), "x": triggered("c", "a"), "w": triggered("a", "d")}
    boxes = {
        name: orders.Mailbox(lambda: None, each, NOW + timedelta(seconds=age))
        for age, (name, each) in enumerate(specs.items())
    }
    assert list(orders.cycles(boxes)) == ["x"]
