from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile

import pytest
from tests.controller.builders import NOW, spec

from shardflow.api.status import Crew, WorkflowStatus
from shardflow.api.workflow import Trigger
from shardflow.controller import intake
from shardflow.controller.schedule import slots_after

SPRING, AUTUMN = datetime(2026, 3, 28, tzinfo=UTC), datetime(2026, 10, 24, tzinfo=UTC)


def slots(schedule, start, count, zone="Europe/Berlin"):
    return list(islice(slots_after(Trigger(schedule=schedule, time_zone=zone), start), count))


@pytest.mark.parametrize(
    ("start", "expected"),
    [(SPRING, ["28 01:30", "29 01:30", "30 00:30"]), (AUTUMN, ["24 00:30", "25 00:30", "26 01:30"])],
)
def test_a_nightly_job_runs_once_when_its_time_is_skipped_or_repeated(start, expected):
    assert [f"{slot:%d %H:%M}" for slot in slots("30 2 * * *", start, 3)] == expected


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
@pytest.mark.parametrize(("schedule", "minutes"), [("@hourly", 60), ("*/20 * * * *", 20)])
def test_a_job_for_every_hour_follows_real_time(start, schedule, minutes):
    assert {b - a for a, b in pairwise(slots(schedule, start, 100))} == {timedelta(minutes=minutes)}


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
@pytest.mark.parametrize("schedule", ["30 2 * * *", "*/20 * * * *", "0,30 1-3 * * *"])
def test_slots_do_not_depend_on_when_the_operator_restarts(start, schedule):
    trigger, end = Trigger(schedule=schedule, time_zone="Europe/Berlin"), start + timedelta(hours=30)
    moments = [start + timedelta(minutes=25 * step) for step in range(73)]
    piecewise = [s for a, b in pairwise(moments) for s in takewhile(lambda s, b=b: s <= b, slots_after(trigger, a))]
    assert piecewise == list(takewhile(lambda slot: slot <= end, slots_after(trigger, start)))
    assert piecewise == sorted(set(piecewise))


def test_a_date_that_never_comes_has_no_slot():
    assert slots("0 0 30 2 *", NOW, 1) == []


def scheduled(hours_later, *, busy=False, **trigger):
    workflow = spec(
        parameters={"day": {"type": "date"}},
        trigger={"schedule": "@hourly", "parameter": "day", "timeZone": "Pacific/Auckland"} | trigger,
    )
    status = WorkflowStatus()
    intake.take_slots(status, workflow, "abcdef", NOW)
    if busy:
        intake.take_slots(status, workflow, "abcdef", NOW + timedelta(hours=1))
        status.runs[0].crew = Crew(name="crew")
    for _ in range(2):
        intake.take_slots(status, workflow, "abcdef", NOW + timedelta(hours=hours_later))
    return status


def test_missed_slots_are_each_queued_once_with_their_local_date():
    runs = scheduled(3).runs
    assert [entry.run for entry in runs] == [f"20260301-{hour}0000-abcdef" for hour in (13, 14, 15)]
    assert intake.options_of(runs[0]).parameters == {"day": "2026-03-02"}


def test_slots_past_the_starting_deadline_are_skipped():
    assert [entry.run for entry in scheduled(5, startingDeadline="30m").runs] == ["20260301-170000-abcdef"]


def test_a_long_backlog_waits_in_the_schedule():
    status = scheduled(500, startingDeadline="100d")
    assert len(status.runs) == intake.MOST_UNFINISHED
    assert status.schedule.next == NOW + timedelta(hours=intake.MOST_UNFINISHED + 1)


@pytest.mark.parametrize(
    ("policy", "runs", "stopped"), [("Forbid", 1, False), ("Replace", 2, True), ("Queue", 3, False)]
)
def test_concurrency_policies(policy, runs, stopped):
    status = scheduled(3, busy=True, concurrency=policy)
    assert (len(status.runs), status.runs[0].ending is not None) == (runs, stopped)
