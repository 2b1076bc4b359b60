"""Looking at a workspace for those who must answer at once and change nothing: shell completion, and `doctor`."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from shardflow.api.dataset import DATASETS
from shardflow.execution.journal import RUNS
from shardflow.store.objects import Store
from shardflow.workspace.cluster import RESOURCES
from shardflow.workspace.kubectl import Kubectl
from shardflow.workspace.laptop import Laptop

Named = Literal["workflow", "dataset", "run"]

_PATIENCE = 2


class ImpatientLaptop(Laptop):
    @cached_property
    def store(self) -> Store:
        return Store(self._location, patience=_PATIENCE)

    @property
    def folder(self) -> Path | None:
        """The store's folder, without making it."""
        return None if "://" in str(self._location) else Path(self._location).resolve()


def names_in_store(laptop: ImpatientLaptop, what: Named, workflow: str) -> list[str]:
    if laptop.folder and not laptop.folder.is_dir():
        return []
    return laptop.store.folders({"workflow": RUNS, "dataset": DATASETS, "run": f"{RUNS}/{workflow}"}[what])


def names_in_cluster(kubectl: Kubectl, what: Named, workflow: str) -> list[str]:
    """From the API server alone: the store is a port-forward away."""
    name = ".items[*].metadata.name"
    paths = {
        "workflow": [("Workflow", name)],
        "dataset": [("CollectionalDataset", name), ("Workflow", ".items[*].spec.outputs.*.dataset")],
        "run": [("Workflow", f'.items[?(@.metadata.name=="{workflow}")].status.runs[*].run')],
    }
    return [
        found
        for kind, path in paths[what]
        for found in kubectl(
            "get", RESOURCES[kind], f"--request-timeout={_PATIENCE}s", f"--output=jsonpath={{{path}}}"
        ).split()
    ]
