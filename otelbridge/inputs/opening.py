"""A file's records as lines of UTF-8, however it was saved: compressed, in UTF-16, or pretty-printed."""

from __future__ import annotations

import codecs
import contextlib
import io
import json
import os
import re
from collections.abc import Generator, Iterable, Iterator
from itertools import accumulate, chain
from pathlib import Path
from stat import S_ISREG
from typing import IO

from otelbridge.errors import OtelbridgeError
from otelbridge.formats.repair import clean_json, decode_at, skip_space
from otelbridge.inputs.frames import GZIP, ZSTD, CutShort, expanded

CHUNK_BYTES = 256 * 1024
# For a file that is read whole. Each stage then runs long enough to keep its code in the processor's cache.
LONG_CHUNK_BYTES = 1024 * 1024
MAX_DOCUMENT_BYTES = 256 * 1024 * 1024
# Transcripts shrink 5 to 30 times. A file may expand to the larger of these.
MAX_EXPANSION, EXPANSION_ALLOWANCE = 200, 128 * 1024 * 1024

_LEAST_READ = 64 * 1024
_UNMEASURED_BYTES = 512 * 1024  # enough to recognise most files
_MAX_DAMAGED_VALUES = 32  # each costs a pass over the document
_DOCUMENT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*\{|\{[ \t]*[\r\n])")

Stamp = tuple[int, ...]  # changes whenever a file does; starts with its time of change and its size


class Unreadable(OtelbridgeError):
    """A file cannot be read at all. The message does not name it."""


def stamp_of(path: str) -> Stamp:
    """Empty for a file that is not there, and for a pipe or a device, which must not be opened."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ()
    if not S_ISREG(status.st_mode):
        return ()
    # A program can set the first time back, but not the last.
    return status.st_mtime_ns, status.st_size, status.st_ino % 2**63, status.st_ctime_ns


def stamp_of_writing(path: str) -> Stamp:
    """For following: a new mode, owner or link, as a backup may make, is no sign of an agent at work."""
    return stamp_of(path)[:3]


def read_chunks(path: Path, size: int = CHUNK_BYTES) -> Generator[bytes, None, None]:
    """Raises Unreadable, or CutShort after the last good chunk."""
    try:
        with path.open("rb", buffering=0) as file:
            # A read sets aside all that it asks for, which takes longer than reading a small file.
            size = min(size, max(os.fstat(file.fileno()).st_size, _LEAST_READ))
            head = file.read(size)
            chunks: Iterator[bytes] = chain([head], iter(lambda: file.read(size), b""))
            if head.startswith((GZIP, ZSTD)):
                chunks = _expanded_within_limit(path, size)
            yield from _as_lines(_as_utf8(chunks))
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def read_ranges(path: Path, ranges: Iterable[tuple[int, int]]) -> Iterator[bytes]:
    """Pieces, from start to end, of what `read_chunks` gives."""
    try:
        with path.open("rb") as file:
            source: IO[bytes] = file
            if not is_plain(file.read(CHUNK_BYTES)):
                source = io.BytesIO()
                with contextlib.suppress(CutShort):
                    source.writelines(read_chunks(path))
            for start, end in ranges:
                source.seek(start)
                yield source.read(end - start)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def is_plain(head: bytes) -> bool:
    """Whether a file that begins so is given as it is, so that an offset into it means something."""
    return not (
        head.startswith((GZIP, ZSTD))
        or not _encoding(head).startswith("utf-8")
        or _DOCUMENT.match(head)
        or _ends_lines_with_cr(head)
    )


def _expanded_within_limit(path: Path, size: int) -> Iterator[bytes]:
    """Expanding is far quicker than parsing, so a large file is measured before most of it is given out."""
    unmeasured = _UNMEASURED_BYTES
    for chunk in expanded(path, size):
        if 0 <= unmeasured < len(chunk):
            limit = max(path.stat().st_size * MAX_EXPANSION, EXPANSION_ALLOWANCE)
            with contextlib.suppress(CutShort):
                if any(total > limit for total in accumulate(map(len, expanded(path, CHUNK_BYTES)))):
                    raise Unreadable(
                        f"it expands to more than {MAX_EXPANSION} times its size; unpack it first"
                    )
        unmeasured -= len(chunk)
        yield chunk


def _encoding(head: bytes) -> str:
    return json.detect_encoding(head) if any(head[:4]) else "utf-8"  # a crash can leave a run of NULs


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = next(chunks, b"")
    whole, encoding = chain([head], chunks), _encoding(head)
    if encoding.startswith("utf-8"):
        return whole
    return (text.encode() for text in codecs.iterdecode(whole, encoding, errors="replace"))


def _ends_lines_with_cr(head: bytes) -> bool:
    return b"\n" not in head and b"\r" in head[:-1]


def _as_lines(chunks: Iterator[bytes]) -> Iterable[bytes]:
    head = next(chunks, b"")
    if _ends_lines_with_cr(head):
        head, chunks = head.replace(b"\r", b"\n"), (chunk.replace(b"\r", b"\n") for chunk in chunks)
    if not _DOCUMENT.match(head):
        return chain([head], chunks)
    document = bytearray(head)
    for chunk in chunks:
        document += chunk
        if len(document) > MAX_DOCUMENT_BYTES:
            raise Unreadable(f"a JSON document of over {MAX_DOCUMENT_BYTES >> 20} MiB")
    return _flattened(document.decode(errors="replace"))


def _flattened(text: str) -> Iterator[bytes]:
    """Each top-level value, or each element of one array, on the line where it began."""
    position = skip_space(text, 0)
    position += text.startswith("[", position)
    counted = damaged = 0
    while (position := skip_space(text, position)) < len(text):
        if text[position] in ",]":
            position += 1
            continue
        newlines = b"\n" * text.count("\n", counted, position)
        counted = position
        try:
            value, position = decode_at(text, position)
            yield newlines + clean_json(value)
        except (ValueError, RecursionError):
            # Give the reader the damaged record to report, and go on at the next one that is indented alike.
            indent = text[text.rfind("\n", 0, position) + 1 : position]
            following = text.find(f"\n{indent}{{", position) if not indent.strip() else -1
            damaged += 1
            end = following if following >= 0 and damaged < _MAX_DAMAGED_VALUES else len(text)
            yield newlines + text[position:end].replace("\n", " ").encode()
            position = end
