"""A workspace's life cycles. On a laptop no service runs, so commands do its work, the starting of runs included."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import count
from pathlib import Path

from shardflow.api.lifecycle import LifecycleSpec
from shardflow.api.manifests import Manifests, parse_manifests, read_manifests
from shardflow.api.runs import ENDED, RunReport
from shardflow.errors import InputError, suggest
from shardflow.execution.journal import Journal, Verdict
from shardflow.lifecycle import background, orders
from shardflow.lifecycle.client import Client, Lifecycles
from shardflow.lifecycle.connecting import client_from_environment, open_local
from shardflow.lifecycle.messages import RunOrder
from shardflow.lifecycle.placenet import PlaceNet
from shardflow.lifecycle.pnml import MOST_BYTES, read_pnml
from shardflow.lifecycle.service import Service
from shardflow.store.objects import Store
from shardflow.workspace.base import Workspace

Announce = Callable[[RunOrder, RunReport], None]


def open_lifecycles(workspace: Workspace) -> Lifecycles:
    """Open for as long as the workspace is."""
    address = workspace.lifecycle_service()
    opened: Lifecycles = Client(*address) if address else client_from_environment() or open_local(workspace.store)
    workspace.callback(opened.close)
    return opened


def catch_up(workspace: Workspace, lifecycles: Lifecycles, announce: Announce | None = None) -> None:
    """Starts the runs that are due only for a caller that will `announce` them."""
    if isinstance(lifecycles, Service):
        background.catch_up(lifecycles, announce and partial(_start_run, workspace, announce))


def drain(workspace: Workspace, service: Service, announce: Announce) -> None:
    """Catches up, and also waits for the data triggers that are settling."""
    while True:
        catch_up(workspace, service, announce)
        with service.log.reading() as db:
            due = orders.next_trigger_due(db)
        if due == float("inf"):
            return
        time.sleep(max(0, due - service.clock()))


@contextmanager
def kept_up(workspace: Workspace, lifecycles: Lifecycles, announce: Announce | None) -> Iterator[None]:
    start = announce and partial(_start_run, workspace, announce)
    with background.Background(lifecycles, start) if isinstance(lifecycles, Service) else nullcontext():
        yield


def _start_run(workspace: Workspace, announce: Announce, order: RunOrder) -> None:
    """A run whose process died is taken over under its own id, and repeats no finished work."""
    journal = Journal(workspace.store, order.workflow, order.run)
    earlier = journal.load(RunReport)
    if earlier and earlier.phase in ENDED:
        return
    manifests = workspace.current(order.workflow)
    spec = manifests.workflows[order.workflow]
    if spec.suspend:
        raise InputError(f"workflow '{order.workflow}' is suspended: set suspend: false, then retry this dead letter")
    fenced = next(n for n in count() if not (verdict := journal.load(Verdict, n)) or verdict.phase != "Fenced")
    request = workspace.request(manifests, order.workflow, order.options(spec))
    request = request.model_copy(update={"run": order.run, "attempt": fenced + 1 if earlier else 0})
    announce(order, workspace.execute(request, manifests, None))


def apply_locally(store: Store, manifests: Manifests) -> None:
    """The models, with folders as seen from their manifests, and the workflows' data triggers."""
    with open_local(store) as service:
        for document in manifests.documents:
            if document.kind == "LifecycleModel":
                try:
                    service.apply(document.name, manifests.models[document.name].anchored(document.path.parent))
                except InputError as error:
                    raise InputError(f"{document.where}: {error}") from None
        for name, spec in manifests.workflows.items():
            service.set_trigger(name, spec.trigger_datasets, spec.trigger.settle if spec.trigger else "0s")


def record_runs(store: Store) -> None:
    """Before old runs are pruned, so that lineage keeps them."""
    with open_local(store) as service:
        service.feed()


def satisfy_trigger(store: Store, workflow: str, run: str) -> None:
    with open_local(store) as service:
        service.satisfy_trigger(workflow, run)


def read_nets(path: Path, model: str | None) -> dict[str, LifecycleSpec | PlaceNet]:
    """The net of a PNML file, or the models of a manifest or folder."""
    if path.suffix.lower() in (".pnml", ".xml"):
        try:
            with path.open("rb") as file:
                return {path.stem: read_pnml(file.read(MOST_BYTES + 1), str(path))}
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
    models = parse_manifests(read_manifests([path])).models
    if not models:
        raise InputError(f"{path} holds no LifecycleModel")
    if model and model not in models:
        raise InputError(f"{path} holds no model '{model}': {suggest(model, models)}")
    return {name: spec for name, spec in models.items() if model in (None, name)}
