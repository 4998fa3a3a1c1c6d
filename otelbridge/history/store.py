"""`history.db`. Each part of a session is stored with a checksum, so damage cannot change an answer."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from otelbridge.history.rows import END_OF_PROMPTS, Call, Charge, Parts, Summary, View
from otelbridge.storage.database import (
    DAMAGED_SUFFIX,
    Damaged,
    Database,
    MemoryCopy,
    Schema,
    StorageError,
    StorageReplaced,
)
from otelbridge.storage.locks import LockFile

T = TypeVar("T")

FILE_NAME = "history.db"

_VERSION_1 = """
CREATE TABLE sessions (id INTEGER PRIMARY KEY AUTOINCREMENT, summary BLOB NOT NULL);
CREATE TABLE charges (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE calls (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE texts (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE record_keys (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE reports (id INTEGER PRIMARY KEY, variant BLOB NOT NULL, value BLOB NOT NULL);
CREATE TRIGGER forgotten AFTER DELETE ON sessions BEGIN
    DELETE FROM charges WHERE id = old.id; DELETE FROM calls WHERE id = old.id;
    DELETE FROM texts WHERE id = old.id; DELETE FROM record_keys WHERE id = old.id;
    DELETE FROM reports WHERE id = old.id;
END;
CREATE TABLE memo (key BLOB PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE views (name BLOB PRIMARY KEY, value BLOB NOT NULL)
"""
_EMPTY: dict[str, object] = {"charges": [], "calls": [], "texts": END_OF_PROMPTS, "record_keys": []}
_MEMOS = 16
_UNREADABLE = sqlite3.Error, UnicodeDecodeError, MemoryError
_ONE_THREAD = threading.Lock()  # the file lock excludes only other processes


class Packed(NamedTuple):
    """A session ready to be stored. Workers pack, since that takes longer than storing."""

    summary: Summary
    charges: bytes
    calls: bytes
    texts: bytes
    record_keys: bytes


def pack(parts: Parts, record_keys: object) -> Packed:
    blobs = _sealed(parts.charges), _sealed(parts.calls), _sealed(parts.text), _sealed(record_keys, 0)
    return Packed(parts.summary, *blobs)


def unpack(packed: Packed) -> Parts:
    charges, calls = _opened(packed.charges, list[Charge]), _opened(packed.calls, list[Call])
    return Parts(packed.summary, charges, calls, _opened(packed.texts, str))


class Store:
    """Every method may raise `StorageError`."""

    def __init__(self, database: Database | MemoryCopy) -> None:
        self.transaction = database.transaction
        self._database = database
        self._has_removed = False

    def summaries(self) -> dict[int, Summary]:
        with self.transaction(writes=False) as db:
            return {id: _opened(blob, Summary) for id, blob in db.execute("SELECT id, summary FROM sessions")}

    def view(self, name: bytes) -> View:
        with self.transaction(writes=False) as db:
            row = db.execute("SELECT value FROM views WHERE name = ?", (name,)).fetchone()
            return _opened(row[0], View) if row else View()

    def other_views(self, name: bytes = b"-") -> dict[bytes, View]:
        with self.transaction(writes=False) as db:
            rows = db.execute("SELECT name, value FROM views WHERE name != ?", (name,))
            return {other: _opened(blob, View) for other, blob in rows}

    def each(self, table: str, ids: Iterable[int], shape: type[T]) -> Iterator[T]:
        """One part of these sessions."""
        with self.transaction(writes=False) as db:
            for id in ids:
                row = db.execute(f"SELECT value FROM {table} WHERE id = ?", (id,)).fetchone()
                yield _opened(row and row[0], shape)

    def parts(self, id: int, summary: Summary) -> Parts:
        (charges,), (calls,) = self.each("charges", [id], list[Charge]), self.each("calls", [id], list[Call])
        return Parts(summary, charges, calls, *self.each("texts", [id], str))

    def add(self, packed: Packed) -> int:
        with self.transaction() as db:
            return _insert(db, _sealed(packed.summary, 0), packed[1:])

    def change(self, id: int, parts: Parts) -> None:
        with self.transaction() as db:
            db.execute("UPDATE sessions SET summary = ? WHERE id = ?", (_sealed(parts.summary, 0), id))
            for table, value in ("charges", parts.charges), ("calls", parts.calls), ("texts", parts.text):
                db.execute(f"UPDATE {table} SET value = ? WHERE id = ?", (_sealed(value), id))
            db.execute("DELETE FROM reports WHERE id = ?", (id,))
        self._has_removed = True

    def remove(self, ids: Collection[int]) -> None:
        with self.transaction() as db:
            db.executemany("DELETE FROM sessions WHERE id = ?", [(id,) for id in ids])
        self._has_removed |= bool(ids)

    def save_view(self, name: bytes, view: View) -> None:
        with self.transaction() as db:
            db.execute("INSERT OR REPLACE INTO views VALUES (?, ?)", (name, _sealed(view, 0)))

    def outdate_views(self, ids: Collection[int]) -> None:
        """Those that show these rows will group all their files again."""
        for name, view in self.other_views().items():
            if not set(view.shown).isdisjoint(ids):
                self.save_view(name, View({}, view.shown))

    def reports(self, variant: bytes) -> dict[bytes, bytes]:
        """By their sessions' signatures."""
        with self.transaction(writes=False) as db:
            rows = db.execute("SELECT value FROM reports WHERE variant = ?", (variant,))
            return dict(_opened(blob, tuple[bytes, bytes]) for (blob,) in rows)

    def keep_reports(self, variant: bytes, reports: Mapping[bytes, bytes]) -> None:
        with self.transaction() as db:
            for id, row in self.summaries().items():
                if row.signature in reports:
                    value = _sealed((row.signature, reports[row.signature]))
                    db.execute("INSERT OR REPLACE INTO reports VALUES (?, ?, ?)", (id, variant, value))

    def memo(self, key: bytes, shape: type[T]) -> T | None:
        with self.transaction(writes=False) as db:
            row = db.execute("SELECT value FROM memo WHERE key = ?", (key,)).fetchone()
            return _opened(row[0], shape) if row else None

    def keep_memo(self, key: bytes, value: object) -> None:
        """Something that is slow to work out. Only the latest few stay."""
        with self.transaction() as db:
            id = db.execute("INSERT INTO memo VALUES (?, ?)", (key, _sealed(value))).lastrowid or 0
            db.execute("DELETE FROM memo WHERE rowid <= ?", (id - _MEMOS,))

    def close(self) -> None:
        with contextlib.suppress(StorageError):
            if self._has_removed:
                self._database.give_back_space()
        self._database.close()


def using(
    state_dir: Path, work: Callable[[Store], T], report: Callable[[str], None], *, must_keep: bool
) -> T:
    """Works with the index to itself: again if it was damaged, and on a copy if it cannot be written."""
    path = state_dir / FILE_NAME
    with _ONE_THREAD:
        try:
            with (
                _locked(state_dir, report),
                contextlib.closing(Store(Database(path, _SCHEMA, report))) as store,
            ):
                with contextlib.suppress(StorageReplaced):
                    return work(store)
                return work(store)
        except StorageError as error:
            if must_keep:
                raise
            report(f"{error}; answering without keeping anything")
        with contextlib.suppress(StorageError), contextlib.closing(Store(MemoryCopy(path, _SCHEMA))) as store:
            return work(store)
        report(f"{path} cannot be read, so sessions whose transcripts are gone are left out")
        with contextlib.closing(Store(MemoryCopy(None, _SCHEMA))) as store:
            return work(store)


@contextlib.contextmanager
def _locked(state_dir: Path, report: Callable[[str], None]) -> Iterator[None]:
    try:
        state_dir.mkdir(0o700, parents=True, exist_ok=True)
        lock = LockFile(state_dir / "indexing.lock")
    except OSError as error:
        raise StorageError(f"cannot use {state_dir}: {error.strerror}") from None
    with lock:
        waits = 0
        while not lock.take(slot=0):  # a slot, which forked workers do not inherit
            time.sleep(0.02)
            if (waits := waits + 1) == 100:
                report("waiting for another command that is bringing the index up to date")
        yield


def _sealed(value: object, level: int = 1) -> bytes:
    data = zlib.compress(msgspec.msgpack.encode(value), level)
    return zlib.crc32(data).to_bytes(4) + data


def _is_whole(blob: Any) -> bool:
    return isinstance(blob, bytes) and len(blob) > 4 and zlib.crc32(blob[4:]) == int.from_bytes(blob[:4])


def _opened(blob: Any, shape: type[T]) -> T:
    if not _is_whole(blob):
        raise Damaged("a checksum is wrong")
    return msgspec.msgpack.decode(zlib.decompress(blob[4:]), type=shape)


def _insert(db: sqlite3.Connection, summary: bytes, blobs: Iterable[bytes]) -> int:
    id = db.execute("INSERT INTO sessions (summary) VALUES (?)", (summary,)).lastrowid or 0
    for table, blob in zip(_EMPTY, blobs, strict=True):
        db.execute(f"INSERT INTO {table} VALUES (?, ?)", (id, blob))
    return id


def _salvage(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> str:
    try:
        damaged.execute(f"SELECT 1 FROM sessions, {', '.join(_EMPTY)} LIMIT 0")
    except _UNREADABLE:
        with contextlib.closing(_with_new_first_page(fresh)) as mended:
            return _carry_over(mended, fresh)
    return _carry_over(damaged, fresh)


def _with_new_first_page(fresh: sqlite3.Connection) -> sqlite3.Connection:
    """A copy of the damaged file. SQLite reads nothing of one that is cut short or has lost its schema."""
    copy = sqlite3.connect(":memory:")
    with contextlib.suppress(*_UNREADABLE, OSError, AttributeError):  # not every SQLite can serialize
        (size,) = fresh.execute("PRAGMA page_size").fetchone()
        path = fresh.execute("PRAGMA database_list").fetchone()[2]
        data = bytearray(Path(f"{path}{DAMAGED_SUFFIX}").read_bytes())
        data[:size] = fresh.serialize()[:size]
        data[18:20], data[28:32] = b"\1\1", bytes(4)  # it has no log, and is as long as it is
        copy.deserialize(data)
    return copy


def _carry_over(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> str:
    """Row by row, since a bad page would end a scan. A session that has lost a part keeps the others."""

    def value(query: str, *values: object) -> Any:
        with contextlib.suppress(*_UNREADABLE, TypeError):
            return damaged.execute(query, values).fetchone()[0]

    def whole(table: str, column: str, id: int) -> bytes | None:
        blob = value(f"SELECT {column} FROM {table} WHERE id = ?", id)
        return blob if _is_whole(blob) else None

    ids: set[int] = set()
    for table in "sessions", *_EMPTY:
        with contextlib.suppress(*_UNREADABLE):
            ids.update(id for (id,) in damaged.execute(f"SELECT id FROM {table}"))
    saved = 0
    with fresh:
        fresh.execute("BEGIN")
        for id in sorted(ids):
            if blob := whole("sessions", "summary", id):
                summary, blobs = _opened(blob, Summary), {it: whole(it, "value", id) for it in _EMPTY}
                summary.signature = summary.signature if all(blobs.values()) else b""
                _insert(fresh, _sealed(summary, 0), [blobs[it] or _sealed(_EMPTY[it]) for it in _EMPTY])
                saved += all(blobs.values())
    return (
        f"{saved:,} of its sessions were saved whole. The others are read again, "
        "and are incomplete or missing if their transcripts are gone."
    )


_SCHEMA = Schema(
    (_VERSION_1,),
    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON",
    _salvage,
    auto_vacuum="INCREMENTAL",
)
