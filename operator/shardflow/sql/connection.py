"""This process's DuckDB. Connecting is slow and a connection is not for several threads, so every call takes a cursor.

Whether a query may spill to disk is a setting of the database, so those that must not have a second one.
"""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from shardflow.errors import InputError, ShardflowError
from shardflow.planning.sqlcheck.effects import variable
from shardflow.planning.sqlcheck.scopes import NUMBERED
from shardflow.sql import limits

Cursor = duckdb.DuckDBPyConnection

_SETTINGS: dict[str, Any] = {
    "threads": 1,  # each query runs on its caller's thread, so that row order and float sums repeat
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,  # the files are local, and the operating system caches them
    "allocator_background_threads": True,  # or each query ends by giving back the pages that the next one needs
    # These may round an average differently, depending on the rest of the query or on the number of rows.
    "disabled_optimizers": "aggregate_function_rewriter,partial_aggregate_pushdown",
}
_CALENDAR = {"TimeZone": "UTC", "Calendar": "gregorian"}
_LONGEST_MESSAGE = 600
_INTERRUPT_EVERY_SECONDS = 0.05

_lock = threading.Lock()
_ahead: list[Future[Cursor]] = []
_databases: dict[bool, tuple[dict[str, str], Cursor]] = {}  # by whether they may spill, with the limits they have


@contextmanager
def session(timeout: float | None = None, may_spill: bool = True) -> Iterator[Cursor]:
    """A cursor for one call. DuckDB's errors leave it as Shardflow's."""
    try:
        with _new_cursor(may_spill) as cursor, _deadline(cursor, timeout):
            yield cursor
    except duckdb.OutOfMemoryException as error:
        raise ShardflowError("the query ran out of memory; lower partitionSize or give the workers more") from error
    except duckdb.Error as error:
        raise InputError(cleaned(str(error))) from error


def set_parameters(cursor: Cursor, names: Iterable[str], values: Mapping[str, Any]) -> None:
    for name in names:
        value = values[name]
        cursor.execute(f"SET VARIABLE {variable(name)} = ?", [value.as_py() if isinstance(value, pa.Scalar) else value])


def register(cursor: Cursor, name: str, table: pa.Table) -> None:
    """Makes a view of a table, which for DuckDB must have a column even if only its rows are counted."""
    cursor.register(name, table if table.num_columns else pa.table({"nothing": pa.nulls(table.num_rows)}))


def cleaned(message: str) -> str:
    """DuckDB's message without its category, and without its quotation of SQL that the user did not write."""
    message = re.sub(r"^(?:[A-Za-z ]+ Error: )+", "", re.split(r"\n+(?:LINE \d+:|Stack Trace:)", message)[0])
    message = " ".join(restored(message).replace(NUMBERED, "").split())
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "…"


def restored(text: str) -> str:
    """Text in which parameters look as the user wrote them."""
    pattern = r"getvariable\('parameter_((?:[0-9a-f]{2})+)'\)"
    return re.sub(pattern, lambda found: "$" + bytes.fromhex(found[1]).decode(errors="replace"), text)


def connect_ahead() -> None:
    """Opens the next database on a thread, before its limits are known."""
    with _lock:
        if not _ahead:
            opener = ThreadPoolExecutor(1)
            _ahead.append(opener.submit(duckdb.connect, config=_SETTINGS))
            opener.shutdown(wait=False)


def _new_cursor(may_spill: bool) -> Cursor:
    with _lock:
        if may_spill not in _databases or _databases[may_spill][0] != limits.current:
            database = _ahead.pop().result() if _ahead else duckdb.connect(config=_SETTINGS)
            settings = _CALENDAR | limits.current | ({} if may_spill else {"temp_directory": ""})
            for name, value in settings.items():
                database.execute(f"SET GLOBAL {name} = ?", [value])
            _databases[may_spill] = limits.current, database
        return _databases[may_spill][1].cursor()


@contextmanager
def _deadline(cursor: Cursor, seconds: float | None) -> Iterator[None]:
    if seconds is None:
        yield
        return
    finished, expired = threading.Event(), threading.Event()

    def interrupt() -> None:
        # An interrupt that arrives between two statements is lost, so it is repeated.
        while not finished.wait(_INTERRUPT_EVERY_SECONDS if expired.is_set() else seconds):
            expired.set()
            cursor.interrupt()

    watcher = threading.Thread(target=interrupt, daemon=True)
    watcher.start()
    try:
        yield
    except (duckdb.Error, OSError):
        if not expired.is_set():
            raise
    finally:
        finished.set()
        watcher.join()
    if expired.is_set():
        raise TimeoutError(f"the query did not finish within {seconds:g} s")
