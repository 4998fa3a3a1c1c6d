"""A log record for each side effect and risk, as OTLP protobuf."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator

from otelbridge.export.measuring import Labels
from otelbridge.export.wire import Pairs, any_value, field, text_field
from otelbridge.spans.attributes import (
    CALL_ID,
    ERROR_TYPE,
    PROGRAM,
    RISK,
    RISK_TARGET,
    SESSION_ID,
    TOOL,
    conduct_events,
)
from otelbridge.spans.span import Attributes, Span, SpanEvent

_INFO, _WARN = b"\x10\x09" + text_field(b"\x1a", "INFO"), b"\x10\x0d" + text_field(b"\x1a", "WARN")

# Fields 1, 11, 8, 9 and 10: the time, the time observed, the flags, and the ids.
_pack_head = struct.Struct("<BQBQBI2s16s2s8s").pack
_pairs = Pairs(b"\x32").of


def log_records(spans: Iterable[Span], session: Labels, shift: int = 0) -> Iterator[tuple[bytes, bytes]]:
    """Elements of ScopeLogs.log_records, each after an id that is the same whenever it is made."""
    for span in spans:
        if events := conduct_events(span, span.start):
            own: Attributes = {
                SESSION_ID: span.session_id,
                TOOL: span.tool,
                CALL_ID: span.call_id,
                ERROR_TYPE: span.error_type,
            }
            span.dialect.limit(own)
            shared = (*session, *(pair for pair in own.items() if pair[1]))
            number = int.from_bytes(span.span_id)
            for index, event in enumerate(events):
                yield (number ^ index).to_bytes(8), _encode(event, span, shared, shift)


def _encode(event: SpanEvent, span: Span, shared: Labels, shift: int) -> bytes:
    time, details = max(event.time + shift, 1), event.attributes
    span.dialect.limit(details)
    words = [str(details[key]) for key in (event.name, PROGRAM, RISK_TARGET) if key in details]
    body = " ".join([event.name.removeprefix("otelbridge.").replace(".", " "), *words])
    parts = [
        _pack_head(0x09, time, 0x59, time, 0x45, 1, b"\x4a\x10", span.trace_id, b"\x52\x08", span.span_id),
        _WARN if event.name == RISK else _INFO,
        field(b"\x2a", any_value(body)),
        text_field(b"\x62", event.name),
        _pairs((*details.items(), *shared)),
    ]
    return field(b"\x12", b"".join(parts))
