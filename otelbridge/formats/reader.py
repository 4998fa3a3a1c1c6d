"""One transcript's bytes, in chunks of any size, to events."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from otelbridge.events import AgentStarted, Event, SessionForked
from otelbridge.formats.base import BadRecord, Context, Format, Refused
from otelbridge.formats.repair import repair

MAX_LINE_BYTES = 64 * 1024 * 1024

OnSkip = Callable[[int, str], None]  # a line number, and why something on it was skipped

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Reader:
    def __init__(self, format: Format, context: Context, on_skip: OnSkip) -> None:
        self.line = 0  # the last whole line read
        self._parser = format.parser(context)
        self._on_skip = on_skip
        self._partial: list[bytes] = []
        self._partial_size = 0
        self._events: list[Event] = []
        header = context.header
        if header.parent_id:
            self._events.append(AgentStarted(agent=header.id, parent=header.parent_id))
        elif header.forked_from:
            self._events.append(SessionForked(original_id=header.forked_from))

    def feed(self, chunk: bytes) -> list[Event]:
        """The events of the lines that this chunk completes. A last, partial line is held."""
        start, end = 0, chunk.find(b"\n")
        if end >= 0 and self._partial_size:
            self._hold(chunk[:end])
            self._read_held()
            start, end = end + 1, chunk.find(b"\n", end + 1)
        view = memoryview(chunk)
        while end >= 0:
            self._read(view[start:end], end - start)
            start, end = end + 1, chunk.find(b"\n", end + 1)
        if start < len(chunk):
            self._hold(chunk[start:])
        return self._take()

    def finish(self) -> list[Event]:
        """The file has ended: read a last line that has no newline."""
        if self._partial_size:
            self._read_held()
        self._events.extend(self._parser.finish())
        return self._take()

    def _take(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def _hold(self, piece: bytes) -> None:
        self._partial_size += len(piece)
        if self._partial_size <= MAX_LINE_BYTES:
            self._partial.append(piece)
        else:
            self._partial.clear()

    def _read_held(self) -> None:
        line, size = b"".join(self._partial), self._partial_size
        self._partial, self._partial_size = [], 0
        self._read(line, size)

    def _read(self, line: bytes | memoryview, size: int) -> None:
        self.line += 1
        if size > MAX_LINE_BYTES:
            self._on_skip(self.line, f"a line of over {MAX_LINE_BYTES >> 20} MiB")
            return
        try:
            record = self._parser.decoder.decode(line)
        except _UNREADABLE:
            self._read_damaged(bytes(line))
        else:
            self._parse(record)

    def _read_damaged(self, line: bytes) -> None:
        records, faults = repair(line)
        for fault in faults:
            self._on_skip(self.line, fault)
        for clean in records:
            try:
                # Not strictly: a file that went through a data frame has 12.0 or "12" for 12.
                record = msgspec.json.decode(clean, type=self._parser.decoder.type, strict=False)
            except _UNREADABLE as error:
                self._on_skip(self.line, f"a wrong field: {error}")
            else:
                self._parse(record)

    def _parse(self, record: object) -> None:
        try:
            self._events.extend(self._parser.read(record))
        except BadRecord as error:
            self._on_skip(self.line, str(error))
        except Refused as error:
            raise Refused(f"line {self.line}: {error}") from None
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            # Transcripts drift, and one record of an unforeseen shape must not cost the session.
            self._on_skip(self.line, f"a record of an unexpected shape ({type(error).__name__})")
