"""The tables of `history.db`, its migrations, and what is saved from a damaged one.

Each value has a checksum, so damage cannot change an answer. All that may outlive a transcript is stored
a second time in `spares`, so no one page is its only copy.
"""

from __future__ import annotations

import contextlib
import sqlite3
import zlib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from otelbridge.history.rows import Call, Summary, View, searchable
from otelbridge.storage.database import DAMAGED_SUFFIX, Damaged, Schema

T = TypeVar("T")

LASTING = "sessions", "charges", "calls", "record_keys"  # in the order of a spare's parts
TABLES = *LASTING, "texts", "spares", "reports"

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
_VERSION_2 = (
    "DROP TRIGGER forgotten",
    "CREATE TABLE spares (id INTEGER PRIMARY KEY, value BLOB NOT NULL)",
    # SQLite's scan passes over the rows below some kinds of damage, with no error.
    "CREATE TABLE census (sum_of_ids INTEGER NOT NULL)",
    "INSERT INTO census VALUES (0)",
    "CREATE TABLE tombstones (id INTEGER PRIMARY KEY)",
    "DELETE FROM views",
    "DELETE FROM memo",
    "DELETE FROM reports",
)
_LEVEL = 6  # of compression
_UNREADABLE = sqlite3.Error, UnicodeDecodeError, MemoryError


def packed(value: object, level: int = _LEVEL) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value), level)


def level_for(summary: Summary) -> int:
    """A row that has only been counted is about to be replaced, and an answer waits for it."""
    return 0 if summary.is_counted_only else _LEVEL


def unpacked(data: bytes, shape: type[T]) -> T:
    value: T = _decoder(shape).decode(zlib.decompress(data))
    return value


_decoder: Callable[[Any], msgspec.msgpack.Decoder[Any]] = cache(msgspec.msgpack.Decoder)


def seed(table: str, id: int) -> int:
    """A value in another's place fails its check."""
    return (id << 3 | TABLES.index(table)) & 0xFFFFFFFF


def sealed(data: bytes, seed: int = 0) -> bytes:
    return zlib.crc32(data, seed).to_bytes(4) + data


def unsealed(blob: Any, seed: int = 0) -> bytes:
    if isinstance(blob, bytes) and (data := blob[4:]) and zlib.crc32(data, seed) == int.from_bytes(blob[:4]):
        return data
    raise Damaged("a checksum is wrong")


def write(db: sqlite3.Connection, id: int, values: Mapping[str, bytes]) -> None:
    """A session's packed values, by table."""
    summary = unpacked(values["sessions"], Summary)
    summary.tallies, summary.priced_by, summary.touched, summary.signature = [], b"", b"", b""  # made again
    # Compressed as one, since the parts repeat each other.
    parts = (msgspec.Raw(zlib.decompress(values[table])) for table in LASTING[1:])
    spare = packed([summary, *parts], level_for(summary))
    for table, data in {**values, "spares": spare}.items():
        db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", (id, sealed(data, seed(table, id))))


def insert(db: sqlite3.Connection, values: Mapping[str, bytes]) -> int:
    id = db.execute("INSERT INTO sessions (summary) VALUES (x'')").lastrowid or 0
    db.execute("UPDATE census SET sum_of_ids = sum_of_ids + ?", (id,))
    write(db, id, values)
    return id


def _to_version_2(db: sqlite3.Connection) -> None:
    """The rows of version 1 are those of version 2 without their last fields."""
    view = db.execute("SELECT value FROM views WHERE name = x''").fetchone()
    usual = {*unpacked(unsealed(view[0]), View).shown} if view else set()
    for statement in _VERSION_2:
        db.execute(statement)
    ids = {id for table in LASTING for (id,) in db.execute(f"SELECT id FROM {table}")}
    for id in ids:
        values = {table: unsealed(_value(db, table, id)) for table in (*LASTING, "texts")}
        summary = unpacked(values["sessions"], Summary)
        summary.is_usual = id in usual
        write(db, id, values | {"sessions": packed(summary, 0)})
    db.execute("UPDATE census SET sum_of_ids = ?", (sum(ids),))


def _value(db: sqlite3.Connection, table: str, id: int) -> Any:
    with contextlib.suppress(*_UNREADABLE, TypeError):
        return db.execute(f"SELECT * FROM {table} WHERE id = ?", (id,)).fetchone()[1]


def _ids(db: sqlite3.Connection, table: str) -> set[int]:
    """From both ends, since a bad page ends a scan."""
    ids = set[int]()
    for order in "ASC", "DESC":
        with contextlib.suppress(*_UNREADABLE):
            ids.update(id for (id,) in db.execute(f"SELECT id FROM {table} ORDER BY id {order}"))
    return ids


def _salvage(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> str:
    with contextlib.closing(_with_new_first_page(fresh)) as mended, fresh:
        sources = damaged, mended
        fresh.execute("BEGIN")
        buried = {id for db in sources for id in _ids(db, "tombstones")}
        fresh.executemany("INSERT INTO tombstones VALUES (?)", [(id,) for id in buried])
        ids = {id for db in sources for table in (*LASTING, "spares") for id in _ids(db, table)}
        saved = [_carry_over(sources, fresh, id) for id in sorted(ids)]
    return (
        f"{sum(saved):,} of its sessions were saved whole. Any others are read again, "
        "and are incomplete or missing if their transcripts are gone."
    )


def _carry_over(sources: tuple[sqlite3.Connection, ...], fresh: sqlite3.Connection, id: int) -> bool:
    """Whether all of it was saved. A session that has lost a part keeps the others."""

    def whole(table: str) -> bytes:
        for db in sources:
            for each in seed(table, id), 0:  # version 1 had none
                with contextlib.suppress(Damaged):
                    return unsealed(_value(db, table, id), each)
        return b""

    values = {table: whole(table) for table in LASTING}
    if not all(values.values()) and (spare := whole("spares")):
        values = dict(zip(LASTING, map(packed, unpacked(spare, list[msgspec.Raw])), strict=True))
    if not values["sessions"]:
        return False
    summary, text, is_whole = unpacked(values["sessions"], Summary), whole("texts"), all(values.values())
    values = {table: data or packed([]) for table, data in values.items()}
    if not (is_whole and text):
        summary.signature = summary.priced_by = b""
    text = text or packed(searchable("", unpacked(values["calls"], list[Call])))
    insert(fresh, values | {"sessions": packed(summary, 0), "texts": text})
    return is_whole


def _with_new_first_page(fresh: sqlite3.Connection) -> sqlite3.Connection:
    """A copy of the damaged file. SQLite reads nothing of one that is cut short or has lost its schema."""
    copy = sqlite3.connect(":memory:")
    with contextlib.suppress(*_UNREADABLE, OSError, AttributeError):  # not every SQLite can serialize
        (size,) = fresh.execute("PRAGMA page_size").fetchone()
        path = fresh.execute("PRAGMA database_list").fetchone()[2]
        data = bytearray(Path(f"{path}{DAMAGED_SUFFIX}").read_bytes())
        empty = fresh.serialize()
        data[:size] = empty[:size]
        data += bytes(max(len(empty) - len(data), 0))  # every table has to begin within it
        data[18:20], data[28:32] = b"\1\1", bytes(4)  # it has no log, and is as long as it is
        copy.deserialize(data)
    return copy


SCHEMA = Schema(
    (_VERSION_1, _to_version_2),
    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON",
    _salvage,
    auto_vacuum="INCREMENTAL",
)
