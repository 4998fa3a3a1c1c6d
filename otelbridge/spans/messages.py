"""What was said, as the GenAI conventions' input and output messages."""

from __future__ import annotations

from otelbridge.spans.facts import Facts, ToolRequest, ToolResult
from otelbridge.spans.json_text import fitted, structure_of

MESSAGES_LIMIT = 100_000  # characters; one request may bring the results of many calls
OMITTED = "[omitted]"

_Json = dict[str, object]
_NEVER_CUT = ("role", "type", "id", "name", "finish_reason")
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("tool_use", "tooluse", "tool_calls", "tool-calls"), "tool_call"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("refusal", "safety", "content-filter"), "content_filter"),
}


def input_messages(span: Facts, limit: int) -> str:
    """A response's are what is new since the one before, so that size stays linear in the session."""
    messages = [
        {"role": "tool", "parts": [_result(it)]}
        if isinstance(it, ToolResult)
        else {"role": "user", "parts": [{"type": "text", "content": it}]}
        for it in span.inputs or (span.prompt,)
    ]
    return fitted(messages, limit, whole=_NEVER_CUT)


def output_messages(span: Facts, limit: int) -> str:
    texts = ("reasoning", span.reasoning), ("text", span.reply)
    parts: list[_Json] = [{"type": kind, "content": text} for kind, text in texts if text]
    parts += map(_request, span.requests)
    stated = span.finish_reason.lower() or ("error" if span.error_type else "")
    reason = _FINISH_REASONS.get(stated, stated) or ("tool_call" if span.requests else "stop")
    return fitted([{"role": "assistant", "parts": parts, "finish_reason": reason}], limit, whole=_NEVER_CUT)


def _request(call: ToolRequest) -> _Json:
    part: _Json = {"type": "tool_call", "id": call.id, "name": call.tool}
    if call.arguments:
        structure = structure_of(call.arguments)
        part["arguments"] = call.arguments if structure is None else structure
    return part


def _result(result: ToolResult) -> _Json:
    return {
        "type": "tool_call_response",
        "id": result.id,
        "response": OMITTED if result.text is None else result.text,
    }
