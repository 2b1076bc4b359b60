"""Life cycles on a laptop: the log lies in the store's folder, and whoever uses it brings it up to date."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from shardflow.api.lifecycle import LifecycleModel
from shardflow.api.workflow import WorkflowSpec
from shardflow.lifecycle.service import Service, Settings
from shardflow.store.objects import Store

_FOLDER = "lifecycle"
_FOR_REMOTE_STORES = Path(".shardflow")


def log_folder(store: Store) -> Path:
    """SQLite needs a local disk, so the log of an s3:// store lies below the working folder."""
    if store.folder:
        return store.folder / _FOLDER
    return _FOR_REMOTE_STORES.resolve() / f"{_FOLDER}-{hashlib.sha256(store.url.encode()).hexdigest()[:12]}"


def open_local(store: Store | str | Path = _FOR_REMOTE_STORES) -> Service:
    opened = store if isinstance(store, Store) else Store(store)
    return Service(log_folder(opened), opened, Settings.from_environment())


def apply_manifests(
    service: Service, models: Iterable[tuple[LifecycleModel, Path]], workflows: Mapping[str, WorkflowSpec]
) -> list[str]:
    """Applies the models, each with its manifest's folder, and the workflows' data triggers. Returns the changed."""
    changed = [model.name for model, folder in models if service.apply(model.name, model.spec.anchored(folder))]
    for name, spec in workflows.items():
        if spec.trigger and spec.trigger.datasets:
            service.set_trigger(name, spec.trigger.datasets, spec.trigger.settle)
        else:
            service.set_trigger(name, [])
    return changed
