"""The shapes that a RightKit event comes in."""

from __future__ import annotations

from otelbridge.formats.base import (
    Json,
    parse_time,
)
from otelbridge.formats.loose import as_object, as_text

# Every other kind, an unknown one included, is durable.
LIVE = ("assistantDelta", "toolOutputDelta", "streamResyncRequired", "persistenceFailed")
SESSION_ROW = "$session"  # not an event: how the store's own row for a session reaches the parser


def unwrapped(record: Json) -> Json:
    """An event as it is, from its envelope, or from a row of the store."""
    if "payload_json" in record:
        event = unwrapped(as_object(record["payload_json"]))
        # The row's sequence number is the one that the store keeps unique.
        row = {"sessionId": record.get("session_id"), "seq": record.get("seq")}
        created = event.get("createdAt") if parse_time(event.get("createdAt")) else record.get("created_at")
        return {"$kind": record.get("kind"), **event, **row, "createdAt": created}
    return record if "$kind" in record else as_object(record.get("event"))


def session_of(record: Json) -> str:
    event = unwrapped(record)
    return as_text(event.get("sessionId")) if "$kind" in event else ""


def child_of(record: Json) -> str:
    event = unwrapped(record)
    return as_text(event.get("subSessionId")) if event.get("$kind") == "subAgentSpawned" else ""
