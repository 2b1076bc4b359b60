"""Whole objects by key. A write is atomic, and `create` is the one primitive that settles every race."""

import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import LocalStore, S3Store

from shardflow.errors import InputError, StoreError, one_line
from shardflow.store.credentials import s3_options

_FORMAT_KEY = "shardflow-store.json"
_ONE_REQUEST = 5 << 20
_CREATE_TRIES = 5
_CREATE_PAUSE_SECONDS = 0.05
_FORMAT = b'{"format": 1}'


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    modified: datetime
    etag: str


class Store:
    """A folder or an `s3://bucket/prefix`. A missing object raises FileNotFoundError, anything else StoreError."""

    def __init__(self, location: str | Path, variables: Mapping[str, str] = os.environ, patience: float = 120) -> None:
        """`variables` holds the AWS_* settings; a request is retried for `patience` seconds."""
        location = str(location)
        self.folder: Path | None = None
        self.options: dict[str, str] = {}
        self.patience = patience
        self.variables = {name: value for name, value in variables.items() if name.startswith("AWS_")}
        self._client: S3Store | LocalStore
        if location.startswith("s3://"):
            self.url = location.rstrip("/")
            self.options = s3_options(self.url, variables)
            with self._reporting(""):
                self._client = s3_client(self.url, self.options, patience)
        elif "://" in location:
            raise InputError(f"cannot use '{location}' as a store: give a folder or s3://bucket")
        else:
            self.folder = Path(location).resolve()
            self.url = str(self.folder)
            with self._reporting(""):
                self._client = LocalStore(self.folder, mkdir=True, automatic_cleanup=False)

    def uri(self, key: str) -> str:
        return f"{self.url}/{key}"

    def prepare(self) -> None:
        """Before the first write: refuses a store of a later format, or a server that ignores conditional PUT."""
        try:
            if self.get(_FORMAT_KEY) != _FORMAT:
                raise InputError(f"{self.url} was written by a newer Shardflow: upgrade to use it")
        except FileNotFoundError:
            probe = f"probe-{secrets.token_hex(8)}"
            honoured = self.create(probe, b"first") and not self.create(probe, b"second")
            self.delete([probe])
            if not honoured:
                raise StoreError(
                    f"{self.url} ignores conditional PUT (If-None-Match), so concurrent commits would be lost: "
                    "use a server that supports it"
                ) from None
            self.put(_FORMAT_KEY, _FORMAT)

    def get(self, key: str) -> bytes:
        with self._reporting(key):
            return bytes(self._client.get(key).bytes())

    def get_range(self, key: str, start: int, end: int) -> memoryview:
        with self._reporting(key):
            return memoryview(self._client.get_range(key, start=start, end=end))

    def exists(self, key: str) -> bool:
        return self.etag(key) is not None

    def etag(self, key: str) -> str | None:
        """Changes when the object does. None if there is no such object."""
        with suppress(FileNotFoundError), self._reporting(key):
            return self._client.head(key)["e_tag"] or ""
        return None

    def put(self, key: str, content: bytes | memoryview | Path | list[memoryview]) -> None:
        if isinstance(content, list) and sum(map(len, content)) <= _ONE_REQUEST:
            content = b"".join(content)  # a list is always uploaded in parts
        with self._reporting(key):
            self._client.put(key, iter(content) if isinstance(content, list) else content)

    def create(self, key: str, content: bytes) -> bool:
        """Writes `key` unless it exists, and says whether it now holds `content`.

        A racing PUT can fail in ways that the client does not try again. We can, because comparing the content
        shows whether an earlier try landed.
        """
        deadline = time.monotonic() + self.patience
        for tries_left in reversed(range(_CREATE_TRIES)):
            try:
                with self._reporting(key):
                    self._client.put(key, content, mode="create")
                return True
            except (AlreadyExistsError, PreconditionError):
                break
            except StoreError:
                if not tries_left or time.monotonic() > deadline:
                    raise
                time.sleep(_CREATE_PAUSE_SECONDS)
        return self.get(key) == content

    def copy(self, source: str, target: str) -> None:
        with self._reporting(source):
            self._client.copy(source, target)
            if self.folder:
                (self.folder / target).touch()  # it is a hard link, and `gc` judges by age

    def download(self, key: str, target: Path) -> None:
        with self._reporting(key), target.open("wb") as file:
            file.writelines(self._client.get(key).stream())

    def delete(self, keys: Iterable[str]) -> None:
        """Removes the objects that exist among `keys`."""
        for batch in ([key] for key in keys) if self.folder else [list(keys)]:
            with suppress(FileNotFoundError), self._reporting(""):
                self._client.delete(batch)

    def delete_under(self, prefix: str) -> None:
        self.delete([entry.key for entry in self.entries(prefix)])
        if self.folder:
            for folder, _, _ in os.walk(self.folder / prefix, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Every object below the folder `prefix`, in no particular order."""
        with self._reporting(prefix):
            for batch in self._client.list(prefix or None, chunk_size=1000):
                for found in batch:
                    yield Entry(found["path"], found["size"], found["last_modified"], found["e_tag"] or "")

    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly below `prefix`, sorted."""
        with self._reporting(prefix):
            listing = self._client.list_with_delimiter(prefix)
        return sorted(path.rpartition("/")[2] for path in listing["common_prefixes"])

    @contextmanager
    def _reporting(self, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(self.uri(key)) from None
        except (AlreadyExistsError, PreconditionError):
            raise
        except (BaseError, OSError) as error:
            cause = one_line(error).partition("Debug source:")[0].rstrip()
            raise StoreError(f"cannot use {self.uri(key)}: {cause}") from None


def s3_client(url: str, options: Mapping[str, str], patience: float) -> S3Store:
    config: Any = dict(options)
    return S3Store.from_url(
        url,
        config=config,
        client_options={
            "allow_http": config.pop("aws_allow_http", "") == "true",
            "timeout": timedelta(seconds=patience * 5),
        },
        retry_config={
            "max_retries": 1000,
            "retry_timeout": timedelta(seconds=patience),
            "backoff": {"init_backoff": timedelta(milliseconds=50), "max_backoff": timedelta(seconds=2), "base": 2},
        },
    )
