"""Cline: `sessions/ID/ID.messages.json`, written whole each time, with sub-agents' beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from otelbridge.formats.base import Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.cline.parser import NAME, ClineParser
from otelbridge.formats.loose import as_object, as_objects, first_text

_SUFFIX = ".messages.json"
_WORKING_FOLDER = re.compile(r"^\d+\. Working Directory: (.+)$", re.MULTILINE)


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    document = records[0] if records else {}
    session, messages = first_text(document, "sessionId"), as_objects(document.get("messages"))
    if not (session and "updated_at" in document and messages and "role" in messages[0]):
        return None
    parent = ""
    if document.get("agent") not in (None, "lead"):
        parent = first_text(as_object(document.get("origin")), "parentThreadId") or session.partition("__")[0]
    folder = _WORKING_FOLDER.search(first_text(document, "system_prompt"))
    return Header(
        session,
        parent if parent != session else "",
        lineage=first_text(messages[0], "id"),
        created=_created(session) or parse_time(messages[0].get("ts")),
        cwd=folder[1] if folder else "",
    )


def _created(session: str) -> int:
    """A session's id opens with its time, which tells a fork from the original that it copied."""
    return 0 if "__" in session else parse_time(session.partition("_")[0])


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    yield f"*{_SUFFIX}*"


def _manifest(path: PurePath) -> str:
    return f"{path.name.removesuffix(_SUFFIX)}.json" if path.name.endswith(_SUFFIX) else ""


def _folders(home: Home) -> Iterator[Folder]:
    data = home.moved("CLINE_DATA_DIR", home.moved("CLINE_DIR", ".cline") / "data")
    yield Folder(home.moved("CLINE_SESSION_DATA_DIR", data / "sessions"))


FORMAT = Format(NAME, _detect, ClineParser, _relatives, _manifest, folders=_folders, resume="cline --id {}")
