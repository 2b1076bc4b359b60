"""Running a scheduler's turns in sandboxes, and deciding what becomes of the objects that fail."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import Failure
from shardflow.errors import StoreError
from shardflow.execution.bench import Bench, Isolation, Job
from shardflow.execution.failures import failure_of
from shardflow.execution.logs import masked
from shardflow.execution.stepping import backoff
from shardflow.execution.units import Unit
from shardflow.planning.graph import Node
from shardflow.streams.lots import Stepped, take_step
from shardflow.streams.messages import ActiveObject, Port, SetAside
from shardflow.streams.plans import THE_OBJECT, Plan
from shardflow.streams.scheduler import Turn, TurnEnded

CANNOT_START = "CannotStart"
"""The reason of a failure that is not the object's: its step could run for none."""
_ENDS_THE_PROCESS = ("Crashed", "Timeout", "OutOfMemory")
_STORE_PAUSE_SECONDS = 5
_GRACE_SECONDS = 60


class Turns:
    """Of one plan on one worker."""

    def __init__(self, plan: Plan, bench: Bench, variables: Mapping[str, str]) -> None:
        self.plan, self.bench, self._variables = plan, bench, dict(variables)

    def run(self, turn: Turn) -> TurnEnded:
        """Blocks, and never raises."""
        plan, ended = self.plan, TurnEnded(turn.serial)
        node = plan.steps[turn.stage[1]].node
        isolation = Isolation(Unit(_with_grace(node), {}, {}, 0), plan.software, plan.logs, plan.hidden)
        work = partial(take_step, plan.packed, self._variables, turn.objects, turn.patience)
        try:
            stepped: Stepped = self.bench.execute(Job(str(turn.serial), work, isolation))[0]
        except StoreError:
            ended.postponed = [(_STORE_PAUSE_SECONDS, item) for item in turn.objects]
        except Exception as error:
            self._blame(turn, _explained(failure_of(error, node.name), node), ended)
        else:
            ended.seconds, ended.results = stepped.seconds, stepped.lots
            ended.untouched = list(turn.objects[len(stepped.outcomes) :])
            for item, outcome in zip(turn.objects, stepped.outcomes, strict=False):
                if isinstance(outcome, Failure):
                    self._fail(item, outcome, ended)
                else:
                    ended.advanced.append(self._advance(item, outcome))
        return ended

    def _advance(self, item: ActiveObject, results: dict[Port, bytes]) -> ActiveObject:
        needed = self.plan.steps[item.step].needed_after
        item.results = {port: value for port, value in item.results.items() if port in needed} | results
        item.step, item.failures = item.step + 1, 0
        if THE_OBJECT not in needed:
            item.data = b""
        return item

    def _blame(self, turn: Turn, failure: Failure, ended: TurnEnded) -> None:
        if failure.reason not in _ENDS_THE_PROCESS:
            failure = failure.model_copy(update={"reason": CANNOT_START})
            ended.set_aside = [SetAside(item.id, failure) for item in turn.objects]
            return
        for item in turn.objects:
            item.alone_until = max(item.alone_until, item.step + 1)
        if len(turn.objects) == 1:
            self._fail(turn.objects[0], failure, ended)
        else:
            ended.untouched = list(turn.objects)

    def _fail(self, item: ActiveObject, failure: Failure, ended: TurnEnded) -> None:
        retries = self.plan.steps[item.step].node.task.retries
        item.failures += 1
        if item.failures <= retries.limit and failure.reason != "InvalidInput":
            ended.postponed.append((backoff(retries, item.failures), item))
        else:
            texts = {"message": failure.message, "traceback": failure.traceback}
            safe = {name: text and masked(text, self.plan.hidden) for name, text in texts.items()}
            ended.set_aside.append(SetAside(item.id, failure.model_copy(update=safe)))


def _with_grace(node: Node) -> Node:
    """The sandbox times each object itself. The bench steps in only if a step has disarmed that."""
    if not node.task.timeout:
        return node
    timeout = f"{duration_in_seconds(node.task.timeout) + _GRACE_SECONDS:.3f}s"
    return replace(node, task=node.task.model_copy(update={"timeout": timeout}))


def _explained(failure: Failure, node: Node) -> Failure:
    if not (node.task.timeout and (failure.reason == "Timeout" or "SIGALRM" in failure.message)):
        return failure
    message = f"it was stopped at its timeout of {node.task.timeout}"
    return failure.model_copy(update={"reason": "Timeout", "message": message})
