"""pydantic-ai, through a capability that every run is given. A run inside a tool is a sub-agent."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai import Agent, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, SkipToolExecution
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from otelbridge.formats.loose import as_text
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.model_calls import ModelCall
from otelbridge.sdk.scopes import Scope
from otelbridge.sdk.tool_calls import ToolCall


def instrument() -> None:
    """pydantic-ai has no setting that gives a capability to all agents. Every kind of run calls `iter`."""
    agent: Any = Agent
    if not hasattr(AbstractCapability, "get_wrapper_model"):
        warn("this pydantic-ai is too old, so nothing is traced: pip install --upgrade pydantic-ai-slim")
    elif not hasattr(agent, "otelbridge_instrumented"):
        original = agent.iter

        @functools.wraps(original)
        def iterating(*args: Any, capabilities: Any = None, **kwargs: Any) -> Any:
            return original(*args, capabilities=[_Tracing(), *(capabilities or ())], **kwargs)

        agent.iter, agent.otelbridge_instrumented = iterating, True


@dataclass
class _Tracing(AbstractCapability[Any]):
    def durable_traits(self) -> Any:
        from pydantic_ai.capabilities.abstract import DurableTraits

        return DurableTraits(safe_at_runtime=True)

    def get_wrapper_model(self, model: Model) -> Model:
        return _TracedModel(model)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        name = (ctx.agent and ctx.agent.name) or "agent"
        with Scope("turn", name, as_text(ctx.prompt), id=ctx.conversation_id or "") as run:
            run.speak_as(name)
            return await handler()

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        with ToolCall(call.tool_name, call.args, call.tool_call_id) as step:
            try:
                result = await handler(args)
            except (ApprovalRequired, CallDeferred, SkipToolExecution):
                step.abandon()  # it has not run, and has not failed
                raise
            step.returned(result)
            return result

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, error: Exception
    ) -> Any:
        with ToolCall(call.tool_name, call.args, call.tool_call_id) as step:
            step.record_result(error="invalid")
        raise error


class _TracedModel(WrapperModel):
    async def request(self, *args: Any, **kwargs: Any) -> ModelResponse:
        with ModelCall(self.model_name, self.system) as call:
            response = await super().request(*args, **kwargs)
            _record(call, response)
            return response

    @contextlib.asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[StreamedResponse]:
        with ModelCall(self.model_name, self.system) as call:
            async with super().request_stream(*args, **kwargs) as stream:
                try:
                    yield stream
                finally:
                    if response := guarded(stream.get)():
                        _record(call, response)
                        call.response.usage_incomplete = response.finish_reason is None


@guarded
def _record(call: ModelCall, response: ModelResponse) -> None:
    into = call.response
    if response.usage.input_tokens or response.usage.output_tokens:  # unknown counts are given as zeros
        call.record_usage(response.usage)
    into.model, into.provider = response.model_name or "", response.provider_name or into.provider
    into.response_id, into.finish_reason = response.provider_response_id or "", response.finish_reason or ""
    into.text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
    thoughts = [part.content for part in response.parts if isinstance(part, ThinkingPart)]
    into.reasoning, into.reasoning_blocks = "".join(thoughts), len(thoughts)
