"""A digest of all that a session's row is made from. While it is the same, the session is not read again."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from zlib import crc32

from otelbridge.engine.transcript import Session, Transcript
from otelbridge.errors import OtelbridgeError
from otelbridge.formats import format_named
from otelbridge.history.listing import digest, stamp
from otelbridge.inputs.transcripts import chunks_of


def signature_of(
    session: Session, method: bytes, stamps: Mapping[str, tuple[int, ...]], kept_originals: Sequence[int] = ()
) -> bytes:
    """`stamps` has those of the files that were already looked at."""
    members = (*session.transcripts, *session.notes, *session.originals)
    files = [(os.path.abspath(it.path), it.header, _version(it, stamps)) for it in members]  # noqa: PTH100
    described = [stamps.get(path) or stamp(path) for path in sidecars(session.transcripts)]
    return digest(method, len(session.originals), files, described, [*kept_originals], session.unreadable)


def sidecars(transcripts: Iterable[Transcript]) -> Iterator[str]:
    for transcript in transcripts:
        if name := format_named(transcript.format).sidecar(transcript.path):
            yield os.path.normpath(transcript.path.parent / name)


def _version(transcript: Transcript, stamps: Mapping[str, tuple[int, ...]]) -> object:
    """A file of many sessions changes with each, so there the records have to tell."""
    path = str(transcript.path)
    if not (transcript.database_key or transcript.stretches):
        return stamps.get(path) or stamp(path)
    try:
        return [(len(chunk), crc32(chunk)) for chunk in chunks_of(transcript)]
    except OtelbridgeError:
        return time.time_ns()
