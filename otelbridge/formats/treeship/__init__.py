"""Treeship session events: `.treeship/sessions/ID/events.jsonl`, one flat object a line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from otelbridge.formats.base import Format, Header, Json, parse_time
from otelbridge.formats.loose import as_text, first_text
from otelbridge.formats.treeship.parser import TreeshipParser


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    for record in records:
        is_event = (
            as_text(record.get("type")).startswith(("session.", "agent.")) and "agent_instance_id" in record
        )
        if is_event and (session := first_text(record, "session_id")):
            return Header(session, created=parse_time(record.get("timestamp")))
    return None


FORMAT = Format("treeship", _detect, TreeshipParser, project_folder=".treeship/sessions")
