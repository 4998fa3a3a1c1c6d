"""Gemini CLI: `chats/session-*.jsonl`, formerly one `.json` document; sub-agents in `chats/PARENT_ID/`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from glob import escape
from pathlib import PurePath

from otelbridge.formats.base import Files, Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.gemini.folders import working_folder
from otelbridge.formats.gemini.parser import NAME, GeminiParser
from otelbridge.formats.gemini.prompts import prompt_in
from otelbridge.formats.loose import UUID, as_list, as_object, first_text

_IMPORTED = re.compile(r"session-\d{13}-")


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    first = next((it for it in records if first_text(it, "sessionId") and "projectHash" in it), {})
    messages = [as_object(message) for message in as_list(first.get("messages"))] or records
    in_parents_folder = path.parent.parent.name == "chats" and UUID.fullmatch(path.parent.name)
    if not first:  # its first line is lost
        response = next((it for it in messages if it.get("type") == "gemini" and first_text(it, "id")), {})
        if "content" not in response:
            return None
        if in_parents_folder:
            return Header(path.name.partition(".")[0], path.parent.name)
        return Header(response["id"])
    session, created = first["sessionId"], parse_time(first.get("startTime"))
    cwd = working_folder(first, messages)
    if first.get("kind") == "subagent" or (in_parents_folder and not first.get("kind")):
        if path.name.startswith("session-"):  # filed beside its parent, under the parent's id
            return Header(f"{session}/{created}", session, created=created, cwd=cwd)
        if path.parent.parent.name == "chats" or UUID.fullmatch(path.parent.name):
            return Header(session, path.parent.name, created=created, cwd=cwd)
    prompts = (it for it in messages if it.get("type") == "user" and prompt_in(it.get("content")) is not None)
    return Header(session, lineage=first_text(next(prompts, {}), "id"), created=created, cwd=cwd)


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    if header.parent_id:
        yield f"../{escape(header.id)}/*.json*"
        return
    yield f"{escape(header.id)}/*.json*"
    # The document that was resumed as this log, or the session that this one was imported from.
    yield "session-*.json*" if _IMPORTED.match(path.name) else f"session-*-{escape(header.id[:8])}.json*"


def _find_cwd(path: PurePath, files: Files) -> str:
    project = next((folder.parent for folder in path.parents[:2] if folder.name == "chats"), None)
    return files.text(project / ".project_root").strip() if project else ""


def _folders(home: Home) -> Iterator[Folder]:
    base = home.moved("GEMINI_CLI_HOME", "")
    yield Folder(base / ".gemini" / "tmp")
    yield Folder(base / ".cache" / ".gemini" / "tmp")  # inside the macOS sandbox


FORMAT = Format(
    NAME,
    _detect,
    GeminiParser,
    _relatives,
    find_cwd=_find_cwd,
    folders=_folders,
    shipped=("*/chats/**/*.jsonl",),
    resume="gemini --resume {}",
)
