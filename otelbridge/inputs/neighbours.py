"""The files near a transcript, for a format that asks for them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path, PurePath

from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_object, as_text
from otelbridge.inputs.databases import open_database
from otelbridge.inputs.frames import CutShort
from otelbridge.inputs.opening import MAX_DOCUMENT_BYTES, Stamp, Unreadable, read_chunks, stamp_of


class Neighbours:
    def listed(self, folder: PurePath) -> Sequence[PurePath]:
        with contextlib.suppress(OSError, ValueError):
            return sorted(Path(folder).iterdir())
        return ()

    def text(self, path: PurePath) -> str:
        stamp = stamp_of(str(path))
        if stamp and stamp[1] <= MAX_DOCUMENT_BYTES:
            with contextlib.suppress(Unreadable, CutShort):
                return b"".join(read_chunks(Path(path))).decode("utf-8-sig", "replace")
        return ""

    def latest(self, path: PurePath, key: str) -> Mapping[str, Json]:
        return _latest(path, key, stamp_of(str(path)))

    def rows(self, path: PurePath, sql: str, parameters: Sequence[str]) -> list[Json]:
        if stamp_of(str(path)):
            with contextlib.suppress(Unreadable), open_database(Path(path)) as query:
                return list(query(sql, parameters))
        return []


NEIGHBOURS = Neighbours()


@lru_cache(maxsize=4)  # one index serves all of an agent's sessions
def _latest(path: PurePath, key: str, stamp: Stamp) -> Mapping[str, Json]:
    return {as_text(record.get(key)): record for record in map(as_object, NEIGHBOURS.text(path).split("\n"))}
