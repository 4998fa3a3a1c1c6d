"""One session, from its growing files through the engine to the outbox."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import astuple

from otelbridge.config import Settings
from otelbridge.engine.copies import RecordKeys, keys_of
from otelbridge.engine.parsing import Parsers
from otelbridge.engine.session import Engine
from otelbridge.engine.timeouts import Activity, Checkpoint
from otelbridge.engine.transcript import Session, Transcript
from otelbridge.export.encoding import resource_for
from otelbridge.export.measuring import session_labels
from otelbridge.export.outbox import Settled
from otelbridge.export.signals import Signal
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.reading import copied_from
from otelbridge.inputs.tail import Position, Rewritten, Tail, name_of
from otelbridge.inputs.transcripts import recognise, source_of
from otelbridge.live.watch.discovery import with_known_originals
from otelbridge.live.watch.state import (
    CheckpointRow,
    PositionRow,
    Progress,
    RootsRow,
    Unfinished,
    WatchState,
    encode,
    key,
    within,
)
from otelbridge.spans.span import Span
from otelbridge.spans.tree import RootContext

_STORED_EVERY_BYTES = 4_000_000
_SKIPS_LISTED = 20
_MOST_BUSY = 32


@dataclass(frozen=True)
class WatchContext:
    """What all followers share."""

    state: WatchState
    lenient: bool
    report: Callable[[str], None]
    backend_of: Callable[[Signal], str] = lambda signal: ""


class Follower:
    """Its methods raise OtelbridgeError for a file that is refused or cannot be read; drop it then."""

    def __init__(self, session: Session, context: WatchContext, root_context: RootContext) -> None:
        """`root_context` counts only for a session of which nothing has been queued."""
        self.session, self.key, self.hooked = session, session.key, False
        self.tails: dict[bytes, Tail] = {}
        self.by_path: dict[str, list[Tail]] = {}
        self.header_ids: set[str] = set()
        self.busy: dict[str, None] = {}  # the files that grew last, which are looked at most often
        self.let_go: list[str] = []  # files that now hold another session
        self.active_at = 0.0  # when its files last grew
        self.activity = Activity(0)  # as of the last store
        self._context, self._state = context, context.state
        for transcript in (*session.notes, *session.transcripts):
            self._add(transcript)
        saved = self._state.read("progress", self.key, Progress)
        self.is_new = saved is None
        self._progress = saved or Progress(RootsRow(*root_context))
        self._read_before = self._state.positions(self.key)
        self._comparisons = [
            self.tails[name].compare(Position(*astuple(row))) if name in self.tails else -1
            for name, row in self._read_before.items()
        ]
        self._spans: list[Span] = []
        self._cursors: dict[str, bytes | None] = {}  # to be stored with the next spans
        self._stored: dict[str, bytes | None] = {}
        self._checkpoints = 0
        self._moved: dict[bytes, int] = {}  # offsets, since the last stored checkpoint
        self._unstored: set[Tail] = set()
        self._unconfirmed: set[Tail] = set()  # started again, and perhaps with another session
        self._is_news = False  # the records being read are, so that a skip is told once
        self._gone_at, self._copies_stored = 0.0, -1
        self._skips = self._unstored_bytes = 0

    @property
    def has_news(self) -> bool:
        """Whether, when it was made, its files differed from what had been read."""
        return any(self._comparisons) or len(self._comparisons) != len(self.tails)

    def lacks(self, signals: Iterable[Signal]) -> bool:
        return any(signal not in self._progress.signals for signal in signals)

    def begin(self, settings: Settings, hook_settings: bytes) -> None:
        """Get back to where the last run was, and read on from there."""
        self.settings, self.hook_settings = settings, hook_settings
        progress, state = self._progress, self._state
        progress.settings, progress.positions, progress.missing_since = hook_settings, {}, 0
        progress.signals = settings.wanted_signals
        backends = [(signal, self._context.backend_of(signal)) for signal in progress.signals]
        progress.sent_to = sorted({*progress.sent_to, *backends})
        checkpoints = list(state.read_all(within("marks", self.key), CheckpointRow).values())
        if -1 in self._comparisons:
            checkpoints = []
            self._give_up_checkpoints()
        session = with_known_originals(self.session, state)
        parsers = Parsers(
            session.format,
            session.id,
            lenient=self._context.lenient,
            on_skip=self._skipped,
            originals=session.original_ids,
            copied=copied_from(session.originals, session.stored_copies),
        )
        parsers.known = self.header_ids
        self.engine = Engine(
            parsers,
            settings.options,
            start=session.transcripts[0].header.created,
            root_context=RootContext(*astuple(progress.roots)),
            find_git_root=find_git_root,
            find_repository=find_repository,
        )
        # Release 0.1.0 kept no record keys. What it had read of a fork whose original has gone is not news.
        is_blind = bool(session.gone_originals) and not state.record_keys(self.key)
        self._read_again(checkpoints, drop_spans=is_blind)
        # A store changes with every session in it, so there the records have to tell.
        stamped = [tail for tail in self.tails.values() if tail.stamp]
        times = [self.engine.latest if tail.transcript.database_key else tail.stamp[0] for tail in stamped]
        self.busy = dict.fromkeys(
            tail.path for tail in sorted(stamped, key=lambda it: it.stamp)[-_MOST_BUSY:]
        )
        self.active_at = min(max(times, default=0) / 1e9, time.time())

    def read_on(self, paths: Iterable[str]) -> None:
        """Raises Rewritten, after which the session has to be found again and given to `adopt`."""
        for tail in list(self._unconfirmed):
            self._confirm(tail)
        main = str(self.session.transcripts[0].path)
        tails = [tail for path in {main, *self.busy, *paths} for tail in self.by_path.get(path, ())]
        for tail in [tail for tail in sorted(tails, key=lambda tail: tail.number) if self._looked_at(tail)]:
            before = tail.position
            self._read(tail, now=time.time())
            if tail.position != before:
                self.active_at = time.time()
                others = [path for path in self.busy if path != tail.path]
                self.busy = dict.fromkeys([*others, tail.path][-_MOST_BUSY:])
        is_there = any(tail.stamp for tail in self.tails.values())
        self._gone_at = 0.0 if is_there else self._gone_at or time.time()

    def add_sub_agent(self, transcript: Transcript) -> None:
        self.session.transcripts.append(transcript)
        self._add(transcript)

    def adopt(self, session: Session) -> bool:
        """Take in new sub-agents, and files that have started again. False if a new follower is needed."""
        found = {name_of(transcript): transcript for transcript in (*session.notes, *session.transcripts)}
        fresh = [transcript for name, transcript in found.items() if name not in self.tails]
        if any(not it.header.parent_id or it.header.id in self.header_ids for it in fresh):
            return False
        for transcript in fresh:
            self.add_sub_agent(transcript)
        for tail in self.tails.values():
            tail.transcript = found.get(tail.name, tail.transcript)
            if tail.is_plain and tail.line > 1 and tail.has_content and tail.compare(tail.position) < 0:
                # Its old lines may be gone for good, so the parser that has seen them goes on.
                tail.restart()
                self._unconfirmed.add(tail)
                self._give_up_checkpoints()
        try:
            self.read_on(list(self.by_path))
        except Rewritten:
            return False
        return True

    def measure_activity(self) -> None:
        self.activity = self.engine.activity(self.active_at)._replace(gone_at=self._gone_at)

    def settle(self, checkpoint: Checkpoint | None, reason: str = "") -> None:
        """Store what has been read, with the spans that a checkpoint, if one is due, settles."""
        engine, progress = self.engine, self._progress
        closes = checkpoint not in (None, "caught up")
        if checkpoint and ((spans := engine.checkpoint(checkpoint, reason)) or closes):
            row = CheckpointRow(checkpoint, self._moved, reason)
            self._cursors[key(within("marks", self.key), f"{self._checkpoints:09}")] = encode(row)
            self._spans += spans
            self._checkpoints, self._moved = self._checkpoints + 1, {}
        if engine.root_context.closed_roots != progress.closed_roots:
            progress.closed_roots, progress.closed_until = engine.root_context[2:]
        for tail in self._unstored:
            name = f"{tail.path}/{tail.transcript.header.id}"
            self._note(within("positions", self.key), name, (tail.name, PositionRow(*tail.position)))
            if not tail.shares_file:  # that has only been read once all its sessions have
                self._note("file", tail.path, tail.stamp or None)
        self._unstored.clear()
        copies = len(engine.parsers.copied.found) if engine.parsers.copied else 0
        if closes or engine.is_finished or copies != self._copies_stored:
            keys = (self._state.record_keys(self.key) or RecordKeys()) | keys_of(engine.parsers)
            self._cursors[key("records", self.key)], self._copies_stored = encode(keys), copies
        self.measure_activity()
        self._store(finished=engine.is_finished)

    def _add(self, transcript: Transcript) -> None:
        tail = Tail(transcript, len(self.tails))
        self.tails[tail.name] = tail
        self.by_path.setdefault(tail.path, []).append(tail)
        self.header_ids.add(transcript.header.id)

    def _read_again(self, checkpoints: list[CheckpointRow], *, drop_spans: bool) -> None:
        self._drops_spans = drop_spans
        for tail in self.tails.values():
            tail.look()
        self._unstored.update(self.tails.values())
        for row in checkpoints:
            moved = [self.tails[name] for name in row.offsets if name in self.tails]
            for tail in sorted(moved, key=lambda tail: tail.number):
                self._read(tail, row.offsets[tail.name])
            spans = self.engine.checkpoint(row.checkpoint, row.reason)
            self._spans += [] if drop_spans else spans
        self._checkpoints, self._moved = len(checkpoints), {}
        for tail in self.tails.values():
            if position := self._read_before.get(tail.name):
                self._read(tail, position.offset)
            self._read(tail)

    def _looked_at(self, tail: Tail) -> bool:
        was_there, more = bool(tail.stamp), tail.look()
        if was_there and not tail.stamp:
            self._context.report(f"{tail.path} was deleted or moved; what had been read of it is kept")
        if more or was_there != bool(tail.stamp):
            self._unstored.add(tail)
        return more

    def _confirm(self, tail: Tail) -> None:
        if tail.has_content and (found := recognise(tail.transcript.path)):
            self._unconfirmed.remove(tail)
            if all(name_of(transcript) != tail.name for transcript in found):
                self._unstored.discard(self.tails.pop(tail.name))
                del self.by_path[tail.path]
                self.let_go.append(tail.path)

    def _give_up_checkpoints(self) -> None:
        """Their offsets mean nothing now. The number of the roots that were sent takes their place."""
        progress, roots = self._progress, self._progress.roots
        progress.roots = RootsRow(
            roots.trace_id, roots.parent_id, progress.closed_roots, progress.closed_until
        )
        self._cursors |= self._state.without("marks", self.key) | self._state.without("positions", self.key)
        self._stored.clear()
        self._unstored.update(self.tails.values())
        self._checkpoints = 0
        self._moved = {
            name: tail.position.offset for name, tail in self.tails.items() if tail.position.offset
        }

    def _read(self, tail: Tail, until: int = sys.maxsize, now: float = 0) -> None:
        self._is_news, source = until == sys.maxsize, source_of(tail.transcript)
        for data in tail.read(until):
            is_whole = data.endswith(b"\n")
            spans = self.engine.feed(source, data if is_whole else data + b"\n", tail.line, now)
            self._spans += spans if self._is_news or not self._drops_spans else []
            tail.line = self.engine.parsers.line_of(source) - (not is_whole)
            self._moved[tail.name] = tail.position.offset
            self._unstored_bytes += len(data)
            if self._unstored_bytes > _STORED_EVERY_BYTES:
                self._store()

    def _skipped(self, name: str, line: int, cause: str) -> None:
        self._skips += self._is_news
        if self._is_news and self._skips <= _SKIPS_LISTED:
            more = " (further ones in this session are not listed)" if self._skips == _SKIPS_LISTED else ""
            self._context.report(f"skipped {name}:{line}: {cause}{more}")

    def _note(self, kind: str, name: str, value: object) -> None:
        cursor, encoded = key(kind, name), None if value is None else encode(value)
        if self._stored.get(cursor, b"") != encoded:
            self._cursors[cursor] = self._stored[cursor] = encoded

    def _store(self, *, finished: bool = False) -> None:
        path = os.fsencode(self.session.transcripts[0].path)
        unfinished = Unfinished(path, self.hooked, self.activity.is_working, self.active_at or time.time())
        self._note("unfinished", self.key, None if finished else unfinished)
        self._note("progress", self.key, self._progress)
        if self._spans or self._cursors:
            agent, settings = self.engine.agent_name, self.settings
            resource = resource_for(agent, settings.resource)
            labels = session_labels(agent, self.engine.repository, resource)
            signals, temporality = settings.wanted_signals, settings.temporality
            self._state.queue(
                Settled(self.key, self._spans, resource, self._cursors, labels, signals, temporality)
            )
        self._spans, self._cursors, self._unstored_bytes = [], {}, 0
