"""Tool calls that nothing traces, read from a conversation as from a transcript.

A call lasts from the reply that asks for it to the request that carries its result.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_list, as_object, as_text, content_text
from otelbridge.sdk import responses
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.scopes import Call, Scope
from otelbridge.sdk.tool_calls import ToolCall


class _Asked(NamedTuple):
    name: str
    arguments: object
    time: int
    traced_before: int


@dataclass
class _Conversation:
    asked: dict[str, _Asked] = field(default_factory=dict)
    added: int = 0  # the part of the scope's tool calls that came from here


_conversations: WeakKeyDictionary[Scope, _Conversation] = WeakKeyDictionary()


def remember_asked(reply: Json, scope: Scope) -> None:
    for call_id, name, arguments in _calls(reply):
        known = _conversations.setdefault(scope, _Conversation())
        if len(known.asked) >= MOST_OPEN:
            known.asked.clear()
        traced = scope.totals.tool_calls - known.added
        known.asked[as_text(call_id)] = _Asked(as_text(name), arguments, time.time_ns(), traced)


def add_answered(request: Json, step: Scope | Call | None) -> None:
    known = _conversations.get(step.scope) if step else None
    if step is None or known is None or not known.asked:
        return
    now = time.time_ns()
    for call_id, output, failed in _results(request):
        asked = known.asked.pop(as_text(call_id), None)
        if asked and asked.traced_before == step.scope.totals.tool_calls - known.added:
            call = ToolCall(asked.name, asked.arguments, call_id)
            call.record_result(content_text(output), error="tool_error" if failed else "")
            call.add_finished(step, asked.time, now)
            known.added += 1


def _calls(reply: Json) -> Iterator[tuple[Any, Any, Any]]:
    for item in map(as_object, as_list(reply.get("content")) + as_list(reply.get("output"))):
        if item.get("type") in ("tool_use", "function_call", "custom_tool_call"):
            arguments = item.get("arguments") or item.get("input")
            yield item.get("call_id") or item.get("id"), item.get("name"), arguments
    for choice in as_list(reply.get("choices")):
        for item in map(as_object, as_list(responses.field(choice, "message", "tool_calls"))):
            tool = as_object(item.get("function") or item.get("custom"))
            yield item.get("id"), tool.get("name"), tool.get("arguments") or tool.get("input")


def _results(request: Json) -> Iterator[tuple[Any, Any, Any]]:
    for message in map(as_object, as_list(request.get("messages")) + as_list(request.get("input"))):
        if message.get("role") == "tool":
            yield message.get("tool_call_id"), message.get("content"), False
        elif as_text(message.get("type")).endswith("_call_output"):
            yield message.get("call_id"), message.get("output"), False
        elif message.get("role") == "user":
            for block in map(as_object, as_list(message.get("content"))):
                if block.get("type") == "tool_result":
                    yield block.get("tool_use_id"), block.get("content"), block.get("is_error")
