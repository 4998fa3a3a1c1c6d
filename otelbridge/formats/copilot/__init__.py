"""GitHub Copilot CLI: `session-state/ID/events.jsonl`, with sub-agents' events among the session's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from otelbridge.formats.base import Files, Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.copilot.parser import NAME, CopilotParser
from otelbridge.formats.loose import UUID, as_object, first_text

_TELLING = ("session.start", "user.message", "assistant.message", "tool.execution_start")


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    ours = [it for it in records if it.get("type") in _TELLING and {"data", "id", "parentId"} <= it.keys()]
    if not ours:
        return None
    opening = as_object(ours[0]["data"])
    folder = path.parent.name if UUID.fullmatch(path.parent.name) else ""
    prompt = next((it for it in ours if it["type"] == "user.message"), {})
    return Header(
        first_text(opening, "sessionId") or folder or first_text(ours[0], "id") or NAME,
        lineage=first_text(prompt, "id"),
        created=parse_time(opening.get("startTime")) or parse_time(ours[0].get("timestamp")),
        cwd=first_text(as_object(opening.get("context")), "cwd"),
    )


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    if path.parent.parent.name == "session-state":
        yield "../*/events.jsonl"


def _look_up(path: PurePath, header: Header, files: Files) -> Json:
    if path.parent.parent.name != "session-state":
        return {}
    sql = "SELECT * FROM assistant_usage_events WHERE session_id = ?"
    return {"requests": files.rows(path.parents[2] / "session-store.db", sql, [header.id])}


def _folders(home: Home) -> Iterator[Folder]:
    yield Folder(home.moved("COPILOT_HOME", ".copilot") / "session-state")


FORMAT = Format(
    NAME,
    _detect,
    CopilotParser,
    _relatives,
    look_up=_look_up,
    folders=_folders,
    shipped=("*/events.jsonl",),
    resume="copilot --resume={}",
)
