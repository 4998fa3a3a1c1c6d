"""RightKit's protocol events, from its SQLite store or as JSON lines. Only durable facts make spans."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from otelbridge.formats.base import Database, Format, Header, Json, Reference, parse_time
from otelbridge.formats.loose import as_list, as_text
from otelbridge.formats.rightkit.parser import RightKitParser
from otelbridge.formats.rightkit.records import LIVE, SESSION_ROW, child_of, session_of, unwrapped
from otelbridge.formats.rightkit.store import stored_records, stored_sessions


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    events = [event for event in map(unwrapped, records) if session_of(event) and event["$kind"] not in LIVE]
    if not any("seq" in event for event in events):
        return None
    created = next(filter(None, (parse_time(event.get("createdAt")) for event in events)), 0)
    row = events[0] if events[0]["$kind"] == SESSION_ROW else {}
    children = tuple(Reference("child", child) for child in as_list(row.get("children")) if as_text(child))
    parent, cwd = as_text(row.get("parent")), as_text(row.get("cwd"))
    return Header(session_of(events[0]), parent, created=created, cwd=cwd, references=children)


FORMAT = Format(
    "rightkit",
    _detect,
    RightKitParser,
    relatives=lambda path, header: ["*.jsonl*"] if header.references else [],
    session_of=session_of,
    child_of=child_of,
    database=Database(stored_sessions, stored_records),
)
