"""When each file or folder was first watched.

This is kept apart from the outbox, so that if that is damaged, all since then is read again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec

from otelbridge.storage.files import read_json, write_json
from otelbridge.words import storable


class _StartTimes(msgspec.Struct):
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
    stored = read_json(path, _StartTimes)
    if stored is None and path.exists():
        report(f"{path} was damaged; add --from-start for sessions that changed while watch was not running")
    stored = stored or _StartTimes()
    known, names = stored.since, list(map(storable, paths))
    since = known | {name: min(known.get(name, asked), asked) for name in names}
    if since != known:
        stored = _StartTimes(1, since, now if asked < now else stored.looked_back_at)
        write_json(path, stored)
    return [since[name] for name in names], stored.looked_back_at
