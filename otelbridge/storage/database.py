"""A SQLite file of ours: opening it, its versions and migrations, and what happens when it is damaged."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

from otelbridge.errors import OtelbridgeError
from otelbridge.storage.locks import LockFile
from otelbridge.storage.paths import plain_path

DAMAGED_SUFFIX = ".damaged"

_BUSY_SECONDS = 30


class StorageError(OtelbridgeError):
    """The file cannot be used just now. The transaction has changed nothing."""


class StorageFull(StorageError):
    """It has reached its limit, or the disk is full. Try again later."""


class StorageReplaced(StorageError):
    """The file was damaged or removed, and a new one has taken its place."""


class Damaged(sqlite3.DatabaseError):
    """Raise it within a transaction, for damage that SQLite cannot see."""


class Schema(NamedTuple):
    # The first makes version 1, and each later one the next. A released one never changes. Each is a SQL
    # script, or a function that runs within one transaction.
    migrations: Sequence[str | Callable[[sqlite3.Connection], None]]
    pragmas: str  # for every connection
    # Copies what it can from a damaged file to the new one, and says what that means for the user.
    salvage: Callable[[sqlite3.Connection, sqlite3.Connection], str]
    auto_vacuum: str = "FULL"


class Database:
    """Threads may share one, and processes one file. After a fork, open a new one.

    Every method may raise `StorageError`. `report` is told when a damaged file is replaced.
    """

    def __init__(self, path: Path, schema: Schema, report: Callable[[str], None]) -> None:
        self.path = path
        self.generation = 0  # rises each time that the file is replaced
        self._schema, self._report = schema, report
        self._mutex, self._reading_mutex = threading.RLock(), threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None
        self._writer = 0  # the thread that is in a transaction
        self._inode = 0
        with contextlib.suppress(StorageReplaced), self.transaction(writes=False):
            pass

    @contextlib.contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[sqlite3.Connection]:
        """They nest. On leaving the outermost, what was written is committed."""
        with self._mutex:
            if self._writer and self._connection:
                yield self._connection
                return
            with self._connected() as connection:
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                self._writer = threading.get_ident()
                try:
                    with connection:
                        yield connection
                finally:
                    self._writer = 0

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        """Outside a transaction it reads what has been committed, and waits for no other thread's sync."""
        if self._writer != threading.get_ident():
            # A fault is met again below, where it can be dealt with.
            with self._reading_mutex, contextlib.suppress(sqlite3.Error, OSError):
                if self._connection and self._inode_on_disk() == self._inode:
                    self._reader = self._reader or self._open()
                    return self._reader.execute(query, values).fetchall()
        with self.transaction(writes=False) as db:
            return db.execute(query, values).fetchall()

    def used_bytes(self) -> int:
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self.rows(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}")[0][0])

    def give_back_space(self) -> None:
        """Also empties the log, which still holds what was deleted."""
        with self._mutex, self._connected() as connection:
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def close(self) -> None:
        with self._mutex, self._reading_mutex:
            for connection in filter(None, (self._reader, self._connection)):
                connection.close()
            self._reader = self._connection = None

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection and self._inode_on_disk() != self._inode:
                self.close()
                self.generation += 1
                raise StorageReplaced(f"{self.path} was removed or replaced")
            try:
                yield self._connection or self._connect()
            except sqlite3.Error as error:
                if not _is_damage(error):
                    raise
                raise self._replace(error) from None
            except UnicodeDecodeError:  # SQLite's own message quotes the damage
                raise self._replace(Damaged("its schema cannot be read")) from None
        except OSError as error:
            raise StorageError(f"cannot use {error.filename or self.path}: {error.strerror}") from None
        except sqlite3.Error as error:
            if _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                cause = f"the disk is full or failing ({error})"
                raise StorageFull(f"cannot write {self.path}: {cause}") from None
            raise StorageError(f"cannot use {self.path}: {error}") from None

    def _alone(self) -> contextlib.AbstractContextManager[None]:
        """One process at a time creates, migrates or replaces the file."""
        return exclusively(self.path.with_suffix(".lock"))

    def _open(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )

    def _connect(self) -> sqlite3.Connection:
        with self._alone():
            if not self._inode_on_disk():
                for leftover in _with_logs(self.path):
                    leftover.unlink(missing_ok=True)
                # SQLite gives its log files the mode of this one.
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._inode = self._inode_on_disk()
            connection = self._open()
            try:
                _migrate(connection, self._schema, self.path)
            except BaseException:
                connection.close()
                raise
        self._connection = connection
        return connection

    def _replace(self, damage: sqlite3.Error) -> StorageReplaced:
        self.close()
        self.generation += 1
        kept = self.path.with_name(self.path.name + DAMAGED_SUFFIX)
        with self._alone():
            if self._inode_on_disk() != self._inode:
                return StorageReplaced(f"{self.path} was damaged, and another process has replaced it")
            if kept.exists():  # it may be the only copy of what could not be saved that time
                _move(kept, kept.with_name(f"{self.path.name}{DAMAGED_SUFFIX}.{time.time_ns()}"))
            _move(self.path, kept)
        with contextlib.closing(sqlite3.connect(kept)) as damaged:
            outcome = self._schema.salvage(damaged, self._connect())
        message = f"{self.path} was damaged ({damage}). It is kept as {kept.name}. {outcome}"
        self._report(message)
        return StorageReplaced(message)

    def _inode_on_disk(self) -> int:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return 0


class MemoryCopy:
    """Stands in for a `Database` that cannot or must not be written. With no file, it starts empty."""

    generation = 0

    def __init__(self, path: Path | None, schema: Schema) -> None:
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        with self.transaction():
            if path and os.path.isfile(path):  # noqa: PTH113 (never raises)
                with contextlib.closing(
                    sqlite3.connect(read_only_uri(path, has_writers=False), uri=True)
                ) as file:
                    file.backup(self._connection)
            _migrate(self._connection, schema, path or Path())

    @contextlib.contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            yield self._connection
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            raise StorageError(str(error)) from None

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self.transaction() as db:
            return db.execute(query, values).fetchall()

    def give_back_space(self) -> None:
        pass

    def close(self) -> None:
        self._connection.close()


@contextlib.contextmanager
def exclusively(lock_path: Path) -> Iterator[None]:
    """Waits for its turn among processes. Any `OSError` meanwhile becomes a `StorageError`."""
    try:
        lock_path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with LockFile(lock_path) as lock:
            deadline = time.monotonic() + _BUSY_SECONDS
            while not lock.take():
                if time.monotonic() > deadline:
                    raise StorageError(
                        f"cannot use {lock_path.parent}: another process holds {lock_path.name}"
                    )
                time.sleep(0.01)
            yield
    except OSError as error:
        raise StorageError(f"cannot use {error.filename or lock_path.parent}: {error.strerror}") from None


def read_only_uri(path: Path, *, has_writers: bool = True) -> str:
    """For any SQLite file. Reading through it leaves no new file beside it."""
    path = path.resolve()
    with path.open("rb") as file:
        uses_log = file.read(19)[18:] == b"\x02"
    # With no log, nobody has a write-ahead store open, and even a reader would make one.
    log = path.with_name(f"{path.name}-wal")
    at_rest = uses_log and (not log.exists() or not (has_writers or log.stat().st_size))
    return f"{_uri(path)}?{'immutable=1' if at_rest else 'mode=ro'}"


def _uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so a network share's name stands in the path."""
    plain = type(path)(plain_path(str(path))).as_posix()
    return f"file://{'' if plain.startswith('/') else '/'}{quote(os.fsencode(plain), '/:')}"


def _migrate(connection: sqlite3.Connection, schema: Schema, path: Path) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(schema.migrations):
        raise StorageError(f"{path} was written by a newer otelbridge; upgrade this one")
    if not version:
        # A write-ahead log needs shared memory, which a network share does not give.
        journal = "TRUNCATE" if plain_path(os.path.realpath(path)).startswith("\\\\") else "WAL"
        connection.executescript(
            f"PRAGMA auto_vacuum = {schema.auto_vacuum}; PRAGMA journal_mode = {journal};"
        )
    for number, migration in enumerate(schema.migrations[version:], version + 1):
        with connection:
            connection.executescript(f"BEGIN IMMEDIATE; {migration if isinstance(migration, str) else ''};")
            if callable(migration):
                migration(connection)
            connection.execute(f"PRAGMA user_version = {number}")
    # On macOS an ordinary sync leaves the data in the drive's cache.
    connection.executescript(f"PRAGMA fullfsync = ON; {schema.pragmas}")


def _move(source: Path, target: Path) -> None:
    for old, new in zip(_with_logs(source), _with_logs(target), strict=True):
        new.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            old.rename(new)


def _with_logs(path: Path) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in ("-wal", "-shm", "")]


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_damage(error: sqlite3.Error) -> bool:
    return (
        isinstance(error, Damaged)
        or _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or str(error).startswith(
            ("no such table", "no such column", "unsupported file format", "Could not decode to UTF-8")
        )
    )
