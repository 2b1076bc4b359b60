import asyncio
import time

from tests.controller.builders import SETTINGS

from shardflow.controller.manager import Manager
from shardflow.controller.workflows import WorkflowLoop

BODY = {"metadata": {"namespace": "team", "name": "report", "uid": "uid", "resourceVersion": "1"}}


class Hanging:
    """An API server that lists one workflow, and never answers anything else."""

    async def find(self, *_, **__):
        return [BODY]

    async def get(self, *_):
        await asyncio.Future()


def test_liveness_fails_on_a_dead_watch_and_on_a_stuck_pass():
    async def scenario():
        manager = Manager(SETTINGS, Hanging())
        await manager.resync(WorkflowLoop)
        await asyncio.sleep(0)
        found = [manager.illness(time.monotonic() + seconds) for seconds in (0, 200)]
        manager.resource_event(WorkflowLoop, BODY, deleted=False)
        found += [manager.illness(time.monotonic() + seconds) for seconds in (200, 400)]
        await manager.stop()
        return found

    assert asyncio.run(scenario()) == [
        None,
        "the watch on Workflow delivers nothing, though resources have changed",
        None,
        "a pass over Workflow team/report is stuck",
    ]
