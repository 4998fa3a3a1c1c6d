"""opencode 2's messages, which hold their own parts, in the layout of opencode 1."""

from __future__ import annotations

from collections.abc import Iterator

from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_list, as_object, as_objects, content_text

# Kinds of message that record a setting, or context that was put in.
PASSED_OVER = frozenset(("agent-switched", "location-switched", "model-switched", "shell", "skill", "system"))


def in_first_layout(key: str, kind: str, data: Json) -> Iterator[Json]:
    info: Json = {"id": key, "role": "user", "time": data.get("time")}
    if kind in PASSED_OVER:
        return
    if not data:
        yield {"info": {"id": key}}
    elif kind in ("user", "synthetic"):
        yield {
            "info": info,
            "parts": [{"type": "text", "text": data.get("text"), "synthetic": kind != "user"}],
        }
    elif kind == "compaction":
        yield {"info": info, "parts": [{"type": "compaction", "auto": data.get("reason") == "auto"}]}
        if data.get("tokens"):
            created = as_object(data.get("time")).get("created")
            summary = data | {"time": {"created": created, "completed": created}, "finish": "stop"}
            yield {"info": _response(f"{key} summary", summary) | {"summary": True}, "parts": []}
    elif kind == "assistant":
        parts = [_part(it) for it in as_objects(data.get("content"))]
        if files := as_list(as_object(data.get("snapshot")).get("files")):
            parts.append({"type": "patch", "files": files})
        yield {"info": _response(key, data), "parts": parts}
    elif kind == "idle":
        error = {"name": "aborted"} if data.get("outcome") == "interrupted" else _error(data)
        yield {"info": info | {"role": "idle", "error": error}}
    else:
        yield {"info": info | {"role": kind}}  # for the parser to report


def _response(key: str, data: Json) -> Json:
    model, tokens = as_object(data.get("model")), as_object(data.get("tokens"))
    return {name: data.get(name) for name in ("time", "agent", "finish", "cost")} | {
        "id": key,
        "role": "assistant",
        "modelID": model.get("id"),
        "providerID": model.get("providerID"),
        "tokens": tokens | {"reasoningApart": True} if tokens else None,
        "error": _error(data),
        "isTracked": "snapshot" in data,
    }


def _error(data: Json) -> Json | None:
    error = as_object(data.get("error"))
    return {"name": error.get("type"), "data": error} if error else None


def _part(part: Json) -> Json:
    if part.get("type") != "tool":
        return {"type": part.get("type"), "text": part.get("text")}
    state, time = as_object(part.get("state")), as_object(part.get("time"))
    error = as_object(state.get("error"))
    return {
        "type": "tool",
        "callID": part.get("id"),
        "tool": part.get("name"),
        "hosted": part.get("executed") is True,
        "state": {
            "status": state.get("status"),
            "input": state.get("input"),
            "output": content_text(state.get("content")),
            "error": error.get("message"),
            "errorType": error.get("type"),
            "metadata": as_object(state.get("metadata") or state.get("structured")),
            "time": {"start": time.get("ran") or time.get("created"), "end": time.get("completed")},
        },
    }
