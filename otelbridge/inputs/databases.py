"""An agent's SQLite store, read without changing it, even while the agent has it open."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from otelbridge.formats.base import Json, Query
from otelbridge.formats.repair import clean_json
from otelbridge.inputs.opening import Unreadable

SQLITE_MAGIC = b"SQLite format 3\0"

_BUSY_SECONDS = 5


class ForeignSchema(Unreadable):
    """A table or column that a format asked for is not there."""


@contextlib.contextmanager
def open_database(path: Path) -> Iterator[Query]:
    """Queries see one moment of the store. Raises Unreadable."""
    import sqlite3

    from otelbridge.storage.database import read_only_uri

    def query(sql: str, parameters: Sequence[str]) -> Iterator[Json]:
        try:
            cursor = connection.execute(sql, parameters)
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such "):
                raise ForeignSchema(str(error)) from None
            raise
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, map(_as_text, row), strict=True)) for row in cursor)

    try:
        with contextlib.closing(
            sqlite3.connect(read_only_uri(path), timeout=_BUSY_SECONDS, uri=True)
        ) as connection:
            connection.text_factory = bytes
            connection.execute("BEGIN")
            yield query
    except (sqlite3.Error, OSError) as error:
        raise Unreadable(f"its database cannot be read: {error}") from None


def as_lines(records: Iterable[Json], per_chunk: int = 200) -> Iterator[bytes]:
    rest = iter(records)
    while chunk := b"".join(clean_json(record) + b"\n" for record in islice(rest, per_chunk)):
        yield chunk


def _as_text(value: object) -> object:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
