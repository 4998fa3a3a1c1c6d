"""Spans, metric points and log records that wait on disk until a backend has accepted them.

A caller's cursors are stored in the same transaction as its spans, so after a crash it has both or
neither. Threads may share one `Outbox`, and processes one folder. After a fork, open a new one.
"""

from __future__ import annotations

import sqlite3
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import blake2b
from itertools import groupby, islice, starmap
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from otelbridge.export.base import Receipt
from otelbridge.export.batch import MAX_BATCH_BYTES, Batch, part_of
from otelbridge.export.cumulative import Total, accumulate
from otelbridge.export.encoding import Batcher, encode_span
from otelbridge.export.logs import log_records
from otelbridge.export.measuring import Labels, Point, measure
from otelbridge.export.outbox_schema import FILE_NAME, SCHEMA
from otelbridge.export.points import point_batches
from otelbridge.export.route import ANY_COMMAND, Route
from otelbridge.export.signals import SIGNALS, Signal, Temporality, amount
from otelbridge.export.timeline import Timeline
from otelbridge.spans.span import Span, Value
from otelbridge.storage.database import Database, MemoryCopy, StorageFull
from otelbridge.words import encodable

DEFAULT_MAX_BYTES = 256 * 1024 * 1024

T = TypeVar("T")
Cursors = Mapping[str, bytes | None]  # None removes a cursor
_Contents = Sequence[tuple[str, bytes]]  # streams, each with ids of items, in their order in the batch

_NO_CURSORS: Cursors = MappingProxyType({})
_SET_ASIDE_SHARE = 4  # refused batches may fill a quarter, so that they never block the rest
_MOST_JOINED = 500
_ID_BYTES = 8
_ENTRY = "id, spans, signal, refusals, checksum, payload"
_TOTALS = "totals/1/"  # the cursors of cumulative series


class Settled(NamedTuple):
    stream: str
    spans: Sequence[Span]
    resource: Mapping[str, Value]
    cursors: Cursors
    labels: Labels = ()
    signals: Sequence[Signal] = ("traces",)
    temporality: Temporality = "delta"


class Entry(NamedTuple):
    id: int
    batch: Batch
    refusals: int


class Damage(NamedTuple):
    """Items whose batch was damaged on disk. They no longer count as queued."""

    id: int
    stream: str
    signal: Signal
    ids: bytes

    def message(self, lost: int) -> str:
        outcome = f"{amount(lost, self.signal)} cannot be made again" if lost else "it has been made again"
        return f"a waiting batch of {self.stream} was damaged on disk; {outcome}"


class Backlog(NamedTuple):
    """Counts are of items, and times are seconds since the epoch, or 0."""

    waiting: int
    bytes: int
    oldest: float
    set_aside: dict[str, int]  # by reason
    accepted: int
    lost: int  # rejected one by one, or refused and then pushed out by later refusals
    accepted_at: float
    problem: str  # why the last attempt failed, if it did


class Outbox:
    """Every method may raise `StorageError`. `report` is told when a damaged file is replaced."""

    def __init__(
        self,
        folder: Path,
        max_bytes: int = DEFAULT_MAX_BYTES,
        report: Callable[[str], None] = lambda message: None,
        *,
        route: Route = ANY_COMMAND,
        timeline: Timeline | None = None,
        read_only: bool = False,
    ) -> None:
        """With `read_only`, not even an old file is changed."""
        self.folder, self._route = folder, route
        self.max_bytes = max_bytes
        self.filled = {signal: threading.Event() for signal in SIGNALS}  # they wake this process's sender
        self.timeline = timeline or Timeline(folder, report)
        path = folder / FILE_NAME
        self._store = MemoryCopy(path, SCHEMA) if read_only else Database(path, SCHEMA, report)

    @property
    def generation(self) -> int:
        """Changes when the file has been replaced, and so has forgotten its cursors and span ids."""
        return self._store.generation

    def close(self) -> None:
        self._store.close()
        self.timeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    # Filling

    def add(self, batches: Iterable[Batch], cursors: Cursors = _NO_CURSORS, stream: str = "") -> None:
        """On return, both are on disk. Raises `StorageFull` once the limit has been passed."""
        with self._store.transaction() as db:
            if batches := list(batches):
                self._check_room(db)
            for batch in batches:
                self._insert(db, batch, [(stream, b"")] if stream else [])
            _set(db, cursors)
        self.wake(batch.signal for batch in batches)

    def add_settled(self, all_settled: Iterable[Settled]) -> int:
        """Like `add`, for the spans that each stream has not queued before. Returns their number."""
        queued = Counter[Signal]()
        with self._store.transaction() as db:
            for settled in all_settled:
                for signal in settled.signals if settled.spans else ():
                    is_fresh = partial(_remember, db, _key(settled.stream, signal))
                    for batch, ids in self._batches(settled, signal, is_fresh):
                        if not queued:
                            self._check_room(db)
                        self._insert(db, batch, [(encodable(settled.stream), ids)])
                        queued[signal] += batch.items
                _set(db, settled.cursors)
        self.wake(queued)
        return queued["traces"]

    def _batches(
        self, settled: Settled, signal: Signal, is_fresh: Callable[[bytes], bool]
    ) -> Iterator[tuple[Batch, bytes]]:
        """Each with the ids of its items."""
        spans = settled.spans
        if signal == "metrics":
            if points := [point for point in measure(spans, settled.labels) if is_fresh(point.id)]:
                for some, resource in self.timeline.instance.split(points, settled.resource):
                    if settled.temporality == "delta":
                        self.timeline.place(some)
                    else:
                        self.timeline.keep_in_series(some)
                        some = self._accumulated(some, resource)
                    yield from point_batches(some, resource)
            return
        if signal == "traces":
            items = [(span.span_id, encode_span(span)) for span in spans if is_fresh(span.span_id)]
        else:
            items = [(id, record) for id, record in log_records(spans, settled.labels) if is_fresh(id)]
        batcher, ids = Batcher(settled.resource, signal), (id for id, _ in items)
        for batch in (*batcher.add(encoded for _, encoded in items), *batcher.flush()):
            yield batch, b"".join(islice(ids, batch.items))

    def _accumulated(self, points: list[Point], resource: Mapping[str, Value]) -> list[Point]:
        """These have no ids, so a damaged batch of them is not made again: later totals hold its work."""
        totals: dict[str, Total] = {}
        points = list(
            accumulate(points, resource, totals, lambda it: decoded(self.cursor(_TOTALS + it), Total))
        )
        self.add([], {_TOTALS + series: msgspec.msgpack.encode(total) for series, total in totals.items()})
        return points

    def wake(self, signals: Iterable[Signal] = SIGNALS) -> None:
        for signal in signals:
            self.filled[signal].set()

    def cursor(self, key: str) -> bytes | None:
        with self._store.transaction(writes=False) as db:
            row = db.execute("SELECT value FROM cursors WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def cursors(self, prefix: str) -> dict[str, bytes]:
        """In the order of their keys."""
        with self._store.transaction(writes=False) as db:
            query = "SELECT key, value FROM cursors WHERE key >= ? AND key < ? ORDER BY key"
            return dict(db.execute(query, (prefix, prefix + "\U0010ffff")))

    def forget(self, stream: str, cursors: Cursors = _NO_CURSORS) -> None:
        """Drop the ids of a stream that will not be read again."""
        with self._store.transaction() as db:
            db.executemany("DELETE FROM queued WHERE stream = ?", [(_key(stream, it),) for it in SIGNALS])
            _set(db, cursors)

    def _insert(self, db: sqlite3.Connection, batch: Batch, contents: _Contents) -> int:
        payload, route = batch.payload, self._route.name(batch.signal)
        values = batch.items, len(payload), zlib.crc32(payload), time.time(), payload, batch.signal, route
        columns = "spans, size, checksum, queued_at, payload, signal, route"
        id = (
            db.execute(f"INSERT INTO batches ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0
        )
        db.executemany("INSERT INTO contents VALUES (?, ?, ?)", [(id, *row) for row in contents if row[0]])
        return id

    def _check_room(self, db: sqlite3.Connection) -> None:
        if _bytes(db) >= self.max_bytes:
            raise StorageFull(f"the outbox in {self.folder} is full ({self.max_bytes / 2**20:,.0f} MiB)")

    # Looking

    def has_batches(self, signal: Signal) -> bool:
        return bool(self._store.rows("SELECT 1 FROM batches WHERE signal = ? LIMIT 1", (signal,)))

    def waiting(self) -> Counter[Signal]:
        """What this process may send."""
        waiting = Counter[Signal]()
        for signal in filter(self.has_batches, SIGNALS):
            due = f"{self._route.condition(signal)} AND not_before IS NOT NULL"
            waiting[signal] = int(self._store.rows(f"SELECT total(spans) FROM batches WHERE {due}")[0][0])
        return +waiting

    def streams(self) -> set[str]:
        """Those that have items here."""
        return {stream for (stream,) in self._store.rows("SELECT DISTINCT stream FROM contents")}

    def backlog(self, signal: Signal = "traces") -> Backlog:
        """Its `bytes` are those of the whole outbox."""
        with self._store.transaction(writes=False) as db:
            of_signal = "FROM batches WHERE signal = ? AND not_before IS"
            query = f"SELECT total(spans), min(queued_at) {of_signal} NOT NULL"
            waiting, oldest = db.execute(query, (signal,)).fetchone()
            aside = dict(db.execute(f"SELECT reason, sum(spans) {of_signal} NULL GROUP BY 1", (signal,)))
            tally = dict(db.execute("SELECT name, value FROM tally"))
        names = ("accepted", "lost", "accepted_at")
        accepted, lost, accepted_at = (tally.get(_tally(name, signal), 0) for name in names)
        problem = tally.get(_tally("problem", signal), "")
        return Backlog(int(waiting), tally["bytes"], oldest or 0, aside, accepted, lost, accepted_at, problem)

    def retry_set_aside(self) -> Counter[Signal]:
        """Queue the refused batches again. Returns the number of their items."""
        with self._store.transaction() as db:
            query = "SELECT signal, sum(spans) FROM batches WHERE not_before IS NOT 0 GROUP BY 1"
            items = Counter[Signal](dict(db.execute(query)))
            db.execute("UPDATE batches SET not_before = 0, refusals = 1 WHERE not_before IS NOT 0")
        self.wake()
        return items

    # Changing where items go

    def claim(self, stream: str) -> None:
        """What waits of this stream now goes with our credentials."""
        own = "SELECT batch FROM contents WHERE stream = ?1"
        shared = f"SELECT batch FROM contents WHERE stream != ?1 AND batch IN ({own})"
        query = f"SELECT id, signal, route FROM batches WHERE id IN ({own} EXCEPT {shared})"
        rows = self._store.rows(query, (encodable(stream),))
        if moved := [(name, id) for id, signal, route in rows if (name := self._route.name(signal)) != route]:
            with self._store.transaction() as db:
                db.executemany("UPDATE batches SET route = ?, not_before = 0 WHERE id = ?", moved)
            self.wake()

    def withdraw(self, stream: str) -> Counter[Signal]:
        """Take out what waits of a stream, as if it had never been queued."""
        withdrawn, stream = Counter[Signal](), encodable(stream)
        query = f"SELECT {_ENTRY} FROM batches WHERE id IN (SELECT batch FROM contents WHERE stream = ?)"
        with self._store.transaction() as db:
            db.execute("PRAGMA secure_delete = ON")
            for entry in filter(None, map(_entry, db.execute(query, (stream,)).fetchall())):
                items = _items(db, entry)
                self._take_out(db, entry, [it for it in items if it[0] == stream])
                kept = self._put_in(db, entry.batch, items, lambda its, id: its not in (stream, ""))
                withdrawn[entry.batch.signal] += entry.batch.items - kept
        return withdrawn

    def take_over(self, other: Outbox) -> Counter[Signal]:
        """Move here what waits there, but for the items that this one has had."""
        taken = Counter[Signal]()
        for (id,) in other._store.rows("SELECT id FROM batches ORDER BY id"):
            with other._store.transaction() as source, self._store.transaction() as db:
                row = source.execute(f"SELECT {_ENTRY} FROM batches WHERE id = ?", (id,)).fetchone()
                if entry := row and _entry(row):
                    items, signal = _items(source, entry), entry.batch.signal

                    def is_fresh(stream: str, id: bytes, signal: Signal = signal) -> bool:
                        return not id or _remember(db, _key(stream, signal), id)

                    taken[signal] += self._put_in(db, entry.batch, items, is_fresh)
                    self._take_out(source, entry, items)
        return taken

    def _take_out(self, db: sqlite3.Connection, entry: Entry, items: _Contents) -> None:
        db.execute("DELETE FROM batches WHERE id = ?", (entry.id,))
        rows = [(_key(stream, entry.batch.signal), id) for stream, id in items]
        db.executemany("DELETE FROM queued WHERE stream = ? AND span_id = ?", rows)

    def _put_in(
        self, db: sqlite3.Connection, batch: Batch, items: _Contents, is_wanted: Callable[[str, bytes], bool]
    ) -> int:
        start = count = 0
        for wanted, run in groupby(starmap(is_wanted, items)):
            stop = start + len(list(run))
            if wanted:
                piece = part_of(batch, start, stop)
                self._insert(db, piece, _share_of(piece, items))
                count += piece.items
            start = stop
        return count

    # Making items again, which is the business of whoever queued them

    def damage(self) -> list[Damage]:
        return [Damage(*row) for row in self._store.rows("SELECT rowid, stream, signal, ids FROM damaged")]

    def close_damage(self, damage: Damage) -> int:
        """Its stream has been read again, or cannot be. Returns how many of its items are lost."""
        queued = "SELECT 1 FROM queued WHERE stream = ? AND span_id = ?"
        with self._store.transaction() as db:
            if not db.execute("DELETE FROM damaged WHERE rowid = ?", (damage.id,)).rowcount:
                return 0
            key = _key(damage.stream, damage.signal)
            lost = sum(not db.execute(queued, (key, id)).fetchone() for id in _split(damage.ids))
            _count(db, "lost", damage.signal, lost)
        return lost

    # Emptying, which is the sender's business

    def next_request(self, signal: Signal = "traces") -> list[Entry]:
        """The oldest batches that are due and fit one request. One that has been refused goes alone."""
        entries: list[Entry] = []
        room, damaged = MAX_BATCH_BYTES, []
        with self._store.transaction(writes=False) as db:
            due = f"{self._route.condition(signal)} AND not_before <= ? ORDER BY id LIMIT ?"
            for row in db.execute(f"SELECT {_ENTRY} FROM batches WHERE {due}", (time.time(), _MOST_JOINED)):
                if (entry := _entry(row)) is None:
                    damaged.append(Entry(row[0], Batch(b"", row[1], signal), 0))
                    continue
                room -= len(entry.batch.payload)
                if entries and (room < 0 or entry.refusals or entries[0].refusals):
                    break
                entries.append(entry)
        for entry in damaged:
            self._drop_damaged(entry)
        return entries

    def _drop_damaged(self, entry: Entry) -> None:
        signal = entry.batch.signal
        with self._store.transaction() as db:
            if not (contents := [it for it in _contents(db, entry) if it[1]]):  # it cannot be made again
                self.refuse([entry], "damaged on disk", None)
                return
            self._take_out(db, entry, [(stream, id) for stream, ids in contents for id in _split(ids)])
            db.executemany(
                "INSERT INTO damaged VALUES (?, ?, ?)", [(it, signal, ids) for it, ids in contents]
            )

    def remove(self, entries: Sequence[Entry], receipt: Receipt, rest: Sequence[Batch] = ()) -> None:
        """The receiver has dealt with these, but for `rest`. What it found too large is set aside."""
        signal = entries[0].batch.signal
        with self._store.transaction() as db:
            items = [it for entry in entries for it in _items(db, entry)] if rest or receipt.too_large else []
            db.executemany("DELETE FROM batches WHERE id = ?", [(entry.id,) for entry in entries])
            for batch in rest:
                self._insert(db, batch, _share_of(batch, items))
            for batch in receipt.too_large:
                entry = Entry(self._insert(db, batch, _share_of(batch, items)), batch, 0)
                self.refuse([entry], "too large for the receiver", None)
            _count(db, "accepted", signal, receipt.accepted)
            _count(db, "lost", signal, receipt.rejected - len(receipt.too_large))
            db.execute(
                "INSERT OR REPLACE INTO tally VALUES (?, ?)", (_tally("accepted_at", signal), time.time())
            )
            self.note_problem("", signal)

    def refuse(self, entries: Sequence[Entry], reason: str, pause: float | None) -> None:
        """Let the others go first for `pause` seconds, or with None, for good."""
        not_before = None if pause is None else time.time() + pause
        with self._store.transaction() as db:
            db.executemany(
                "UPDATE batches SET refusals = refusals + 1, not_before = ?, reason = ? WHERE id = ?",
                [(not_before, reason, entry.id) for entry in entries],
            )
            _keep_newest(db, self.max_bytes // _SET_ASIDE_SHARE, "not_before IS NULL")

    def make_room_for_others(self, stalled: Signal) -> int:
        """Once it is full, a signal that alone has stalled loses its oldest items. Returns how many."""
        with self._store.transaction() as db:
            if _bytes(db) < self.max_bytes:
                return 0
            since = self.backlog(stalled).oldest
            others = [self.backlog(signal) for signal in SIGNALS if signal != stalled]
            if not any(not other.waiting and other.accepted_at > since for other in others):
                return 0
            return _keep_newest(db, self.max_bytes // _SET_ASIDE_SHARE, f"signal = '{stalled}'")

    def note_problem(self, problem: str, signal: Signal) -> None:
        with self._store.transaction() as db:
            db.execute("INSERT OR REPLACE INTO tally VALUES (?, ?)", (_tally("problem", signal), problem))


def decoded(cursor: bytes | None, shape: type[T]) -> T | None:
    """None for a damaged one too: without it there is more to read again, and nothing is lost."""
    try:
        return msgspec.msgpack.decode(cursor, type=shape) if cursor else None
    except (ValueError, TypeError):
        return None


def _remember(db: sqlite3.Connection, key: bytes, id: bytes) -> bool:
    return bool(db.execute("INSERT OR IGNORE INTO queued VALUES (?, ?)", (key, id)).rowcount)


def _entry(row: Sequence[Any]) -> Entry | None:
    """None if it is damaged."""
    id, items, signal, refusals, checksum, payload = row
    is_whole = isinstance(payload, bytes) and zlib.crc32(payload) == checksum
    return Entry(id, Batch(payload, items, signal), refusals) if is_whole else None


def _keep_newest(db: sqlite3.Connection, room: int, which: str) -> int:
    """Drop those of these batches that do not fit, and return the number of their items."""
    lost = 0
    query = f"SELECT id, size, spans, signal FROM batches WHERE {which} ORDER BY id DESC"
    for id, size, items, signal in db.execute(query).fetchall():
        if (room := room - size) < 0:
            db.execute("DELETE FROM batches WHERE id = ?", (id,))
            _count(db, "lost", signal, items)
            lost += items
    return lost


def _contents(db: sqlite3.Connection, entry: Entry) -> _Contents:
    return db.execute(
        "SELECT stream, ids FROM contents WHERE batch = ? ORDER BY rowid", (entry.id,)
    ).fetchall()


def _items(db: sqlite3.Connection, entry: Entry) -> list[tuple[str, bytes]]:
    """The stream and id of each, or blanks where the batch's contents are not all known."""
    contents = _contents(db, entry)
    items = [(stream, id) for stream, ids in contents for id in _split(ids)]
    stream = contents[0][0] if len(contents) == 1 else ""
    return items if len(items) == entry.batch.items else [(stream, b"")] * entry.batch.items


def _share_of(piece: Batch, items: _Contents) -> _Contents:
    own = items[piece.offset : piece.offset + piece.items]
    return [(stream, b"".join(id for _, id in its)) for stream, its in groupby(own, lambda item: item[0])]


def _split(ids: bytes) -> list[bytes]:
    return [ids[at : at + _ID_BYTES] for at in range(0, len(ids), _ID_BYTES)]


def _bytes(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT value FROM tally WHERE name = 'bytes'").fetchone()[0])


def _set(db: sqlite3.Connection, cursors: Cursors) -> None:
    for key, value in cursors.items():
        if value is None:
            db.execute("DELETE FROM cursors WHERE key = ?", (key,))
        else:
            db.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?)", (key, value))


def _count(db: sqlite3.Connection, name: str, signal: Signal, more: int) -> None:
    db.execute(
        "INSERT INTO tally VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = value + excluded.value",
        (_tally(name, signal), more),
    )


def _tally(name: str, signal: Signal) -> str:
    """Traces keep the names that they had when they were the only signal."""
    return name if signal == "traces" else f"{name}/{signal}"


def _key(stream: str, signal: Signal) -> bytes:
    person = b"" if signal == "traces" else signal.encode()
    return blake2b(stream.encode(errors="replace"), digest_size=8, person=person).digest()
