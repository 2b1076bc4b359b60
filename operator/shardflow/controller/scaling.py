"""Decides which worker pods to create and delete. No I/O."""

from collections import defaultdict
from collections.abc import Container, Set
from dataclasses import dataclass, field

from shardflow.api.protocol import Progress, WorkerDemand
from shardflow.controller.kube import Object, annotations_of, is_deleted, name_of
from shardflow.controller.pods import TASK_ANNOTATION
from shardflow.controller.trouble import Trouble, is_running, why_ended, why_waiting


@dataclass
class Group:
    """The workers of one demand."""

    demand: WorkerDemand
    connected: int
    missing: int
    trouble: Trouble | None


@dataclass
class WorkerPlan:
    groups: list[Group] = field(default_factory=list)
    delete: list[Object] = field(default_factory=list)
    ended: dict[str, Trouble] = field(default_factory=dict)
    """By pod name. The driver hears of these before they are deleted."""


def allowed(demands: list[WorkerDemand], most: int, tasks_with_resources: Container[str]) -> list[WorkerDemand]:
    """At most `most` ordinary workers, and as many again for the tasks that have resources of their own."""
    left = {False: most, True: max(most, 1)}
    granted: dict[str | None, WorkerDemand] = {}
    for demand in demands:
        if demand.task not in granted and (demand.task is None or demand.task in tasks_with_resources):
            wanted = min(demand.wanted, left[demand.task is not None])
            left[demand.task is not None] -= wanted
            granted[demand.task] = demand.model_copy(update={"wanted": wanted})
    return list(granted.values())


def plan_workers(pods: list[Object], demands: list[WorkerDemand], progress: Progress, known: Set[str]) -> WorkerPlan:
    """Surplus workers that have not connected go at once, unscheduled ones first. The others go when drained.

    `known` names the workers that had connected at some time before.
    """
    plan = WorkerPlan()
    connected, retired = set(progress.connected), set(progress.retired)
    live: defaultdict[str | None, list[Object]] = defaultdict(list)
    for pod in pods:
        if is_deleted(pod):
            continue
        if ending := why_ended(pod):
            plan.ended[name_of(pod)] = ending
        elif name_of(pod) in retired:
            plan.delete.append(pod)
        else:
            live[annotations_of(pod).get(TASK_ANNOTATION)].append(pod)
    for name in (connected | known) - retired - {name_of(pod) for pod in pods if not is_deleted(pod)}:
        plan.ended[name] = Trouble("Deleted", "its pod was deleted")

    by_task = {task: WorkerDemand(task=task, wanted=0) for task in live} | {demand.task: demand for demand in demands}
    for task, demand in by_task.items():
        joining = [pod for pod in live[task] if name_of(pod) not in connected]
        joining.sort(key=lambda pod: (is_running(pod), "nodeName" in pod["spec"]), reverse=True)
        ready = len(live[task]) - len(joining)
        room = max(demand.wanted - ready, 0)
        plan.delete += joining[room:]
        trouble = next(filter(None, map(why_waiting, joining[:room])), None)
        plan.groups.append(Group(demand, ready, max(room - len(joining), 0), trouble))
    return plan
