"""`history.db`: reading and writing its rows, one command at a time."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from otelbridge.history import schema
from otelbridge.history.listing import digest
from otelbridge.history.rows import END_OF_PROSE, Call, Charge, Key, Parts, Summary, View, searchable
from otelbridge.history.schema import SCHEMA, TABLES, level_for, packed, sealed, seed, unpacked, unsealed
from otelbridge.history.search import fold
from otelbridge.history.word_filter import filter_of
from otelbridge.storage.database import Damaged, Database, MemoryCopy, StorageError, StorageReplaced
from otelbridge.storage.locks import LockFile

T = TypeVar("T")

FILE_NAME = "history.db"

_MEMOS, _BATCH = 16, 500
_ONE_THREAD = threading.Lock()  # the file lock excludes only other processes


class Packed(NamedTuple):
    """A session ready to be stored. Workers pack, since that takes longer than storing."""

    summary: Summary
    values: dict[str, bytes]  # by table


def pack(parts: Parts, record_keys: object) -> Packed:
    targets = {effect.target for call in parts.calls for effect in call.effects}
    parts.summary.touched = filter_of(fold("\n".join([*targets, ""])))
    values = {"charges": parts.charges, "calls": parts.calls, "texts": searchable(parts.prose, parts.calls)}
    blobs = {table: packed(value, level_for(parts.summary)) for table, value in values.items()}
    return Packed(parts.summary, blobs | {"record_keys": packed(record_keys, 0)})


def unpack(session: Packed) -> Parts:
    values = session.values
    charges, calls = unpacked(values["charges"], list[Charge]), unpacked(values["calls"], list[Call])
    return Parts(session.summary, charges, calls, unpacked(values["texts"], str).partition(END_OF_PROSE)[0])


class Store:
    """Every method may raise `StorageError`."""

    def __init__(self, database: Database | MemoryCopy) -> None:
        self.transaction = database.transaction
        self._database = database
        self._rows: dict[int, Summary] | None = None
        self._has_removed = False

    @property
    def rows(self) -> dict[int, Summary]:
        """All sessions. The methods that write keep it up to date."""
        if self._rows is None:
            with self.transaction(writes=False) as db:
                # Fetched whole: a cursor left open keeps Windows from moving a damaged file.
                found = db.execute("SELECT id, summary FROM sessions").fetchall()
                rows = {id: unpacked(unsealed(it, seed("sessions", id)), Summary) for id, it in found}
                if db.execute("SELECT sum_of_ids FROM census").fetchall() != [(sum(rows),)]:
                    raise Damaged("rows are missing")
            self._rows = rows
        return self._rows

    def each(self, table: str, ids: Iterable[int], shape: type[T]) -> Iterator[T]:
        """One part of these sessions."""
        return (unpacked(data, shape) for data in self._values(table, ids))

    def parts(self, id: int) -> Parts:
        values = {table: self._value(table, id) for table in ("charges", "calls", "texts")}
        return unpack(Packed(self.rows[id], values))

    def add(self, session: Packed) -> int:
        rows = self.rows
        with self.transaction() as db:
            id = schema.insert(db, session.values | {"sessions": packed(session.summary, 0)})
        rows[id] = session.summary
        return id

    def change(self, id: int, parts: Parts) -> None:
        with self.transaction() as db:
            values = pack(parts, ()).values | {"record_keys": self._value("record_keys", id)}
            schema.write(db, id, values | {"sessions": packed(parts.summary, 0)})
            db.execute("DELETE FROM reports WHERE id = ?", (id,))
        self.rows[id], self._has_removed = parts.summary, True

    def save_summaries(self, ids: Iterable[int]) -> None:
        """After a change that can be worked out again, and so needs no spare."""
        with self.transaction() as db:
            values = [(sealed(packed(self.rows[id], 0), seed("sessions", id)), id) for id in ids]
            db.executemany("UPDATE sessions SET summary = ? WHERE id = ?", values)

    def remove(self, ids: Collection[int]) -> None:
        if not ids:
            return
        rows = self.rows
        with self.transaction() as db:
            for table in TABLES:
                db.executemany(f"DELETE FROM {table} WHERE id = ?", [(id,) for id in ids])
            db.execute("UPDATE census SET sum_of_ids = sum_of_ids - ?", (sum(ids),))
        for id in ids:
            del rows[id]
        self._has_removed = True

    def bury(self, keys: Iterable[Key]) -> None:
        """What is left of these sessions' files is not to bring them back."""
        with self.transaction() as db:
            db.executemany("INSERT OR IGNORE INTO tombstones VALUES (?)", [(_number(it),) for it in keys])

    def is_buried(self, key: Key) -> bool:
        with self.transaction(writes=False) as db:
            return bool(db.execute("SELECT 1 FROM tombstones WHERE id = ?", (_number(key),)).fetchone())

    def view(self, name: bytes) -> View:
        with self.transaction(writes=False) as db:
            row = db.execute("SELECT value FROM views WHERE name = ?", (name,)).fetchone()
            return unpacked(unsealed(row[0]), View) if row else View()

    def save_view(self, name: bytes, view: View) -> None:
        with self.transaction() as db:
            db.execute("INSERT OR REPLACE INTO views VALUES (?, ?)", (name, sealed(packed(view, 0))))

    def drop_views(self) -> None:
        """All files will be grouped again."""
        with self.transaction() as db:
            db.execute("DELETE FROM views")

    def reports(self, variant: bytes) -> dict[bytes, bytes]:
        """By their sessions' signatures."""
        with self.transaction(writes=False) as db:
            rows = db.execute("SELECT value FROM reports WHERE variant = ?", (variant,)).fetchall()
            return dict(unpacked(unsealed(blob), tuple[bytes, bytes]) for (blob,) in rows)

    def keep_reports(self, variant: bytes, reports: Mapping[bytes, bytes]) -> None:
        with self.transaction() as db:
            for id, row in self.rows.items():
                if row.signature in reports:
                    value = sealed(packed((row.signature, reports[row.signature])))
                    db.execute("INSERT OR REPLACE INTO reports VALUES (?, ?, ?)", (id, variant, value))

    def memo(self, key: bytes, shape: type[T]) -> T | None:
        with self.transaction(writes=False) as db:
            row = db.execute("SELECT value FROM memo WHERE key = ?", (key,)).fetchone()
            return unpacked(unsealed(row[0]), shape) if row else None

    def keep_memo(self, key: bytes, value: object) -> None:
        """Something that is slow to work out. Only the latest few stay."""
        with self.transaction() as db:
            blob = sealed(packed(value))
            id = db.execute("INSERT OR REPLACE INTO memo VALUES (?, ?)", (key, blob)).lastrowid or 0
            db.execute("DELETE FROM memo WHERE rowid <= ?", (id - _MEMOS,))

    def begin_again(self) -> None:
        """After the file has been replaced."""
        self._rows = None

    def close(self) -> None:
        with contextlib.suppress(StorageError):
            if self._has_removed:
                self._database.give_back_space()
        self._database.close()

    def _value(self, table: str, id: int) -> bytes:
        (data,) = self._values(table, [id])
        return data

    def _values(self, table: str, ids: Iterable[int]) -> Iterator[bytes]:
        rest = iter(ids)
        while batch := list(islice(rest, _BATCH)):
            with self.transaction(writes=False) as db:
                query = f"SELECT id, value FROM {table} WHERE id IN ({','.join('?' * len(batch))})"
                found = dict(db.execute(query, batch))
                values = [unsealed(found.get(id), seed(table, id)) for id in batch]
            yield from values


def using(
    state_dir: Path, work: Callable[[Store], T], report: Callable[[str], None], *, must_keep: bool
) -> T:
    """Works with the index to itself: again if it was damaged, and on a copy if it cannot be written."""
    path = state_dir / FILE_NAME
    with _ONE_THREAD:
        try:
            with (
                _locked(state_dir, report),
                contextlib.closing(Store(Database(path, SCHEMA, report))) as store,
            ):
                with contextlib.suppress(StorageReplaced):
                    return work(store)
                store.begin_again()
                return work(store)
        except StorageError as error:
            if must_keep:
                raise
            report(f"{error}; answering without keeping anything")
        with contextlib.suppress(StorageError), contextlib.closing(Store(MemoryCopy(path, SCHEMA))) as store:
            return work(store)
        report(f"{path} cannot be read, so sessions whose transcripts are gone are left out")
        with contextlib.closing(Store(MemoryCopy(None, SCHEMA))) as store:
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


def _number(key: Key) -> int:
    return int.from_bytes(digest(key, size=7))
