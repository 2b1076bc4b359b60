"""The slots of a cron schedule, in its own time zone.

A job at a fixed hour runs once on a day when the clocks change: at the first of two equal times, and after the gap if
its time does not exist. A job for every hour follows real time instead.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, croniter

from shardflow.api.workflow import Trigger

_LARGEST_CLOCK_CHANGE = timedelta(hours=3)


def slots_after(trigger: Trigger, moment: datetime) -> Iterator[datetime]:
    """Every slot later than `moment`, in order and in UTC."""
    assert trigger.schedule
    zone = ZoneInfo(trigger.time_zone)
    times = croniter(trigger.schedule, moment.astimezone(zone).replace(tzinfo=None) - _LARGEST_CLOCK_CHANGE)
    every_hour = times.expanded[1] == ["*"] or len(times.expanded[1]) == 24
    found: set[datetime] = set()
    while True:
        try:
            wall_time: datetime = times.get_next(datetime)
        except CroniterBadDateError:  # such as the 30th of February
            return
        first, second = (wall_time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        if not every_hour:
            found.add(first)
        elif first <= second:  # otherwise this time falls in the gap
            found |= {first, second}
        # Around a clock change, wall times are not in the order of real time. None to come is earlier than this one.
        for slot in sorted(slot for slot in found if slot <= min(first, second)):
            found.remove(slot)
            if slot > moment:
                moment = slot
                yield slot
