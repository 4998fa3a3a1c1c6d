"""Raw records on disk: each is taken once, and joins its file's lines when its turn has come."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from otelbridge.inputs.collector.files import File, Files
from otelbridge.inputs.collector.ordering import Location, Record, furthest, in_turn, whole_lines
from otelbridge.inputs.collector.schema import FILE_NAME, SCHEMA
from otelbridge.spans.span import Attributes
from otelbridge.storage.database import Database, StorageError, StorageFull

EVENTS = "events"  # the sender of the event service's sessions; a log's sender is a digest

_CHUNK_BYTES = 1_000_000


class Count(Protocol):
    def __call__(self, name: str, more: int = 1, outcome: str = "") -> None: ...


@dataclass
class Shipment:
    """One request's records of one file, as they came."""

    sender: str
    path: str
    resource: Attributes
    records: list[Record] = field(default_factory=list)


@dataclass
class _Request:
    shipments: Iterable[Shipment]
    now: float
    is_done: bool = False
    error: Exception | None = None


class Inbox:
    """Every method may raise `StorageError`."""

    def __init__(self, folder: Path, max_bytes: int, count: Count, report: Callable[[str], None]) -> None:
        self.max_bytes = max_bytes
        self.database = Database(folder / FILE_NAME, SCHEMA, report)
        self.files = Files(self.database)
        self.arrived = threading.Event()
        self._count = count
        self._requests: deque[_Request] = deque()
        self._turn = threading.Lock()
        self._changed = dict.fromkeys(file.id for file in self.files.where("pending"))

    @property
    def is_full(self) -> bool:
        return self.database.used_bytes() >= self.max_bytes

    def add(self, shipments: Iterable[Shipment], now: float) -> None:
        """On return, the records are on disk. Requests that come during one sync share the next."""
        request = _Request(shipments, now)
        self._requests.append(request)
        with self._turn:
            if not request.is_done:
                together = [self._requests.popleft() for _ in range(len(self._requests))]
                error = None
                try:
                    self._add_all(together)
                except StorageError as caught:
                    error = caught
                except Exception as caught:  # the others are not to blame, and must be told to try again
                    error = StorageError(f"cannot store the records ({type(caught).__name__})")
                for each in together:
                    each.is_done, each.error = True, error
        if request.error:
            raise request.error

    def _add_all(self, requests: list[_Request]) -> None:
        counts = {"accepted": 0, "repeated": 0, "ignored": 0}
        with self.database.transaction() as db:
            if self.is_full:
                raise StorageFull(f"the inbox is full ({self.max_bytes / 2**20:,.0f} MiB)")
            for request in requests:
                for shipment in request.shipments:
                    self._add(db, shipment, request.now, counts)
        for outcome, count in counts.items():
            self._count("records", count, outcome=outcome)
        self.arrived.set()

    def take_changed(self) -> list[File]:
        """The files that have taken records since the last call; at first, all that are pending."""
        with self.database.transaction():
            changed, self._changed = self._changed, {}
        return [file for id in changed if (file := self.files.get(id))]

    def mark_changed(self, file: File) -> None:
        with self.database.transaction():
            self._changed[file.id] = None

    def stop_waiting(self, file_id: int, since: float) -> None:
        """Go on without whatever this file's records have waited for since then."""
        with self.database.transaction() as db:
            file = self.files.get(file_id)
            query = "SELECT max(position) FROM held WHERE file = ? AND since <= ?"
            (position,) = db.execute(query, (file_id, since)).fetchone()
            if file and position is not None and file.advanced <= since:
                self._release_held(db, file, file.advanced, position)
                self._save(file, file.touched)

    def _add(self, db: sqlite3.Connection, shipment: Shipment, now: float, counts: dict[str, int]) -> None:
        file = self.files.named(shipment.sender, shipment.path) or self._create(shipment, now)
        fresh: list[Record] = []
        for record in shipment.records:
            # An event is known by its number alone.
            checksum = 0 if file.sender == EVENTS else zlib.crc32(record.body)
            if (
                record.location.is_first
                and file.first != checksum
                and not self._was_seen(db, file, record, checksum)
            ):
                if file.first is not None:
                    self._take(db, file, fresh, now)
                    file, fresh = self._succeed(db, file, shipment, now), []
                file.first = checksum
                self.files.save(file)
            if file.ignored:
                counts["ignored"] += 1
                file.last, file.touched = furthest(file.last, record.location), now
            elif self._is_new(db, file, record, checksum):
                counts["accepted"] += 1
                fresh.append(record)
            else:
                counts["repeated"] += 1
        file.resource = shipment.resource or file.resource
        self._take(db, file, fresh, now)
        if file.ignored:
            self.files.save(file)  # so that an event client is told to go on

    def _create(self, shipment: Shipment, now: float, previous: int = 0) -> File:
        file = File(shipment.sender, shipment.path, shipment.resource, 0, previous, begun=now, touched=now)
        self.files.save(file)
        return file

    def _succeed(self, db: sqlite3.Connection, old: File, shipment: Shipment, now: float) -> File:
        """A file with another first line has taken the name. What did not fit the old one is its."""
        file = self._create(shipment, now, old.id)
        file.held = db.execute("UPDATE held SET file = ? WHERE file = ?", (file.id, old.id)).rowcount
        old.held = 0
        self._save(old, old.touched)
        return file

    def _was_seen(self, db: sqlite3.Connection, file: File, record: Record, checksum: int) -> bool:
        """In the file that had this name before."""
        query = "SELECT 1 FROM seen WHERE file = ? AND position = ? AND checksum = ?"
        return bool(
            file.previous
            and db.execute(query, (file.previous, record.location.position, checksum)).fetchone()
        )

    def _is_new(self, db: sqlite3.Connection, file: File, record: Record, checksum: int) -> bool:
        position = record.location.position
        if position is None:
            return True
        if position <= file.floor:
            return False
        # A file that was rewritten may rightly have an old line in its old place.
        remember = db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", (file.id, position, checksum))
        return bool(remember.rowcount) and not self._was_seen(db, file, record, checksum)

    def _take(self, db: sqlite3.Connection, file: File, records: list[Record], now: float) -> None:
        if not records:
            return
        if unlocated := [record.body for record in records if record.location.position is None]:
            self.files.append(file, unlocated)
        located = [record for record in records if record.location.position is not None]
        located.sort(key=lambda record: record.location.position or 0)
        if not file.held:
            del located[: self._release(file, located, now)]
        was_waiting = bool(file.held)
        db.executemany(
            "INSERT INTO held VALUES (?, ?, ?, ?, ?, ?)",
            [
                (file.id, location.position, now, location.number, location.offset, body)
                for location, body in located
            ],
        )
        file.held += len(located)
        if was_waiting or located:
            self._release_held(db, file, now)
        self._save(file, now)

    def _release_held(self, db: sqlite3.Connection, file: File, now: float, regardless: int = -1) -> None:
        # Records from behind are of a gap that was given up, or of a rewritten file. They wait apart.
        behind = file.last.position if regardless < 0 and file.lines else None
        after = file.id, -1 if behind is None else behind
        among = "FROM held WHERE file = ? AND position > ? ORDER BY position, since, rowid"
        with contextlib.closing(db.execute(f"SELECT number, start, body {among}", after)) as rows:
            records = (Record(Location(number, start, len(body)), body) for number, start, body in rows)
            released = self._release(file, records, now, regardless)
        db.execute(f"DELETE FROM held WHERE rowid IN (SELECT rowid {among} LIMIT ?)", (*after, released))
        file.held -= released

    def _release(self, file: File, records: Iterable[Record], now: float, regardless: int = -1) -> int:
        """Append those sorted records whose turn has come. Returns how many."""
        lines: list[bytes] = []
        released = size = 0
        for text, pieces in whole_lines(in_turn(records, file.last, regardless), regardless):
            for piece in pieces:
                if (
                    not piece.location.follows(file.last)
                    and furthest(file.last, piece.location) is piece.location
                ):
                    self._count("gaps")
                file.last = furthest(file.last, piece.location)
            lines.append(text)
            released, size, file.advanced = released + len(pieces), size + len(text), now
            if size >= _CHUNK_BYTES:
                self.files.append(file, lines)
                lines, size = [], 0
        if lines:
            self.files.append(file, lines)
        return released

    def _save(self, file: File, now: float) -> None:
        file.touched, file.pending = now, True
        self.files.save(file)
        self._changed[file.id] = None
