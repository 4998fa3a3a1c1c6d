"""The tables of `outbox.db`."""

import contextlib
import sqlite3
import zlib
from collections import Counter

from otelbridge.export.cursor_migration import migrate_cursors
from otelbridge.export.signals import Signal, amounts
from otelbridge.storage.database import Schema

FILE_NAME = "outbox.db"

_VERSION_1 = """
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, spans INTEGER NOT NULL, size INTEGER NOT NULL,
    checksum INTEGER NOT NULL, queued_at REAL NOT NULL, refusals INTEGER NOT NULL DEFAULT 0,
    not_before REAL DEFAULT 0,  -- NULL once the batch is set aside
    reason TEXT NOT NULL DEFAULT '', payload BLOB NOT NULL
);
CREATE TABLE cursors (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE queued (stream BLOB, span_id BLOB, PRIMARY KEY (stream, span_id)) WITHOUT ROWID;
CREATE TABLE tally (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
INSERT INTO tally VALUES ('bytes', 0);
CREATE TRIGGER grown AFTER INSERT ON batches
    BEGIN UPDATE tally SET value = value + new.size WHERE name = 'bytes'; END;
CREATE TRIGGER shrunk AFTER DELETE ON batches
    BEGIN UPDATE tally SET value = value - old.size WHERE name = 'bytes'; END
"""
_VERSION_2 = """
-- What each batch holds, so that a damaged one can be made again from its source.
CREATE TABLE contents (batch INTEGER NOT NULL, stream TEXT NOT NULL, ids BLOB NOT NULL);
CREATE INDEX contents_by_batch ON contents (batch);
CREATE TRIGGER emptied AFTER DELETE ON batches BEGIN DELETE FROM contents WHERE batch = old.id; END;
CREATE TABLE damaged (stream TEXT NOT NULL, signal TEXT NOT NULL, ids BLOB NOT NULL);
-- From here on, `spans` counts a batch's items, and `span_id` is an item's id.
ALTER TABLE batches ADD COLUMN signal TEXT NOT NULL DEFAULT 'traces';
CREATE INDEX batches_by_signal ON batches (signal, id)
"""
_VERSION_3 = """
-- A digest of the credentials that a batch has to be sent with. Any will do for an empty one.
ALTER TABLE batches ADD COLUMN route TEXT NOT NULL DEFAULT '';
DROP INDEX batches_by_signal;
CREATE INDEX batches_by_signal ON batches (signal, id, route);
CREATE INDEX contents_by_stream ON contents (stream)
"""


def _version_3(db: sqlite3.Connection) -> None:
    for statement in _VERSION_3.split(";"):
        db.execute(statement)
    migrate_cursors(db)


def _salvage(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> str:
    """Cursors stay behind: one that has lost its batch would lose spans for good."""
    saved, columns = Counter[Signal](), "id, spans, size, checksum, queued_at, payload"
    with contextlib.suppress(sqlite3.Error, UnicodeDecodeError):
        (version,) = damaged.execute("PRAGMA user_version").fetchone()
        later = "signal" if version > 1 else "'traces'", "route" if version > 2 else "''"
        insert = f"INSERT INTO batches ({columns}, signal, route) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        for row in damaged.execute(f"SELECT {columns}, {', '.join(later)} FROM batches NOT INDEXED"):
            if isinstance(row[5], bytes) and zlib.crc32(row[5]) == row[3]:
                fresh.execute(insert, row)
                saved[row[6]] += row[1]
        for batch, stream, ids in damaged.execute("SELECT batch, stream, ids FROM contents"):
            fresh.execute(
                "INSERT INTO contents SELECT id, ?, ? FROM batches WHERE id = ?", (stream, ids, batch)
            )
    return (
        f"A new one has the {amounts(saved)} that waited and could be read. Some may be sent a second time."
    )


SCHEMA = Schema(
    (_VERSION_1, _VERSION_2, _version_3),
    "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304",
    _salvage,
)
