"""The OpenAI client's Chat Completions and Responses APIs."""

from __future__ import annotations

import copy
from typing import Any

from openai import AsyncOpenAI, OpenAI

from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_list, as_object, as_text
from otelbridge.sdk.integrations import clients

_refusing: set[str] = set()  # servers that do not take `stream_options`


class _Exchange(clients.Exchange):
    provider = "openai"
    paths = ("/completions", "/responses", "/responses/compact")

    def __init__(self, client: Any, options: Any) -> None:
        """A streamed completion has usage only if asked. The host does not expect that chunk."""
        super().__init__(client, options)
        self._calls: dict[object, Json] = {}
        body = as_object(options.json_data)
        given = as_object((body | as_object(options.extra_json)).get("stream_options"))
        lacks_usage = body.get("stream") and "completions" in options.url and "include_usage" not in given
        if lacks_usage and self.call.is_wanted and str(client.base_url) not in _refusing:
            self.options = copy.copy(options)
            self.options.json_data = body | {"stream_options": given | {"include_usage": True}}
            self.call.hides_usage = True

    def can_retry(self, error: Exception) -> bool:
        is_refused = getattr(error, "status_code", 0) in (400, 422)
        if (
            self.call.hides_usage
            and is_refused
            and ("stream_options" in str(error) or "include_usage" in str(error))
        ):
            _refusing.add(str(self.client.base_url))
            return True
        return False

    def take(self, event: Json) -> bool:
        if "choices" in event:
            self._take_chunk(event)
            return not (self.call.hides_usage and event.get("usage") and not event["choices"])
        if isinstance(event.get("response"), dict):
            self.reply = event["response"]
            self.is_complete = self.reply.get("status") in ("completed", "incomplete", "failed")
            if self.reply.get("status") == "failed":
                self.call.error_type = as_text(as_object(self.reply.get("error")).get("code")) or "_OTHER"
        return True

    def _take_chunk(self, chunk: Json) -> None:
        self.reply |= {key: chunk[key] for key in ("id", "model", "service_tier", "usage") if chunk.get(key)}
        (whole,) = self.reply.setdefault("choices", [{"message": {"content": "", "tool_calls": []}}])
        message = whole["message"]
        for choice in map(as_object, as_list(chunk["choices"])):
            if choice.get("index"):
                continue
            delta = as_object(choice.get("delta"))
            whole["finish_reason"] = choice.get("finish_reason") or whole.get("finish_reason")
            message["content"] += as_text(delta.get("content") or choice.get("text"))
            for piece in map(as_object, as_list(delta.get("tool_calls"))):
                function, index = as_object(piece.get("function")), piece.get("index")
                if index not in self._calls:
                    begun = {"name": function.get("name"), "arguments": ""}
                    self._calls[index] = {"id": piece.get("id"), "function": begun}
                    message["tool_calls"].append(self._calls[index])
                self._calls[index]["function"]["arguments"] += as_text(function.get("arguments"))


def instrument() -> None:
    clients.instrument(_Exchange, OpenAI, AsyncOpenAI)
