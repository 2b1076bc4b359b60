"""Runs written down by hand, for what is too large, too slow or too exact to run."""

from datetime import UTC, datetime

from shardflow.api.runs import RunReport, RunRequest, TaskReport
from shardflow.execution.timeline import Entry, Period, Timeline
from shardflow.report.analysis import analyse

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def task(name, *after, **fields):
    return {"name": name, "after": list(after)} | (fields or {"command": ["true"]})


class MadeUp:
    def __init__(self, *tasks, called=None, **spec):
        workflow = {"tasks": tasks, **spec}
        self.request = RunRequest(name="flow", run="one", created_at=NOON, workflow=workflow, called=called or {})
        self.names, self.entries, self.periods, self.tasks = {"": 0}, [], [], {}

    def _name(self, name):
        return self.names.setdefault(name, len(self.names))

    def period(self, name, start, end, kind="task", phase="Succeeded"):
        self.periods.append(Period(self._name(name), kind, start, end))
        if kind == "task":
            self.tasks[name] = TaskReport(phase=phase, makespan_seconds=end - start)

    def job(self, name, queued, start, end, outcome="done", worker="pod-a", reason="", **fields):
        fields = {"kind": "task", "job": len(self.entries), "slot": 0, "computing": end - start} | fields
        places = {"task": self._name(name), "worker": self._name(worker), "reason": self._name(reason)}
        self.entries.append(Entry(queued=queued, start=start, end=end, outcome=outcome, **places, **fields))

    def analysis(self, seconds, phase="Succeeded", has_timeline=True, **fields):
        timeline = Timeline(seconds=seconds, names=list(self.names), periods=self.periods, entries=self.entries)
        times = {"started_at": NOON, "finished_at": None if phase == "Running" else NOON, "makespan_seconds": seconds}
        report = RunReport(name="flow", run="one", phase=phase, tasks=self.tasks, **times, **fields)
        return analyse(report, self.request, timeline if has_timeline else None)
