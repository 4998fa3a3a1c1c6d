"""opencode, and Kilo Code, which is built on it: the SQLite store, and the document that an export prints."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePath

from otelbridge.formats.base import Database, Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.loose import as_list, as_object, first_text
from otelbridge.formats.opencode import storage, store
from otelbridge.formats.opencode.parser import KiloParser, OpenCodeParser

_KILO_VERSION = re.compile(r"[7-9]\.")  # it went on from its editor extension's numbers


def _detect(records: Sequence[Json], path: PurePath, *, kilo: bool) -> Header | None:
    first = records[0] if records else {}
    info = as_object(first.get("info"))
    if not (first_text(info, "id") and "time" in info and isinstance(first.get("messages"), list)):
        return None
    if bool(_KILO_VERSION.match(first_text(info, "version")) or path.match("kilo*.db")) != kilo:
        return None
    messages = [
        as_object(as_object(it).get("info", it)) for it in as_list(first["messages"])[:2] or records[1:3]
    ]
    if first_text(info, "parentID") and _holds_only_copies(info, first["messages"] or records[1:]):
        return None  # Kilo's fork also copies the sub-agents
    # A fork does not name its original, and gives its copies new ids, but they keep their times.
    lineage = " ".join(str(_created(message)) for message in messages) if len(messages) == 2 else ""
    return Header(
        info["id"],
        first_text(info, "parentID"),
        forked_from=first_text(as_object(info.get("fork")), "sessionID"),
        lineage=lineage if all(map(_created, messages)) else "",
        created=_created(info),
        cwd=first_text(info, "directory") or first_text(as_object(info.get("location")), "directory"),
    )


def _holds_only_copies(info: Json, messages: Sequence[object]) -> bool:
    times = [_created(as_object(as_object(it).get("info"))) for it in messages if it]
    return bool(times) and all(0 < time < _created(info) for time in times)


def _created(info: Json) -> int:
    return parse_time(as_object(info.get("time")).get("created"))


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    """An export holds one session, so its sub-agents can only be other exports. The store holds them all."""
    if ".json" in path.suffixes:
        yield "*.json*"


def _stores(name: str, home: Home) -> Iterator[Folder]:
    """Not their folder, which also holds credentials."""
    named = home.environ.get(f"{name.upper()}_DB")
    yield Folder(home.data / name / named) if named else Folder(home.data / name, f"{name}*.db")
    yield Folder(home.data / name / "storage" / "session")


def _format(parser: type[OpenCodeParser]) -> Format:
    name = parser.agent_name
    detect, database = partial(_detect, kilo=parser is KiloParser), Database(store.sessions, store.records)
    return Format(
        name,
        detect,
        parser,
        _relatives,
        gather=storage.records,
        database=database,
        folders=partial(_stores, name),
        resume=f"{name} --session {{}}",
    )


FORMAT, KILO_FORMAT = _format(OpenCodeParser), _format(KiloParser)
