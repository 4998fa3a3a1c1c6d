"""Many sessions' spans to the outbox in one transaction: a sync for each would cost more than all else."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from otelbridge.collector.metrics import Metrics
from otelbridge.delivery.batch import Batch
from otelbridge.delivery.encoding import Batcher, encode_span
from otelbridge.delivery.outbox import Cursors, Outbox, OutboxError, OutboxReplaced, _stream_key
from otelbridge.spans.span import Attributes, Span

_MOST_SPANS = 500


class Settled(NamedTuple):
    session: str
    spans: list[Span]
    resource: Attributes
    cursors: Cursors


class SessionsOutbox(Outbox):
    def add_settled(self, all_settled: Iterable[Settled]) -> int:
        """`add_spans` for each."""
        remember = "INSERT OR IGNORE INTO queued VALUES (?, ?)"
        batches: list[Batch] = []
        cursors: dict[str, bytes | None] = {}
        with self._store.transaction() as db:
            for settled in all_settled:
                key, batcher = _stream_key(settled.session), Batcher(settled.resource)
                fresh = [span for span in settled.spans if db.execute(remember, (key, span.span_id)).rowcount]
                batches += *batcher.add(map(encode_span, fresh)), *batcher.flush()
                cursors.update(settled.cursors)
            self._add(db, batches, cursors)
        self.filled.set()
        return sum(batch.spans for batch in batches)


class Spool:
    """`wait` is given each fault of the outbox. It returns when to try again, or raises."""

    def __init__(self, outbox: SessionsOutbox, metrics: Metrics, wait: Callable[[OutboxError], None]) -> None:
        self.outbox = outbox
        self._metrics = metrics
        self._wait = wait
        self._waiting: list[Settled] = []
        self._spans = 0

    def holds(self, session: str) -> bool:
        return any(settled.session == session for settled in self._waiting)

    def add(self, settled: Settled) -> None:
        self._waiting.append(settled)
        self._spans += len(settled.spans)
        if self._spans >= _MOST_SPANS:
            self.flush()

    def flush(self) -> None:
        while self._waiting:
            try:
                self._metrics.count("spans_queued", self.outbox.add_settled(self._waiting))
                self.clear()
            except OutboxReplaced:
                raise
            except OutboxError as error:
                self._wait(error)

    def clear(self) -> None:
        self._waiting, self._spans = [], 0
