"""Model and tool calls that other instrumentation traces. Each counts once, and has a span of ours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from opentelemetry.context import Context, get_current
from opentelemetry.sdk import trace as sdk

from otelbridge.formats.loose import as_text
from otelbridge.sdk.diagnostics import report
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.model_calls import ModelCall, is_model_span
from otelbridge.sdk.responses import count
from otelbridge.sdk.runtime import SCOPE_NAME
from otelbridge.sdk.scopes import Call, Scope, step_in
from otelbridge.sdk.step import current_context
from otelbridge.sdk.tool_calls import ToolCall

# The GenAI conventions' names, then those of their earlier revisions, then OpenInference's.
_COUNTS = {
    "input": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cache_read": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}


@dataclass(slots=True)
class _Open:
    step: Scope | Call
    parent: _Open | None
    traces_call: bool  # it began as the span of the model call that `step` is
    is_counted: bool = False  # a span inside it has the same usage
    holds_tool: bool = False  # a tool span began directly inside it

    def mark_counted(self) -> None:
        around: _Open | None = self
        while around:
            around.is_counted, around = True, around.parent


class ThirdPartySpans(sdk.SpanProcessor):
    """Changes and exports nothing. It only reads the spans that start inside a step."""

    def __init__(self) -> None:
        self._open: dict[int, _Open] = {}

    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        try:
            scope = _maker(span)
            parent = self._open.get(span.parent.span_id) if self._open and span.parent else None
            if scope == SCOPE_NAME:
                if parent and (span.attributes or {}).get("otelbridge.kind") == "tool":
                    parent.holds_tool = True
                elif parent:
                    parent.mark_counted()
                return
            step = step_in(current_context()) or step_in(parent_context or get_current())
            if step is None or not step.is_wanted:
                return
            if len(self._open) >= MOST_OPEN:  # spans that were never ended
                self._open.clear()
            # OpenInference may say what a span is only at its end.
            is_model = is_model_span(span.attributes) or scope.startswith("openinference.")
            opened = self._open[span.get_span_context().span_id] = _Open(step, parent, False)
            if is_model and isinstance(step, ModelCall):
                opened.traces_call = True
                step.tracing_spans += 1  # a stream's span may end after ours
        except Exception as error:
            report(error)

    def on_end(self, span: sdk.ReadableSpan) -> None:
        if not self._open:
            return
        try:
            if opened := self._open.pop(span.context.span_id, None):
                if opened.traces_call and isinstance(opened.step, ModelCall):
                    opened.step.tracing_spans -= 1
                attributes = span.attributes or {}
                operation = _text(attributes, "gen_ai.operation.name", "openinference.span.kind")
                if operation in ("execute_tool", "TOOL"):
                    _tool_ended(opened, span, attributes)
                elif not operation or is_model_span(attributes):
                    _model_ended(opened, span, attributes)
        except Exception as error:
            report(error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def _model_ended(opened: _Open, span: sdk.ReadableSpan, attributes: Mapping[str, object]) -> None:
    counts = _counts(attributes)
    if not counts or opened.is_counted:
        return
    opened.mark_counted()
    # A callback's span may have begun just before our call, and then ends inside it.
    now = step_in(current_context())
    call = now if isinstance(now, ModelCall) and now.is_open and now.parent is opened.step else opened.step
    if isinstance(call, ModelCall) and call.traced_counts == counts and call.traced_by != _maker(span):
        return  # two libraries that do not nest their spans
    if not isinstance(call, ModelCall) or call.traced_counts:
        call = ModelCall()
    response = call.response
    response.model = response.model or _text(attributes, "gen_ai.response.model", "llm.model_name")
    response.request_model = response.request_model or _text(attributes, "gen_ai.request.model")
    provider = _text(attributes, "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
    response.provider = response.provider or provider.lower()
    response.response_id = response.response_id or _text(attributes, "gen_ai.response.id")
    call.traced_counts, call.traced_by = counts, _maker(span)
    if not call.started:
        call.add_finished(opened.step, span.start_time or 0, span.end_time or 0)


def _tool_ended(opened: _Open, span: sdk.ReadableSpan, attributes: Mapping[str, object]) -> None:
    if opened.parent:
        opened.parent.holds_tool = True
    name = _text(attributes, "gen_ai.tool.name", "tool.name") or span.name
    steps = opened.step, step_in(current_context())
    if opened.holds_tool or any(isinstance(step, ToolCall) and step.name == name for step in steps):
        return
    arguments = _text(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "input.value")
    call = ToolCall(name, arguments or None, _text(attributes, "gen_ai.tool.call.id", "tool.id"))
    call.record_result(
        _text(attributes, "gen_ai.tool.call.result", "tool_response", "output.value"),
        error="" if span.status.is_ok else _text(attributes, "error.type") or "tool_error",
    )
    call.add_finished(opened.step, span.start_time or 0, span.end_time or 0)


def _maker(span: sdk.ReadableSpan) -> str:
    return span.instrumentation_scope.name if span.instrumentation_scope else ""


def _text(attributes: Mapping[str, object], *keys: str) -> str:
    return next(filter(None, (as_text(attributes.get(key)) for key in keys)), "")


def _counts(attributes: Mapping[str, object]) -> dict[str, int]:
    counts = {
        name: number
        for name, keys in _COUNTS.items()
        for key in reversed(keys)
        if (number := count(attributes.get(key))) is not None
    }
    cached = counts.get("cache_read", 0) + counts.get("cache_write", 0)
    if counts.get("input", cached) < cached:  # so it cannot include the cache
        counts["input"] += cached
    return counts
