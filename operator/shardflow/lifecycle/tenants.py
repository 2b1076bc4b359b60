"""The server's namespaces. Each has a log file, store and threads of its own, so none can see another's."""

import logging
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from pydantic import Field

from shardflow.api.base import Model
from shardflow.errors import ShardflowError
from shardflow.lifecycle.access import is_namespace
from shardflow.lifecycle.background import Background
from shardflow.lifecycle.messages import Status
from shardflow.lifecycle.service import Service, Settings
from shardflow.store.objects import Store

_STORE_PATIENCE = 10
_logger = logging.getLogger(__name__)


class StoreAccess(Model):
    """Kept beside the log, so that no backup holds a key."""

    format: Literal[1] = 1
    url: str = Field(pattern=r"^s3://[^/]+")
    variables: dict[str, str]

    def open(self) -> Store:
        return Store(self.url, self.variables, _STORE_PATIENCE)


class Tenants:
    def __init__(self, folder: Path, settings: Settings, on_commit: Callable[[], None]) -> None:
        self.services: dict[str, Service] = {}
        self._folder = folder
        self._settings = settings
        self._on_commit = on_commit
        self._stacks: dict[str, ExitStack] = {}
        self._lock = threading.RLock()
        folder.mkdir(parents=True, exist_ok=True)
        for path in sorted(folder.iterdir()):
            if path.is_dir() and is_namespace(path.name):
                try:
                    self.open(path.name)
                except ShardflowError as error:
                    _logger.error("namespace %s is out of service: %s", path.name, error)

    def open(self, namespace: str) -> Service:
        with self._lock:
            if namespace not in self.services:
                path = self._access_path(namespace)
                store = StoreAccess.model_validate_json(path.read_bytes()).open() if path.exists() else None
                stack = self._stacks[namespace] = ExitStack()
                service = stack.enter_context(Service(self._folder / namespace, store, self._settings))
                service.log.listeners.add(self._on_commit)
                stack.enter_context(Background(service))
                self.services[namespace] = service
            return self.services[namespace]

    def register_store(self, namespace: str, access: StoreAccess) -> None:
        with self._lock:
            service, path, text = self.open(namespace), self._access_path(namespace), access.model_dump_json()
            if path.exists() and path.read_text() == text:
                return
            store, draft = access.open(), path.with_suffix(".new")
            with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            service.store = store
            service.log.notify()

    def remove(self, namespace: str) -> None:
        with self._lock:
            if self.services.pop(namespace, None):
                self._stacks.pop(namespace).close()
            if (self._folder / namespace).exists():
                shutil.rmtree(self._folder / namespace)

    def statuses(self) -> list[tuple[str, Status, int]]:
        """Each namespace, its status and the bytes of its log. None is removed while it is being read."""
        with self._lock:
            return [
                (
                    namespace,
                    service.status(),
                    sum(path.stat().st_size for path in service.log.folder.glob("log.sqlite*")),
                )
                for namespace, service in self.services.items()
            ]

    def close(self) -> None:
        for stack in self._stacks.values():
            stack.close()

    def _access_path(self, namespace: str) -> Path:
        return self._folder / namespace / "store.json"
