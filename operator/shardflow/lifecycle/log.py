"""The SQLite file that holds one namespace's life cycles. A transaction that has returned is on disk."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from shardflow.errors import InputError, StoreError
from shardflow.store.locks import locked

FORMAT = 1
_APPLICATION_ID = 0x53464C43
_OTHER_PROCESS_POLL = 0.05

_SCHEMA = """
CREATE TABLE bounds (pruned INTEGER NOT NULL, floor INTEGER NOT NULL);  -- no sequence up to floor is given out again
INSERT INTO bounds VALUES (0, 0);
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, model TEXT, item TEXT, transition TEXT, replica INTEGER, tags TEXT, time REAL,
    node TEXT, attributes TEXT, id TEXT, previous INTEGER  -- the same item's event before, in place of an index
);
CREATE UNIQUE INDEX events_by_id ON events (id) WHERE id IS NOT NULL;
CREATE TABLE items (
    model TEXT, item TEXT, marking TEXT, attributes TEXT, last INTEGER, due REAL, PRIMARY KEY (model, item)
) WITHOUT ROWID;
CREATE INDEX items_by_due ON items (due) WHERE due IS NOT NULL;
CREATE TABLE links (
    model TEXT, item TEXT, to_model TEXT, to_item TEXT, PRIMARY KEY (model, item, to_model, to_item)
) WITHOUT ROWID;
CREATE INDEX links_by_target ON links (to_model, to_item);
CREATE TABLE models (
    name TEXT PRIMARY KEY, spec TEXT, handled INTEGER,
    handler TEXT, tries INTEGER DEFAULT 0, retry_at REAL DEFAULT 0, error TEXT  -- about the next event to handle
);
CREATE TABLE throttles (
    model TEXT, transition TEXT, ordinal INTEGER, time REAL, PRIMARY KEY (model, transition, ordinal)
) WITHOUT ROWID;
CREATE TABLE subscriptions (name TEXT PRIMARY KEY, cursor INTEGER);
CREATE TABLE dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT, handler TEXT, subscription TEXT, event TEXT, error TEXT,
    retrying INTEGER DEFAULT 0, run_order TEXT
);
CREATE INDEX dead_letters_to_retry ON dead_letters (id) WHERE retrying;
CREATE TABLE orders (run TEXT UNIQUE, workflow TEXT, run_order TEXT, event TEXT);
CREATE INDEX orders_by_workflow ON orders (workflow);
CREATE TABLE triggers (workflow TEXT PRIMARY KEY, datasets TEXT, settle REAL, first REAL, due REAL);
CREATE TABLE observed (
    model TEXT, location TEXT, key TEXT, etag TEXT, item TEXT, PRIMARY KEY (model, location, key)
) WITHOUT ROWID;
CREATE TABLE copied (uri TEXT PRIMARY KEY, etag TEXT, model TEXT) WITHOUT ROWID;  -- all that a handler may delete there
CREATE TABLE fed (source TEXT PRIMARY KEY, position TEXT) WITHOUT ROWID;
CREATE TABLE problems (source TEXT PRIMARY KEY, message TEXT)
"""


def head(db: sqlite3.Connection) -> int:
    query = "SELECT max(floor, coalesce((SELECT max(sequence) FROM events), 0)) FROM bounds"
    return int(db.execute(query).fetchone()[0])


class Log:
    """Safe for several threads, and for several processes unless it is `exclusive`."""

    def __init__(self, folder: Path, exclusive: bool = False) -> None:
        self.folder = folder
        self.listeners: set[Callable[[], None]] = set()
        self._exclusive = exclusive
        self._path = folder / "log.sqlite"
        self._write_lock = threading.Lock()
        self._observer_lock = threading.Lock()
        self._commit = object()
        self._readers: list[sqlite3.Connection] = []
        with self._reporting(), self.lock("setup"):
            self._writer = self._connect()
            self._observer = self._connect()
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute("PRAGMA synchronous = FULL")
            self._writer.execute("PRAGMA cache_size = -65536")
            self._writer.execute("PRAGMA wal_autocheckpoint = 8000")
            if not self._writer.execute("SELECT 1 FROM sqlite_master").fetchone():
                marks = f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {_APPLICATION_ID}"
                self._writer.executescript(f"BEGIN; {_SCHEMA}; {marks}; COMMIT")
            _check_format(self._writer, str(self._path))

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=60, isolation_level=None, check_same_thread=False)

    def close(self) -> None:
        with self._write_lock, self._observer_lock:
            for db in (*self._readers, self._observer, self._writer):
                db.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, PermissionError, NotADirectoryError, FileExistsError) as error:
            raise StoreError(f"cannot use the life-cycle log {self._path}: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        db = self._writer
        with self._write_lock, self._reporting():
            before = db.total_changes
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db
            changed = db.total_changes != before
        if changed:
            self.notify()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view, which holds up no writer."""
        with self._reporting():
            try:
                db = self._readers.pop()
            except IndexError:
                db = self._connect()
            try:
                with db:
                    db.execute("BEGIN")
                    yield db
            finally:
                self._readers.append(db)

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[bool]:
        return locked(self.folder / f"{name}.lock", wait)

    def notify(self) -> None:
        self._commit = object()
        for listener in list(self.listeners):
            listener()

    def version(self) -> object:
        """Differs after every commit."""
        if self._exclusive:
            return self._commit
        with self._observer_lock:
            return self._commit, self._observer.execute("PRAGMA data_version").fetchone()

    def wait(self, seen: object, seconds: float) -> None:
        """Returns once the version differs from `seen`, or after `seconds`."""
        deadline = time.monotonic() + seconds
        bell: SimpleQueue[None] = SimpleQueue()  # Ctrl-C can leave a Condition locked for good
        self.listeners.add(ring := partial(bell.put, None))
        try:
            while self.version() == seen and (left := deadline - time.monotonic()) > 0:
                with suppress(Empty):
                    bell.get(timeout=left if self._exclusive else min(left, _OTHER_PROCESS_POLL))
        finally:
            self.listeners.discard(ring)

    def note_problem(self, source: str, message: str | None) -> None:
        """Keeps a failure of background work visible until it is over."""
        with self.reading() as db:
            known = db.execute("SELECT max(message) FROM problems WHERE source = ?", [source]).fetchone()[0]
        if known == message:
            return
        with self.writing() as db:
            record_problem(db, source, message)

    def back_up(self, target: Path) -> None:
        target.write_bytes(b"")
        with self.reading() as db, closing(sqlite3.connect(target)) as copy:
            db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")

    def restore(self, backup: Path) -> None:
        """Replaces everything, and changes `backup`. New events go on from the highest sequence ever given out."""
        try:
            with closing(sqlite3.connect(backup, isolation_level=None)) as copy:
                _check_format(copy, "the backup")
                if (finding := copy.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                    raise sqlite3.DatabaseError(finding)
                with self.lock("handlers"), self._write_lock:
                    copy.execute("UPDATE bounds SET floor = max(floor, ?)", [head(self._writer)])
                    copy.backup(self._writer)
        except sqlite3.DatabaseError as error:
            raise InputError(f"the backup is damaged or is no life-cycle log ({error}): nothing was changed") from None
        self.notify()


def record_problem(db: sqlite3.Connection, source: str, message: str | None) -> None:
    if message is None:
        db.execute("DELETE FROM problems WHERE source = ?", [source])
    else:
        db.execute("INSERT OR REPLACE INTO problems VALUES (?, ?)", [source, message])


def _check_format(db: sqlite3.Connection, what: str) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{what} is not a life-cycle log")
    if db.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
        raise InputError(f"{what} was written by a newer Shardflow: upgrade to use it")
