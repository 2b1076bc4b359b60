"""Workflows that data starts: which they are, and whether they would start one another for ever."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import InputError

if TYPE_CHECKING:
    from shardflow.api.lifecycle import LifecycleSpec


def left_to_events(workflows: Mapping[str, WorkflowSpec], models: Iterable["LifecycleSpec"]) -> set[str]:
    """The templates that a handler or new data starts, and the workflows that need a handler's event to run."""
    named = {handler.workflow for model in models for handler in model.handlers}
    return {
        name
        for name, spec in workflows.items()
        if (not spec.run_on_apply and (name in named or spec.trigger_datasets))
        or (name in named and any(parameter.default is None for parameter in spec.parameters.values()))
    }


def check_trigger_cycle(name: str, workflows: Mapping[str, WorkflowSpec]) -> None:
    """Raises an InputError, naming a shortest cycle, if a run of `name` leads through triggers to another."""
    readers = defaultdict(list)
    for reader, spec in workflows.items():
        for dataset in spec.trigger_datasets:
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
