"""Telling a person's prompt from the other things that Gemini CLI files under "user"."""

from __future__ import annotations

import re

from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_text

_INJECTED = re.compile(
    r"\s*(?:<(?:session_context|hook_context|state_snapshot)>|System: |Please continue\.\Z"
    r"|This is the Gemini CLI\. We are setting|I ran the following shell command"
    r"|User has manually exited Plan"
    r"|Here is (?:a summary of changes in )?the user's editor context)"
)
_STEERING = "User steering update:"
_FOLDER = re.compile(r"(?:Workspace Directories:\*\*\s+- |currently working in the directory: )([^\r\n]+)")


def parts_of(content: object) -> list[Json]:
    """Content is text, a part, or a list of either."""
    listed = content if isinstance(content, list) else [content]
    return [{"text": it} if isinstance(it, str) else it for it in listed if isinstance(it, str | dict)]


def text_of(content: object) -> str:
    return "".join(as_text(part.get("text")) for part in parts_of(content) if not part.get("thought"))


def prompt_in(content: object) -> str | None:
    """What a person typed, which is empty for a picture alone; None if this is no prompt."""
    parts = parts_of(content)
    texts = [text for part in parts if (text := as_text(part.get("text")))]
    if any("functionResponse" in part for part in parts):  # a hint typed mid-turn rides on the results
        return next((text for text in texts if text.startswith(_STEERING)), None)
    if own := [text for text in texts if not _INJECTED.match(text)]:
        return "\n".join(own)
    return "" if any("inlineData" in part or "fileData" in part for part in parts) else None


def folder_in(content: object) -> str:
    """The working folder, which only the injected context names."""
    text = text_of(content)
    named = _FOLDER.search(text) if _INJECTED.match(text) else None
    return named[1].strip() if named else ""
