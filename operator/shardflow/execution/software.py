"""What users ship with their tasks, installed once per worker: code files and pip requirements."""

import fcntl
import os
import site
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from shutil import rmtree

from shardflow.datasets.blobs import restore_files
from shardflow.datasets.collection import Collection
from shardflow.datasets.pieces import read_pieces
from shardflow.errors import InputError
from shardflow.execution.records import fingerprint
from shardflow.store.cache import FileCache

_PIP_SECONDS = 1200
_PIP_LINES_SHOWN = 5


@dataclass(frozen=True)
class Software:
    code: tuple[Collection, ...] = ()
    pip: tuple[str, ...] = ()
    has_python: bool = True
    """A sandbox that will only ever start programs is ready sooner."""

    @cached_property
    def identity(self) -> str:
        return fingerprint([[piece.digest for piece in files.pieces] for files in self.code], self.pip)

    def install(self, cache: FileCache) -> tuple[Path, list[Path]]:
        """The Python to run bodies with, and the folders of code."""
        folders = [_once(cache, fingerprint(files.pieces), partial(_unpack, cache, files)) for files in self.code]
        if not self.pip:
            return Path(sys.executable), folders
        return _once(cache, fingerprint(self.pip), partial(_pip_install, self.pip)) / "bin/python", folders


def _once(cache: FileCache, name: str, build: Callable[[Path], None]) -> Path:
    folder = cache.folder / "software" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("a") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not os.fstat(marker.fileno()).st_size:
            rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            marker.write("complete")
    return folder


def _unpack(cache: FileCache, files: Collection, folder: Path) -> None:
    with cache.scratch() as scratch:
        restore_files(scratch, read_pieces(scratch, files.pieces, files.schema), folder)
    for file in folder.rglob("*"):
        file.chmod(0o755)  # neither stores nor ConfigMaps remember which files were programs


def _pip_install(requirements: tuple[str, ...], folder: Path) -> None:
    """A virtual environment on top of ours, so that pip adds only what is missing."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "shardflow.pth").write_text(
        "".join(f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages())
    )
    command = [str(folder / "bin/python"), "-m", "pip", "install", "--no-input", "--no-cache-dir", "--", *requirements]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PIP_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"workers.pip took over {_PIP_SECONDS} s: build these requirements into workers.image"
        ) from None
    if done.returncode:
        raise InputError(
            "workers.pip could not be installed: " + "\n".join(done.stderr.splitlines()[-_PIP_LINES_SHOWN:])
        )
