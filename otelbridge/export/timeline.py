"""Keeps two delta points from sharing a series and a millisecond, of which Prometheus would keep one.

Each sender writes series of its own, as `instance.py` names them. A span's id picks its
millisecond within its second, so sending it again adds nothing, even from a new state folder. Where two
pick the same, `timeline.db` records which had it first. It also records each session's repository, whose name
comes from a checkout that may be gone by the next time.
"""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from itertools import groupby
from pathlib import Path

from otelbridge.export.instance import Instance
from otelbridge.export.measuring import Point, rename_repository, repository_of
from otelbridge.redaction import REDACTED
from otelbridge.storage.database import Database, MemoryCopy, Schema
from otelbridge.storage.paths import default_state_dir

FILE_NAME = "timeline.db"

_VERSION_1 = """
CREATE TABLE taken (
    family INTEGER, millisecond INTEGER, span_id BLOB NOT NULL, day INTEGER NOT NULL,  -- when it was taken
    PRIMARY KEY (family, millisecond)
) WITHOUT ROWID
"""
_VERSION_2 = (
    "CREATE TABLE repositories (session INTEGER PRIMARY KEY, name TEXT NOT NULL, day INTEGER NOT NULL)"
)
_SCHEMA = Schema(
    (_VERSION_1, _VERSION_2),
    "PRAGMA synchronous = NORMAL",
    lambda damaged, fresh: "A new one has been started.",
)
_KEPT_DAYS = 100  # longer than prometheus.yaml takes old points
# Every time zone's days and hours begin at a quarter of an hour, so no point is moved across one.
_QUARTER = 900_000
_ATTEMPTS = 64


class Timeline:
    """Without `lasting` it is kept in memory, and serves one run. Methods may raise `StorageError`."""

    def __init__(self, folder: Path, report: Callable[[str], None], *, lasting: bool = True) -> None:
        has_sent = os.path.exists(folder / FILE_NAME)  # noqa: PTH110 (never raises)
        self.instance = Instance([folder, Path(default_state_dir())], has_sent=has_sent, lasting=lasting)
        self._folder, self._report, self._lasting = folder, report, lasting
        self._store: Database | MemoryCopy | None = None
        self._tidied_on = 0

    def close(self) -> None:
        if self._store:
            self._store.close()

    def place(self, points: Sequence[Point]) -> None:
        """Give the points of each span a millisecond that no other span has."""
        with self._transaction() as db:
            self.keep_in_series(points)
            for (family, span_id, moment), its in groupby(
                points, lambda it: (it.family, it.span_id, it.time)
            ):
                millisecond = _take(db, family, span_id, moment // 10**9, self._tidied_on)
                for point in its:
                    point.time = millisecond * 10**6

    def keep_in_series(self, points: Iterable[Point]) -> None:
        """Give each the repository with which its session was first sent, or it would count twice."""
        with self._transaction() as db:
            for (session, name), its in groupby(points, lambda it: (it.session_id, repository_of(it))):
                if not (session and name) or REDACTED in name:
                    continue
                key = _hash(session.encode(errors="replace"))
                db.execute(
                    "INSERT INTO repositories VALUES (?, ?, ?) "
                    "ON CONFLICT (session) DO UPDATE SET day = excluded.day",
                    (key, name, self._tidied_on),
                )
                (first,) = db.execute("SELECT name FROM repositories WHERE session = ?", (key,)).fetchone()
                for point in its if first != name else ():
                    rename_repository(point, first)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        _ = self.instance.resource({})  # stored first, since a timeline without it is an earlier sender's
        today = int(time.time() // 86_400)
        if self._store is None:
            path = self._folder / FILE_NAME
            self._store = (
                Database(path, _SCHEMA, self._report) if self._lasting else MemoryCopy(None, _SCHEMA)
            )
        with self._store.transaction() as db:
            if today != self._tidied_on:
                for table in "taken", "repositories":
                    db.execute(f"DELETE FROM {table} WHERE day < ?", (today - _KEPT_DAYS,))
                self._tidied_on = today
            yield db


def _take(db: sqlite3.Connection, family: str, span_id: bytes, second: int, today: int) -> int:
    key = _hash(family.encode(errors="replace"))
    owner = "SELECT span_id FROM taken WHERE family = ? AND millisecond = ?"
    for millisecond in _candidates(second, span_id):
        row = key, millisecond, span_id, today
        if db.execute("INSERT OR IGNORE INTO taken VALUES (?, ?, ?, ?)", row).rowcount:
            break
        if db.execute(owner, row[:2]).fetchone()[0] == span_id:
            break
    return millisecond


def _candidates(second: int, span_id: bytes) -> Iterator[int]:
    """Ever further away, so that a crowd costs each span few attempts.

    A quarter's first millisecond is left out: PromQL's ranges count it to the time before.
    """
    wanted = second * 1000 + 1 + _hash(span_id) % 999
    offset = wanted % _QUARTER
    yield wanted
    for attempt in range(_ATTEMPTS):
        step = 1 + _hash(span_id + bytes([attempt])) % min(2**attempt, _QUARTER // 2 - 1)
        yield wanted + step if offset + step < _QUARTER else wanted - step


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=7).digest())
