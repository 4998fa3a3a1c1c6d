"""Reading a session that is at rest through the engine."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from otelbridge.engine.copies import NO_KEYS, Originals, RecordKeys, keys_of, read_keys
from otelbridge.engine.parsing import Copied, Parsers
from otelbridge.engine.session import Engine
from otelbridge.engine.transcript import Session, Transcript
from otelbridge.errors import OtelbridgeError
from otelbridge.events import Event
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.frames import CutShort
from otelbridge.inputs.observations import at_rest
from otelbridge.inputs.opening import Unreadable, stamp_of
from otelbridge.inputs.transcripts import chunks_of, source_of
from otelbridge.spans.options import Options
from otelbridge.spans.span import Span
from otelbridge.spans.tree import RootContext

_EXAMPLES = 20
_ORIGINALS = Originals()


@dataclass
class Skips:
    """How many records were skipped, and the first few as "file:line: cause"."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, name: str, line: int, cause: str) -> None:
        self.count += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(f"{name}:{line}: {cause}")

    def merge(self, other: Skips) -> None:
        self.count += other.count
        self.examples = (self.examples + other.examples)[:_EXAMPLES]


def copied_from(originals: Sequence[Transcript], stored: RecordKeys = NO_KEYS) -> Copied | None:
    """The records of these originals, and of those whose keys were stored."""
    readers: dict[Hashable, Callable[[], RecordKeys]] = {
        (*it.identity, stamp_of(str(it.path))): partial(_keys_in, it) for it in originals
    }
    return _ORIGINALS.copied_from(readers, stored)


def _keys_in(original: Transcript) -> RecordKeys:
    return read_keys(source_of(original), chunks_of(original))


@dataclass
class SessionReader:
    """Raises OtelbridgeError, naming the file, for a transcript that is refused or cannot be read."""

    session: Session
    lenient: bool = False
    on_progress: Callable[[int], None] | None = None  # told the size of each chunk read
    skips: Skips = field(default_factory=Skips)
    now: float = field(default_factory=time.time)
    root_context: RootContext = field(default_factory=RootContext)
    on_events: Callable[[list[Event]], None] | None = None  # told of those from which spans are made
    title: str = ""  # the session's own, after a reading

    def events(self) -> Iterator[list[Event]]:
        return self._events(self._open())

    def spans(self, options: Options) -> Iterator[tuple[str, list[Span]]]:
        """Spans as they settle, the root last, each time with the agent's name."""
        main = self.session.transcripts[0]
        engine = self._engine = Engine(
            self._open(options.counts_only),
            options,
            start=main.header.created,
            root_context=self.root_context,
            find_git_root=find_git_root,
            find_repository=find_repository,
            observations=at_rest(self.session, self.skips.add),
        )
        for events in self._events(engine.parsers):
            if self.on_events:
                self.on_events(events)
            if spans := engine.assemble(events):
                yield engine.agent_name, spans
        spans, self.title = engine.finish(self.now), engine.title
        if not spans and self.skips.count:
            raise OtelbridgeError(f"{main.name}: none of its records could be used")
        yield engine.agent_name, spans

    @property
    def repository(self) -> str:
        """As far as `spans` has read."""
        return self._engine.repository

    @property
    def record_keys(self) -> RecordKeys:
        """After a reading."""
        return keys_of(self._parsers)

    def _open(self, counts_only: bool = False) -> Parsers:
        session = self.session
        parsers = self._parsers = Parsers(
            session.format,
            session.id,
            lenient=self.lenient,
            on_skip=self.skips.add,
            originals=session.original_ids,
            copied=copied_from(session.originals, session.stored_copies),
            counts_only=counts_only,
        )
        parsers.known.update(transcript.header.id for transcript in session.transcripts)
        parsers.present = frozenset(parsers.known)
        return parsers

    def _events(self, parsers: Parsers) -> Iterator[list[Event]]:
        for name, cause in self.session.unreadable.items():
            self.skips.add(name, 1, f"the whole file, which may be a sub-agent's: {cause}")
        transcripts = *self.session.notes, *self.session.transcripts
        for _, copies in groupby(transcripts, key=lambda it: (it.format, it.header.id)):
            for transcript in copies:
                yield from self._read(transcript, parsers)
            parsers.drop(source_of(transcript))

    def _read(self, transcript: Transcript, parsers: Parsers) -> Iterator[list[Event]]:
        source = source_of(transcript)
        yield parsers.feed(source, b"", line=0)
        try:
            for chunk in chunks_of(transcript):
                yield parsers.feed(source, chunk)
                if self.on_progress and transcript.format == self.session.format:
                    self.on_progress(len(chunk))
        except CutShort as error:
            self.skips.add(source.name, parsers.line_of(source) + 1, str(error))
        except Unreadable as error:
            raise OtelbridgeError(f"{source.name}: {error}") from None
        yield parsers.end_file(source)
