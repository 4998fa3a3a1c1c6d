"""The cursors of `watch/1` and `serve/1`, which each held a journal, to those of `live/1` and `watch/2`.

It works on plain values, so that it does not change with the types that read them.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

_Cursors = dict[str, Any]
_Kinds = defaultdict[str, _Cursors]  # by the word after the version


def migrate_cursors(db: sqlite3.Connection) -> None:
    for prefix, migrated in ("serve/1/", _of_serve), ("watch/1/", _of_watch):
        kinds = _Kinds(dict)
        rows = db.execute("DELETE FROM cursors WHERE key GLOB ? RETURNING key, value", (f"{prefix}*",))
        for key, value in sorted(rows):
            kind, _, name = key.removeprefix(prefix).partition("/")
            with contextlib.suppress(ValueError, TypeError):  # a damaged one only means more to read again
                kinds[kind][name] = msgspec.msgpack.decode(value)
        cursors = {f"live/1/records/{name}": keys for name, keys in kinds.pop("records", {}).items()}
        cursors |= dict(migrated(kinds, cursors))
        encoded = [(key, msgspec.msgpack.encode(value)) for key, value in cursors.items()]
        db.executemany("INSERT INTO cursors VALUES (?, ?)", encoded)


def _of_serve(kinds: _Kinds, records: _Cursors) -> Iterator[tuple[str, object]]:
    for session, roots in kinds["roots"].items():
        yield f"live/1/session/{session}", roots
    for name, steps in kinds["steps"].items():
        with contextlib.suppress(TypeError):
            new = [["settle", it] if isinstance(it, str) else ["read", *it] for it in steps]
            yield f"live/1/steps/{name}", new


def _of_watch(kinds: _Kinds, records: _Cursors) -> Iterator[tuple[str, object]]:
    marks, positions = _by_session(kinds.pop("marks", {})), _by_session(kinds["positions"])
    without_keys = {name for name in kinds["progress"] if f"live/1/records/{name}" not in records}
    blind = set(_forks_of_deleted(kinds["lineage"])) & without_keys
    for session, progress in kinds["progress"].items():
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
            trace_id, parent_id, *before_steps = progress.pop("rooting")
            latest = progress.pop("closed_roots", 0), progress.pop("closed_until", 0)
            roots = {"trace_id": trace_id, "parent_id": parent_id, "before_steps": before_steps}
            yield f"live/1/session/{session}", roots | {"latest": latest}

            read = progress.pop("positions", {})
            for name, position in read.items():
                path = os.fsdecode(name).replace("\0", "/").encode(errors="backslashreplace").decode()
                kinds["positions"].setdefault(f"{len(session)}/{session}/{path}", (name, position))
            read |= dict(positions[session])
            # Without its original's record keys, what a fork had copied would now be sent as its own.
            is_sent = session in blind
            steps: list[list[object]] = []
            for checkpoint, offsets, *reason in marks[session]:
                steps += [["read", name, offset, is_sent] for name, offset in offsets.items()]
                steps.append(["settle", checkpoint, *reason])
            steps += [["read", name, position[0], is_sent] for name, position in read.items()]
            yield f"live/1/steps/{len(session)}/{session}/{0:09}", steps
            if session in without_keys - blind:
                progress["signals"] = ()  # so it is read again, which stores them
    yield from ((f"watch/2/{kind}/{name}", it) for kind, rows in kinds.items() for name, it in rows.items())


def _by_session(rows: _Cursors) -> defaultdict[str, list[Any]]:
    """Their names begin with the length of a session's key, and that key."""
    found = defaultdict(list)
    for name, row in rows.items():
        length, _, rest = name.partition("/")
        if length.isdecimal():
            found[rest[: int(length)]].append(row)
    return found


def _forks_of_deleted(lineages: _Cursors) -> Iterator[str]:
    for name, members in lineages.items():
        has_gone = False
        with contextlib.suppress(TypeError, ValueError):
            for id, path in members:
                if has_gone:
                    yield f"{name.partition('/')[0]}/{id}"
                has_gone = has_gone or not os.path.exists(path)  # noqa: PTH110 (never raises)
