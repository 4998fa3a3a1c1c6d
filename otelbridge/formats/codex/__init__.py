"""Codex rollouts: `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`, one file a thread."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import PurePath

from otelbridge.formats.base import Files, Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.codex.history import minted_at
from otelbridge.formats.codex.parser import CodexParser
from otelbridge.formats.codex.records import ENVELOPES
from otelbridge.formats.loose import UUID, as_object, as_text, first_text

_NAME = re.compile(rf"rollout-.*?({UUID.pattern})")
_DAY = 86_400 * 10**9
_DAY_FOLDER = re.compile(r"(\d{4})/(\d\d)/(\d\d)$")
_DAY_IN_NAME = re.compile(r"rollout-(\d{4})-(\d\d)-(\d\d)T")
_ARCHIVE = "archived_sessions"


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    name = _NAME.match(path.name)
    named = name[1] if name else ""
    enveloped = [
        it for it in records if as_text(it.get("type")) in ENVELOPES and as_object(it.get("payload"))
    ]
    for record in enveloped:
        meta = as_object(record["payload"])
        if record["type"] == "session_meta" and (thread := first_text(meta, "id")):
            if 0 < minted_at(thread) < minted_at(named) <= parse_time(record.get("timestamp")):
                # A fork that lost its own first line: this one was copied from the original.
                return Header(named, forked_from=thread, created=minted_at(named))
            return _header(meta)
    if enveloped:
        return Header(named or f"codex-{parse_time(enveloped[0].get('timestamp'))}")
    if thread := next(
        (first_text(it, "thread_id") for it in records if it.get("type") == "thread.started"), ""
    ):
        # A second late, so that the thread's rollout is read first where both were kept.
        return Header(thread, created=minted_at(thread) and minted_at(thread) + 1_000_000_000)
    has_state = any(record.get("record_type") == "state" for record in records)
    first = records[0] if records else {}
    is_bare_meta = "type" not in first and first_text(first, "id") and first_text(first, "timestamp")
    if is_bare_meta and (has_state or "instructions" in first or first["id"] == named):
        return _header(first)
    return Header(named or "codex") if has_state else None


def _header(meta: Json) -> Header:
    spawn = as_object(as_object(as_object(meta.get("source")).get("subagent")).get("thread_spawn"))
    parent = first_text(spawn, "parent_thread_id") or first_text(meta, "parent_thread_id")
    original = first_text(meta, "forked_from_id")
    return Header(
        id=meta["id"],
        parent_id=parent,
        forked_from="" if original == parent else original,
        created=parse_time(meta.get("timestamp")),
        cwd=first_text(meta, "cwd"),
    )


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    yield "*.jsonl*"
    if path.parent.name == _ARCHIVE and (dated := _DAY_IN_NAME.match(path.name)):
        top = "../sessions"  # each thread is archived by itself
        yield f"{top}/{'/'.join(dated.groups())}/rollout-*"
    elif dated := _DAY_FOLDER.search(path.parent.as_posix()):
        top = "../../.."
        yield f"{top}/../{_ARCHIVE}/rollout-*"
    else:
        return
    # A thread can be resumed, and start a sub-agent, on any later day.
    year, month, day = map(int, dated.groups())
    if (named := _NAME.match(path.name)) and path.name[named.end() :].startswith("_"):
        # It goes on from the thread's earlier rollouts, which have sub-agents of their own.
        yield f"{top}/*/*/*/rollout-*{named[1]}*"
        if born := minted_at(named[1]):
            eve = date(1970, 1, 1) + timedelta(days=min(born // _DAY, 99_999) - 1)  # folders go by local time
            year, month, day = min((year, month, day), (eve.year, eve.month, eve.day))
            yield f"{top}/{year}/{month:02}/{day:02}/rollout-*"
    yield from (f"{top}/{year}/{month:02}/{later:02}/rollout-*" for later in range(day + 1, 32))
    yield from (f"{top}/{year}/{later:02}/*/rollout-*" for later in range(month + 1, 13))
    yield f"{top}/{year + 1}/*/*/rollout-*"
    if UUID.fullmatch(header.forked_from):
        yield f"{top}/*/*/*/rollout-*{header.forked_from}*"


def _look_up(path: PurePath, header: Header, files: Files) -> Json:
    """A thread's name is in an index of them all."""
    home = next((it.parent for it in path.parents[:4] if it.name in ("sessions", _ARCHIVE)), None)
    return files.latest(home / "session_index.jsonl", "id").get(header.id, {}) if home else {}


def _folders(home: Home) -> Iterator[Folder]:
    for base in home.moved("CODEX_HOME", ".codex"), home.xcode / "codex":
        yield from (Folder(base / name) for name in ("sessions", _ARCHIVE))


FORMAT = Format(
    "codex",
    _detect,
    CodexParser,
    _relatives,
    look_up=_look_up,
    folders=_folders,
    shipped=("**/*.jsonl",),
    resume="codex resume {}",
)
