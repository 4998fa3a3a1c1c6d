"""What a format module provides. Nothing here or in a format touches a file, socket or clock."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from otelbridge.errors import OtelbridgeError
from otelbridge.events import Event

Json = dict[str, Any]

# Detection gets this many records, then more, until a format answers. Any other number is the whole file.
HEAD_SIZES = (8, 64, 1024)


class BadRecord(Exception):
    """This record cannot be used. It is counted and skipped."""


class Refused(OtelbridgeError):
    """Reading on would give a wrong session, so the whole transcript is refused."""


class Reference(NamedTuple):
    """Another transcript that this one names, by its header id or by a path."""

    # "child": a sub-agent. "sequel": more of this transcript. "subject": the session that this one describes.
    role: Literal["child", "sequel", "subject"]
    id: str
    path: str = ""


@dataclass(frozen=True, slots=True)
class Header:
    """Who a transcript is, as its first records and its name tell."""

    id: str  # of the session, or of the sub-agent where there is a parent
    parent_id: str = ""  # the header id of the transcript that started this sub-agent
    forked_from: str = ""  # the header id of the transcript whose history this one copied
    lineage: str = ""  # equal in transcripts that open with the same history but do not name each other
    created: int = 0  # orders a lineage: the earliest is the original
    cwd: str = ""
    references: tuple[Reference, ...] = ()
    # Where it opens in the middle of a history and names no original: an id that the original holds too.
    copied_record: str = ""


@dataclass(slots=True)
class Context:
    """What a parser is told besides its records."""

    header: Header
    # Record identity to the header id that held it first. One table serves a session's transcripts.
    owners: dict[str, str] = field(default_factory=dict)
    sidecar: Json = field(default_factory=dict)
    lenient: bool = False  # go on where the format says to refuse
    has_subject: bool = False  # the session that this transcript describes is read with it
    # The header ids of all the session's transcripts; None where more of them may yet appear.
    present: frozenset[str] | None = None
    known: Container[str] = ()  # the header ids of those that have been found so far
    # The identities of the records in the sessions that this one was forked from; None if there are none.
    copied: Container[str] | None = None
    # What a parser adds here, such as a running total, is given to the parsers of this session's forks.
    notes: list[str] = field(default_factory=list)
    inherited_notes: Sequence[str] = ()
    counts_only: bool = False  # nobody will ask what a call did or returned, so a parser may leave that out

    def owns(self, identity: str) -> bool:
        """False for history that was copied here. An identity must be the same in every process."""
        if self.copied is not None and identity in self.copied:
            return False
        return self.owners.setdefault(identity, self.header.id) == self.header.id


class Parser:
    """Turns one transcript's records into events, a record at a time."""

    # Typed, so that the fields that no event needs are skipped rather than built.
    decoder: msgspec.json.Decoder[Any]

    def __init__(self, context: Context) -> None:
        self.context = context
        # What `Event.agent` says of this transcript's own agent.
        self.agent = context.header.id if context.header.parent_id else ""

    def read(self, record: Any) -> Iterable[Event]:
        """The events that this record gives. May raise `BadRecord` or `Refused`."""
        raise NotImplementedError

    def catch_up(self) -> Iterable[Event]:
        """Events held back for another transcript, now that all the session's files have been read."""
        return ()

    def finish(self) -> Iterable[Event]:
        """Events held back for a record that never came. Reading may go on afterwards."""
        return ()


Query = Callable[[str, Sequence[str]], Iterable[Json]]  # SQL and its parameters, to rows by column name


@dataclass(frozen=True, slots=True)
class Database:
    """How to read a format's SQLite store as records. A query that fails means another program's store."""

    sessions: Callable[[Query], Iterable[str]]
    records: Callable[[Query, str], Iterable[Json]]


class Files(Protocol):
    """The driver's look at the files near a transcript. One that is absent or unreadable is empty."""

    def listed(self, folder: PurePath) -> Sequence[PurePath]: ...

    def text(self, path: PurePath) -> str: ...

    def latest(self, path: PurePath, key: str) -> Mapping[str, Json]:
        """Of a file of JSON lines, the last record with each value of this key."""

    def rows(self, path: PurePath, sql: str, parameters: Sequence[str]) -> list[Json]: ...


class Folder(NamedTuple):
    """A place that holds sessions, or with a glob pattern, the places under it that do."""

    path: PurePath
    pattern: str = ""


class Home(NamedTuple):
    """A person's home folder and environment."""

    path: PurePath
    environ: Mapping[str, str]

    def moved(self, variable: str, default: PurePath | str) -> PurePath:
        """The folder that this variable names, or else the default, which may be relative to the home."""
        value = self.environ.get(variable, "")
        if value and not value.startswith(("~/", "~\\")):
            return type(self.path)(value)
        return self.path / (value[2:] if value else default)

    @property
    def data(self) -> PurePath:
        return self.moved("XDG_DATA_HOME", ".local/share")

    @property
    def xcode(self) -> PurePath:
        """Xcode gives each agent that it runs a home below this."""
        return self.path / "Library" / "Developer" / "Xcode" / "CodingAssistant"


@dataclass(frozen=True, slots=True)
class Format:
    """One row of the registry."""

    name: str
    # Given a transcript's first records and its path, which may only settle what the records leave open.
    detect: Callable[[Sequence[Json], PurePath], Header | None]
    parser: type[Parser]
    # Glob patterns, relative to the transcript's folder, for its possible sub-agents and originals.
    relatives: Callable[[PurePath, Header], Iterable[str]] = lambda path, header: ()
    # The name of a small JSON file beside a transcript that describes it.
    sidecar: Callable[[PurePath], str] = lambda path: ""
    # For a format whose files may mix several transcripts: which one a record belongs to.
    session_of: Callable[[Json], str] | None = None
    # With `session_of`, where sub-agents do not name their parents: the child that a record names.
    child_of: Callable[[Json], str] = lambda record: ""
    database: Database | None = None
    # Where the agent keeps its sessions: under a person's home, and in the project that it works on.
    folders: Callable[[Home], Iterable[Folder]] = lambda home: ()
    project_folder: str = ""
    # Glob patterns, below each of `folders`, for the files that a Collector can ship line by line.
    shipped: Sequence[str] = ()
    # For the first records of a file that no format claims: why this one's own file holds no session.
    why_not: Callable[[Sequence[Json]], str] = lambda records: ""
    # What the agent keeps further away: a working folder that the records lack, and a sidecar's stand-in.
    find_cwd: Callable[[PurePath, Files], str] = lambda path, files: ""
    look_up: Callable[[PurePath, Header, Files], Json] = lambda path, header, files: {}
    # For a session that is spread over many files: its records, if this is the file that stands for it.
    gather: Callable[[PurePath, Files], Iterable[Json]] = lambda path, files: ()
    # The command that continues a session from its working folder, with `{}` for its id.
    resume: str = ""


_EARLIEST, _LATEST = 946_684_800, 7_258_118_400  # 2000 and 2200: outside them a clock was wrong


def parse_time(value: object) -> int:
    """Nanoseconds from RFC 3339 text or from seconds or milliseconds since the epoch; 0 if unusable."""
    try:
        if type(value) is str and not value.isdigit():
            moment = datetime.fromisoformat(value)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        elif isinstance(value, str | int | float):
            seconds = float(value)
            if seconds > _LATEST:
                seconds /= 1000
        else:
            return 0
    except (ValueError, OverflowError):
        return 0
    return round(seconds * 1e6) * 1000 if _EARLIEST <= seconds < _LATEST else 0
