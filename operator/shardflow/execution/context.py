"""What all steps of one run share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shardflow.api.dataset import DEFAULT_PARTITION_SIZE
from shardflow.api.quantities import size_in_bytes
from shardflow.api.runs import RunRequest, secret_variable
from shardflow.api.source import SOURCE_SECRET_KEYS, SecretName
from shardflow.api.task import Task
from shardflow.api.workflow import Workers
from shardflow.datasets.collection import Collection
from shardflow.datasets.sources.template import escape
from shardflow.errors import InputError
from shardflow.execution.bench import Isolation
from shardflow.execution.journal import Inputs, Journal
from shardflow.execution.pool import Pool
from shardflow.execution.records import RESULTS, SHARED, Record, Results
from shardflow.execution.stepping import Step
from shardflow.execution.tracking import Tracker
from shardflow.store.objects import Store

if TYPE_CHECKING:
    from shardflow.sql.queries import Query

STORE_SCHEME = "store://"
CODE = "code:"
"""Starts the keys of `Run.files` that hold code."""

ContainerRunner = Callable[[Step, Sequence[tuple[Isolation, Record]]], Awaitable[list[Results]]]
"""Runs units of a container task somewhere other than the pool."""


@dataclass
class Run:
    store: Store
    request: RunRequest
    pool: Pool
    tracker: Tracker
    secrets: Mapping[str, str] = field(repr=False)
    """Values of Secrets, by `secret_variable`."""
    run_containers: ContainerRunner | None = None
    lineage: str = ""
    """The first of the runs that resume one another. They share finished work."""
    has_history: bool = False
    """Whether an earlier driver or run may have finished some of this run's work."""
    pinned: Inputs = field(default_factory=lambda: Inputs(lineage="", parameters={}, datasets={}))
    datasets: dict[str, Collection] = field(default_factory=dict)
    files: dict[str, Collection] = field(default_factory=dict)
    """File inputs and code, by location."""
    modules: dict[str, str] = field(default_factory=dict)
    """The source of shipped modules that `function` bodies name."""
    queries: dict[str, "Query"] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    """The shared results that this run wrote or reused."""
    computed: set[str] = field(default_factory=set)
    """The deferred pieces that some job of this run had to compute."""
    seconds_before: Mapping[str, float] = field(default_factory=dict)

    @property
    def journal(self) -> Journal:
        return Journal.of(self.store, self.request)

    @cached_property
    def has_python(self) -> bool:
        return any(task.python for task in self.request.tasks)

    @property
    def workers(self) -> Workers:
        return self.request.workflow.workers if self.request.workflow else Workers()

    def step(self, name: str, **settings: Any) -> Step:
        return Step(self.pool, self.tracker, self.workers, self.tracker.start(name), **settings)

    def results_folder(self, is_shared: bool, name: str) -> str:
        return f"{RESULTS}/{self.request.name}/{SHARED if is_shared else self.lineage}/{name}"

    def partition_size(self, sources: Sequence[Collection] = ()) -> int:
        stated = self.request.workflow and self.request.workflow.partition_size
        inherited = (rows.partition_size for rows in sources if not stated)
        return min(inherited, default=size_in_bytes(stated or DEFAULT_PARTITION_SIZE))

    def environment(self, task: Task) -> tuple[dict[str, str], list[str]]:
        """The task's variables, and the values among them that are secret."""
        variables, hidden = {}, []
        for variable in task.env:
            value = variable.value
            if variable.value_from:
                secret = variable.value_from.secret_key_ref
                if (value := self.secrets.get(secret_variable(secret.name, secret.key))) is None:
                    raise InputError(
                        f"env {variable.name}: no Secret '{secret.name}' with key '{secret.key}': apply one"
                    )
                hidden.append(value)
            variables[variable.name] = value or ""
        return variables, hidden

    def locate(self, uri: str, secret: SecretName | None = None) -> tuple[str, Mapping[str, str]]:
        """A URI that sources understand, and the credentials for it."""
        if uri.startswith(STORE_SCHEME):
            return f"{escape(self.store.url)}/{uri.removeprefix(STORE_SCHEME)}", self.store.variables
        if secret is None:
            return uri, self.store.variables
        found = {key: self.secrets.get(secret_variable(secret.name, key)) for key in SOURCE_SECRET_KEYS}
        if not any(found.values()):
            raise InputError(
                f"no Secret '{secret.name}' with any of the keys {', '.join(SOURCE_SECRET_KEYS)}: apply one"
            )
        return uri, {key: value for key, value in found.items() if value}
