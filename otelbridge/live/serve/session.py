"""A session's files in the inbox, as the source of a live session."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial

from otelbridge.config import Settings
from otelbridge.engine.copies import Originals, RecordKeys, read_keys
from otelbridge.engine.grouping import reading_order
from otelbridge.engine.parsing import Parsers, Source
from otelbridge.engine.timeouts import Activity, Checkpoint
from otelbridge.engine.transcript import session_key
from otelbridge.export.span_queue import SpanQueue
from otelbridge.formats.base import Json, Refused
from otelbridge.formats.loose import as_object
from otelbridge.inputs.collector.files import EVERY_CHUNK, Assignment, File, Files
from otelbridge.live.serve.metrics import Metrics
from otelbridge.live.session import LiveSession, Origin, Read, record_keys


@dataclass(frozen=True)
class ServeContext:
    """What all sessions share."""

    files: Files
    queue: SpanQueue
    settings: Settings
    lenient: bool
    metrics: Metrics
    report: Callable[[str], None]
    check_running: Callable[[], None] = lambda: None  # raises to end long work
    originals: Originals = field(default_factory=Originals)


class Session:
    """After an `OtelbridgeError` from any method, drop it and make another."""

    def __init__(self, key: str, files: list[File], context: ServeContext, now: float) -> None:
        """Gets back to where the last one was."""
        self.read_to: dict[int, int] = {}
        self._context, self._now = context, now
        self._refused: set[str] = set()  # header ids
        live = self._live = LiveSession(key, context.queue, context.report)
        step = next(iter(live.stored_steps), None)
        if not isinstance(step, Read) or not context.files.has_chunk(step.until):
            live.give_up_steps()
        context.metrics.count("sessions_rebuilt", bool(live.stored_steps))
        first, settings = min((file for file in files if file.known_as), key=reading_order), context.settings
        format, _, id = key.partition("/")
        resource, rules = {**settings.resource, **first.resource}, [settings.projects.elsewhere()]
        live.open(
            Parsers(format, id, lenient=context.lenient, on_skip=self._skipped),
            settings,
            Origin(first.header.created, resource, rules, is_on_this_machine=False),
        )
        self.engine = live.engine
        self._learn_of(files)
        by_id: dict[int | bytes, File] = {file.id: file for file in files}
        live.resume(lambda id, until: self._read(by_id[id], until) if id in by_id else None)
        live.is_news = True

    def activity(self, files: list[File]) -> Activity:
        activity = self.engine.activity(max(file.touched for file in files))
        return activity._replace(has_gap=any(file.held for file in files))

    def read_on(self, files: list[File], now: float) -> None:
        self._now = now
        unread = [file for file in files if file.last_chunk > self.read_to.get(file.id, 0)]
        self._learn_of(unread)
        for file in sorted(unread, key=reading_order):
            self._read(file, file.last_chunk)
        self._live.store()

    def settle(self, checkpoint: Checkpoint) -> None:
        self._live.settle(checkpoint)
        self._live.store()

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
        stored = record_keys(self._context.queue.outbox, session_key(original.format, original.header.id))
        return stored | read_keys(Source(original.format, original.header), chunks)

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
                    self._live.feed(source, chunk.data, chunk.line, Read(file.id, chunk.id), self._now)
                except Refused as error:
                    self._refuse(source, error)
            self.read_to[file.id] = chunk.id

    def _sidecar(self, assignment: Assignment) -> Json:
        chunks = self._context.files.chunks(assignment.sidecar, 0, assignment.sidecar and EVERY_CHUNK)
        return next((as_object(chunk.data.decode("utf-8-sig", "replace")) for chunk in chunks), {})

    def _skipped(self, name: str, line: int, cause: str) -> None:
        self._context.metrics.count("records_skipped", self._live.is_news)
        self._live.skipped(name, line, cause)

    def _refuse(self, source: Source, error: Refused) -> None:
        self._refused.add(source.header.id)
        self.engine.parsers.drop(source)
        if self._live.is_news:
            self._context.metrics.count("files_ignored")
            self._context.report(f"ignoring the rest of {error}")
