"""The bytes of a session's transcripts to events."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from otelbridge.errors import OtelbridgeError
from otelbridge.events import Event
from otelbridge.formats import format_named
from otelbridge.formats.base import Context, Header, Json, Refused
from otelbridge.formats.reader import Reader

OnSkip = Callable[[str, int, str], None]  # a file's name, a line number and the cause


class Source(NamedTuple):
    """Whose bytes these are."""

    format: str
    header: Header
    name: str = ""  # what messages call the file
    sidecar: Callable[[], Json] = dict


class Copied(Protocol):
    """The identities of the records in a fork's originals."""

    found: set[bytes]  # the keys of those that were asked for
    notes: tuple[str, ...]  # that their parsers left

    def __contains__(self, identity: object, /) -> bool: ...


class Parsers:
    """One for each transcript. Files of one transcript go through the same, which drops what they repeat."""

    def __init__(
        self,
        format: str,
        session_id: str,
        *,
        lenient: bool,
        on_skip: OnSkip = lambda name, line, cause: None,
        originals: Sequence[str] = (),
        copied: Copied | None = None,
        counts_only: bool = False,
    ) -> None:
        self.format, self.session_id = format, session_id
        self.known: set[str] = set()  # the header ids of the session's transcripts, as the driver finds them
        self.present: frozenset[str] | None = None  # the same, where no more can come
        self._lenient, self._on_skip, self._counts_only = lenient, on_skip, counts_only
        self.originals = originals  # the ids of the sessions that this one may have copied
        self.copied = copied  # their records
        self.notes: list[str] = []  # for this session's own forks
        self._owners: dict[str, str] = {}
        self._readers: dict[tuple[str, str], Reader] = {}
        self._name = ""

    @property
    def own_records(self) -> Iterator[str]:
        """The identities of the main transcript's records, but for those that it copied."""
        return (identity for identity, owner in self._owners.items() if owner == self.session_id)

    def feed(self, source: Source, data: bytes, line: int | None = None) -> list[Event]:
        """`line` is how many lines came before, if `data` does not follow on. Raises Refused."""
        reader = self._reader(source)
        if line is not None:
            reader.line = line
        try:
            return reader.feed(data)
        except Refused as error:
            raise Refused(f"{source.name}: {error}") from None

    def line_of(self, source: Source) -> int:
        return self._reader(source).line

    def end_file(self, source: Source) -> list[Event]:
        """For a file at rest, whose last line may lack its newline. Raises Refused."""
        try:
            return self._reader(source).finish()
        except Refused as error:
            raise Refused(f"{source.name}: {error}") from None

    def drop(self, source: Source) -> None:
        """Nothing more will come of this transcript."""
        self._readers.pop((source.format, source.header.id), None)

    def catch_up(self) -> list[Event]:
        return [event for reader in self._readers.values() for event in reader.catch_up()]

    def finish(self) -> list[Event]:
        return [event for reader in self._readers.values() for event in reader.finish()]

    def _reader(self, source: Source) -> Reader:
        self._name, key = source.name, (source.format, source.header.id)
        if key not in self._readers:
            self._readers[key] = Reader(format_named(source.format), self._context(source), self._skipped)
        return self._readers[key]

    def _context(self, source: Source) -> Context:
        header = source.header
        if source.format != self.format:  # another tool's notes on this session
            return Context(header, {}, source.sidecar(), self._lenient, True, self.present)
        if self.originals and not header.parent_id and not header.forked_from:
            header = replace(header, forked_from=self.originals[-1])
        self.known.add(header.id)
        context = Context(header, self._owners, source.sidecar(), self._lenient, present=self.present)
        context.known, context.copied, context.counts_only = self.known, self.copied, self._counts_only
        context.notes, context.inherited_notes = self.notes, self.copied.notes if self.copied else ()
        return context

    def _skipped(self, line: int, cause: str) -> None:
        self._on_skip(self._name, line, cause)


def alone(source: Source, *, counts_only: bool = False) -> Parsers:
    return Parsers(source.format, source.header.id, lenient=True, counts_only=counts_only)


def read_alone(source: Source, chunks: Iterable[bytes], parsers: Parsers | None = None) -> Iterator[Event]:
    """As much of one transcript as can be read, to learn something of it. Faults are not told."""
    parsers = parsers or alone(source)
    with contextlib.suppress(OtelbridgeError):
        for chunk in chunks:
            yield from parsers.feed(source, chunk)
    with contextlib.suppress(OtelbridgeError):
        yield from parsers.end_file(source)
