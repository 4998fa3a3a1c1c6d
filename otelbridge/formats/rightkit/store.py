"""RightKit's SQLite store as records."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from otelbridge.errors import OtelbridgeError
from otelbridge.formats.base import (
    Json,
    Query,
)
from otelbridge.formats.loose import as_object, as_text
from otelbridge.formats.rightkit.records import SESSION_ROW, child_of, unwrapped


def stored_sessions(query: Query) -> Iterable[str]:
    rows = query("SELECT session_id, min(seq), kind, payload_json FROM events GROUP BY session_id", ())
    return [as_text(row["session_id"]) for row in rows]


def stored_records(query: Query, session_id: str) -> Iterator[Json]:
    def optional(sql: str, *parameters: str) -> Json:
        with contextlib.suppress(OtelbridgeError):  # a store may have no such table
            return next(iter(query(sql, parameters)), {})
        return {}

    row = optional("SELECT * FROM sessions WHERE id = ?", session_id)
    spawns = query("SELECT * FROM events WHERE session_id = ? AND kind = 'subAgentSpawned'", (session_id,))
    config = as_object(row.get("config_json"))
    yield {
        "$kind": SESSION_ROW,
        "sessionId": session_id,
        "cwd": row.get("workspace_root"),
        "provider": config.get("provider"),
        "model": config.get("model"),
        "parent": row.get("role") and row.get("parent_session_id"),
        "children": [child_of(spawn) for spawn in spawns],
    }
    for event in query("SELECT * FROM events WHERE session_id = ? ORDER BY seq", (session_id,)):
        if unwrapped(event).get("oversizedPayloadSpilled"):
            spilled = "SELECT payload_json FROM events_quarantine WHERE session_id = ? AND seq = ?"
            event |= optional(spilled, session_id, str(event["seq"]))
        yield event
