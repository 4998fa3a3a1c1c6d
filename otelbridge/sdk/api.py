"""The functions that `otelbridge.sdk` offers."""

from __future__ import annotations

import functools
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, overload

import msgspec
from opentelemetry import trace
from opentelemetry.context import attach, detach, get_current

from otelbridge.config import Settings
from otelbridge.events import Action, Touch
from otelbridge.sdk import pricing
from otelbridge.sdk.context import CARRIED, as_variables
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.effects import collector_in
from otelbridge.sdk.handover import VARIABLE
from otelbridge.sdk.model_calls import ModelCall
from otelbridge.sdk.runtime import Runtime, process
from otelbridge.sdk.scopes import Scope, handover_at, step_in
from otelbridge.sdk.step import F, Step, current_context, text_of
from otelbridge.sdk.tool_calls import ToolCall, effect_of
from otelbridge.spans.options import Content
from otelbridge.spans.side_effects import Touched

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound=Step)
Place = str | os.PathLike[str]


def _third_party_spans() -> object:
    from otelbridge.sdk.third_party import ThirdPartySpans  # imports OpenTelemetry's SDK, so it is late

    return ThirdPartySpans()


process.new_processor = _third_party_spans


@guarded
def configure(
    *,
    content: Content | None = None,
    observe: bool = False,
    event_log: Place | None = None,
    outbox: Place | None = None,
    endpoint: str | None = None,
    tracer_provider: trace.TracerProvider | None = None,
) -> None:
    """Optional. Sessions that start afterwards use these settings, in place of any earlier call's."""
    log_folder, outbox_folder = (
        Path(name).expanduser().absolute() if name else None for name in (event_log, outbox)
    )
    settings = Settings(endpoint=endpoint, content=content)
    process.runtime = Runtime(settings, tracer_provider, observe, log_folder, outbox_folder)
    process.hook_exit()
    pricing.loader.start()


# Steps. Each is a context manager, and a decorator with or without brackets.


@overload
def session(name: F, /) -> F: ...
@overload
def session(name: str = "", *, id: str = "", version: str = "", cwd: Place = "") -> Scope: ...
def session(name: Any = "", *, id: str = "", version: str = "", cwd: Place = "") -> Any:
    """One run or conversation of the agent called `name`."""
    if callable(name):
        return Scope("session")(name)
    return Scope("session", name, id=id, version=version, cwd=text_of(cwd))


@overload
def turn(prompt: F, /) -> F: ...
@overload
def turn(prompt: str = "") -> Scope: ...
def turn(prompt: Any = "") -> Any:
    """The agent's work on one prompt from a person."""
    return Scope("turn")(prompt) if callable(prompt) else Scope("turn", "", prompt)


@overload
def sub_agent(name: F, /) -> F: ...
@overload
def sub_agent(name: str = "", prompt: str = "") -> Scope: ...
def sub_agent(name: Any = "", prompt: str = "") -> Any:
    """Work that is handed to another agent, usually from inside a tool call."""
    return Scope("agent")(name) if callable(name) else Scope("agent", name, prompt)


@overload
def model_call(model: F, /) -> F: ...
@overload
def model_call(model: str = "", *, provider: str = "") -> ModelCall: ...
def model_call(model: Any = "", *, provider: str = "") -> Any:
    """One request. As a decorator, it records the response that the function returns."""
    return ModelCall()(model) if callable(model) else ModelCall(model, provider)


@overload
def tool_call(name: F, /) -> F: ...
@overload
def tool_call(
    name: str = "",
    arguments: object = None,
    *,
    id: str = "",
    command: str | Sequence[Place] = "",
    touch: Touch | None = None,
    cwd: Place = "",
) -> ToolCall: ...
def tool_call(
    name: Any = "",
    arguments: object = None,
    *,
    id: str = "",
    command: str | Sequence[Place] = "",
    touch: Touch | None = None,
    cwd: Place = "",
) -> Any:
    """One call of a tool. As a decorator, it records the function's name, arguments and result."""
    return ToolCall()(name) if callable(name) else ToolCall(name, arguments, id, command, touch, cwd)


# Recording on the step that is running


def record_usage(
    usage: object = None,
    /,
    *,
    input: int | None = None,
    output: int | None = None,
    cache_read: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
) -> None:
    """`ModelCall.record_usage`, on the running model call."""
    if call := _running(ModelCall, "record_usage", "model_call"):
        call.record_usage(
            usage,
            input=input,
            output=output,
            cache_read=cache_read,
            cache_write=cache_write,
            reasoning=reasoning,
        )


def record_response(response: object) -> None:
    """`ModelCall.record_response`, on the running model call."""
    if call := _running(ModelCall, "record_response", "model_call"):
        call.record_response(response)


def record_result(output: object = None, *, exit_code: int | None = None, error: str = "") -> None:
    """`ToolCall.record_result`, on the running tool call."""
    if call := _running(ToolCall, "record_result", "tool_call"):
        call.record_result(output, exit_code=exit_code, error=error)


@guarded
def record_effect(action: Action, target: Place | int) -> None:
    """A side effect of the running tool call, or else of the running turn, sub-agent or session."""
    step = step_in(current_context())
    call = step
    while call is not None and not (isinstance(call, ToolCall) and call.is_open):
        call = call.parent
    if isinstance(call, ToolCall):
        call.record_effect(action, target)
    elif (effect := effect_of(action, target)) and (collector := collector_in(get_current())):
        collector.add(effect, "recorded")  # a call that raw events tell of
    elif effect and step:
        step.scope.touched(Touched(effect, time.time_ns(), "recorded"))


def _running(kind: type[S], function: str, opener: str) -> S | None:
    step: Step | None = step_in(current_context())
    while step is not None and not isinstance(step, kind):
        step = step.parent
    if step is None or not step.is_open:
        warn(f"{function}() was called outside {opener}(), and is ignored")
        return None
    return step


# Carrying the context


def in_context(function: Callable[P, R]) -> Callable[P, R]:
    """The function, made to run under the step that is current now, in whichever thread calls it."""
    context = current_context()

    @functools.wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> R:
        token = attach(context)
        try:
            return function(*args, **kwargs)
        finally:
            detach(token)

    return carried


def subprocess_env(env: Mapping[str, str] | None = None) -> dict[str, str]:
    """`env`, or else this process's variables, with what a child needs to join the current session."""
    variables = dict(os.environ if env is None else env)
    if carried := guarded(as_variables)():
        variables = {
            name: value for name, value in variables.items() if name.lower() not in CARRIED
        } | carried
    return variables | (guarded(_handover)() or {})


def _handover() -> dict[str, str]:
    return {VARIABLE: json.dumps(msgspec.to_builtins(handover_at(current_context())))}


# Providers and integrations


def tracer_provider(service_name: str = "") -> trace.TracerProvider:
    """The provider that otelbridge uses when the host has none, for a host that wants to adopt it."""
    return _own_provider(service_name) or trace.NoOpTracerProvider()


@guarded
def _own_provider(service_name: str) -> trace.TracerProvider | None:
    runtime = process.current()
    return runtime.pipeline.provider(service_name) if runtime.is_on else None


def flush(timeout: float = 5.0) -> bool:
    """Wait for otelbridge's own exporter or outbox. False if spans still wait after `timeout` seconds."""
    return bool(guarded(process.flush)(timeout))


def instrument_anthropic() -> None:
    """Trace every request for a message, by any of that package's clients."""
    _instrument("anthropic", "anthropic")


def instrument_openai() -> None:
    """Trace every request for a completion or a response, by any of that package's clients."""
    _instrument("openai", "openai")


def instrument_langchain() -> None:
    """Trace every LangChain model, tool and chain, and every LangGraph graph."""
    _instrument("langchain", "langchain-core")


def instrument_pydantic_ai() -> None:
    """Trace every run of every agent."""
    _instrument("pydantic_ai", "pydantic-ai-slim")


def instrument_claude_agent_sdk() -> None:
    """Trace every `query` and `ClaudeSDKClient` that connects from now on."""
    _instrument("claude_agent", "claude-agent-sdk")


def instrument_openai_agents() -> None:
    """Trace every run from now on, in place of that SDK's upload of traces to OpenAI."""
    _instrument("openai_agents", "openai-agents")


@guarded
def _instrument(module: str, package: str) -> None:
    try:
        integration = import_module(f"otelbridge.sdk.integrations.{module}")
    except ImportError as error:
        warn(f"cannot import {error.name}, so nothing is traced: pip install --upgrade {package}")
        return
    integration.instrument()
    pricing.loader.start()
