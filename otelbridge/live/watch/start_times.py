"""When each file or folder was first watched.

This is kept apart from the outbox, so that if that is damaged, all since then is read again.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec

from otelbridge.live.watch.state import storable
from otelbridge.storage.database import StorageError


class _Beginnings(msgspec.Struct):
    version: Literal[1] = 1
    since: dict[str, int] = {}
    looked_back_at: int = 0  # when one of them was last moved into the past


def watched_since(
    folder: Path, paths: Iterable[str], asked: int, now: int, report: Callable[[str], None]
) -> tuple[list[int], int]:
    """For each path, the earliest time that was ever asked for; and when the past last was.

    An empty path stands for all agents.
    """
    path = folder / "watching.json"
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Beginnings)
    except FileNotFoundError:
        stored = _Beginnings()
    except (ValueError, OSError):
        report(f"{path} was damaged; add --from-start for sessions that changed while watch was not running")
        stored = _Beginnings()
    known, names = stored.since, list(map(storable, paths))
    since = known | {name: min(known.get(name, asked), asked) for name in names}
    if since != known:
        stored = _Beginnings(1, since, now if asked < now else stored.looked_back_at)
        draft = path.with_suffix(f".{os.getpid()}")
        try:
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode(stored))
            draft.replace(path)
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror}") from None
    return [since[name] for name in names], stored.looked_back_at
