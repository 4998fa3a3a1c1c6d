"""LangChain and LangGraph, through a callback handler that every run is given.

The outermost graph or chain is a turn, and a graph inside it a sub-agent. Other chains get no span.
"""

from __future__ import annotations

import functools
import threading
from asyncio import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from opentelemetry.context import Context, attach, get_current

from otelbridge.formats.loose import as_list, as_text, content_text
from otelbridge.sdk import responses
from otelbridge.sdk.diagnostics import guarded
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.model_calls import ModelCall
from otelbridge.sdk.scopes import Scope, step_in
from otelbridge.sdk.step import Step
from otelbridge.sdk.tool_calls import ToolCall

_opening = threading.RLock()


@functools.cache
def instrument() -> None:
    # A default, unlike a value that is set, reaches every thread.
    register_configure_hook(ContextVar("otelbridge", default=_Handler()), inheritable=True)  # noqa: B039


@dataclass(eq=False)
class _Run:
    parent: _Run | None
    name: str = ""
    prompt: str = ""
    thread_id: str = ""
    attached: Context = field(default_factory=get_current)
    step: Step | None = None  # a chain's is opened late, when it proves to hold work
    children: dict[UUID, None] = field(default_factory=dict)

    def outside(self) -> Context:
        """The context to begin this run's step in."""
        if self.parent is None:
            return self.attached
        inherited, entered = self.parent.inside(), step_in(self.attached)
        above = step_in(inherited)
        # The host may have entered steps of its own since the parent run began.
        return self.attached if above and entered and above.holds(entered) else inherited

    def inside(self) -> Context:
        if self.step is None and self.parent is None:
            around = step_in(self.attached)
            if around is None or around.kind == "session":
                self.open_scope()
        return self.step.as_context() if self.step else self.outside()

    def open_scope(self) -> Scope:
        with _opening:  # parallel branches ask at once
            if not isinstance(self.step, Scope):
                scope = Scope("turn", self.name, self.prompt, id=self.thread_id)
                scope.begin(self.outside())
                scope.speak_as(self.name)
                self.step = scope
            return self.step


class _Handler(BaseCallbackHandler):
    run_inline = True  # in the task and thread of the run, with its context

    def __init__(self) -> None:
        self._runs: dict[UUID, _Run] = {}

    @guarded
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **about: Any) -> None:
        run, metadata = self._start(run_id, about), about.get("metadata") or {}
        run.name = as_text(about.get("name"))
        if run.name == "LangGraph":  # a graph with no name takes that of its node
            run.name = as_text(metadata.get("langgraph_node")) or run.name
        run.prompt, run.thread_id = _prompt_of(inputs), str(metadata.get("thread_id") or "")
        if run.parent and any(tag.startswith("graph:step:") for tag in about.get("tags") or ()):
            run.parent.open_scope().scope.make_ambient()  # only a graph has nodes

    @guarded
    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **about: Any) -> None:
        run, metadata = self._start(run_id, about), about.get("metadata") or {}
        call = ModelCall(as_text(metadata.get("ls_model_name")), as_text(metadata.get("ls_provider")))
        call.begin(run.outside())
        call.make_ambient()
        run.step = call

    on_llm_start = on_chat_model_start  # type: ignore[assignment]

    @guarded
    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **about: Any) -> None:
        run, name = self._start(run_id, about), as_text(responses.field(serialized, "name"))
        arguments = input_str if about.get("inputs") is None else about["inputs"]
        call = ToolCall(name, arguments, about.get("tool_call_id") or "")
        call.begin(run.outside())
        run.step = call
        attach(call.context)  # a tool's callbacks, unlike the others, share one task

    @guarded
    def on_llm_end(self, response: Any, *, run_id: UUID, **about: Any) -> None:
        self._record(run_id, response)
        self._end(run_id)

    @guarded
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if call := self._record(run_id, about.get("response")):  # as far as a stream had come
            call.response.usage_incomplete = True
        self._end(run_id, error)

    @guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        if (run := self._runs.get(run_id)) and isinstance(run.step, ToolCall):
            if responses.field(output, "type") == "tool":  # a ToolMessage
                failed = output.status == "error"
                run.step.record_result(content_text(output.content), error="tool_error" if failed else "")
            else:
                run.step.returned(output)
        self._end(run_id)

    @guarded
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **about: Any) -> None:
        self._end(run_id)

    @guarded
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self._end(run_id, error)

    on_tool_error = on_retriever_error = on_chain_error
    on_retriever_start = on_chain_start  # type: ignore[assignment]
    on_retriever_end = on_chain_end  # type: ignore[assignment]

    def _start(self, run_id: UUID, about: dict[str, Any]) -> _Run:
        if len(self._runs) >= 10 * MOST_OPEN:  # runs that never ended
            del self._runs[next(iter(self._runs))]
        run = self._runs[run_id] = _Run(self._runs.get(about.get("parent_run_id") or run_id))
        if run.parent:
            run.parent.children[run_id] = None
        return run

    @guarded
    def _record(self, run_id: UUID, result: Any) -> ModelCall | None:
        run = self._runs.get(run_id)
        if run is None or not isinstance(call := run.step, ModelCall):
            return None
        generations = [one for group in as_list(responses.field(result, "generations")) for one in group]
        if generations and (message := getattr(generations[0], "message", None)):
            call.record_response(message)
        elif generations:
            call.response.text = generations[0].text
        call.counts = call.counts or responses.read_usage(
            responses.field(result, "llm_output", "token_usage")
        )
        return call

    def _end(self, run_id: UUID, error: BaseException | None = None) -> None:
        run = self._runs.pop(run_id, None)
        if run is None:
            return
        if run.parent:
            run.parent.children.pop(run_id, None)
        # LangGraph pauses, and jumps between graphs, by raising.
        is_jump = any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)
        if isinstance(error, CancelledError):  # no callback tells a cancelled model call of its end
            for child in list(run.children):
                self._end(child, error)
        if step := run.step:
            if isinstance(step, ToolCall):
                step.unfinished = is_jump
                if step_in(get_current()) is step:
                    attach(run.attached)
            step.__exit__(None, None if is_jump else error, None)


def _prompt_of(inputs: object) -> str:
    """The last message of a graph's input, in any of the forms that LangChain takes."""
    messages = responses.field(inputs, "messages") or responses.field(inputs, "input") or inputs
    last = next(reversed(as_list(messages)), messages)
    text = last[-1] if isinstance(last, tuple) and last else responses.field(last, "content") or last
    return content_text(text) if isinstance(text, str | list) else ""
