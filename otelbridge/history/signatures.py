"""A digest of all that a session is read from. While it is the same, the session is not read again."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple
from zlib import crc32

from otelbridge.engine.transcript import Session, Transcript
from otelbridge.errors import OtelbridgeError
from otelbridge.formats import format_named
from otelbridge.formats.base import Json
from otelbridge.history.listing import digest
from otelbridge.history.rows import Summary
from otelbridge.inputs.neighbours import Neighbours
from otelbridge.inputs.observations import observation_files
from otelbridge.inputs.opening import Stamp, stamp_of
from otelbridge.inputs.transcripts import chunks_of

_END_BYTES = 4096


class Signature(NamedTuple):
    digest: bytes
    # The files that it depends on besides its transcripts and their sidecars. They need not exist.
    companions: dict[str, Stamp]


def signature_of(
    session: Session, method: bytes, stamps: Mapping[str, Stamp], kept_originals: Sequence[str] = ()
) -> Signature:
    """`stamps` has those of the files that were already looked at."""
    members = (*session.transcripts, *session.notes, *session.originals)
    files = [(os.path.abspath(it.path), it.header, _version(it, stamps)) for it in members]  # noqa: PTH100
    described = [stamps.get(path) or stamp_of(path) for path in sidecars(session.transcripts)]
    consulted = _Consulted()
    looked_up = [consulted.about(transcript) for transcript in session.transcripts]
    observed = {path: stamp_of(path) for path in observation_files(session)}
    parts = len(session.originals), files, described, looked_up, [*kept_originals], session.unreadable
    return Signature(digest(method, *parts, observed), consulted.stamps | observed)


def extent_of(path: bytes, size: int | None = None) -> tuple[int, int]:
    """A size, by default the file's, and a checksum of both ends of so much of it."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            size = os.fstat(file.fileno()).st_size if size is None else size
            head = file.read(min(size, _END_BYTES))
            file.seek(max(size - _END_BYTES, 0))
            return size, crc32(head + file.read(len(head)))
    except OSError:
        return 0, 0


def has_only_grown(row: Summary, paths: Collection[bytes]) -> bool:
    """Whether all of its files are among these, and begin with what they held."""
    if len(row.extents) != len(row.paths):
        return False
    pairs = zip(row.paths, row.extents, strict=True)
    return all(path in paths and extent[0] and extent_of(path, extent[0]) == extent for path, extent in pairs)


def sidecars(transcripts: Iterable[Transcript]) -> Iterator[str]:
    for transcript in transcripts:
        if name := format_named(transcript.format).sidecar(transcript.path):
            yield os.path.normpath(transcript.path.parent / name)


class _Consulted(Neighbours):
    """Notes the files that a format asks for. One may serve many sessions, so only the answer is signed."""

    def __init__(self) -> None:
        self.stamps: dict[str, Stamp] = {}

    def about(self, transcript: Transcript) -> tuple[str, Json]:
        format, path = format_named(transcript.format), transcript.path.absolute()
        return format.find_cwd(path, self), format.look_up(path, transcript.header, self)

    def text(self, path: PurePath) -> str:
        self._note(str(path))
        return super().text(path)

    def latest(self, path: PurePath, key: str) -> Mapping[str, Json]:
        self._note(str(path))
        return super().latest(path, key)

    def rows(self, path: PurePath, sql: str, parameters: Sequence[str]) -> list[Json]:
        self._note(str(path), f"{path}-wal")
        return super().rows(path, sql, parameters)

    def _note(self, *paths: str) -> None:
        self.stamps |= {path: stamp_of(path) for path in paths}


def _version(transcript: Transcript, stamps: Mapping[str, Stamp]) -> object:
    """A file of many sessions changes with each, so there the records have to tell."""
    path = str(transcript.path)
    if not (transcript.database_key or transcript.stretches):
        return stamps.get(path) or stamp_of(path)
    try:
        return [(len(chunk), crc32(chunk)) for chunk in chunks_of(transcript)]
    except OtelbridgeError:
        return time.time_ns()
