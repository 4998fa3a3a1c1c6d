"""One transcript's bytes, in chunks of any size, to events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import cast

import msgspec

from otelbridge.events import AgentStarted, Event, SessionForked
from otelbridge.formats.base import BadRecord, Context, Format, Refused
from otelbridge.formats.loose import typed
from otelbridge.formats.repair import repair
from otelbridge.formats.tidying import Tidier

MAX_LINE_BYTES = 64 * 1024 * 1024

OnSkip = Callable[[int, str], None]  # a line number, and why something on it was skipped

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Transcripts drift, and one record of an unforeseen shape must not cost the session.
_UNFORESEEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
# Decoded at once: the decoder stays in the processor's cache, and so do the records until they are read.
_RUN_BYTES = 128 * 1024
_TOO_LONG = f"a line of over {MAX_LINE_BYTES >> 20} MiB"


class Reader:
    def __init__(self, format: Format, context: Context, on_skip: OnSkip) -> None:
        self.line = 0  # the last whole line read
        self._parser = format.parser(context)
        self._on_skip = on_skip
        self._tidy = Tidier().tidy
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
        start = 0
        if self._partial_size and (start := chunk.find(b"\n") + 1):
            self._hold(chunk[:start])
            self._read_held()
        end = chunk.rfind(b"\n") + 1
        while start < end:
            start = self._read_lines(chunk, start)
        if start < len(chunk):
            self._hold(chunk[start:])
        return self._take()

    def catch_up(self) -> list[Event]:
        return self._tidy(list(self._parser.catch_up()))

    def finish(self) -> list[Event]:
        """The file has ended: read a last line that has no newline."""
        if self._partial_size:
            self._hold(b"\n")
            self._read_held()
        self._events.extend(self._parser.finish())
        return self._take()

    def _take(self) -> list[Event]:
        events, self._events = self._events, []
        return self._tidy(events)

    def _hold(self, piece: bytes) -> None:
        self._partial_size += len(piece)
        if self._partial_size <= MAX_LINE_BYTES:
            self._partial.append(piece)
        else:
            self._partial.clear()

    def _read_held(self) -> None:
        line, self._partial, self._partial_size = b"".join(self._partial), [], 0
        if line:
            self._read_lines(line, 0)
        else:
            self.line += 1
            self._on_skip(self.line, _TOO_LONG)

    def _read_lines(self, chunk: bytes, start: int) -> int:
        """Returns where this run of lines ends. These are the hottest loops, hence the local names."""
        view, find, decode = memoryview(chunk), chunk.find, self._parser.decoder.decode
        decoded: list[object] = []  # a line that cannot be stays as it is
        stop = start + _RUN_BYTES
        while start < stop and (end := find(b"\n", start) + 1):
            line, start = view[start:end], end
            try:
                decoded.append(decode(line) if len(line) <= MAX_LINE_BYTES else line)
            except _UNREADABLE:
                decoded.append(line)

        read, add = self._parser.read, self._events.extend
        for self.line, item in enumerate(decoded, self.line + 1):  # noqa: B020
            for record in self._salvage(item) if type(item) is memoryview else (item,):
                try:
                    add(read(record))
                except BadRecord as error:
                    self._on_skip(self.line, str(error))
                except Refused as error:
                    if type(item) is not memoryview:
                        raise Refused(f"line {self.line}: {error}") from None
                    self._on_skip(self.line, str(error))  # it may be only a piece of a torn record
                except _UNFORESEEN as error:
                    self._on_skip(self.line, f"a record of an unexpected shape ({type(error).__name__})")
        return start

    def _salvage(self, line: memoryview) -> Iterator[object]:
        records, faults = repair(bytes(line)) if len(line) <= MAX_LINE_BYTES else ((), (_TOO_LONG,))
        for fault in faults:
            self._on_skip(self.line, fault)
        for clean in records:
            try:
                yield typed(clean, cast(type, self._parser.decoder.type))
            except _UNREADABLE as error:
                self._on_skip(self.line, f"a wrong field: {error}")
