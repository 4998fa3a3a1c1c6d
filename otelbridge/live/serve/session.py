"""One session, from the inbox through the engine to the outbox.

Each step that gave spans is stored in the same transaction as they are, and taken again after a restart.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import msgspec
from msgspec import Struct

from otelbridge.engine.copies import Originals, RecordKeys, keys_of, read_keys
from otelbridge.engine.grouping import reading_order
from otelbridge.engine.parsing import Parsers, Source
from otelbridge.engine.session import Engine
from otelbridge.engine.timeouts import Activity, Checkpoint
from otelbridge.engine.transcript import session_key
from otelbridge.export.encoding import resource_for
from otelbridge.export.measuring import session_labels
from otelbridge.export.outbox import Settled, decoded
from otelbridge.export.signals import Signal, Temporality
from otelbridge.export.span_queue import SpanQueue
from otelbridge.formats.base import Json, Refused
from otelbridge.formats.loose import as_object
from otelbridge.inputs.collector.files import EVERY_CHUNK, Assignment, File, Files
from otelbridge.live.serve.metrics import Metrics
from otelbridge.spans.options import Options
from otelbridge.spans.span import Attributes, Span
from otelbridge.spans.tree import RootContext

# A file and the chunk up to which it was read, or else a checkpoint.
StepRow = tuple[int, int] | Literal["caught up", "paused", "abandoned", "ended"]

_PREFIX = "serve/1"  # the number is the version of these cursors
_STORED_EVERY_SPANS = 2_000
_SKIPS_LISTED = 5


class _RootsRow(Struct):
    """How many have closed, and the time up to which they cover the session."""

    before_steps: tuple[int, int] = (0, 0)
    latest: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class ServeContext:
    """What all sessions share."""

    files: Files
    queue: SpanQueue
    options: Options
    resource: Attributes
    lenient: bool
    metrics: Metrics
    report: Callable[[str], None]
    check_running: Callable[[], None] = lambda: None  # raises to end long work
    signals: Sequence[Signal] = ("traces",)
    temporality: Temporality = "delta"
    originals: Originals = field(default_factory=Originals)


def steps_of(session: str) -> str:
    return f"{_PREFIX}/steps/{len(session)}/{session}/"


def roots_of(session: str) -> str:
    return f"{_PREFIX}/roots/{session}"


def records_of(session: str) -> str:
    return f"{_PREFIX}/records/{session}"


class Session:
    """After an `OtelbridgeError` from any method, drop it and make another."""

    def __init__(
        self, key: str, files: list[File], context: ServeContext, now: float, *, remake: bool = False
    ) -> None:
        """Gets back to where the last one was. With `remake`, the spans on the way are offered again."""
        self.key = key
        self.read_to: dict[int, int] = {}
        self._context, self._outbox, self._now = context, context.queue.outbox, now
        self._refused: set[str] = set()  # header ids
        self._spans: list[Span] = []
        self._steps: list[StepRow] = []
        self._skips, self._is_news = 0, False

        if context.queue.holds(key):
            context.queue.flush()
        stored = self._outbox.cursors(steps_of(key))
        self._roots = decoded(self._outbox.cursor(roots_of(key)), _RootsRow) or _RootsRow()
        steps = [step for value in stored.values() for step in decoded(value, list[StepRow]) or ()]
        self._cursors: dict[str, bytes | None] = {}
        self._entries = len(stored)
        if not steps or isinstance(steps[0], str) or not context.files.has_chunk(steps[0][1]):
            # Its records have been removed, so what comes now goes on from the roots that were sent.
            steps, self._entries, self._cursors = [], 0, dict.fromkeys(stored)
            self._roots.before_steps = self._roots.latest
        first = min((file for file in files if file.known_as), key=reading_order)
        self._resource = context.resource | first.resource
        format, _, id = key.partition("/")
        self.engine = Engine(
            Parsers(format, id, lenient=context.lenient, on_skip=self._skipped),
            context.options,
            start=first.header.created,
            root_context=RootContext(b"", b"", *self._roots.before_steps),
        )
        self._learn_of(files)
        by_id = {file.id: file for file in files}
        for step in steps:
            if isinstance(step, str):
                self._spans += self.engine.checkpoint(step)
            elif step[0] in by_id:
                self._read(by_id[step[0]], step[1])
            if remake:
                self._queue({})
            self._spans = []
        context.metrics.count("sessions_rebuilt", bool(steps))
        self._is_news = True

    def activity(self, files: list[File]) -> Activity:
        activity = self.engine.activity(max(file.touched for file in files))
        return activity._replace(has_gap=any(file.held for file in files))

    def read_on(self, files: list[File], now: float) -> None:
        self._now = now
        unread = [file for file in files if file.last_chunk > self.read_to.get(file.id, 0)]
        self._learn_of(unread)
        for file in sorted(unread, key=reading_order):
            self._read(file, file.last_chunk)
        self._store()

    def settle(self, checkpoint: Checkpoint) -> None:
        self._spans += self.engine.checkpoint(checkpoint)
        self._steps.append(checkpoint)
        if checkpoint != "caught up" or self.engine.has_ended:
            keys = self._stored_keys(self.key) | keys_of(self.engine.parsers)
            self._cursors[records_of(self.key)] = msgspec.msgpack.encode(keys)
        self._store()

    def _learn_of(self, files: Iterable[File]) -> None:
        parsers = self.engine.parsers
        for file in files:
            if file.assignment and file.header.id not in parsers.known:
                parsers.known.add(file.header.id)
                if file.assignment.originals:
                    self._learn_of_originals(file.assignment)

    def _learn_of_originals(self, assignment: Assignment) -> None:
        """Their records may have been removed since, and their keys are then all that is left."""
        files, parsers = self._context.files, self.engine.parsers
        originals = [(file, until) for id, until in assignment.originals if (file := files.get(id))]
        readers: dict[Hashable, Callable[[], RecordKeys]] = {
            (file.id, until): partial(self._keys_in, file, until) for file, until in originals
        }
        parsers.originals = [file.header.id for file, _ in originals]
        parsers.copied = self._context.originals.copied_from(readers)

    def _keys_in(self, original: File, until: int) -> RecordKeys:
        chunks = self._context.files.data(original.id, until)
        stored = self._stored_keys(session_key(original.format, original.header.id))
        return stored | read_keys(Source(original.format, original.header), chunks)

    def _stored_keys(self, session: str) -> RecordKeys:
        return decoded(self._outbox.cursor(records_of(session)), RecordKeys) or RecordKeys()

    def _read(self, file: File, until: int) -> None:
        if file.assignment is None:  # a sidecar
            self.read_to[file.id] = until
            return
        sidecar = partial(self._sidecar, file.assignment)
        source = Source(file.format, file.assignment.header.header(), file.label, sidecar)
        for chunk in self._context.files.chunks(file.id, self.read_to.get(file.id, 0), until):
            self._context.check_running()
            if source.header.id not in self._refused:
                try:
                    self._spans += self.engine.feed(source, chunk.data, chunk.line, self._now)
                except Refused as error:
                    self._refuse(source, error)
            self.read_to[file.id] = chunk.id
            if self._is_news:
                self._steps.append((file.id, chunk.id))
                if len(self._spans) >= _STORED_EVERY_SPANS:
                    self._store()

    def _sidecar(self, assignment: Assignment) -> Json:
        chunks = self._context.files.chunks(assignment.sidecar, 0, assignment.sidecar and EVERY_CHUNK)
        return next((as_object(chunk.data.decode("utf-8-sig", "replace")) for chunk in chunks), {})

    def _skipped(self, name: str, line: int, cause: str) -> None:
        if self._is_news:
            self._context.metrics.count("records_skipped")
            self._skips += 1
            if self._skips <= _SKIPS_LISTED:
                self._context.report(f"skipped {name}:{line}: {cause}")

    def _refuse(self, source: Source, error: Refused) -> None:
        self._refused.add(source.header.id)
        self.engine.parsers.drop(source)
        if self._is_news:
            self._context.metrics.count("files_ignored")
            self._context.report(f"ignoring the rest of {error}")

    def _store(self) -> None:
        if not self._spans:
            return  # steps that gave nothing can be taken anew
        self._roots.latest = max(self._roots.latest, self.engine.root_context[2:])
        self._cursors[f"{steps_of(self.key)}{self._entries:09}"] = msgspec.msgpack.encode(self._steps)
        self._cursors[roots_of(self.key)] = msgspec.msgpack.encode(self._roots)
        self._queue(self._cursors)
        self._spans, self._steps, self._cursors = [], [], {}
        self._entries += 1

    def _queue(self, cursors: dict[str, bytes | None]) -> None:
        context, agent = self._context, self.engine.agent_name
        resource = resource_for(agent, self._resource)
        labels = session_labels(agent, self.engine.repository, resource)
        context.queue.add(
            Settled(self.key, self._spans, resource, cursors, labels, context.signals, context.temporality)
        )
