"""Spans wait in memory, and a thread sends them with the commands' own exporter.

OpenTelemetry's batch processor keeps 2,048 spans, drops the rest uncounted, and cannot flush within a time.
"""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan

from otelbridge.config import Settings
from otelbridge.errors import OtelbridgeError
from otelbridge.export.backoff import backoff
from otelbridge.export.base import DeliveryError, Fault
from otelbridge.export.batch import MAX_BATCH_BYTES, Batch
from otelbridge.sdk.diagnostics import report, warn
from otelbridge.sdk.limits import MOST_OPEN, MOST_QUEUED_BYTES, MOST_QUEUED_SPANS

_SCOPES = ("session", "turn", "wakeup", "agent")
_DELAY_MS = 1_000
_LONGEST_PAUSE = 30.0


def batch_of(spans: Sequence[ReadableSpan]) -> Batch:
    return Batch(encode_spans(spans).SerializeToString(), len(spans))


class SpanQueue:
    """`add` never waits. Spans that hold others, and so the totals, have twice the room of the rest."""

    def __init__(self, settings: Settings) -> None:
        self._exporter = settings.open_exporter()
        self._most_spans = _number(settings.environ, "OTEL_BSP_MAX_QUEUE_SIZE", MOST_QUEUED_SPANS)
        self._delay = _number(settings.environ, "OTEL_BSP_SCHEDULE_DELAY", _DELAY_MS) / 1000
        self._queue: deque[tuple[ReadableSpan, int]] = deque()
        self._bytes = 0
        self._added = self._handled = 0
        self._dropped: Counter[int] = Counter()  # by trace, until its session asks
        self._lost: Counter[str] = Counter()  # by cause, since the start
        self._changed = threading.Condition()
        self._is_due = threading.Event()
        self._is_closed = False
        self._has_thread = True
        try:
            threading.Thread(target=self._serve, name="otelbridge export", daemon=True).start()
        except RuntimeError:  # Python 3.12 starts none at exit, so `flush` does the work
            self._has_thread = False

    def add(self, span: ReadableSpan) -> None:
        attributes = span.attributes or {}
        size = _size(attributes) + 300 * len(span.events)
        with self._changed:
            fill = max(len(self._queue) / self._most_spans, self._bytes / MOST_QUEUED_BYTES)
            if fill >= 1 and (fill >= 2 or not _holds_others(span)):
                self._lost["the queue was full"] += 1
                if len(self._dropped) >= MOST_OPEN:
                    self._dropped.clear()
                self._dropped[span.context.trace_id] += 1
                return
            self._queue.append((span, size))
            self._bytes += size
            self._added += 1
        if (self._bytes >= MAX_BATCH_BYTES // 2 or fill >= 0.25) and not self._is_due.is_set():
            self._is_due.set()

    def take_dropped(self, trace_id: int) -> int:
        with self._changed:
            return self._dropped.pop(trace_id, 0)

    def flush(self, seconds: float, patience: float) -> bool:
        """Gives up after `seconds`, or after `patience` in which the backend has taken nothing."""
        deadline = time.monotonic() + seconds
        if not self._has_thread:
            self._send_all()
        with self._changed:
            goal = self._added
            self._is_due.set()
            while (seen := self._handled) < goal:
                wait = min(deadline - time.monotonic(), patience)
                if not self._changed.wait_for(lambda: self._handled > seen, wait):
                    break
        self._report_losses()
        if seen < goal:
            warn(f"stopped waiting for {self._exporter} to take the last {goal - seen:,} spans")
        return seen >= goal

    def close(self) -> None:
        self._is_closed = True
        self._is_due.set()

    def _serve(self) -> None:
        while not self._is_closed:
            self._is_due.wait(self._delay)
            self._is_due.clear()
            self._send_all()
            self._report_losses()
        self._exporter.close()

    def _send_all(self) -> None:
        while spans := self._take():
            try:
                self._send(batch_of(spans))
            except Exception as error:
                report(error)
                self._lose(len(spans), "they could not be sent")
            with self._changed:
                self._handled += len(spans)
                self._changed.notify_all()

    def _take(self) -> list[ReadableSpan]:
        spans: list[ReadableSpan] = []
        room = MAX_BATCH_BYTES
        with self._changed:
            while self._queue and (not spans or self._queue[0][1] <= room):
                span, size = self._queue.popleft()
                spans.append(span)
                room -= size
                self._bytes -= size
        return spans

    def _send(self, batch: Batch) -> None:
        """An outage is waited out, while the queue takes what comes."""
        pending, failures = deque([batch]), 0
        while pending and not self._is_closed:
            piece = pending.popleft()
            try:
                receipt = self._exporter.send(piece)
            except DeliveryError as error:
                warn(str(error))
                receipt, unsent = error.receipt, error.unsent or (piece,)
                if error.fault is Fault.RETRYABLE and self._has_thread:
                    pending.extendleft(reversed(unsent))
                    time.sleep(backoff(failures, 1.0, _LONGEST_PAUSE, error.retry_after))
                    failures += 1
                else:
                    self._lose(sum(part.items for part in unsent), "the backend refused them")
            except OtelbridgeError as error:
                warn(str(error))
                self._lose(piece.items, "they could not be sent")
                continue
            if receipt.rejected:
                self._lose(receipt.rejected, "the backend refused them")

    def _lose(self, count: int, cause: str) -> None:
        with self._changed:
            self._lost[cause] += count

    def _report_losses(self) -> None:
        with self._changed:
            losses = list(self._lost.items())
        for cause, count in losses:
            warn(f"{count:,} spans have been dropped so far, because {cause}")


def _holds_others(span: ReadableSpan) -> bool:
    return span.parent is None or (span.attributes or {}).get("otelbridge.kind") in _SCOPES


def _size(attributes: Mapping[str, object]) -> int:
    """About as many bytes as they take in a request. An array's elements are counted as span events."""
    return 100 + sum(40 + len(value) if type(value) is str else 50 for value in attributes.values())


def _number(environ: Mapping[str, str], name: str, default: int) -> int:
    text = environ.get(name, "").strip()
    if text and not (text.isdecimal() and int(text)):
        warn(f"{name}: expected a whole number above 0, so {default} is used")
        return default
    return int(text or default)
