"""What a source worked out from text that it did not keep. The SDK's event log states it in this way."""

from __future__ import annotations

from otelbridge.effects.risks import RISKS, Risk
from otelbridge.events import Scalar, SpanAnnotated
from otelbridge.spans.attributes import ANNOTATED
from otelbridge.spans.risks import add_risks
from otelbridge.spans.span import Span
from otelbridge.spans.text import ContentFilter


def annotation_of(span: Span, *fields: str) -> dict[str, Scalar]:
    """Those of these facts that the span has."""
    return {ANNOTATED[field]: value for field in fields if (value := getattr(span, field))}


def annotate(span: Span, annotation: SpanAnnotated, shown: ContentFilter) -> None:
    """Any other attribute could hold what the reader's content level is meant to keep back."""
    stated = annotation.attributes or {}
    for field, name in ANNOTATED.items():
        match field, stated.get(name):
            case "agent_name" | "error_type" | "fingerprint", str(text):
                setattr(span, field, shown.names[text])
            case "program", str(text):
                span.program = span.program or shown.names[text]
            case "error", str(text) if shown.shows_content:
                span.error = shown.error_line(text)
            case "attempted", str(text) if shown.shows_paths:
                span.attempted = shown.lines[text]
            case "effects_dropped", int(count):
                span.effects_dropped = count
            case "effects_incomplete", int(flag):
                span.effects_incomplete = bool(flag)
    if span.error is None and span.error_type:
        span.error = ""
    stated_risks = (
        Risk(name, it.target, it.is_high, shown.names[it.secret])
        for it in annotation.risks
        for name in RISKS
        if name == it.name
    )
    add_risks(span, list(stated_risks), shown)
    # Of two that are the same but for their gravity, the graver.
    graver = {(risk.name, risk.target): risk for risk in sorted(span.risks)}
    span.risks = tuple(dict.fromkeys(graver[risk.name, risk.target] for risk in span.risks))
