"""Immutable objects as local files, so that a worker downloads none twice and never one it wrote itself."""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shardflow.store.effort import Effort, Stopwatch
from shardflow.store.objects import Store

_BUDGET = 2 << 30


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="shardflow-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


class Scratch(Stopwatch):
    """A private folder for one piece of work. Its files are hard links, so evicting from the cache cannot hurt it."""

    def __init__(self, store: Store, cache: Path, folder: Path) -> None:
        super().__init__()
        self.store = store
        self._cache = cache
        self._folder = folder
        self.cached_bytes = 0

    def new_path(self, suffix: str = "") -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / (secrets.token_hex(8) + suffix)

    def new_folder(self) -> Path:
        folder = self.new_path()
        folder.mkdir()
        return folder

    def fetch(self, key: str) -> Path:
        """A local file with the object's content. Do not change it."""
        if self.store.folder:
            return self.store.folder / key
        path = self.new_path()
        try:
            os.link(self._cached(key), path)
            path.touch()
        except FileNotFoundError:
            with self.timing("reading"):
                self.store.download(key, path)
            self._remember(key, path)
        return path

    def publish(self, key: str, content: memoryview) -> None:
        self.store.put(key, content)
        if not self.store.folder:
            path = self.new_path()
            path.write_bytes(content)
            self._remember(key, path)

    def _cached(self, key: str) -> Path:
        return self._cache / hashlib.sha256(key.encode()).hexdigest()

    def _remember(self, key: str, path: Path) -> None:
        self._cache.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            os.link(path, self._cached(key))
            self.cached_bytes += path.stat().st_size


def measured(work: Callable[..., Any], scratch: Scratch, *more: Any) -> tuple[Any, Effort]:
    return work(scratch, *more), scratch.effort()


class FileCache:
    """A folder that all processes of one worker share."""

    def __init__(self, store: Store, folder: Path) -> None:
        self.store = store
        self.folder = folder
        self._added_bytes = 0

    @contextmanager
    def scratch(self) -> Iterator[Scratch]:
        folder = self.folder / "scratch" / secrets.token_hex(8)
        scratch = Scratch(self.store, self.folder / "cache", folder)
        try:
            yield scratch
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            self._added_bytes += scratch.cached_bytes
            if self._added_bytes > _BUDGET / 16:
                self._added_bytes = 0
                self._evict()

    def _evict(self) -> None:
        with suppress(FileNotFoundError):  # another process is evicting too
            kept = 0
            files = [(entry.stat(), entry.path) for entry in os.scandir(self.folder / "cache")]
            for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
                kept += stat.st_size
                if kept > _BUDGET:
                    os.unlink(path)
