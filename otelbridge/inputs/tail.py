"""The records that one transcript has gained."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import IO, NamedTuple
from zlib import crc32

import msgspec

from otelbridge.engine.transcript import Transcript
from otelbridge.formats import format_named
from otelbridge.formats.reader import MAX_LINE_BYTES
from otelbridge.inputs.frames import CutShort
from otelbridge.inputs.opening import CHUNK_BYTES, Stamp, Unreadable, is_plain, stamp_of_writing
from otelbridge.inputs.transcripts import chunks_of

_WINDOW = 1024  # of a plain file, only this much before the offset is checked


class Rewritten(Exception):
    """What was read of the file is no longer there."""


class Position(NamedTuple):
    """How far a transcript has been read, and a checksum of what came before."""

    offset: int = 0
    check: int = 0


def name_of(transcript: Transcript) -> bytes:
    return os.fsencode(transcript.path) + b"\0" + transcript.header.id.encode(errors="replace")


class Tail:
    """A file of plain lines is read on from an offset. Anything else is read whole, and the old part dropped.

    Raises Unreadable.
    """

    def __init__(self, transcript: Transcript, number: int) -> None:
        self.transcript, self.number = transcript, number  # a session's tails are read in this order
        self.path, self.name = str(transcript.path), name_of(transcript)
        self.shares_file = bool(transcript.database_key or format_named(transcript.format).session_of)
        self.stamp: Stamp = ()  # as of the last look
        self.position = Position()
        self.line = 0
        self._window = b""
        self._unread = memoryview(b"")
        with self._opened() as file:
            self.is_plain = not self.shares_file and is_plain(file.read(_WINDOW))

    @property
    def has_content(self) -> bool:
        return any(stamp_of_writing(self.path)[1:2])

    def look(self) -> bool:
        """Whether there may be more to read. Raises Rewritten."""
        stamp = stamp_of_writing(self.path)
        if stamp == self.stamp and not self.shares_file:
            return False
        more = bool(stamp and stamp[1])  # an empty file may be halfway through a rewrite
        if more:
            if (rest := self._after(self.position)) is None:
                raise Rewritten
            self._unread = memoryview(rest)
        self.stamp = stamp
        return more

    def compare(self, position: Position) -> int:
        """-1 if the file no longer holds what was read up to there, 1 if it holds more, else 0."""
        rest = self._after(position)
        if rest is None:
            return -1
        return int(stamp_of_writing(self.path)[1:2] != (position.offset,) if self.is_plain else bool(rest))

    def restart(self) -> None:
        self.position, self.stamp, self.line, self._window = Position(), (), 0, b""

    def read(self, until: int = sys.maxsize) -> Iterator[bytes]:
        """Whole records only. A last one whose newline has not come yet is given without it."""
        held: list[bytes] = []
        for chunk in self._chunks(until):
            end = chunk.rfind(b"\n") + 1
            if end or len(held) * CHUNK_BYTES > MAX_LINE_BYTES:
                end = end or len(chunk)
                yield self._taken(b"".join([*held, chunk[:end]]))
                held.clear()
            held.append(chunk[end:])
        if _is_record(last := b"".join(held)):
            yield self._taken(last)

    def _chunks(self, until: int) -> Iterator[bytes]:
        wanted = until - self.position.offset
        if not self.is_plain:
            unread = self._unread[: max(wanted, 0)]
            yield from (bytes(unread[at : at + CHUNK_BYTES]) for at in range(0, len(unread), CHUNK_BYTES))
        elif self.stamp and (wanted := min(wanted, self.stamp[1] - self.position.offset)) > 0:
            with self._opened() as file:
                file.seek(self.position.offset)
                while chunk := file.read(min(wanted, CHUNK_BYTES)):
                    wanted -= len(chunk)
                    yield chunk

    def _taken(self, data: bytes) -> bytes:
        if self.is_plain:
            self._window = (self._window + data[-_WINDOW:])[-_WINDOW:]
            check = crc32(self._window)
        else:
            self._unread = self._unread[len(data) :] or memoryview(b"")
            check = crc32(data, self.position.check)
        self.position = Position(self.position.offset + len(data), check)
        return data

    def _after(self, position: Position) -> bytes | None:
        """None if the check fails. A plain file's rest is left on disk."""
        if self.is_plain:
            with self._opened() as file:
                start = file.seek(max(position.offset - _WINDOW, 0))
                return b"" if crc32(file.read(position.offset - start)) == position.check else None
        check, before, rest = 0, position.offset, []
        with contextlib.suppress(CutShort):  # the last frame is still being written
            for chunk in chunks_of(self.transcript):
                check = crc32(chunk[:before], check)
                rest.append(chunk[before:])
                before = max(before - len(chunk), 0)
        return b"".join(rest) if check == position.check and not before else None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with self.transcript.path.open("rb") as file:
                yield file
        except OSError as error:
            raise Unreadable(f"{self.path}: {error.strerror}") from None


def _is_record(line: bytes) -> bool:
    if not line.rstrip().endswith(b"}"):
        return False
    try:
        msgspec.json.decode(line.lstrip(b"\xef\xbb\xbf\0"), type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
