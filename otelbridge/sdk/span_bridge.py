"""The assembler's spans, through an OpenTelemetry tracer.

The assembler gives a parent after its children, and a tracer needs the parent first. So a span that may
get children is started when its event comes, and filled in when the assembler has settled it.
"""

from __future__ import annotations

from dataclasses import dataclass

from opentelemetry import trace
from opentelemetry.context import Context

from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.run import Run
from otelbridge.sdk.step import finish_span
from otelbridge.spans.attributes import RELATION, UNFINISHED
from otelbridge.spans.names import plain_name
from otelbridge.spans.span import MIN_DURATION, Attributes, Span


@dataclass(slots=True)
class Started:
    span: trace.Span
    start: int
    name: str = ""
    attributes: Attributes | None = None


class SpanBridge:
    """Spans are known by the assembler's ids. The one outside the session is `b""`."""

    def __init__(self, run: Run, outer: Context) -> None:
        self._run = run
        self._outer = outer
        self._open: dict[bytes, Started] = {}
        self._ended: dict[bytes, Started] = {}  # the latest, for children that come late
        self._orphans: dict[bytes, list[Span]] = {}
        self._orphan_count = 0
        self._root = b""

    def is_open(self, span_id: bytes) -> bool:
        return span_id in self._open

    def context_of(self, span_id: bytes, base: Context) -> Context:
        found = self._find(span_id)
        return trace.set_span_in_context(found.span, base) if found else base

    def start(self, span_id: bytes, parent_id: bytes, time: int, known: Span) -> None:
        """Does nothing if the parent is not known yet."""
        if self._find(span_id) or (parent_id and not self._find(parent_id)) or len(self._open) >= MOST_OPEN:
            return
        self._root = self._root or span_id
        self._open[span_id] = self._start(parent_id, time, known)
        self._adopt(span_id)

    def settle(self, span: Span) -> None:
        started = self._open.pop(span.span_id, None)
        if started is None:
            if span.parent_id and not self._find(span.parent_id):
                if self._orphan_count < MOST_OPEN:
                    self._orphans.setdefault(span.parent_id, []).append(span)
                    self._orphan_count += 1
                    return
                span.parent_id = self._root
            started = self._start(span.parent_id, span.start, span)
        for link in span.links:
            if target := self._find(link.span_id):
                started.span.add_link(target.span.get_span_context(), {RELATION: link.relation})
        span.end = max(span.end, started.start + MIN_DURATION)
        span.session_id = self._run.id
        finish_span(started.span, span, started.name, started.attributes or {})
        if span.kind != "model":
            if len(self._ended) >= MOST_OPEN:
                del self._ended[next(iter(self._ended))]
            self._ended[span.span_id] = Started(
                trace.NonRecordingSpan(started.span.get_span_context()), started.start
            )
            self._adopt(span.span_id)

    def close(self, time: int) -> None:
        """Whatever the assembler never settled, or never gave a parent."""
        while self._orphans:
            for span in self._orphans.pop(next(iter(self._orphans))):
                span.parent_id = span.parent_id if self._find(span.parent_id) else self._root
                self.settle(span)
        for started in self._open.values():
            started.span.set_attribute(UNFINISHED, True)
            started.span.end(max(time, started.start + MIN_DURATION))
        self._open.clear()

    def _find(self, span_id: bytes) -> Started | None:
        return self._open.get(span_id) or self._ended.get(span_id)

    def _start(self, parent_id: bytes, time: int, known: Span) -> Started:
        parent = self._find(parent_id)
        time = max(time, parent.start) if parent else time
        kind = trace.SpanKind.CLIENT if known.kind == "model" else trace.SpanKind.INTERNAL
        known.session_id = self._run.id
        name, attributes = known.name or plain_name(known), known.attributes
        context = self.context_of(parent_id, self._outer)
        span = self._run.tracer.start_span(name, context, kind, attributes, None, time)
        return Started(span, time, name, attributes)

    def _adopt(self, span_id: bytes) -> None:
        for child in self._orphans.pop(span_id, ()):
            self._orphan_count -= 1
            self.settle(child)
