"""The Gemini API's generateContent."""

import json

from tests.scripted_model.content import text_of
from tests.scripted_model.script import Request

CALL_PREFIX = "call_"
WRITES_CACHE = False


def read(body, path):
    model, _, method = path.rpartition("/")[2].partition(":")
    messages = [content["parts"] for content in body["contents"] if content.get("role") != "model"]
    results = [part["functionResponse"] for parts in messages for part in parts if "functionResponse" in part]
    return Request(
        body,
        model,
        [text for parts in messages if (text := text_of(parts))],
        [json.dumps(result["response"]) for result in results],
        [each["name"] for tool in body.get("tools") or () for each in tool.get("functionDeclarations", ())],
        method.startswith("stream"),
    )


def error(fail):
    status = "UNAVAILABLE" if fail.status >= 500 else "INVALID_ARGUMENT"
    return {"error": {"code": fail.status, "message": fail.message, "status": status}}


def whole(served):
    usage, parts = served.usage, []
    if served.thinking:
        parts.append({"text": served.thinking, "thought": True})
    if served.text:
        parts.append({"text": served.text})
    parts += [{"functionCall": {"id": c.id, "name": c.name, "args": c.arguments}} for c in served.calls]
    return {
        "responseId": f"resp_{served.number:03}",
        "modelVersion": served.request.model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
        },
    }


def stream(served):
    yield whole(served)
