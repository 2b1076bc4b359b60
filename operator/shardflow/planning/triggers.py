"""Refuses data triggers that would start one another for ever."""

from collections import defaultdict
from collections.abc import Mapping

from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import InputError


def check_trigger_cycle(name: str, workflows: Mapping[str, WorkflowSpec]) -> None:
    """Raises an InputError, naming a shortest cycle, if a run of `name` leads through triggers to another."""
    readers = defaultdict(list)
    for reader, spec in workflows.items():
        for dataset in (spec.trigger and spec.trigger.datasets) or ():
            readers[dataset].append(reader)
    paths, reached = [(name, name)], set()
    for writer, path in paths:
        for dataset in (output.dataset for output in workflows[writer].outputs.values() if output.dataset):
            for reader in readers[dataset]:
                longer = f"{path} → dataset {dataset} → {reader}"
                if reader == name:
                    raise InputError(
                        f"workflow '{name}': its data trigger forms a cycle ({longer}), so it would run for ever: "
                        "take one of those datasets out of trigger.datasets"
                    )
                if reader not in reached:
                    reached.add(reader)
                    paths.append((reader, longer))
