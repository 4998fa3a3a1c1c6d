"""Recognising the transcripts in one file, and getting at their records."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePath

import msgspec

from otelbridge.engine.parsing import Source
from otelbridge.engine.transcript import LineRange, Transcript
from otelbridge.formats import all_formats, detect, format_named
from otelbridge.formats.base import HEAD_SIZES, Format, Header, Json, Reference
from otelbridge.formats.loose import as_object
from otelbridge.formats.reader import MAX_LINE_BYTES
from otelbridge.formats.repair import repair, whole_part
from otelbridge.inputs.databases import SQLITE_MAGIC, ForeignSchema, as_lines, open_database
from otelbridge.inputs.frames import CutShort
from otelbridge.inputs.neighbours import NEIGHBOURS
from otelbridge.inputs.opening import CHUNK_BYTES, LONG_CHUNK_BYTES, Unreadable, read_chunks, read_ranges

_MAX_FOREIGN_LINES = 200  # without a record, a file is something else
_OBJECT = re.compile(rb'\{\s*"')
_PROBE_BYTES = 16 * 1024
_GATHERED = "*"  # the key of a transcript whose records are files of their own
_MAX_SIDECAR_BYTES = 1024 * 1024


def recognise(path: Path, only: str | None = None, name: str = "") -> list[Transcript]:
    """The transcripts in a file: none if it is in no known format. Raises Unreadable."""
    label, name = PurePath(name) if name else path.absolute(), name or str(path)
    try:
        size = path.stat().st_size
    except OSError as error:
        raise Unreadable(error.strerror) from None
    with contextlib.closing(read_chunks(path, _PROBE_BYTES)) as chunks:
        head = b""
        with contextlib.suppress(CutShort):
            head = next(chunks, b"")
        if head.startswith(SQLITE_MAGIC):
            return _in_database(path, only, label, name, size)
        found = recognise_bytes(chain([head], chunks), label, only)
    if found is None:
        return _in_many_files(path, only, label, name, size)
    format, header = found
    if not header.cwd and name == str(path) and (cwd := format.find_cwd(label, NEIGHBOURS)):
        header = replace(header, cwd=cwd)
    return _in_mixed_file(Transcript(path, format.name, header, size, name), format, label)


def chunks_of(transcript: Transcript) -> Iterator[bytes]:
    """A transcript's records as lines. Raises Unreadable, or CutShort after the last good chunk."""
    format = format_named(transcript.format)
    database = format.database
    if transcript.database_key == _GATHERED:
        yield from as_lines(format.gather(transcript.path.absolute(), NEIGHBOURS))
    elif database and transcript.database_key:
        with open_database(transcript.path) as query:
            yield from as_lines(database.records(query, transcript.database_key))
    elif transcript.stretches:
        line = 1
        for stretch, data in zip(
            transcript.stretches,
            read_ranges(transcript.path, [s[1:] for s in transcript.stretches]),
            strict=True,
        ):
            yield b"\n" * (stretch.first_line - line) + data  # blank lines keep the numbering
            line = stretch.first_line + data.count(b"\n")
    else:
        yield from read_chunks(transcript.path, LONG_CHUNK_BYTES)


def _in_database(path: Path, only: str | None, label: PurePath, name: str, size: int) -> list[Transcript]:
    with open_database(path) as query:
        for format in [format_named(only)] if only else all_formats():
            if format.database is None:
                continue
            try:
                keys = list(format.database.sessions(query))
            except ForeignSchema:
                continue
            heads = ((key, as_lines(format.database.records(query, key), 1)) for key in keys)
            if found := [
                (key, hit) for key, head in heads if (hit := recognise_bytes(head, label, format.name))
            ]:
                share = size // len(found)
                return [Transcript(path, format.name, hit[1], share, name, (), key) for key, hit in found]
    return []


def _in_many_files(path: Path, only: str | None, label: PurePath, name: str, size: int) -> list[Transcript]:
    for format in [format_named(only)] if only else all_formats():
        head = list(islice(format.gather(path.absolute(), NEIGHBOURS), HEAD_SIZES[0]))
        if head and (header := format.detect(head, label)):
            return [Transcript(path, format.name, header, size, name, (), _GATHERED)]
    return []


def _in_mixed_file(whole: Transcript, format: Format, label: PurePath) -> list[Transcript]:
    if format.session_of is None:
        return [whole]
    stretches: dict[str, list[LineRange]] = {}
    children: dict[str, list[Reference]] = {}
    keys, start = [whole.header.id], 0
    for number, line in enumerate(_lines(read_chunks(whole.path)), 1):
        end = start + len(line) + 1
        records = {key: record for record in _records(iter([line])) if (key := format.session_of(record))}
        keys = list(records) or keys[-1:]  # a damaged line stays with the line before it
        for key in keys:
            own = stretches.setdefault(key, [])
            if own and own[-1].end == start and end - own[-1].start <= CHUNK_BYTES:
                own[-1] = own[-1]._replace(end=end)
            else:
                own.append(LineRange(number, start, end))
            if child := records and format.child_of(records[key]):
                children.setdefault(key, []).append(Reference("child", child))
        start = end
    found = []
    for key, own in stretches.items():
        part = whole
        if len(stretches) > 1:
            part = whole._replace(
                stretches=tuple(own), size=sum(stretch.end - stretch.start for stretch in own)
            )
        if hit := recognise_bytes(chunks_of(part), label, whole.format):
            found.append(
                part._replace(header=replace(hit[1], id=key, references=tuple(children.get(key, ()))))
            )
    return found


def recognise_bytes(
    chunks: Iterator[bytes], path: PurePath, only: str | None = None
) -> tuple[Format, Header] | None:
    """Reads no more of the chunks than it needs."""
    records, head = _with_torn_header(_lines(chunks)), list[Json]()
    for size in HEAD_SIZES:
        more = list(islice(records, size - len(head)))
        if not more:  # the file ends just at a head's size, which a format may take for a part of it
            return detect([*head, {}], path, only) if len(head) in HEAD_SIZES else None
        head += more
        if found := detect(head, path, only):
            return found
    return None


def source_of(transcript: Transcript) -> Source:
    return Source(transcript.format, transcript.header, transcript.name, lambda: _read_sidecar(transcript))


def first_records(path: Path) -> list[Json]:
    """None of a file that cannot be read."""
    with contextlib.suppress(Unreadable):
        return list(islice(_records(_lines(read_chunks(path))), HEAD_SIZES[-1]))
    return []


def holds(transcript: Transcript, text: str, written: int) -> bool:
    """Whether a file has this text, which was written at this time."""
    wanted, tail = text.encode(errors="replace"), b""
    with contextlib.suppress(Unreadable, CutShort, OSError):
        if transcript.header.created <= transcript.path.stat().st_mtime_ns < written:
            return False  # it was finished by then
        for chunk in chunks_of(transcript):
            if wanted in chunk or wanted in tail + chunk[: len(wanted)]:
                return True
            tail = chunk[-len(wanted) :]
    return False


def is_garbled(path: Path) -> bool:
    """Whether a file has content, but neither a record nor the start of its first. Raises Unreadable."""
    head = list(islice(filter(bytes.strip, _lines(read_chunks(path))), _MAX_FOREIGN_LINES))
    is_begun = len(head) == 1 and head[0].startswith(b"{")
    return bool(head) and not is_begun and next(_records(iter(head)), None) is None


def _read_sidecar(transcript: Transcript) -> Json:
    """What describes a transcript. The transcript stands without it, so a fault in it is not told."""
    format = format_named(transcript.format)
    if name := format.sidecar(transcript.path):
        with contextlib.suppress(Unreadable, OSError):
            path = transcript.path.with_name(name)
            if path.is_file() and path.stat().st_size <= _MAX_SIDECAR_BYTES:
                return next(_records(_lines(read_chunks(path))), {})
    return format.look_up(transcript.path.absolute(), transcript.header, NEIGHBOURS)


def _with_torn_header(lines: Iterator[bytes]) -> Iterator[Json]:
    """What is left of a torn first record may still say whose the following ones are."""
    first, rest = next(filter(bytes.strip, lines), b""), _records(lines)
    opening = list(_records(iter([first])))
    if not opening and first.startswith(b'{"') and (second := next(rest, None)):
        opening = [whole_part(first.decode(errors="replace"), 0), second]
    return chain(opening, rest)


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
            repairable = len(line) <= MAX_LINE_BYTES and _OBJECT.search(line)
            values = [as_object(record.decode()) for record in repair(line).records] if repairable else []
        records = [value for value in values if isinstance(value, dict)]
        yield from records
        foreign += not records
        if foreign > _MAX_FOREIGN_LINES:
            return
