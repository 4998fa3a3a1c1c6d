"""A span as plain values, independent of any wire format or SDK."""

from __future__ import annotations

from msgspec import Struct, field

from otelbridge.spans.attributes import Attributes, SpanEvent, Value, attributes_of, events_of
from otelbridge.spans.dialects import Dialect
from otelbridge.spans.facts import Facts, Kind

__all__ = ["MIN_DURATION", "SCHEMA_URL", "Attributes", "Kind", "Link", "Span", "SpanEvent", "Value"]

SCHEMA_URL = "https://opentelemetry.io/schemas/1.45.0"  # of the semantic conventions that spans follow
MIN_DURATION = 1_000  # Jaeger counts in microseconds and warns of a span that lasts none
_GENERIC = Dialect()


class Link(Struct, gc=False):
    trace_id: bytes
    span_id: bytes
    relation: str


class Span(Facts, gc=False):
    """Times are nanoseconds since the epoch. A root's `parent_id` is empty."""

    kind: Kind
    name: str = ""
    supplied: Attributes | None = None  # further attributes that the source gave, under its own names
    start: int = 0
    end: int = 0
    trace_id: bytes = b""
    span_id: bytes = b""
    parent_id: bytes = b""
    error: str | None = None  # the status message of a failed span, which may be empty
    links: list[Link] = field(default_factory=list)
    dialect: Dialect = _GENERIC

    @property
    def attributes(self) -> Attributes:
        """As they are exported. Made anew each time, from the facts."""
        dialect = self.dialect
        attributes = attributes_of(self, self.kind, self.error, dialect.value_limit)
        dialect.add(attributes, self, self.kind, self.name)
        if self.supplied:
            attributes = self.supplied | attributes
        if dialect.value_limit is not None:
            dialect.limit(attributes)
        return attributes

    @property
    def events(self) -> list[SpanEvent]:
        """As they are exported. Made anew each time, from the facts."""
        events = events_of(self, self.start)
        for event in events if self.dialect.value_limit is not None else ():
            self.dialect.limit(event.attributes)
        return events

    def cover(self, start: int, end: int) -> None:
        """Widen the span to hold this interval."""
        if start < self.start or not self.start:
            self.start = start
        if end > self.end:
            self.end = end
