"""Cursor's agent: `agent-transcripts/ID/ID.jsonl`, with sub-agents in `subagents/` beside it.

It holds what was asked and which tools were called. It has no results, usage, model or ids, and its only
times are those of prompts, to the minute.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import PurePath

import msgspec

from otelbridge import events as ev
from otelbridge.digests import digest
from otelbridge.formats.base import (
    BadRecord,
    Context,
    Files,
    Folder,
    Format,
    Header,
    Home,
    Json,
    Parser,
    parse_time,
)
from otelbridge.formats.loose import (
    UUID,
    as_object,
    as_objects,
    as_text,
    content_text,
    first_text,
    json_text,
)
from otelbridge.formats.usual_tools import describe_mcp, usual_call

NAME = "cursor"

_QUERY = re.compile(r"<user_query>\s*(.*?)\s*</user_query>", re.DOTALL)
_TIMESTAMP = re.compile(
    r"<timestamp>\w+, (?P<month>\w{3})\w* (?P<day>\d\d?), (?P<year>\d{4}), (?P<hour>\d\d?):(?P<minute>\d\d)"
    r"\s(?P<half>[AP])M \(UTC(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::(?P<minutes>\d\d))?)?\)"
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class CursorParser(Parser):
    decoder = msgspec.json.Decoder(Json)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: set[str] = set()
        self._first = self._previous = self._place = ""
        self._time = 0

    def read(self, record: Json) -> Iterator[ev.Event]:
        if record.get("type") == "turn_ended":
            yield from self._ended(record)
            return
        role, content = record.get("role"), as_object(record.get("message")).get("content")
        if role not in ("user", "assistant"):
            raise BadRecord(f"unknown record type {first_text(record, 'type', 'role')[:40]!r}")
        if not self._first and not self.agent:
            yield ev.SessionStarted(time=self.context.header.created, agent_name=NAME)
            yield ev.SessionDescribed(cwd=self.context.header.cwd)
        if not self._is_new(digest(f"{role} {json_text(content)}")):
            return
        if role == "user":
            text = content_text(content)
            query, time = _QUERY.search(text), _time_in(text)
            # A second prompt within the minute goes on from the stand-in times.
            time, self._time = time if time > self._time else 0, max(time, self._time)
            yield ev.TurnStarted(
                time=time, agent=self.agent, id=self._place, prompt=query[1] if query else text
            )
            return
        for index, block in enumerate(as_objects(content)):
            if block.get("type") == "tool_use":
                yield from self._call(block, first_text(block, "id") or f"{self._place[-16:]}.{index}")

    def _is_new(self, content: str) -> bool:
        """A record is known by all that leads up to it, since the file is written again from its start."""
        if content == self._previous:
            return False
        self._first, self._previous = self._first or content, content
        self._place = content if content == self._first else digest(self._place + content)
        is_new = self._place not in self._seen
        self._seen.add(self._place)
        return is_new

    def _ended(self, record: Json) -> Iterator[ev.Event]:
        if f"{self._place} ended" in self._seen:
            return
        self._seen.add(f"{self._place} ended")
        if record.get("status") == "aborted":
            yield ev.Interrupted(agent=self.agent)
        error_type = "error" if record.get("status") == "error" else ""
        yield ev.TurnEnded(agent=self.agent, error_type=error_type, message=as_text(record.get("error")))

    def _call(self, block: Json, call_id: str) -> Iterator[ev.Event]:
        name, arguments = first_text(block, "name"), as_object(block.get("input"))
        call = usual_call(call_id, name, block.get("input"), agent=self.agent)
        effects, call.effects = call.effects, ()
        if name == "Delete" and (path := first_text(arguments, "path")):
            call.touch, effects = "edit", (ev.Effect("deleted", path),)
        elif name == "CallMcpTool":
            call.mcp_server = first_text(arguments, "server")
            describe_mcp(call, first_text(arguments, "toolName"), arguments.get("arguments"))
            effects, call.effects = call.effects, ()
        yield call
        if name in ("Task", "Subagent"):
            yield ev.AgentSpawned(
                agent=self.agent,
                call_id=call_id,
                name=first_text(arguments, "subagent_type"),
                prompt=first_text(arguments, "prompt").strip(),
            )
        # Nothing says whether the call succeeded.
        yield from (
            ev.EffectRecorded(agent=self.agent, effect=it, call_id=call_id, evidence="inferred")
            for it in effects
        )
        yield ev.ToolReturned(agent=self.agent, id=call_id)


def _time_in(text: str) -> int:
    if not (stamp := _TIMESTAMP.search(text)):
        return 0
    offset = timedelta(hours=int(stamp["hours"] or 0), minutes=int(stamp["minutes"] or 0))
    hour = int(stamp["hour"]) % 12 + 12 * (stamp["half"] == "P")
    try:
        day = int(stamp["year"]), _MONTHS.index(stamp["month"]) + 1, int(stamp["day"])
        zone = timezone(-offset if stamp["sign"] == "-" else offset)
        return parse_time(datetime(*day, hour, int(stamp["minute"]), tzinfo=zone).isoformat())
    except ValueError:
        return 0


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    messages = [
        as_object(it["message"]).get("content")
        for it in records
        if it.get("role") in ("user", "assistant") and "message" in it and "type" not in it
    ]
    if not messages or not isinstance(messages[0], list):
        return None
    text, name = content_text(messages[0]), path.name.partition(".")[0]
    is_cursors = "agent-transcripts" in path.parts or any(it.get("type") == "turn_ended" for it in records)
    if not (is_cursors or "<user_query>" in text):
        return None
    parent = path.parent.parent.name if path.parent.name == "subagents" else ""
    if parent == name:  # a copy of the session, which handed its own work to the background
        return None
    session = name if UUID.fullmatch(name) else f"{NAME}-{digest(text)[-16:]}"
    return Header(session, parent, created=_time_in(text))


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    yield "subagents/*.jsonl*"


def _find_cwd(path: PurePath, files: Files) -> str:
    """The project's folder is named after the working folder, but with dashes for all punctuation."""
    project = next((it.parent for it in path.parents if it.name == "agent-transcripts"), None)
    return (
        first_text(as_object(files.text(project / ".workspace-trusted")), "workspacePath") if project else ""
    )


def _folders(home: Home) -> Iterator[Folder]:
    # Only the transcripts: a project's folder also holds terminals' output and uploads.
    yield Folder(home.path / ".cursor" / "projects", "*/agent-transcripts")


FORMAT = Format(
    NAME, _detect, CursorParser, _relatives, find_cwd=_find_cwd, folders=_folders, shipped=("**/*.jsonl",)
)
