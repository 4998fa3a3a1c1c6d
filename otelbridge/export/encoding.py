"""Spans to OTLP protobuf, in batches that a default receiver accepts."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping

from otelbridge import __version__
from otelbridge.export.batch import MAX_BATCH_BYTES, Batch
from otelbridge.export.signals import Signal
from otelbridge.export.wire import Envelope, Pairs, field, length, text_field
from otelbridge.spans.attributes import RELATION
from otelbridge.spans.span import Span, Value

_INTERNAL, _CLIENT = 1, 3
_SAMPLED = b"\x85\x01" + struct.pack("<I", 0x101)  # Span.flags: sampled, and the parent known to be local

_pack_head = struct.Struct("2s16s2s8s").pack  # fields 1 and 2: trace id and span id
_pack_kind_and_times = struct.Struct("<BBBQBQ").pack  # fields 6 to 8
_pack_time = struct.Struct("<BQ").pack

_span_pairs, _event_pairs, _link_pairs = Pairs(b"\x4a").of, Pairs(b"\x1a").of, Pairs(b"\x22").of


def encode_span(span: Span, shift: int = 0) -> bytes:
    """One element of ScopeSpans.spans, with its times moved by `shift`."""
    if span.start + shift <= 0:
        shift = 1 - span.start
    kind = _CLIENT if span.kind == "model" else _INTERNAL
    parts = [
        _pack_head(b"\x0a\x10", span.trace_id, b"\x12\x08", span.span_id),
        span.parent_id and b"\x22\x08" + span.parent_id,
        text_field(b"\x2a", span.name),
        _pack_kind_and_times(0x30, kind, 0x39, span.start + shift, 0x41, span.end + shift),
        _span_pairs(span.attributes.items()),
    ]
    for event in span.events:
        time = event.time + shift
        body = _pack_time(0x09, time if time > 0 else 1) + text_field(b"\x12", event.name)
        body += _event_pairs(event.attributes.items())
        parts += b"\x5a", length(len(body)), body
    for link in span.links:
        target = _pack_head(b"\x0a\x10", link.trace_id, b"\x12\x08", link.span_id)
        parts.append(field(b"\x6a", target + _link_pairs([(RELATION, link.relation)])))
    if span.error is not None:
        parts.append(field(b"\x7a", text_field(b"\x12", span.error) + b"\x18\x02"))
    parts.append(_SAMPLED)
    body = b"".join(parts)
    return b"\x12" + length(len(body)) + body


class Batcher:
    """Gathers encoded spans, or log records, that share a resource into requests."""

    def __init__(self, resource: Mapping[str, Value], signal: Signal = "traces") -> None:
        self._envelope, self._signal = Envelope(resource), signal
        self._room = MAX_BATCH_BYTES - self._envelope.size
        self._items: list[bytes] = []
        self._size = 0

    def add(self, items: Iterable[bytes]) -> Iterator[Batch]:
        """The batches that these fill."""
        for item in items:
            if self._size + len(item) > self._room:
                yield from self.flush()
            self._items.append(item)
            self._size += len(item)

    def flush(self) -> Iterator[Batch]:
        items, self._items, self._size = self._items, [], 0
        if items:
            yield Batch(self._envelope.around(items), len(items), self._signal)


def resource_for(agent_name: str, given: Mapping[str, Value]) -> dict[str, Value]:
    """The user's own resource attributes beat ours."""
    return {
        "service.name": agent_name,
        "telemetry.sdk.name": "otelbridge",
        "telemetry.sdk.language": "python",
        "telemetry.sdk.version": __version__,
        **given,
    }


def join(batches: Iterable[Batch]) -> Batch:
    """Serialized requests of one signal, joined, are one request with the items of them all."""
    payloads, counts, signals, _ = zip(*batches, strict=True)
    return Batch(b"".join(payloads), sum(counts), signals[0])
