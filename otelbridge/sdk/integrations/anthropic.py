"""The Anthropic client's Messages API."""

from __future__ import annotations

from anthropic._base_client import AsyncAPIClient, SyncAPIClient

from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_object, as_text
from otelbridge.sdk.integrations import clients

# The field of a delta, and the field of its block that it adds to.
_PIECES = {"text": "text", "thinking": "thinking", "partial_json": "arguments"}


class _Exchange(clients.Exchange):
    provider = "anthropic"
    paths = ("/v1/messages",)

    def take(self, event: Json) -> bool:
        kind, reply, delta = event.get("type"), self.reply, as_object(event.get("delta"))
        blocks = reply.setdefault("content", [])
        if kind == "message_start":
            reply |= as_object(event.get("message")) | {"content": []}
        elif kind == "content_block_start":
            blocks.append(as_object(event.get("content_block")))
        elif kind == "content_block_delta" and blocks:
            for name in delta.keys() & _PIECES.keys():
                blocks[-1][_PIECES[name]] = as_text(blocks[-1].get(_PIECES[name])) + as_text(delta[name])
        elif kind == "message_delta":
            stated = {key: value for key, value in as_object(event.get("usage")).items() if value is not None}
            reply |= {
                "stop_reason": delta.get("stop_reason"),
                "usage": as_object(reply.get("usage")) | stated,
            }
        self.is_complete |= kind == "message_stop"
        return True


def instrument() -> None:
    clients.instrument(_Exchange, SyncAPIClient, AsyncAPIClient)
