from datetime import timedelta

import pytest
from tests.controller.builders import NOW, pod, request

from shardflow.api.protocol import Progress, WorkerDemand
from shardflow.api.runs import Failure, RunReport
from shardflow.api.status import Crew, RunStatus
from shardflow.controller import recovery
from shardflow.controller.recovery import End, Replace
from shardflow.controller.scaling import allowed, plan_workers
from shardflow.controller.trouble import Trouble

GIB = 2**30
HANDLER = [{"name": "tidy", "sql": "SELECT 1"}]


def deleted(plan):
    return {pod["metadata"]["name"] for pod in plan.delete}


@pytest.mark.parametrize(
    ("wanted", "retired", "expected"),
    [
        (4, [], set()),
        (3, [], {"unscheduled"}),
        (1, [], {"unscheduled", "pulling"}),
        (1, ["b"], {"unscheduled", "pulling", "b"}),
    ],
)
def test_scale_down_takes_pending_pods_first_and_connected_ones_only_when_drained(wanted, retired, expected):
    pulling = pod("pulling", {"waiting": {"reason": "ContainerCreating"}})
    pods = [pod("unscheduled", scheduled=False), pod("a"), pulling, pod("b")]
    plan = plan_workers(pods, [WorkerDemand(wanted=wanted)], Progress(connected=["a", "b"], retired=retired), set())
    assert deleted(plan) == expected


def test_ended_and_vanished_workers_are_reported_and_replaced():
    killed = pod("a", {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}, phase="Failed")
    plan = plan_workers([killed], [WorkerDemand(wanted=2)], Progress(connected=["a"]), {"b"})
    assert {name: ending.reason for name, ending in plan.ended.items()} == {"a": "OOMKilled", "b": "Deleted"}
    assert (plan.groups[0].missing, deleted(plan)) == (2, set())


def test_a_driver_gets_no_more_than_the_spec_allows():
    asked = [WorkerDemand(task=task, wanted=10**9) for task in (None, None, "invented", "gpu", "big")]
    assert [(d.task, d.wanted) for d in allowed(asked, 3, {"gpu", "big"})] == [(None, 3), ("gpu", 3), ("big", 0)]


def entry(**fields):
    return RunStatus(run="run-1", created_at=NOW, crew=Crew(name="crew"), **fields)


def test_a_driver_out_of_memory_gets_twice_as_much_up_to_the_cap_and_then_fails_with_its_task():
    report = RunReport(name="report", run="run-1", tasks={"hungry": {"phase": "Running"}})
    run, loss = entry(), Trouble("OOMKilled", "exit code 137")
    assert recovery.after_loss(run, request(), loss, report, 2 * GIB, 3 * GIB).memory == 3 * GIB
    assert run.ending is None
    assert isinstance(recovery.after_loss(run, request(), loss, report, 3 * GIB, 3 * GIB), Replace)
    assert (run.ending.reason, run.ending.task) == ("OutOfMemory", "hungry")
    assert recovery.after_loss(run, request(), loss, None, 3 * GIB, 3 * GIB) == End(run.ending)


def test_drivers_are_not_replaced_for_ever():
    run = entry(attempt=recovery.MOST_LOST_DRIVERS)
    assert (
        recovery.after_loss(run, request(), Trouble("Error", "exit code 1"), None, 1, 1).failure.reason == "DriverLost"
    )


def test_the_pending_deadline_ends_a_run_that_never_had_a_driver():
    run, trouble = entry(), Trouble("Unschedulable", "no room")
    assert recovery.while_blocked(run, request(), trouble, False, NOW) is None
    verdict = recovery.while_blocked(run, request(), trouble, False, NOW + timedelta(minutes=10))
    assert verdict == End(Failure(reason="PendingDeadlineExceeded", message="after 10m: no room"))


@pytest.mark.parametrize(("reason", "image"), [("Unschedulable", "mine"), ("ErrImagePull", None)])
def test_exit_handlers_get_a_plain_driver_when_the_workflow_s_own_cannot_start(reason, image):
    run = entry(ending=Failure(reason="Cancelled", message="on request"))
    frozen = request(onExit=HANDLER, workers={"min": 2, "image": "mine", "resources": {"requests": {"cpu": 999}}})
    workers = recovery.while_blocked(run, frozen, Trouble(reason, ""), False, NOW).request.workflow.workers
    assert (workers.min, workers.resources, workers.image) == (0, None, image)
