"""Transcripts and sessions, as they are known before they are read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from otelbridge.engine.copies import NO_KEYS, RecordKeys, merged
from otelbridge.formats.base import Header

Identity = tuple[Path, str]


class LineRange(NamedTuple):
    """Whole lines of a file that mixes transcripts."""

    first_line: int
    start: int
    end: int


class Transcript(NamedTuple):
    """One agent's records: a file, some of a file's lines, or some of a database's rows."""

    path: Path
    format: str
    header: Header
    size: int
    name: str  # what messages call it
    stretches: tuple[LineRange, ...] = ()
    database_key: str = ""

    @property
    def identity(self) -> Identity:
        return self.path, self.header.id


@dataclass
class Session:
    id: str
    format: str
    # The main agent's first, if present, and parents before their children.
    transcripts: list[Transcript]
    originals: list[Transcript] = field(default_factory=list)  # those that it may have copied, oldest first
    notes: list[Transcript] = field(default_factory=list)  # another tool's records about this session
    unreadable: dict[str, str] = field(default_factory=dict)  # files that may belong to it, with the cause
    gone_originals: list[str] = field(default_factory=list)  # the ids of originals whose files are gone
    stored_copies: RecordKeys = NO_KEYS  # and their records

    @property
    def key(self) -> str:
        return session_key(self.format, self.id)

    @property
    def original_ids(self) -> list[str]:
        return [*self.gone_originals, *dict.fromkeys(original.header.id for original in self.originals)]

    @property
    def size(self) -> int:
        return sum(transcript.size for transcript in self.transcripts)

    def with_gone_originals(self, stored: Mapping[str, RecordKeys]) -> Session:
        """`stored` has, by id, what was kept of the originals whose files are gone."""
        copies = merged([self.stored_copies, *stored.values()])
        return replace(self, gone_originals=list(stored), stored_copies=copies)


def session_key(format: str, id: str) -> str:
    return f"{format}/{id}"
