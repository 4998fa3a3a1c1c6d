"""A running session, for `otelbridge show --follow`. It stores and sends nothing."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from otelbridge.engine.parsing import Parsers
from otelbridge.engine.session import Engine
from otelbridge.engine.transcript import Session, Transcript
from otelbridge.inputs.changes import Changes
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.observations import as_they_come
from otelbridge.inputs.opening import Unreadable
from otelbridge.inputs.reading import copied_from
from otelbridge.inputs.sessions import relative_patterns
from otelbridge.inputs.tail import Rewritten, Tail, name_of
from otelbridge.inputs.transcripts import recognise, source_of
from otelbridge.report.conversation import Entry, entries_of
from otelbridge.spans.options import Options
from otelbridge.spans.span import Span


class Follower:
    """Raises OtelbridgeError for a file that is refused or cannot be read."""

    def __init__(
        self, session: Session, options: Options, lenient: bool, warn: Callable[[str], None]
    ) -> None:
        self.open: list[Span] = []  # as of the last reading
        self._session, self._options, self._lenient, self._warn = session, options, lenient, warn
        self._files = Changes(warn, notified=False)
        self._transcripts: dict[bytes, Transcript] = {}
        self._warned: set[str] = set()
        self._busy: set[str] = set()
        for transcript in (*session.notes, *session.transcripts):
            self._name(transcript)
        self._start()

    @property
    def has_ended(self) -> bool:
        return self._engine.has_ended

    @property
    def is_working(self) -> bool:
        return self._engine.activity(0).is_working

    @property
    def latest(self) -> int:
        return self._engine.latest

    def read(self, wait: float) -> Iterator[Span] | None:
        """The spans that new records settle, or None if no file changes in this time.

        After a file is rewritten, all come again.
        """
        if not (changed := self._files.changes(self._busy, wait)):
            return None
        for path in sorted(changed):
            tails = self._tails.get(path)
            if not tails or tails[0].shares_file:
                self._look_for_subagents(path)
        self._busy = changed & self._tails.keys() or self._busy
        return self._read(changed)

    def _start(self) -> None:
        session = self._session
        parsers = Parsers(
            session.format,
            session.id,
            lenient=self._lenient,
            on_skip=self._skipped,
            originals=session.original_ids,
            copied=copied_from(session.originals, session.stored_copies),
        )
        self._engine = Engine(
            parsers,
            self._options,
            start=session.transcripts[0].header.created,
            find_git_root=find_git_root,
            find_repository=find_repository,
            observations=as_they_come(session.id, self._skipped),
        )
        self._tails: dict[str, list[Tail]] = {}
        self._count = 0
        for transcript in self._transcripts.values():
            self._add(transcript)

    def _name(self, transcript: Transcript) -> None:
        self._transcripts[name_of(transcript)] = transcript
        patterns = relative_patterns(transcript.path, transcript.format, transcript.header)
        self._files.name(_absolute(transcript), patterns)

    def _add(self, transcript: Transcript) -> None:
        self._engine.parsers.known.add(transcript.header.id)
        with contextlib.suppress(Unreadable):  # it has gone
            tail = Tail(transcript, self._count)
            self._tails.setdefault(_absolute(transcript), []).append(tail)
            self._count += 1

    def _look_for_subagents(self, path: str) -> None:
        known = self._engine.parsers.known
        with contextlib.suppress(Unreadable):
            for found in recognise(Path(path), self._session.format):
                if found.header.parent_id in known and found.header.id not in known:
                    self._name(found)
                    self._add(found)

    def _read(self, paths: set[str]) -> Iterator[Span]:
        tails = [tail for path in paths for tail in self._tails.get(path, ())]
        try:
            tails = [tail for tail in tails if tail.look()]
        except Rewritten:
            self._start()
            tails = [tail for each in self._tails.values() for tail in each if tail.look()]
        engine = self._engine
        for tail in sorted(tails, key=lambda tail: tail.number):
            source = source_of(tail.transcript)
            for data in tail.read():
                is_whole = data.endswith(b"\n")
                yield from engine.feed(source, data if is_whole else data + b"\n", tail.line, time.time())
                tail.line = engine.parsers.line_of(source) - (not is_whole)
        if tails:
            yield from engine.checkpoint("caught up")
            self.open = engine.open_spans()

    def _skipped(self, name: str, line: int, cause: str) -> None:
        if (message := f"skipped {name}:{line}: {cause}") not in self._warned:
            self._warned.add(message)
            self._warn(message)


def _absolute(transcript: Transcript) -> str:
    return os.path.abspath(transcript.path)  # noqa: PTH100 (also folds "..", as the patterns do)


class Progress:
    """What has not been shown yet of a running session, and where it stands."""

    def __init__(self) -> None:
        self.agents: dict[bytes, str] = {}  # sub-agents' names, by their spans' ids
        self.running: list[Entry] = []
        self._shown: dict[tuple[bytes, str, int], int] = {}  # how much of each entry's text
        self._costs: dict[bytes, float] = {}
        self._gaps: set[bytes] = set()
        self._latest: dict[bytes, Span] = {}  # each turn's or sub-agent's last response
        self.context: Span | None = None  # the main agent's latest response
        self.cost: float | None = None

    @property
    def is_lower_bound(self) -> bool:
        return bool(self._gaps)

    def news(self, settled: Iterator[Span], follower: Follower) -> list[Entry]:
        entries = [entry for span in settled for entry in self._take(span)]
        self.running = []
        for span in follower.open:
            if span.unfinished:
                self.running += entries_of(span)
            else:
                entries += self._take(span)
        own = [span for parent, span in self._latest.items() if parent not in self.agents]
        self.context = max(filter(None, (*own, self.context)), key=lambda span: span.end, default=None)
        self._latest.clear()
        # A call is news when it ends.
        return sorted(entries, key=lambda it: (it.time + it.duration, it.kind != "turn", it.order))

    def _take(self, span: Span) -> Iterator[Entry]:
        if span.kind == "agent":
            self.agents[span.span_id] = span.agent_name
        elif span.kind in ("model", "overhead"):
            self._charge(span)
        for entry in entries_of(span):
            if entry.kind == "agent" and not span.totals:
                continue  # its calls tell of it until it ends
            key = entry.id, entry.kind, entry.time if entry.kind == "event" else 0
            shown, size = self._shown.get(key), len(entry.text) * (entry.kind == "reply")
            if shown is None or size > shown:
                self._shown[key], entry.text = size, entry.text[shown:].lstrip("\n")
                if entry.kind == "agent":
                    entry.time = span.end
                yield entry

    def _charge(self, span: Span) -> None:
        """An open response comes again, with more usage."""
        id = span.span_id
        if span.cost is not None:
            self.cost = (self.cost or 0) + span.cost - self._costs.get(id, 0)
            self._costs[id] = span.cost
        (self._gaps.add if span.cost is None or span.usage_incomplete else self._gaps.discard)(id)
        if span.kind == "model" and span.usage and span.usage.input and not (span.is_late or span.consulted):
            self._latest[span.parent_id] = span
