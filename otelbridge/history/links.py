"""Which files a change can concern: those that share a link with it, even through others."""

# ruff: noqa: PTH120
from __future__ import annotations

import os
from collections.abc import Container
from dataclasses import fields

from otelbridge.engine.transcript import Session, Transcript
from otelbridge.formats.base import Header
from otelbridge.history.listing import ALWAYS, link
from otelbridge.history.signatures import sidecars

_ID_FIELDS = [field.name for field in fields(Header) if field.name not in ("cwd", "created", "references")]


def links_of_header(header: Header) -> list[bytes]:
    values = [getattr(header, name) for name in _ID_FIELDS]
    ids = [id for value in values for id in (value if isinstance(value, tuple) else [value]) if id]
    ids += [reference.id for reference in header.references]
    # What it names by a path may turn up later, under any id.
    is_open = any(it.path for it in header.references)
    return [link(id) for id in ids if isinstance(id, str)] + [ALWAYS] * is_open


def links_of_file(path: str, transcripts: list[Transcript]) -> list[bytes]:
    links = [link(path.removesuffix("-wal").removesuffix("-journal")), *map(link, sidecars(transcripts))]
    for transcript in transcripts:
        links += links_of_header(transcript.header)
        if transcript.header.copied_record:  # any of its neighbours may be its original
            links.append(folder_link(path))
    return links


def links_of_session(session: Session, listed: Container[str]) -> bytes:
    """The first two are enough for its files."""
    members = (*session.transcripts, *session.notes, *session.originals)
    is_listed = not session.unreadable and all(str(it.path) in listed for it in members)
    own = link(session.id)
    mains = session.transcripts[0], *(it for it in session.transcripts if not it.header.parent_id)
    named = dict.fromkeys(each for it in mains for each in links_of_header(it.header))
    return b"".join([own, own if is_listed else ALWAYS, *(it for it in named if it != own)])


def folder_link(path: str) -> bytes:
    return link(os.path.dirname(path))
