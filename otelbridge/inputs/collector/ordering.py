"""A file's records, which come in any order and sometimes in pieces, back to its lines.

The file log receiver numbers blank lines but does not send them, trims white space, replaces invalid
UTF-8, and cuts a line that is long or slow to end. So neither number nor offset alone tells all.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from otelbridge.formats.reader import MAX_LINE_BYTES

_SLACK = 16  # bytes between two records that are taken for line ends and padding: no record is so short
_MOST_PIECES = 256

_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class Location(NamedTuple):
    """Where a record stood in its file, as far as its sender says."""

    number: int | None = None
    offset: int | None = None
    size: int = 0

    @property
    def position(self) -> int | None:
        return self.number if self.offset is None else self.offset

    @property
    def is_first(self) -> bool:
        return self.number == 1 if self.offset is None else self.offset == 0

    def follows(self, before: Location) -> bool:
        if self.number is not None and before.number is not None and self.number == before.number + 1:
            return True
        if self.offset is None or before.offset is None:
            return before == START and self.number == 0
        # A byte that is not UTF-8 comes as three, so a body can be longer than its line.
        return before.size // 3 < self.offset - before.offset <= before.size + _SLACK


START = Location(0, -1, 0)


class Record(NamedTuple):
    location: Location
    body: bytes


class Line(NamedTuple):
    text: bytes
    records: list[Record]


def in_turn(records: Iterable[Record], last: Location, regardless: int = -1) -> Iterator[Record]:
    """Sorted records, until one is missing. Those up to the position `regardless` wait for nothing."""
    for record in records:
        location = record.location
        if not location.follows(last) and (location.position or 0) > regardless:
            return
        last = furthest(last, location)
        yield record


def furthest(last: Location, location: Location) -> Location:
    """A record that fills an old gap does not turn the file back."""
    is_further = last == START or (location.position or 0) > (last.position or 0) or location.follows(last)
    return location if is_further else last


def whole_lines(records: Iterable[Record], regardless: int = -1) -> Iterator[Line]:
    """Joins the pieces of a line that was cut. Last pieces are left out, since the rest may yet come."""
    pieces: list[Record] = []
    for record in records:
        state = _state(record.body)
        if pieces and state != "whole" and len(pieces) < _MOST_PIECES:
            text = _joined([*pieces, record])
            joined = _state(text) if len(text) <= MAX_LINE_BYTES else "wrong"
            if joined != "wrong":
                pieces.append(record)
                if joined == "whole":
                    yield Line(text, pieces)
                    pieces = []
                continue
        if pieces:
            yield from (Line(piece.body, [piece]) for piece in pieces)
            pieces = []
        if state == "cut":
            pieces = [record]
        else:
            yield Line(record.body, [record])
    if pieces and (pieces[-1].location.position or 0) <= regardless:
        yield from (Line(piece.body, [piece]) for piece in pieces)


def _state(text: bytes) -> str:
    if not text.startswith(b"{"):
        return "wrong"
    try:
        _check_json(text)
    except (ValueError, RecursionError) as error:
        return "cut" if "truncated" in str(error) else "wrong"
    return "whole"


def _joined(pieces: list[Record]) -> bytes:
    parts, end = [], None
    for location, body in pieces:
        if end is not None and location.offset is not None:
            parts.append(b" " * min(location.offset - end, _SLACK))  # trimmed at the cut
        parts.append(body)
        end = None if location.offset is None else location.offset + len(body)
    return b"".join(parts)
