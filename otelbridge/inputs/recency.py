"""Choosing sessions by when they were last active. Records tell; a file's times only rule some out."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from otelbridge.engine.parsing import alone, read_alone
from otelbridge.engine.transcript import Session, Transcript
from otelbridge.inputs.opening import CHUNK_BYTES, is_plain, stamp_of
from otelbridge.inputs.transcripts import chunks_of, source_of

LookAt = Callable[[Path], list[Transcript]]

_TAIL_BYTES = 8 * 1024, 48 * 1024, CHUNK_BYTES
_CLOCK_SKEW = 86_400 * 10**9  # between the machine that wrote a record and the one that holds the file
_FIRST_AGENT = 1_577_836_800 * 10**9  # 2020: an earlier time is an image's or an archive's stand-in
_UNKNOWN = 2**63


def active_since(look_at: LookAt, files: Iterable[Path], since: int) -> Iterator[Transcript]:
    """The transcripts, sub-agents' too, with a record at or after this time."""
    for path in files:
        if _latest_possible(path) >= since:
            yield from (it for it in look_at(path) if is_active_since(it, since))


def is_active_since(transcript: Transcript, since: int) -> bool:
    if transcript.header.created >= since:
        return True
    return _latest_possible(transcript.path) >= since and _last_active(transcript) >= since


def latest(look_at: LookAt, files: Iterable[Path], since: int) -> Iterator[Transcript]:
    """The transcript with the latest record, if any is at or after `since`."""
    best, floor = None, since
    for bound, path in sorted(((_latest_possible(path), path) for path in files), reverse=True):
        if bound < floor:
            break
        for transcript in look_at(path):
            if (active := _last_active(transcript)) >= since:
                best, since = transcript, active + 1
                floor = max(floor, min(since, bound - _CLOCK_SKEW))  # its records' clock may be far ahead
    if best:
        yield best


def changed_at(session: Session) -> float:
    """In seconds since the epoch, by its files."""
    return max(_modified(transcript.path) for transcript in session.transcripts) / 1e9


def _stamps(path: Path) -> list[tuple[int, ...]]:
    return [it for it in map(stamp_of, (str(path), f"{path}-wal")) if it]  # SQLite writes to its log first


def _modified(path: Path) -> int:
    return max((stamp[0] for stamp in _stamps(path)), default=0)


def _latest_possible(path: Path) -> int:
    """An archive gives a file any time of change, but cannot hide when it came to this machine."""
    arrived = max((time for stamp in _stamps(path) for time in (stamp[0], stamp[-1])), default=0)
    return arrived + _CLOCK_SKEW if arrived > _FIRST_AGENT else _UNKNOWN


def _last_active(transcript: Transcript) -> int:
    """By the file's time only where its records have none."""
    source = source_of(transcript)
    for chunks in *(_tail(transcript, size) for size in _TAIL_BYTES), chunks_of(transcript):
        events = read_alone(source, chunks, alone(source, counts_only=True))
        if last := max((event.time for event in events), default=0):
            return last
    return _modified(transcript.path)


def _tail(transcript: Transcript, size: int) -> Iterator[bytes]:
    if transcript.size > size and not transcript.stretches and not transcript.database_key:
        with contextlib.suppress(OSError), transcript.path.open("rb") as file:
            if is_plain(file.read(4096)):
                file.seek(transcript.size - size)
                yield file.read().partition(b"\n")[2]
