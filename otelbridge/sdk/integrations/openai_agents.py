"""The OpenAI Agents SDK, through its tracing processors.

A trace is a session, and a run a turn. A run inside a tool or a guardrail is a sub-agent. An agent that
takes over goes on in the same turn.
"""

from __future__ import annotations

import sys
import time
from dataclasses import dataclass, field
from typing import Any

from agents import tracing
from agents.tracing.processors import default_processor
from opentelemetry.context import Context, attach, get_current

from otelbridge.events import AgentHandedOff
from otelbridge.formats.loose import as_list, as_text, content_text
from otelbridge.sdk import responses
from otelbridge.sdk.diagnostics import guarded
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.model_calls import ModelCall
from otelbridge.sdk.scopes import Scope, step_in
from otelbridge.sdk.step import Step, error_of
from otelbridge.sdk.tool_calls import ToolCall

_UNNAMED = "Agent workflow"


def instrument() -> None:
    # With tracing off no processor is called. Turning it on must not wake the others.
    was_off = getattr(tracing.get_trace_provider(), "is_disabled", bool)()
    others = () if was_off else tracing.get_trace_processors()
    kept = [processor for processor in others if processor is not default_processor()]
    if not any(isinstance(processor, _Processor) for processor in kept):
        kept.append(_Processor())
    tracing.set_trace_processors(kept)
    tracing.set_tracing_disabled(False)


@dataclass
class _Node:
    """One of the SDK's traces or spans."""

    kind: str
    parent: _Node | None
    context: Context  # current when it started
    step: Step | None = None  # opened late for a trace or a run, whose first agent gives the name
    name: str = ""
    id: str = ""
    arguments: dict[str, str] = field(default_factory=dict)  # of the calls that a run's model last asked for

    @property
    def run(self) -> _Node | None:
        return self if isinstance(self.step, Scope) else self.parent and self.parent.run


class _Processor(tracing.TracingProcessor):
    def __init__(self) -> None:
        self._nodes: dict[str, _Node] = {}

    @guarded
    def on_trace_start(self, trace: tracing.Trace) -> None:
        name = "" if trace.name == _UNNAMED else trace.name
        session_id = getattr(trace, "group_id", None) or trace.trace_id
        self._keep(trace.trace_id, _Node("trace", None, get_current(), None, name, session_id))

    @guarded
    def on_trace_end(self, trace: tracing.Trace) -> None:
        if (node := self._nodes.pop(trace.trace_id, None)) and node.step:
            node.step.end()

    @guarded
    def on_span_start(self, span: tracing.Span[Any]) -> None:
        data = span.span_data
        parent = self._nodes.get(span.parent_id or "") or self._nodes.get(span.trace_id)
        node = _Node(data.type, parent, get_current(), id=span.trace_id)
        self._keep(span.span_id, node)
        if node.kind == "agent":
            scope = _open_run(parent if parent and parent.kind == "task" else node, data.name)
            scope.speak_as(data.name)
            attach(scope.context)
        elif node.kind == "function":
            call = ToolCall(data.name)
            call.announces_itself = False
            node.step = call.__enter__()
        elif node.kind in ("response", "generation"):
            node.step = ModelCall(as_text(getattr(data, "model", ""))).__enter__()

    @guarded
    def on_function_tool_call_id(self, span: tracing.Span[Any], call_id: str) -> None:
        node = self._nodes.get(span.span_id)
        if node and isinstance(call := node.step, ToolCall):
            call.id, call.arguments = call_id, node.run and node.run.arguments.get(call_id)
            if call.arguments and call.is_wanted:
                call.announce()

    @guarded
    def on_span_end(self, span: tracing.Span[Any]) -> None:
        node = self._nodes.pop(span.span_id, None)
        if node is None:
            return
        data, step, run = span.span_data, node.step, node.run
        if isinstance(step, ToolCall):
            step.arguments = data.input
            step.record_result(data.output)
        elif isinstance(step, ModelCall):
            _record_response(step, data, run)
        elif node.kind == "handoff" and run and isinstance(run.step, Scope) and not span.error:
            run.step.note(AgentHandedOff(time=time.time_ns(), to=data.to_agent or ""))
        failing = run.step if run and node.kind in ("agent", "task") else step
        if failing:
            _record_failure(failing, span)
        if node.kind == "agent" and run and step_in(get_current()) is run.step:
            attach(node.context)
        if step:
            step.__exit__(None, None, None)

    def shutdown(self) -> None:
        """otelbridge has its own handler at exit."""

    def force_flush(self) -> None:
        """Spans are handed on as they end."""

    def _keep(self, key: str, node: _Node) -> None:
        if len(self._nodes) >= 10 * MOST_OPEN:  # spans that were never finished
            del self._nodes[next(iter(self._nodes))]
        self._nodes[key] = node


def _open_run(node: _Node, agent_name: str) -> Scope:
    if isinstance(node.step, Scope):
        return node.step
    context, above = node.context, node.parent
    while above and above.kind not in ("trace", "task", "function") and not above.step:
        above = above.parent
    current = step_in(context)
    if above and above.kind == "task" and not (current and current.scope is above.step):
        context = _open_run(above, agent_name).context  # a guardrail's run may start before the agent
    elif above and above.kind == "trace" and not (current and current.is_open):
        if above.step is None:
            above.step = Scope("session", above.name or agent_name, id=above.id)
            above.step.begin(above.context)
        context = above.step.context
    node.step = scope = Scope("turn", agent_name)
    scope.begin(context)
    if scope.scope is not scope:  # the host has opened a sub-agent for this run
        node.step = Scope("agent", agent_name)
        node.step.begin(context)
    return node.step


def _record_response(call: ModelCall, data: Any, run: _Node | None) -> None:
    outputs = as_list(getattr(data, "output", None))
    response = getattr(data, "response", None) or next(iter(outputs), None)
    if response is not None:
        responses.read_response(response, call.response)
        if call.response.response_id == "__fake_id__":  # the SDK's stand-in for other APIs
            call.response.response_id = ""
    if responses.field(data.usage, "total_tokens") != 0:  # a response with no usage is given zeros
        call.counts = responses.read_usage(data.usage)
    if run and isinstance(run.step, Scope):
        items = as_list(responses.field(response, "output"))
        run.arguments = {
            responses.field(item, "call_id"): responses.field(item, "arguments") for item in items
        }
        run.step.prompt = run.step.prompt or _prompt_of(data.input)


def _prompt_of(items: object) -> str:
    said = [item for item in as_list(items) if responses.field(item, "role") == "user"]
    return content_text(responses.field(said[-1], "content") if said else as_text(items))


def _record_failure(step: Step, span: tracing.Span[Any]) -> None:
    error_type, message = error_of(sys.exception())
    if span.error is None and error_type != "interrupted":
        return
    if not error_type and span.error:
        error_type = "tool_error" if isinstance(step, ToolCall) else "_OTHER"
        message = as_text(responses.field(span.error, "data", "error")) or span.error["message"]
    if not step.error_type:
        step.error_type, step.error_message = error_type, message
