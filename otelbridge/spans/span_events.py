"""Events that take no time, and so become span events."""

from __future__ import annotations

from otelbridge import events as ev
from otelbridge.spans.describe import Describer
from otelbridge.spans.span import Attributes, SpanEvent

Moment = ev.ModelFailed | ev.ContextCompacted | ev.Interrupted | ev.AgentHandedOff


def span_event(moment: Moment, time: int, describe: Describer) -> SpanEvent:
    attributes: Attributes
    match moment:
        case ev.ModelFailed():
            name = "otelbridge.model.failed"
            attributes = {
                "error.type": describe.names[moment.error_type] or "_OTHER",
                "otelbridge.error.line": describe.lines[moment.message] if describe.shows_content else "",
                "otelbridge.retry.attempt": moment.attempt,
                "otelbridge.retry.in_ms": moment.retry_in_ms,
            }
        case ev.ContextCompacted():
            name = "otelbridge.compaction"
            attributes = {
                "otelbridge.compaction.trigger": describe.names[moment.trigger],
                "otelbridge.compaction.tokens_before": moment.tokens_before,
            }
        case ev.AgentHandedOff():
            name, attributes = "otelbridge.handoff", {"otelbridge.handoff.to": describe.names[moment.to]}
        case ev.Interrupted():
            name, attributes = "otelbridge.interrupt", {}
    return SpanEvent(name, time, {key: value for key, value in attributes.items() if value})
