"""What a span is called."""

from __future__ import annotations

from otelbridge.spans.attributes import OPERATIONS
from otelbridge.spans.span import Span


def subject_of(span: Span) -> str:
    """The model, the tool with its skill or program, the process or the agent."""
    kind = span.kind
    if kind == "tool":
        detail = span.skill or span.program
        return f"{span.tool} {detail}" if detail else span.tool
    if kind == "model" or kind == "overhead":
        return span.request_model
    return span.program if kind == "process" else span.agent_name


def plain_name(span: Span) -> str:
    verb = span.kind if span.kind == "overhead" else OPERATIONS.get(span.kind, span.kind)
    return f"{verb} {subject_of(span)}".rstrip()
