"""What a check found, and the check of a store, which a laptop and a cluster share."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from shardflow.errors import ShardflowError, StoreError, one_line
from shardflow.store.objects import Store
from shardflow.workspace.kubectl import Forbidden

Verdict = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    fix: str | None = None


def attempt(check: str, probe: Callable[[], str], fix: str, if_forbidden: str | None = None) -> Finding:
    """`probe` says what it saw, or raises."""
    try:
        return Finding(check, "ok", probe())
    except (ShardflowError, OSError) as error:
        return Finding(check, "failed", one_line(error), (isinstance(error, Forbidden) and if_forbidden) or fix)


def probe_store(store: Store) -> str:
    """Makes each kind of request that a run makes, on one object that it removes again."""
    folder = f"staging/doctor-{secrets.token_hex(8)}"
    key = f"{folder}/probe"
    try:
        store.prepare()
        store.create(key, b"first")
    except FileNotFoundError:
        raise StoreError(f"the bucket of {store.url} does not exist") from None
    try:
        if store.create(key, b"second"):
            raise StoreError(f"{store.url} ignores conditional PUT (If-None-Match)")
        if [entry.key for entry in store.entries(folder)] != [key]:
            raise StoreError(f"{store.url} does not list an object that was just written")
    finally:
        store.delete([key])
        store.delete_under(folder)
    return f"{store.url} takes reads, writes, listings, deletions and conditional PUT"
