"""Lists local files, entering only the folders that the template can match."""

import os
import stat
from collections import deque
from collections.abc import Iterator

from shardflow.datasets.sources.files import NEAR_MISSES, SourceFile, no_match, unread_delta_log
from shardflow.datasets.sources.template import Template, is_hidden
from shardflow.errors import InputError


def list_folder(template: Template, as_rows: bool) -> list[SourceFile]:
    try:
        files = list(_walk(template, as_rows)) if os.path.isdir(template.prefix or ".") else []
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    if not files:
        folder = template.prefix
        while folder and not os.path.isdir(folder):
            folder = folder[: folder.rstrip("/").rfind("/") + 1]
        raise no_match(template, _some_paths(folder), folder)
    return files


def _walk(template: Template, as_rows: bool) -> Iterator[SourceFile]:
    root = os.path.join(os.getcwd(), template.prefix) if not os.path.isabs(template.prefix) else template.prefix
    pending = [("", template.after(""), frozenset[tuple[int, int]]())]
    while pending:
        folder, progress, ancestors = pending.pop()
        status = os.stat(root + folder)
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            continue  # a symbolic link to a folder above it
        names = _names(root + folder, None if folder else template.literal)
        if as_rows and "_delta_log" in names:
            raise unread_delta_log(root + folder)
        for name, is_folder in names.items():
            after = template.step(progress, name)
            if is_folder:
                if template.continues(after):
                    pending.append((f"{folder}{name}/", after, ancestors | {identity}))
            elif (captures := template.captures(after)) is not None:
                try:
                    yield _describe(root, folder + name, captures)
                except FileNotFoundError:
                    if os.path.lexists(root + folder + name):  # else it was renamed or removed just now
                        raise


def _names(folder: str, only: str | None) -> dict[str, bool]:
    """Each name in the folder, and whether it is a folder itself."""
    if only is not None:
        return {only: os.path.isdir(folder + only)} if os.path.lexists(folder + only) else {}
    with os.scandir(folder) as entries:
        return {entry.name: entry.is_dir() for entry in entries}


def _describe(root: str, name: str, captures: dict[str, str]) -> SourceFile:
    if name.encode(errors="replace").decode() != name:
        raise InputError(f"the name of {root + name!a} is not UTF-8: rename the file")
    status = os.stat(root + name)
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{root}{name} is a pipe or a device: save its content to a file")
    return SourceFile(name, root + name, status.st_size, fingerprint_of(status), captures)


def fingerprint_of(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def _some_paths(root: str) -> Iterator[str]:
    """Files below `root`, the shallowest first."""
    pending = deque([""])
    for _ in range(NEAR_MISSES):
        if not pending:
            return
        folder = pending.popleft()
        _, folders, files = next(os.walk(root + folder or "."), ("", [], []))
        pending.extend(f"{folder}{name}/" for name in sorted(folders) if not is_hidden(name))
        yield from (folder + name for name in sorted(files) if not is_hidden(name))
