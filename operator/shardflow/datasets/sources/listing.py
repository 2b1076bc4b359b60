"""The files that a source's URI names, wherever they are. Each kind of place imports its client only when used."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from shardflow.api.source import Format
from shardflow.datasets.sources.files import SourceFile, natural_order
from shardflow.datasets.sources.folders import list_folder
from shardflow.datasets.sources.template import is_web, parse
from shardflow.errors import InputError

__all__ = ["SourceFile", "list_source", "local_copy"]


def list_source(uri: str, credentials: Mapping[str, str], format: Format | None = None) -> list[SourceFile]:
    """The matching files in natural order of their names. To match none is an error."""
    if is_web(uri):
        if format == "delta":
            raise InputError("a Delta table cannot be read over https://: give a folder or s3://")
        from shardflow.datasets.sources.web import describe_url

        return [describe_url(uri, credentials)]
    if (scheme := re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", uri)) and scheme[0] != "s3://":
        raise InputError(f"cannot read from {scheme[0]}: give a path, s3:// or https://")
    template = parse(uri)
    if format == "delta":
        from shardflow.datasets.sources.delta import list_delta

        files = list_delta(template, credentials)
    elif scheme:
        from shardflow.datasets.sources.buckets import list_bucket

        files = list_bucket(template, credentials, as_rows=format != "file")
    else:
        files = list_folder(template, as_rows=format != "file")
    return sorted(files, key=natural_order)


@contextmanager
def local_copy(file: SourceFile, credentials: Mapping[str, str], folder: Path) -> Iterator[Path]:
    """The file's content on disk, not to be changed. A download goes to `folder` and is removed afterwards."""
    if file.location.startswith("/"):
        yield Path(file.location)
        return
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / secrets.token_hex(8)
    try:
        if is_web(file.location):
            from shardflow.datasets.sources.web import download_url

            download_url(file, credentials, path)
        else:
            from shardflow.datasets.sources.buckets import download_object

            download_object(file, credentials, path)
        yield path
    finally:
        path.unlink(missing_ok=True)
