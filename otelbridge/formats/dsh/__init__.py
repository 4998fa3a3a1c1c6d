"""DeepSeek Harness logs, formats 0 to 4: `sessions/PROJECT/ID/session[.vN].jsonl[.zstd]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from otelbridge.formats.base import Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.dsh.parser import DshParser
from otelbridge.formats.loose import as_text, first_text

_TELLING = frozenset({"turn/start", "step/start", "user/message", "assistant/message", "tool/call"})


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    for record in records:
        # pi's header has the same type, with a `timestamp` in place of `createdAt`.
        if (
            record.get("type") == "session"
            and "createdAt" in record
            and "version" in record
            and first_text(record, "id")
        ):
            return _header(record)
    if any(as_text(it.get("type")) in _TELLING and "seq" in it and "data" in it for it in records):
        return Header(
            path.parent.name or "dsh"
        )  # the header is lost, but the folder is named after the session
    return None


def _header(record: Json) -> Header:
    source = first_text(record, "parentSession")
    is_seeded = record.get("isSeeded") or record.get("seedLength")
    is_subagent = record.get("origin") == "subagent" or record.get("delegationDepth") or not is_seeded
    return Header(
        id=record["id"],
        parent_id=source if is_subagent else "",
        forked_from="" if is_subagent else source,
        created=parse_time(record["createdAt"]),
        cwd=first_text(record, "cwd"),
    )


def _relatives(path: PurePath, header: Header) -> list[str]:
    patterns = ["session*.jsonl*"]
    if path.parent.name == header.id:
        # A sub-agent that works in another folder lies under that project.
        in_store = path.parent.parent.name.startswith("--")
        patterns.append("../../*/*/session*.jsonl*" if in_store else "../*/session*.jsonl*")
    return patterns


def _folders(home: Home) -> Iterator[Folder]:
    yield Folder(home.moved("DSH_HOME", ".dsh") / "sessions")


FORMAT = Format("dsh", _detect, DshParser, _relatives, folders=_folders)
