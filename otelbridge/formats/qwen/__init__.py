"""Qwen Code: `projects/FOLDER/chats/ID.jsonl`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from otelbridge.formats.base import Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.loose import as_object, first_text
from otelbridge.formats.qwen.parser import NAME, QwenParser


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    ours = (it for it in records if first_text(it, "sessionId") and "uuid" in it)
    first = next((it for it in ours if "parts" in as_object(it.get("message"))), None)
    # A background agent's own log has no usage, and its session's chat records the same work.
    if first is None or first.get("isSidechain"):
        return None
    return Header(
        first["sessionId"],
        forked_from=first_text(as_object(first.get("forkedFrom")), "sessionId"),
        created=parse_time(first.get("timestamp")),
        cwd=first_text(first, "cwd"),
    )


def _folders(home: Home) -> Iterator[Folder]:
    yield Folder(home.moved("QWEN_RUNTIME_DIR", home.moved("QWEN_HOME", ".qwen")) / "projects")


FORMAT = Format(
    NAME, _detect, QwenParser, folders=_folders, shipped=("*/chats/*.jsonl",), resume="qwen --resume {}"
)
