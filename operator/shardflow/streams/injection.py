"""Ad hoc analyses. Each is a document in the run's folder, which its driver picks up while it goes on.

An injected analysis has objects of its own, which wait behind the workflow's. So it can look at files that are long
committed, and its failures cost the workflow nothing.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from pydantic import Field

from shardflow.api.base import Model
from shardflow.api.dataset import DatasetSpec
from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import InputError, suggest
from shardflow.execution.journal import Journal
from shardflow.planning.graph import build_graph
from shardflow.streams.sources import key_names

RUNNING, REMOVED = "Running", "Removed"


class Injection(Model):
    format: Literal[1] = 1
    name: str
    spec: WorkflowSpec
    datasets: dict[str, DatasetSpec] = Field(default_factory=dict)
    config_maps: dict[str, dict[str, str]] = Field(default_factory=dict)
    only: dict[str, str] = Field(default_factory=dict)

    def joined_to(self, host: WorkflowSpec, called: Mapping[str, WorkflowSpec]) -> WorkflowSpec:
        """Its tasks, with those of the running workflow that they need."""
        assert host.stream
        own = self.spec
        for key in self.only.keys() - set(names := key_names(host.stream)):
            raise InputError(f"objects have no key '{key}': {suggest(key, names)}")
        if not any(output.dataset for output in own.outputs.values()):
            raise InputError("an injected analysis needs an output with a dataset")
        if own.stream or own.on_exit or own.trigger:
            raise InputError("an injected analysis follows the running stream: remove stream, onExit and trigger")
        for dataset in datasets_written(own) & datasets_written(host):
            raise InputError(f"the running workflow writes dataset '{dataset}': publish to another")
        changes = {"tasks": [*host.tasks, *own.tasks], "outputs": own.outputs, "code": own.code or host.code}
        joined = host.model_copy(update=changes | {"parameters": host.parameters | own.parameters, "on_exit": []})
        needed = {task.name for task in own.tasks} | {output.task for output in own.outputs.values()}
        for name, node in reversed(build_graph(joined, called).steps.items()):
            needed |= set(node.needs) if name in needed else set()
        return joined.model_copy(update={"tasks": [task for task in joined.tasks if task.name in needed]})


def datasets_written(spec: WorkflowSpec) -> set[str]:
    return {output.dataset for output in spec.outputs.values() if output.dataset}


def add(journal: Journal, injection: Injection) -> str:
    """Takes the place of any earlier one of its name. Returns its label: the name, then `name@2` and so on."""
    while True:
        earlier = _retire(journal, injection.name)
        label = f"{injection.name}@{earlier + 1}" if earlier else injection.name
        document = injection.model_copy(update={"name": label}).model_dump_json(exclude_none=True)
        if journal.store.create(_key(journal, label), document.encode()):
            return label


def remove(journal: Journal, label: str) -> None:
    if not _retire(journal, name_of(label)):
        known = {name_of(each) for each in listed(journal)}
        raise InputError(f"no analysis '{label}' was injected into this run: {suggest(label, known)}")


def name_of(label: str) -> str:
    return label.partition("@")[0]


def _retire(journal: Journal, name: str) -> int:
    """Removes every analysis of this name, and says how many there have been."""
    labels = {label: is_removed for label, is_removed in listed(journal).items() if name_of(label) == name}
    for label in (label for label, is_removed in labels.items() if not is_removed):
        journal.store.put(f"{journal.folder}/injected/{label}.removed", b"")
    return len(labels)


def listed(journal: Journal) -> dict[str, bool]:
    """The label of each injected analysis, and whether it has been removed since."""
    files = {entry.key.rpartition("/")[2] for entry in journal.store.entries(f"{journal.folder}/injected")}
    names = sorted(file.removesuffix(".json") for file in files if file.endswith(".json"))
    return {name: f"{name}.removed" in files for name in names}


def load(journal: Journal, name: str) -> Injection:
    with suppress(ValueError):
        return Injection.model_validate_json(journal.store.get(_key(journal, name)))
    raise InputError("it is damaged or from a newer Shardflow")


def _key(journal: Journal, name: str) -> str:
    return f"{journal.folder}/injected/{name}.json"
