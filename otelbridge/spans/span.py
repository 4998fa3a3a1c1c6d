"""A span as plain values, independent of any wire format or SDK."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Value = str | int | float | bool | tuple[str, ...]
Attributes = dict[str, Value]
Kind = Literal["session", "turn", "wakeup", "model", "tool", "agent", "process", "overhead"]

SCHEMA_URL = "https://opentelemetry.io/schemas/1.45.0"  # of the semantic conventions that spans follow
MIN_DURATION = 1_000  # Jaeger counts in microseconds and warns of a span that lasts none


class SpanEvent(Struct, gc=False):
    name: str
    time: int
    attributes: Attributes


class Link(Struct, gc=False):
    trace_id: bytes
    span_id: bytes
    relation: str


class Span(Struct, gc=False):
    """Times are nanoseconds since the epoch. A root's `parent_id` is empty."""

    kind: Kind
    name: str = ""
    attributes: Attributes = {}
    start: int = 0
    end: int = 0
    trace_id: bytes = b""
    span_id: bytes = b""
    parent_id: bytes = b""
    error: str | None = None  # the status message of a failed span, which may be empty
    events: list[SpanEvent] = []
    links: list[Link] = []

    def cover(self, start: int, end: int) -> None:
        """Widen the span to hold this interval."""
        if start < self.start or not self.start:
            self.start = start
        if end > self.end:
            self.end = end
