"""What a source worked out from text that it did not keep. The SDK's event log states it in this way."""

from __future__ import annotations

from otelbridge.effects.risks import RISKS, Risk
from otelbridge.events import SpanAnnotated
from otelbridge.spans.risks import add_risks
from otelbridge.spans.span import Span
from otelbridge.spans.text import ContentFilter

# Any other could hold what the reader's content level is meant to keep back.
_NAMES = ("error.type", "gen_ai.agent.name", "otelbridge.error.fingerprint")
_NUMBERS = ("otelbridge.effects.dropped", "otelbridge.effects.incomplete")
_PROGRAM = "process.executable.name"
_LINE = "otelbridge.error.line"


def annotate(span: Span, annotation: SpanAnnotated, gate: ContentFilter) -> None:
    attributes = span.attributes
    for key, value in (annotation.attributes or {}).items():
        if key in _NAMES and isinstance(value, str):
            attributes[key] = gate.names[value]
        elif key == _PROGRAM and isinstance(value, str) and key not in attributes:
            attributes[key] = gate.names[value]
            span.name += f" {attributes[key]}"
        elif key in _NUMBERS and isinstance(value, int):
            attributes.pop(key, None)
            attributes |= {key: value} if value else {}
        elif key == _LINE and isinstance(value, str) and gate.shows_content:
            span.error = attributes[key] = gate.error_line(value)
    if span.error is None and "error.type" in attributes:
        span.error = ""
    known = attributes.get("otelbridge.risks")
    known = known if isinstance(known, tuple) else ()
    new = [name for name in RISKS if name not in known]
    if risks := [Risk(name, it.target) for it in annotation.risks for name in new if name == it.name]:
        add_risks(span, risks, gate)
        named = {*known, *(risk.name for risk in risks)}
        attributes["otelbridge.risks"] = tuple(name for name in RISKS if name in named)
