"""A session's growing files, as the source of a live session."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import astuple

from otelbridge.config import Settings
from otelbridge.engine.parsing import Parsers
from otelbridge.engine.projects import Projects
from otelbridge.engine.timeouts import Activity, Checkpoint
from otelbridge.engine.transcript import Session, Transcript
from otelbridge.export.signals import Signal
from otelbridge.inputs.reading import copied_from
from otelbridge.inputs.tail import Position, Rewritten, Tail, name_of
from otelbridge.inputs.transcripts import recognise, source_of
from otelbridge.live.session import LiveSession, Origin, Read
from otelbridge.live.watch.discovery import with_known_originals
from otelbridge.live.watch.state import PositionRow, Progress, Unfinished, WatchState, encode, key, within
from otelbridge.spans.tree import RootContext

_MOST_BUSY = 32


@dataclass(frozen=True)
class WatchContext:
    """What all followers share."""

    state: WatchState
    lenient: bool
    report: Callable[[str], None]


class Follower:
    """Its methods raise OtelbridgeError for a file that is refused or cannot be read; drop it then."""

    def __init__(self, session: Session, context: WatchContext, root_context: RootContext) -> None:
        self.session, self.key, self.hooked = session, session.key, False
        self.tails: dict[int | bytes, Tail] = {}
        self.by_path: dict[str, list[Tail]] = {}
        self.header_ids: set[str] = set()
        self.busy: dict[str, None] = {}  # the files that grew last, which are looked at most often
        self.let_go: list[str] = []  # files that now hold another session
        self.active_at = 0.0  # when its files last grew
        self.activity = Activity(0)  # as of the last store
        self._context, self._state, self._root_context = context, context.state, root_context
        for transcript in (*session.notes, *session.transcripts):
            self._add(transcript)
        saved = self._state.read("progress", self.key, Progress)
        self.is_new, self._signals = saved is None, (saved or Progress()).signals
        self._read_before = self._state.positions(self.key)
        self._comparisons = [
            self.tails[name].compare(Position(*astuple(row))) if name in self.tails else -1
            for name, row in self._read_before.items()
        ]
        self._cursors: dict[str, bytes | None] = {}  # to be stored with the next spans
        self._stored: dict[str, bytes | None] = {}
        self._unstored: set[Tail] = set()
        self._unconfirmed: set[Tail] = set()  # started again, and perhaps with another session
        self._gone_at = 0.0

    @property
    def has_news(self) -> bool:
        """Whether, when it was made, its files differed from what had been read."""
        return any(self._comparisons) or len(self._comparisons) != len(self.tails)

    def lacks(self, signals: Iterable[Signal]) -> bool:
        return any(signal not in self._signals for signal in signals)

    def begin(self, settings: Settings, hook_settings: bytes, rules: Iterable[Projects]) -> None:
        """Get back to where the last run was, and read on from there."""
        self.settings, self.hook_settings = settings, hook_settings
        state, main = self._state, self.session.transcripts[0]
        live = self._live = LiveSession(self.key, state.queue, self._context.report, self._root_context)
        if -1 in self._comparisons:
            self._give_up_steps()
        session = with_known_originals(self.session, state)
        parsers = Parsers(
            session.format,
            session.id,
            lenient=self._context.lenient,
            on_skip=live.skipped,
            originals=session.original_ids,
            copied=copied_from(session.originals, session.stored_copies),
        )
        parsers.known = self.header_ids
        live.open(parsers, settings, Origin(main.header.created, settings.resource, rules))
        self.engine = live.engine
        # Until all has been read, a run that is cut short must leave the session to be taken up again.
        self._store(Progress(hook_settings, signals=()) if self.is_new else None)
        self._read_again()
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
                self._give_up_steps()
        try:
            self.read_on(list(self.by_path))
        except Rewritten:
            return False
        return True

    def measure_activity(self) -> None:
        self.activity = self.engine.activity(self.active_at)._replace(gone_at=self._gone_at)

    def settle(self, checkpoint: Checkpoint | None, reason: str = "") -> None:
        """Store what has been read, with the spans that a checkpoint, if one is due, settles."""
        self._live.settle(checkpoint, reason)
        for tail in self._unstored:
            name = f"{tail.path}/{tail.transcript.header.id}"
            self._set(within("positions", self.key), name, (tail.name, PositionRow(*tail.position)))
            if not tail.shares_file:  # that has only been read once all its sessions have
                self._set("file", tail.path, tail.stamp or None)
        self._unstored.clear()
        self.measure_activity()
        progress = Progress(self.hook_settings, signals=self.settings.wanted_signals)
        self._store(progress, finished=self.engine.is_finished)
        self._state.queue.flush()

    def _add(self, transcript: Transcript) -> None:
        tail = Tail(transcript, len(self.tails))
        self.tails[tail.name] = tail
        self.by_path.setdefault(tail.path, []).append(tail)
        self.header_ids.add(transcript.header.id)

    def _read_again(self) -> None:
        tails = self.tails
        for tail in tails.values():
            tail.look()
        self._unstored.update(tails.values())
        self._live.resume(lambda name, until: self._read(tails[name], until) if name in tails else None)
        for tail in tails.values():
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

    def _give_up_steps(self) -> None:
        self._live.give_up_steps(
            {it.name: it.position.offset for it in self.tails.values() if it.position.offset}
        )
        self._cursors |= self._state.without_positions(self.key)
        self._stored.clear()
        self._unstored.update(self.tails.values())

    def _read(self, tail: Tail, until: int = sys.maxsize, now: float = 0) -> None:
        self._live.is_news, source = until == sys.maxsize, source_of(tail.transcript)
        for data in tail.read(until):
            is_whole, position = data.endswith(b"\n"), Read(tail.name, tail.position.offset)
            self._live.feed(source, data if is_whole else data + b"\n", tail.line, position, now)
            tail.line = self.engine.parsers.line_of(source) - (not is_whole)

    def _set(self, kind: str, name: str, value: object) -> None:
        cursor, encoded = key(kind, name), None if value is None else encode(value)
        if self._stored.get(cursor, b"") != encoded:
            self._cursors[cursor] = self._stored[cursor] = encoded

    def _store(self, progress: Progress | None, *, finished: bool = False) -> None:
        path = os.fsencode(self.session.transcripts[0].path)
        unfinished = Unfinished(path, self.hooked, self.activity.is_working, self.active_at or time.time())
        self._set("unfinished", self.key, None if finished else unfinished)
        if progress:
            self._set("progress", self.key, progress)
        self._live.store(self._cursors)
        self._cursors = {}
