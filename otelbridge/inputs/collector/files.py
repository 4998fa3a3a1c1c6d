"""What is known of each file that a sender has shipped. Its path is only a name, and is never opened."""

from __future__ import annotations

import re
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from otelbridge.engine.transcript import session_key
from otelbridge.formats.base import Header
from otelbridge.inputs.collector.ordering import START, Location
from otelbridge.spans.span import Attributes
from otelbridge.storage.database import Database
from otelbridge.words import encodable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

EVERY_CHUNK = 2**63 - 1

_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\|[^/]*\\")


class Chunk(NamedTuple):
    id: int
    line: int  # how many of the file's lines come before it
    data: bytes


class HeaderRow(Struct):
    """A `Header`, as it is stored."""

    id: str
    parent_id: str = ""
    forked_from: str = ""
    lineage: str = ""
    created: int = 0
    cwd: str = ""
    copied_record: str = ""

    @classmethod
    def of(cls, header: Header) -> HeaderRow:
        values = [getattr(header, name) for name in cls.__struct_fields__]
        storable: list[Any] = [encodable(it) if isinstance(it, str) else it for it in values]
        return cls(*storable)

    def header(self) -> Header:
        return Header(**msgspec.structs.asdict(self))


class Assignment(Struct):
    """How a file is read. It is settled before the first reading, so that every reading agrees."""

    header: HeaderRow
    sidecar: int = 0
    originals: list[tuple[int, int]] = []  # files that it copied from, and the last chunk of each


class File(Struct):
    sender: str
    path: str
    resource: Attributes
    id: int = 0
    previous: int = 0  # the file that had this name before

    # As records come. Times are seconds since the epoch.
    begun: float = 0
    touched: float = 0
    advanced: float = 0
    first: int | None = None  # the checksum of its first record
    last: Location = START  # of the records that have had their turn
    floor: int = -1  # up to this position, records were read and have been removed
    held: int = 0
    lines: int = 0
    size: int = 0  # of the lines that are kept
    last_chunk: int = 0
    pending: bool = False  # it may have spans still to give
    delivered: bool = False  # and those that it gave have left the outbox

    # As it becomes known
    format: str = ""
    known_as: HeaderRow | None = msgspec.field(default=None, name="header")
    folder: str = ""  # where it began, if its header does not say
    rank: int = 0  # among files that open with the same history: the lowest owns it
    assignment: Assignment | None = msgspec.field(default=None, name="placing")
    session: str | None = None
    ignored: str = ""  # why its records are thrown away

    @property
    def header(self) -> Header:
        return self.known_as.header() if self.known_as else Header("")

    @property
    def name(self) -> PurePath:
        return PureWindowsPath(self.path) if _WINDOWS.match(self.path) else PurePosixPath(self.path)

    @property
    def label(self) -> str:
        host = self.resource.get("host.name")
        path = self.path.partition("\0")[0]
        return f"{host}:{path}" if host else path


_decode = msgspec.msgpack.Decoder(File).decode


class Files:
    """Each `File` is a copy. To change one, load and save it within one transaction."""

    def __init__(self, database: Database) -> None:
        self.transaction, self._rows = database.transaction, database.rows

    def where(self, condition: str, *values: object) -> list[File]:
        rows = self._rows(f"SELECT id, state FROM files WHERE {condition} ORDER BY id", values)
        return [_loaded(*row) for row in rows]

    def get(self, id: int) -> File | None:
        return next(iter(self.where("id = ?", id)), None)

    def named(self, sender: str, path: str) -> File | None:
        newest = "id = (SELECT max(id) FROM files WHERE sender = ? AND path = ?)"
        return next(iter(self.where(newest, sender, path)), None)

    def with_id(self, format: str, header_id: str) -> list[File]:
        return self.where("identity = ?", session_key(format, header_id))

    def of_session(self, session: str) -> list[File]:
        return self.where("session = ?", session)

    def save(self, file: File) -> None:
        header = file.known_as
        values = (
            *(file.id or None, file.sender, file.path, file.touched, file.pending, file.size, file.session),
            header and session_key(file.format, header.id),
            session_key(file.format, header.lineage) if header and header.lineage else None,
            msgspec.msgpack.encode(file),
        )
        with self.transaction() as db:
            saved = db.execute(
                "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
                "touched = excluded.touched, pending = excluded.pending, size = excluded.size, "
                "session = excluded.session, identity = excluded.identity, lineage = excluded.lineage, "
                "state = excluded.state",
                values,
            )
        file.id = file.id or saved.lastrowid or 0

    def update(self, file: File, **changes: object) -> None:
        """Change this copy and the stored file, which may have taken records since."""
        with self.transaction():
            stored = self.get(file.id) or file
            for name, value in changes.items():
                setattr(file, name, value)
                setattr(stored, name, value)
            self.save(stored)

    # Their lines

    def append(self, file: File, lines: list[bytes]) -> None:
        """The caller saves the file."""
        data = b"\n".join([*lines, b""])
        with self.transaction() as db:
            insert = "INSERT INTO chunks (file, line, data) VALUES (?, ?, ?)"
            file.last_chunk = db.execute(insert, (file.id, file.lines, zstd.compress(data, 1))).lastrowid or 0
        file.lines += data.count(b"\n")
        file.size += len(data)

    def chunks(self, file_id: int, after: int = 0, until: int = EVERY_CHUNK) -> Iterator[Chunk]:
        query = "SELECT id, line, data FROM chunks WHERE file = ? AND id > ? AND id <= ? ORDER BY id LIMIT 8"
        while after < until:
            rows = self._rows(query, (file_id, after, until))
            if not rows:
                return
            for id, line, data in rows:
                yield Chunk(id, line, _expanded(data))
            after = rows[-1][0]

    def data(self, file_id: int, until: int = EVERY_CHUNK) -> Iterator[bytes]:
        return (chunk.data for chunk in self.chunks(file_id, 0, until))

    def has_chunk(self, id: int) -> bool:
        return bool(self._rows("SELECT 1 FROM chunks WHERE id = ?", (id,)))

    def remove_lines(self, file: File) -> None:
        """They have been moved to other files."""
        with self.transaction() as db:
            db.execute("DELETE FROM chunks WHERE file = ?", (file.id,))
            self.update(file, size=1, last_chunk=0, pending=bool(file.held))  # `seen` still takes room

    def empty(self, file: File) -> None:
        """Remove its records. Where it had got to is kept, so that repeats are still known."""
        with self.transaction() as db:
            _delete(db, file.id)
            stored = self.get(file.id) or file
            floor = -1 if stored.last == START or stored.last.position is None else stored.last.position
            self.update(file, size=0, held=0, last_chunk=0, pending=False, floor=floor)

    def forget(self, file: File) -> None:
        with self.transaction() as db:
            _delete(db, file.id)
            db.execute("DELETE FROM files WHERE id = ?", (file.id,))


def _loaded(id: int, state: bytes) -> File:
    file = _decode(state)
    file.id = id
    return file


def _expanded(data: bytes) -> bytes:
    try:
        return zstd.decompress(data)
    except zstd.ZstdError:
        return b"damaged on disk\n"  # which is then counted as a skipped record


def _delete(db: sqlite3.Connection, file_id: int) -> None:
    for table in ("chunks", "held", "seen"):
        db.execute(f"DELETE FROM {table} WHERE file = ?", (file_id,))
