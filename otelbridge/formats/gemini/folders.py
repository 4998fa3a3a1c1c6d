"""The working folder, which a main chat's header gives only as a hash."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence

from otelbridge.formats.base import Json
from otelbridge.formats.gemini.prompts import folder_in
from otelbridge.formats.loose import as_list, as_object, as_text, first_text

_SEPARATOR = re.compile(r"[/\\]")
_LONGEST_PATH = 1024


def working_folder(header: Json, messages: Sequence[Json]) -> str:
    """Newer chats name it in their context. In older ones, some file lies in a folder with that hash."""
    named = (folder_in(message.get("content")) for message in messages if message.get("type") == "user")
    if folder := next(filter(None, named), ""):
        return folder
    candidates = (path[: it.start()] for path in _paths(header, messages) for it in _SEPARATOR.finditer(path))
    return next((folder for folder in candidates if _hash(folder) == header.get("projectHash")), "")


def _paths(header: Json, messages: Sequence[Json]) -> Iterator[str]:
    yield from (as_text(folder)[:_LONGEST_PATH] + "/" for folder in as_list(header.get("directories")))
    for message in messages:
        for call in map(as_object, as_list(message.get("toolCalls"))):
            shown = first_text(as_object(call.get("resultDisplay")), "filePath")
            yield (shown or first_text(as_object(call.get("args")), "file_path", "absolute_path"))[
                :_LONGEST_PATH
            ]


def _hash(folder: str) -> str:
    return hashlib.sha256(folder.encode(errors="replace")).hexdigest()
