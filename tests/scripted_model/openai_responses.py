"""OpenAI's Responses API."""

import json

from tests.scripted_model.content import text_of
from tests.scripted_model.script import Request

CALL_PREFIX = "call_"
WRITES_CACHE = False


def read(body, path):
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    tools = [tool for holder in (body, *items) for tool in holder.get("tools") or ()]
    prompts = [item for item in items if item.get("role") == "user" or item.get("type") == "agent_message"]
    return Request(
        body,
        body["model"],
        [text_of(item["content"]) for item in prompts],
        [text_of(item["output"]) for item in items if item.get("type", "").endswith("call_output")],
        [tool.get("name") or tool["type"] for tool in tools],
        bool(body.get("stream")),
    )


def error(fail):
    kind = "server_error" if fail.status >= 500 else "invalid_request_error"
    return {"error": {"type": kind, "message": fail.message, "param": None, "code": None}}


def whole(served):
    usage = served.usage
    return {
        "id": f"resp_{served.number:03}",
        "object": "response",
        "created_at": 1_780_000_000,
        "status": "completed",
        "model": served.request.model,
        "output": list(_items(served)),
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        },
    }


def stream(served):
    return (event | {"sequence_number": number} for number, event in enumerate(_events(whole(served))))


def _events(response):
    opening = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(response["output"]):
        is_text = item["type"] == "message"
        added = item | {"content": []} if is_text else item
        yield {"type": "response.output_item.added", "output_index": index, "item": added}
        if is_text:
            (part,), place = (
                item["content"],
                {"item_id": item["id"], "output_index": index, "content_index": 0},
            )
            yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
            yield {"type": "response.output_text.delta", **place, "delta": part["text"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


def _items(served):
    if served.thinking:
        summary = [{"type": "summary_text", "text": served.thinking}]
        yield {"type": "reasoning", "id": f"rs_{served.number:03}", "summary": summary}
    if served.text:
        content = [{"type": "output_text", "text": served.text, "annotations": []}]
        yield {"type": "message", "id": f"msg_{served.number:03}", "role": "assistant", "content": content}
    for call in served.calls:
        item = {"call_id": call.id, "name": call.name, "status": "completed"}
        if call.namespace:
            item["namespace"] = call.namespace
        if isinstance(call.arguments, str):
            yield item | {"type": "custom_tool_call", "id": f"ctc_{call.id}", "input": call.arguments}
        else:
            yield item | {
                "type": "function_call",
                "id": f"fc_{call.id}",
                "arguments": json.dumps(call.arguments),
            }
