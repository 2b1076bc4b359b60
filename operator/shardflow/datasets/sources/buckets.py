"""Lists and fetches a source's S3 objects, with its own credentials and never those of the process."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from shardflow.datasets.sources.files import NEAR_MISSES, SourceFile, no_match, unread_delta_log
from shardflow.datasets.sources.template import Template
from shardflow.errors import InputError, StoreError
from shardflow.store.credentials import s3_options
from shardflow.store.objects import Entry, Store, s3_client

_PATIENCE = 20


class _Bucket(Store):
    """A whole bucket, which may be public."""

    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        self.url, self.folder, self.options = url, None, dict(options)
        with self._reporting(""):
            self._client = s3_client(url, options, _PATIENCE)

    @contextmanager
    def _reporting(self, key: str) -> Iterator[None]:
        try:
            with super()._reporting(key):
                yield
        except StoreError as error:
            if re.search(r"403 Forbidden|401 Unauthorized", str(error)):
                raise InputError(
                    f"{self.uri(key)} denies access: check the AWS_* keys and region, which a cluster takes from "
                    "the source's secretRef and the command line from its environment"
                ) from None
            raise

    def entry(self, key: str) -> Entry | None:
        try:
            with self._reporting(key):
                found = self._client.head(key)
        except FileNotFoundError:
            return None
        return Entry(key, found["size"], found["last_modified"], found["e_tag"] or "")


def source_options(url: str, credentials: Mapping[str, str]) -> dict[str, str]:
    """Client options that leave nothing to the environment, which describes the store and not the source."""
    signed = credentials.get("AWS_ACCESS_KEY_ID") or credentials.get("AWS_SECRET_ACCESS_KEY")
    region = credentials.get("AWS_REGION") or "us-east-1"
    variables = {name: value.strip() for name, value in credentials.items()}
    variables["AWS_ENDPOINT_URL"] = variables.get("AWS_ENDPOINT_URL") or f"https://s3.{region.strip()}.amazonaws.com"
    if signed:
        # A client would otherwise send the process's own session token along with these keys.
        return ({"aws_session_token": ""} if "AWS_SESSION_TOKEN" in os.environ else {}) | s3_options(url, variables)
    # With keys in place, though unused, no client goes looking for others.
    unused = {"AWS_ACCESS_KEY_ID": "unsigned", "AWS_SECRET_ACCESS_KEY": "unsigned"}
    return s3_options(url, variables | unused) | {"aws_skip_signature": "true"}


def list_bucket(template: Template, credentials: Mapping[str, str], as_rows: bool) -> list[SourceFile]:
    bucket, folder = _open(template.prefix, credentials)
    files, others = [], list[str]()
    for entry in _candidates(bucket, folder, template):
        name = entry.key[len(folder) :]
        table, log, _ = f"/{name}".partition("/_delta_log/")
        if as_rows and log and template.continues(template.after(table[1:])):
            raise unread_delta_log(template.prefix + table[1:])
        if (captures := template.match(name)) is not None:
            fingerprint = f"{entry.size}-" + (entry.etag.strip('"') or entry.modified.isoformat())
            files.append(SourceFile(name, bucket.uri(entry.key), entry.size, fingerprint, captures))
        elif len(others) < NEAR_MISSES:
            others.append(name)
    folders = {file.name[:index] for file in files for index, character in enumerate(file.name) if character == "/"}
    if files := [file for file in files if file.size or file.name not in folders]:  # consoles mark folders so
        return files
    if others:
        raise no_match(template, others, template.prefix)
    above = folder if template.literal is not None else folder[: folder.rstrip("/").rfind("/") + 1]
    raise no_match(template, (entry.key[len(above) :] for entry in bucket.entries(above)), bucket.uri(above))


def download_object(file: SourceFile, credentials: Mapping[str, str], target: Path) -> None:
    bucket, key = _open(file.location, credentials)
    try:
        bucket.download(key, target)
    except FileNotFoundError:
        raise StoreError(f"{file.location} vanished after it was listed: run again") from None


def _candidates(bucket: _Bucket, folder: str, template: Template) -> Iterator[Entry]:
    try:
        if template.literal is None:
            yield from bucket.entries(folder)
        elif (entry := bucket.entry(folder + template.literal)) and (entry.size or not template.rest.endswith("/")):
            yield entry
        else:
            yield from bucket.entries(folder + template.literal)
    except ValueError as error:
        raise InputError(f"cannot list {template.prefix}{template.rest}: {error}") from None


def _open(url: str, credentials: Mapping[str, str]) -> tuple[_Bucket, str]:
    name, _, key = url.removeprefix("s3://").partition("/")
    return _bucket(f"s3://{name}", frozenset(source_options(url, credentials).items())), key


@lru_cache(maxsize=16)
def _bucket(url: str, options: frozenset[tuple[str, str]]) -> _Bucket:
    return _Bucket(url, dict(options))
