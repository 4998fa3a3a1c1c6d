"""Anthropic's Messages API."""

import json

from tests.scripted_model.content import text_of
from tests.scripted_model.script import Request

CALL_PREFIX = "toolu_"
WRITES_CACHE = True

_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def read(body, path):
    contents = [message["content"] for message in body["messages"] if message["role"] != "assistant"]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return Request(
        body,
        body["model"],
        [text for content in contents if (text := text_of(content))],
        [text_of(block.get("content")) for block in blocks if block["type"] == "tool_result"],
        [tool["name"] for tool in body.get("tools") or ()],
        bool(body.get("stream")),
    )


def error(fail):
    kind = "overloaded_error" if fail.status == 529 else _ERRORS.get(fail.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": fail.message}}


def whole(served):
    usage, content = served.usage, []
    if served.thinking:
        content.append({"type": "thinking", "thinking": served.thinking, "signature": "c2NyaXB0ZWQ="})
    if served.text:
        content.append({"type": "text", "text": served.text})
    content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in served.calls]
    return {
        "id": f"msg_{served.number:03}",
        "type": "message",
        "role": "assistant",
        "model": served.request.model,
        "content": content,
        "stop_reason": "tool_use" if served.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cache_read - usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        },
    }


def stream(served):
    message = whole(served)
    opening = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        empty, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _in_pieces(block):
    if block["type"] == "tool_use":
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    keys = ["text"] if block["type"] == "text" else ["thinking", "signature"]
    return dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]
