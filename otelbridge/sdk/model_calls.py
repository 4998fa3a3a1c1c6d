"""One request to a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

from opentelemetry import trace
from opentelemetry.context import Context

from otelbridge import events as ev
from otelbridge.sdk import pricing
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.responses import count, provider_of, read_response, read_usage, usage_of
from otelbridge.sdk.runtime import new_id, process
from otelbridge.sdk.scopes import Call
from otelbridge.sdk.step import text_of
from otelbridge.spans.attributes import KIND, OPERATION
from otelbridge.spans.facts import ToolResult
from otelbridge.spans.span import Span
from otelbridge.spans.totals import Totals
from otelbridge.words import encodable

_OPERATIONS = ("chat", "text_completion", "generate_content")  # the conventions' names for a model call
# Where the counts stand when another span has them under the names that backends add up.


class ModelCall(Call):
    kind = "model"
    span_kind = trace.SpanKind.CLIENT

    def __init__(self, model: str = "", provider: str = "") -> None:
        super().__init__()
        self.response = ev.ModelResponded(id="", request_model=model, provider=provider)
        self.counts: dict[str, int] = {}
        # What an instrumented client saw of the request, which beats what the host records.
        self.client_counts: dict[str, int] = {}
        self.has_request = self.is_streaming = self.hides_usage = False
        self._end_is_due = False
        # What other instrumentation does with the same request.
        self.traced_counts: dict[str, int] = {}
        self.traced_by = ""
        self.tracing_spans = 0
        self._is_counted = False  # it had done so before this step was opened

    @guarded
    def record_usage(
        self,
        usage: object = None,
        /,
        *,
        input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        reasoning: int | None = None,
    ) -> None:
        """From a client's or framework's usage object, or as counts, where `input` includes the cache.

        A count replaces the same one from an earlier call, as a stream's running counts do.
        """
        counts = {} if usage is None else read_usage(usage)
        if usage is not None and not counts:
            warn(f"record_usage: found no token counts in a {type(usage).__name__}")
        names = "input", "output", "cache_read", "cache_write", "reasoning"
        for name, value in zip(names, (input, output, cache_read, cache_write, reasoning), strict=True):
            if (number := count(value)) is not None:
                counts[name] = number
            elif value is not None:
                warn(f"record_usage: {name} must be a whole number, 0 or more")
        self.counts |= counts

    @guarded
    def record_response(self, response: object) -> None:
        """Usage, model, id, finish reason and text, from an Anthropic or OpenAI response or its JSON."""
        read_response(response, self.response)
        self.counts |= read_usage(response)

    def again(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        model = kwargs.get("model")
        return type(self)(
            self.response.request_model or (model if type(model) is str else ""), self.response.provider
        )

    @guarded
    def returned(self, value: object) -> None:
        if self.is_wanted and not self.counts and usage_of(value) is not None:
            self.record_response(value)

    def begin(self, context: Context) -> None:
        context = self.place(context)
        response, names = self.response, self.run.describe.names
        response.request_model, response.provider = (
            text_of(response.request_model),
            text_of(response.provider),
        )
        model = names[response.request_model]
        provider = names[response.provider or provider_of(model)] or "unknown"
        # With no collector, since the request is no tool's effect.
        self.open_span(context, None, agent_name=self.scope.speaker, provider=provider, request_model=model)
        around = getattr(trace.get_current_span(context), "attributes", None) or {}
        self.tracing_spans += is_model_span(around) and KIND not in around
        if self.is_wanted:
            with process.lock:
                for holder in self.scope.holders:
                    holder.model_calls[self] = None

    def end(self) -> None:
        """A stream may be read after the function that asked for it has returned."""
        if self.is_streaming and not self.unfinished and not self.error_type:
            self._end_is_due = True
        else:
            super().end()

    def stream_ended(self) -> None:
        self.is_streaming = False
        if self._end_is_due:
            self.end()

    def give_up(self) -> None:
        if self.client_counts or self.counts:
            self.abandon()

    def settle(self) -> None:
        try:
            counts = self.client_counts or self.counts or self.traced_counts
            if self.error_type and not counts and not self.response.response_id:
                self._settle_failed_attempt()
            else:
                self._settle_response(counts)
        finally:
            for holder in self.scope.holders:
                holder.model_call_ended(self)

    def _settle_response(self, counts: dict[str, int]) -> None:
        response, run, scope = self.response, self.run, self.scope
        response.started, response.time, response.ids = self.started, self.ended, self.ids()
        response.id, response.agent = new_id(), scope.agent_id
        response.response_id = encodable(response.response_id)
        response.provider = response.provider or provider_of(response.model or response.request_model)
        if counts:
            response.usage = ev.Usage(**counts)
            response.usage_incomplete |= "input" not in counts or "output" not in counts or self.unfinished
        is_traced = bool(self.traced_counts) or (self.tracing_spans > 0 and not self.hides_usage)
        if response.response_id and (is_traced or self.has_request):
            run.traced_responses.append(response.response_id)
        elif response.response_id in run.traced_responses:
            self._is_counted = is_traced = True
        if not self._is_counted:
            scope.spoke[:] = bool(response.text.strip()), scope.spoke[0]
            if run.log:
                known = self.speaker_attribute(scope.speaker)
                run.log.write(*self.annotations(scope.agent_id, response.id, known), response)
        speaker = scope.speaker
        inputs = scope.responded(response.text) if run.describe.shows_conversation else ()
        pricing.loader.when_loaded(lambda: self._describe(speaker, is_traced, inputs))

    def _describe(self, speaker: str, is_traced: bool, inputs: tuple[str | ToolResult, ...]) -> None:
        span, response = self.blank(), self.response
        self.run.describe.model(span, response, speaker)
        span.usage_elsewhere, span.inputs = is_traced, inputs
        if self._is_counted:
            span.cost = span.usage = None
        else:
            self._count(span)
        if self.error_type:
            self.run.describe.failure(span, self.error_type, self.error_message)
        self.close_span(span)

    def _count(self, span: Span) -> None:
        response, scope = self.response, self.scope
        has_reasoning = bool(response.reasoning.strip())
        blocks = response.reasoning_blocks or int(bool(response.reasoning))
        more = Totals(thinking_blocks=blocks, thinking_nonempty=has_reasoning)
        more.count_response(response, span.cost, span.likely_cost)
        scope.count(more)
        if response.provider:
            scope.provider = scope.provider or span.provider

    def _settle_failed_attempt(self) -> None:
        """It is no response, so the totals leave it out."""
        span = self.blank()
        span.name = self._name
        self.run.describe.failure(span, self.error_type, self.error_message)
        self.scope.note(
            ev.ModelFailed(time=self.ended, error_type=self.error_type, message=self.error_message)
        )
        self.close_span(span)


def is_model_span(attributes: Mapping[str, object] | None) -> bool:
    """By the GenAI conventions, or by OpenInference's."""
    attributes = attributes or {}
    operation = attributes.get(OPERATION)
    return operation in _OPERATIONS or attributes.get("openinference.span.kind") == "LLM"
