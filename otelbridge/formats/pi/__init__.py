"""Sessions of pi and of omp, which grew out of it: `sessions/FOLDER/TIME_ID.jsonl`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from glob import escape
from pathlib import PurePath

from otelbridge.formats.base import Folder, Format, Header, Home, Json, parse_time
from otelbridge.formats.loose import as_object, as_text, first_text
from otelbridge.formats.pi.parser import OmpParser, PiParser
from otelbridge.formats.pi.paths import SESSION_NAME, SUFFIX, id_at
from otelbridge.formats.pi.records import OMP_ONLY

_NAMED_TIME = re.compile(r"([\d-]{10}T\d\d)-(\d\d)-(\d\d)-(\d{3}Z)_")


def _time_in(name: str) -> int:
    named = _NAMED_TIME.match(name)
    return parse_time("{}:{}:{}.{}".format(*named.groups())) if named else 0


def _is_omp(records: Sequence[Json], path: PurePath) -> bool:
    for record in records:
        kind = as_text(record.get("type"))
        if kind in OMP_ONLY or "titleSource" in record or "attribution" in as_object(record.get("message")):
            return True
        if kind == "model_change":
            return "model" in record
    return ".omp" in path.parts


def _is_entry(record: Json) -> bool:
    return (
        record.get("type") == "message"
        and "parentId" in record
        and {"role", "timestamp"} <= as_object(record.get("message")).keys()
    )


def _detect(records: Sequence[Json], path: PurePath, *, omp: bool) -> Header | None:
    # dsh's header has the same type, with `createdAt` in place of a `timestamp`.
    first = next((it for it in records if it.get("type") == "session" and "createdAt" not in it), {})
    has_header = first_text(first, "id") and first_text(first, "timestamp") and "cwd" in first
    if not (has_header or any(map(_is_entry, records))) or _is_omp(records, path) != omp:
        return None
    created, cwd = parse_time(first.get("timestamp")) or _time_in(path.name), first_text(first, "cwd")
    named = first_text(first, "parentSession", "branchedFrom")
    source = id_at(named) or ("" if SUFFIX.search(named) else named)
    own_name = SUFFIX.sub("", path.name)
    if omp and not SESSION_NAME.fullmatch(own_name):
        is_task = any(record.get("type") == "session_init" for record in records)
        if parent := (source if is_task else "") or id_at(str(path.parent)):
            return Header(f"{parent}/{own_name}", parent_id=parent, created=created, cwd=cwd)
    if not omp and (folder := id_at(str(path.parent))):  # an extension's sub-agent, in SESSION/RUN/run-N/
        return Header(id_at(str(path)), parent_id=folder.partition("/")[0], created=created, cwd=cwd)
    session = first_text(first, "id") or id_at(path.name) or first_text(records[0], "id") or own_name
    return Header(session, forked_from=source, created=created, cwd=cwd)


def _relatives(path: PurePath, header: Header) -> Iterator[str]:
    if re.fullmatch(r"[\w-]+", header.forked_from):
        yield f"*_{header.forked_from}.jsonl*"
    yield f"{escape(SUFFIX.sub('', path.name))}/**/*.jsonl*"


def _sessions(home: Home, agent_folder: PurePath | str) -> Folder:
    default = home.moved("PI_CODING_AGENT_DIR", agent_folder) / "sessions"
    return Folder(home.moved("PI_CODING_AGENT_SESSION_DIR", default))


def _omp_folders(home: Home) -> Iterator[Folder]:
    base = home.path / (home.environ.get("PI_CONFIG_DIR") or ".omp")
    yield _sessions(home, base / "agent")
    yield Folder(home.data / "omp" / "sessions")
    yield Folder(base, "profiles/*/agent/sessions")
    yield Folder(home.data, "omp/profiles/*/sessions")


FORMAT = Format(
    "pi",
    partial(_detect, omp=False),
    PiParser,
    _relatives,
    folders=lambda home: [_sessions(home, ".pi/agent")],
    shipped=("**/*.jsonl",),
    resume="pi --session {}",
)
OMP_FORMAT = Format(
    "omp",
    partial(_detect, omp=True),
    OmpParser,
    _relatives,
    folders=_omp_folders,
    shipped=("**/*.jsonl",),
    resume="omp --resume {}",
)
