"""Recognising one file as a transcript."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

import msgspec

from otelbridge.formats import detect
from otelbridge.formats.base import Format, Header, Json
from otelbridge.formats.loose import as_object
from otelbridge.formats.reader import MAX_LINE_BYTES
from otelbridge.formats.repair import repair
from otelbridge.sources.opening import CutShort, Unreadable, read_chunks

_HEAD_SIZES = (8, 64, 1024)  # records; most files are known by the first few
_MAX_FOREIGN_LINES = 200  # without a record, a file is something else
_MAX_SIDECAR_BYTES = 1024 * 1024


class Transcript(NamedTuple):
    path: Path
    format: str
    header: Header
    size: int
    name: str  # what messages call it


def recognise(path: Path, only: str | None = None, name: str = "") -> Transcript | None:
    """None for a file in no known format. Raises Unreadable."""
    with contextlib.closing(read_chunks(path, 16 * 1024)) as chunks:
        found = recognise_bytes(chunks, PurePath(name) if name else path.absolute(), only)
    if found is None:
        return None
    try:
        return Transcript(path, found[0].name, found[1], path.stat().st_size, name or str(path))
    except OSError as error:
        raise Unreadable(error.strerror) from None


def recognise_bytes(
    chunks: Iterator[bytes], path: PurePath, only: str | None = None
) -> tuple[Format, Header] | None:
    """Reads no more of the chunks than it needs."""
    records, head = _records(_lines(chunks)), list[Json]()
    for size in _HEAD_SIZES:
        more = list(islice(records, size - len(head)))
        head += more
        if not more:
            break
        if found := detect(head, path, only):
            return found
    return None


def read_sidecar(transcript: Transcript, format: Format) -> Json:
    """The small file that describes a transcript. It only adds names, so a fault in it is no loss."""
    if name := format.sidecar(transcript.path):
        with contextlib.suppress(Unreadable, OSError):
            path = transcript.path.with_name(name)
            if path.is_file() and path.stat().st_size <= _MAX_SIDECAR_BYTES:
                return next(_records(_lines(read_chunks(path))), {})
    return {}


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    partial = bytearray()
    with contextlib.suppress(CutShort):
        for chunk in chunks:
            start = 0
            while (end := chunk.find(b"\n", start)) >= 0:
                yield bytes(partial) + chunk[start:end]
                partial.clear()
                start = end + 1
            if len(partial) <= MAX_LINE_BYTES:
                partial += chunk[start:]
    yield bytes(partial)


def _records(lines: Iterator[bytes]) -> Iterator[Json]:
    foreign = 0
    for line in lines:
        if not line or line.isspace():
            continue
        try:
            values = [msgspec.json.decode(line)]
        except (ValueError, RecursionError):
            repairable = b'{"' in line and len(line) <= MAX_LINE_BYTES
            values = [as_object(record.decode()) for record in repair(line).records] if repairable else []
        records = [value for value in values if isinstance(value, dict)]
        yield from records
        foreign += not records
        if foreign > _MAX_FOREIGN_LINES:
            return
