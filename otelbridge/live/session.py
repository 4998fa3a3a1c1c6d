"""One durable session: from any source that can be read up to a position, through the engine, to the outbox.

No parser's state is stored. Each step that gave spans is, in the same transaction as they are. After a
restart the steps are taken again, and the outbox drops the spans that it has already queued.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from otelbridge.config import Settings
from otelbridge.engine.copies import NO_KEYS, RecordKeys, keys_of
from otelbridge.engine.parsing import Parsers, Source
from otelbridge.engine.projects import Projects
from otelbridge.engine.session import Engine
from otelbridge.engine.timeouts import Checkpoint
from otelbridge.export.encoding import resource_for
from otelbridge.export.measuring import session_labels
from otelbridge.export.outbox import Cursors, Outbox, Settled, decoded
from otelbridge.export.span_queue import SpanQueue
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.observations import as_they_come
from otelbridge.spans.span import Span, Value
from otelbridge.spans.tree import RootContext
from otelbridge.words import encodable, storable

_PREFIX = "live/1"  # the number is the version of these cursors
_STORED_EVERY_BYTES = 4_000_000
_SKIPS_LISTED = 20
_MOST_FOLDERS = 200
_NO_CONTEXT = RootContext()


class Read(Struct, array_like=True, tag="read"):
    file: int | bytes
    until: int
    is_sent: bool = False  # so its spans are not offered again


class Settle(Struct, array_like=True, tag="settle"):
    checkpoint: Literal["caught up", "paused", "abandoned", "ended"]
    reason: str = ""


class SessionRow(Struct):
    trace_id: bytes = b""  # as in `RootContext`
    parent_id: bytes = b""
    # How many roots have closed, and the time up to which they cover the session.
    before_steps: tuple[int, int] = (0, 0)
    latest: tuple[int, int] = (0, 0)
    folders: list[str] = []  # where it has worked, for a rule that comes when its records have gone


class Origin(NamedTuple):
    """What a driver knows of a session besides its records."""

    start: int
    resource: Mapping[str, Value]
    rules: Iterable[Projects]
    is_on_this_machine: bool = True


class LiveSession:
    """After an `OtelbridgeError` from any method, drop it and make another."""

    engine: Engine  # once it has been opened

    def __init__(
        self, key: str, queue: SpanQueue, report: Callable[[str], None], under: RootContext = _NO_CONTEXT
    ) -> None:
        """`under` counts only for a session of which nothing has been queued."""
        self.key, self.skips = key, 0
        self.is_news = False  # the records being read are, so that a fault in one is told once
        self._queue, self._report = queue, report
        if queue.holds(key):
            queue.flush()
        self._row = stored_row(queue.outbox, key) or SessionRow(under.trace_id, under.parent_id)
        entries = queue.outbox.cursors(_steps_key(key)).values()
        self.stored_steps = [step for entry in entries for step in decoded(entry, list[Read | Settle]) or ()]
        self._entries = len(entries)
        self._steps: list[Read | Settle] = []  # these three wait to be stored together
        self._spans: list[Span] = []
        self._cursors: dict[str, bytes | None] = {}
        self._unstored_bytes, self._copies_stored = 0, -1
        self._is_resumed = self._is_muted = False

    def open(self, parsers: Parsers, settings: Settings, origin: Origin) -> None:
        row, local, options = self._row, origin.is_on_this_machine, settings.options
        self._settings, self._origin = settings, origin
        self.engine = Engine(
            parsers,
            replace(options, dialect=options.dialect.for_resource(origin.resource)),
            start=origin.start,
            root_context=RootContext(row.trace_id, row.parent_id, *row.before_steps),
            rules=origin.rules,
            find_git_root=find_git_root if local else None,
            find_repository=find_repository if local else None,
            observations=as_they_come(parsers.session_id, self.skipped) if local else None,
        )

    def resume(self, read: Callable[[int | bytes, int], None]) -> None:
        """Get back to where the last run was. `read` feeds a file up to a position."""
        for step in self.stored_steps:
            if isinstance(step, Settle):
                spans = self.engine.checkpoint(step.checkpoint, step.reason)
                self._spans += [] if self._is_muted else spans
            else:
                self._is_muted = step.is_sent
                read(step.file, step.until)
        self.stored_steps, self._is_resumed, self._is_muted = [], True, False

    def give_up_steps(self, read_to: Mapping[bytes, int] | None = None) -> None:
        """Their records have gone or moved, so what comes now goes on from the roots that were sent."""
        self._row.before_steps = self._row.latest
        self._cursors |= dict.fromkeys(self._queue.outbox.cursors(_steps_key(self.key)))
        self._steps = [Read(file, until) for file, until in (read_to or {}).items()]
        self.stored_steps, self._entries = [], 0

    def feed(self, source: Source, data: bytes, line: int, position: Read, now: float = 0) -> None:
        """Whole lines, after `line` others of their file. Raises Refused and Excluded."""
        if self._is_resumed:
            last = self._steps[-1] if self._steps else None
            if isinstance(last, Read) and last.file == position.file:
                self._steps.pop()
            self._steps.append(position)
        spans = self.engine.feed(source, data, line, now)
        self._spans += [] if self._is_muted else spans
        self._unstored_bytes += len(data)
        if self._unstored_bytes > _STORED_EVERY_BYTES:
            self.store()

    def settle(self, checkpoint: Checkpoint | None, reason: str = "") -> None:
        """Add the spans that a checkpoint, if one is due, settles. `store` has to follow."""
        engine, closes = self.engine, checkpoint not in (None, "caught up")
        if checkpoint and ((spans := engine.checkpoint(checkpoint, reason)) or closes):
            self._spans += spans
            self._steps.append(Settle(checkpoint, reason))
        copies = len(engine.parsers.copied.found) if engine.parsers.copied else 0
        if closes or engine.is_finished or copies != self._copies_stored:
            keys = record_keys(self._queue.outbox, self.key) | keys_of(engine.parsers)
            self._cursors[_key("records", self.key)] = msgspec.msgpack.encode(keys)
            self._copies_stored = copies

    def store(self, cursors: Cursors | None = None) -> None:
        """Queue the spans so far, together with the driver's own cursors."""
        engine, row, settings = self.engine, self._row, self._settings
        self._unstored_bytes = 0
        if self._spans or self._cursors:  # steps that gave nothing can be taken anew
            row.latest = max(row.latest, engine.root_context[2:])
            folders = dict.fromkeys([*row.folders, *map(encodable, engine.folders)])
            row.folders = list(folders)[:_MOST_FOLDERS]
            self._cursors[_key("session", self.key)] = msgspec.msgpack.encode(row)
            if self._steps:
                entry = f"{_steps_key(self.key)}{self._entries:09}"
                self._cursors[entry], self._steps = msgspec.msgpack.encode(self._steps), []
                self._entries += 1
        if cursors := {**self._cursors, **(cursors or {})}:
            resource = resource_for(engine.agent_name, self._origin.resource)
            signals = settings.wanted_signals
            labels = session_labels(engine.agent_name, engine.repository, resource)
            self._queue.add(
                Settled(self.key, self._spans, resource, cursors, labels, signals, settings.temporality)
            )
            self._spans, self._cursors = [], {}

    def skipped(self, name: str, line: int, cause: str) -> None:
        self.skips += self.is_news
        if self.is_news and self.skips <= _SKIPS_LISTED:
            more = " (further ones in this session are not listed)" if self.skips == _SKIPS_LISTED else ""
            self._report(f"skipped {name}:{line}: {cause}{more}")


def stored_row(outbox: Outbox, session: str) -> SessionRow | None:
    return decoded(outbox.cursor(_key("session", session)), SessionRow)


def record_keys(outbox: Outbox, session: str) -> RecordKeys:
    return decoded(outbox.cursor(_key("records", session)), RecordKeys) or NO_KEYS


def was_allowed(outbox: Outbox, session: str, projects: Projects) -> bool:
    """By what was stored of it, for a session whose records may have gone."""
    row = stored_row(outbox, session)
    return not (row and row.folders) or projects.allows(row.folders[0], row.folders)


def drop_steps(outbox: Outbox, session: str) -> None:
    outbox.add([], dict.fromkeys(outbox.cursors(_steps_key(session))))


def forget(outbox: Outbox, session: str, cursors: Iterable[str] = ()) -> None:
    """It will not be read again. `cursors` are the driver's own."""
    own = _key("session", session), _key("records", session), *outbox.cursors(_steps_key(session))
    outbox.forget(session, dict.fromkeys((*own, *cursors)))


def _key(kind: str, session: str) -> str:
    return f"{_PREFIX}/{kind}/{storable(session)}"


def _steps_key(session: str) -> str:
    return f"{_key(f'steps/{len(session)}', session)}/"
