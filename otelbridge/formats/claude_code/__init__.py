"""Claude Code: `SESSION.jsonl`, with sub-agents inline, beside it, or in `SESSION/subagents/`."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from otelbridge.formats.base import HEAD_SIZES, Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.claude_code.parser import NAME, ClaudeCodeParser
from otelbridge.formats.claude_code.records import NO_MESSAGES, PASSED_OVER
from otelbridge.formats.loose import UUID, as_object, as_text

_PROJECT_FOLDER = re.compile(r"-|[A-Za-z]--")  # a working folder's path, with dashes for its punctuation


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    messages = [
        record
        for record in records
        if record.get("type") in ("user", "assistant")
        and "content" in as_object(record.get("message"))
        and (as_text(record.get("sessionId")) or ("timestamp" in record and "session_id" not in record))
    ]
    if not messages:
        return _detect_stream(records)
    first, name = messages[0], _stem(path)
    stamps = Counter(as_text(record.get("sessionId")) for record in records)
    del stamps[""]
    stamps = stamps or Counter([as_text(first.get("uuid")) or f"{NAME}-{parse_time(first.get('timestamp'))}"])
    # A call's marker may be written ahead of the prompt that led to it.
    times = (
        parse_time(record.get("timestamp")) for record in records if record.get("type") != "call-started"
    )
    created = next(filter(None, times), 0)
    cwd = as_text(first.get("cwd"))
    if first.get("agentId") == "model-calls":  # a log of side requests, without their responses
        return None
    if first.get("isSidechain") and (name.startswith("agent-") or first.get("agentId")):
        agent = as_text(first.get("agentId")) or name.removeprefix("agent-")
        folder = next((folder.parent.name for folder in path.parents if folder.name == "subagents"), "")
        return Header(agent, _session_id(stamps, folder), created=created, cwd=cwd)
    session_id = _session_id(stamps, name)
    original = as_text(as_object(first.get("forkedFrom")).get("sessionId"))
    responses = [record for record in messages if record["type"] == "assistant"]
    if not original and responses:
        original = _copied_from(responses, session_id)
    elif (
        not original and first.keys() & {"turnOrigin", "isCompactSummary"} and len(records) in HEAD_SIZES[:-1]
    ):
        return None  # only a response tells whether this is a fork
    opening = as_text(first.get("uuid"))
    # A fork of a compacted session copies it from the summary on.
    copied = opening if first.get("isCompactSummary") and not original else ""
    if copied:
        created = parse_time(first.get("timestamp")) or created
    return Header(session_id, "", original, opening, created, cwd, copied_record=copied)


def _detect_stream(records: Sequence[Json]) -> Header | None:
    ours = [record for record in records if as_text(record.get("session_id")) and _is_streamed(record)]
    inits = [record for record in records if record.get("subtype") == "init"]
    if not ours or (inits and not _is_streamed(inits[0])):
        return None
    times = (parse_time(record.get("timestamp") or record.get("written_at")) for record in records)
    return Header(
        ours[0]["session_id"], created=next(filter(None, times), 0), cwd=as_text(ours[0].get("cwd"))
    )


def _is_streamed(record: Json) -> bool:
    """Other agents print streams in this shape too, but they do not say these things."""
    kind, message = record.get("type"), as_object(record.get("message"))
    return (
        (kind == "system" and ("claude_code_version" in record or {"apiKeySource", "tools"} <= record.keys()))
        or (kind == "assistant" and {"id", "content", "usage"} <= message.keys())
        or (kind == "result" and "total_cost_usd" in record)
    )


def _copied_from(responses: Sequence[Json], session_id: str) -> str:
    """A response that `--fork-session` copied names the session that asked for it."""
    askers = (as_text(response.get("requestSessionId")) for response in reversed(responses))
    return next((asker for asker in askers if asker not in ("", session_id)), "")


def _session_id(stamps: Counter[str], name: str) -> str:
    """Records may carry an earlier session's id, so the one in the name wins."""
    if name in stamps:
        return name
    named = UUID.match(name)
    return named[0] if named else stamps.most_common(1)[0][0]


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    if not header.parent_id:
        # One that ran in a worktree is filed under that worktree's project folder.
        folders = "../*/" if _PROJECT_FOLDER.match(path.parent.name) else ""
        yield f"{folders}{glob.escape(header.id)}/subagents/**/agent-*.jsonl*"
        yield "*.jsonl*"


def _stem(path: PurePath) -> str:
    return path.name.partition(".json")[0]


def _folders(home: Home) -> Iterator[Folder]:
    yield Folder(home.moved("CLAUDE_CONFIG_DIR", ".claude") / "projects")
    settings = home.moved("XDG_CONFIG_HOME", ".config")
    if not home.environ.get("CLAUDE_CONFIG_DIR"):
        yield Folder(settings / "claude" / "projects")  # where some versions kept them
    yield Folder(home.xcode / "ClaudeAgentConfig" / "projects")
    # Claude Cowork gives each of its sessions a settings folder, among the desktop app's data.
    for base, app in (
        (home.path / "Library" / "Application Support", "Claude*"),
        (settings, "Claude*"),
        (home.moved("APPDATA", "AppData/Roaming"), "Claude*"),
        (home.moved("LOCALAPPDATA", "AppData/Local"), "Packages/Claude_*/LocalCache/Roaming/Claude"),
    ):
        for session in "*/*/*", "*/*/agent/*":
            yield Folder(base, f"{app}/local-agent-mode-sessions/{session}/.claude/projects")


def _why_not(records: Sequence[Json]) -> str:
    kinds = {as_text(record.get("type")) for record in records}
    is_ours = kinds and kinds <= PASSED_OVER | NO_MESSAGES
    return "a Claude Code file with no messages" if is_ours else ""


FORMAT = Format(
    NAME,
    _detect,
    ClaudeCodeParser,
    _relatives,
    lambda path: f"{_stem(path)}.meta.json" if path.name.startswith("agent-") else "",
    folders=_folders,
    shipped=("**/*.jsonl", "**/*.meta.json"),
    why_not=_why_not,
    resume="claude --resume {}",
)
