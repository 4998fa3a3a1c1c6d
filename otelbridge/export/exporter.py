"""Opening an exporter. Retry, halving and partial success live here, once, above the transports."""

import re
import time
from itertools import count
from typing import NamedTuple

from otelbridge.export.backoff import backoff
from otelbridge.export.base import DeliveryError, Exporter, Fault, Receipt
from otelbridge.export.batch import Batch, halve
from otelbridge.export.files import open_file
from otelbridge.export.settings import Destination
from otelbridge.export.signals import NAMES
from otelbridge.export.transport import Failure, TooLarge, Transport

__all__ = [
    "ONE_ATTEMPT",
    "DeliveryError",
    "Exporter",
    "Fault",
    "Receipt",
    "Retry",
    "open_exporter",
    "open_file",
]

_LONGEST_PAUSE = 5.0
_LONGEST_QUOTE = 300
_HOPELESS_ITEMS = 32  # when this many are too large one by one, and none gets through, stop halving
# Prometheus's words for points that it will not take.
_METRICS_HINTS = (
    (
        "temporality",
        "it takes no delta points: start Prometheus with --enable-feature=otlp-native-delta-ingestion, "
        "or set OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=cumulative",
    ),
    (
        "too old|too-old|out of bounds|out of order",
        "points stand at the time of the work, and it takes none of that time: widen "
        "out_of_order_time_window, as `otelbridge config prometheus` does",
    ),
    ("duplicate sample", "it already has other values for those times, sent with other prices or settings"),
)


class Retry(NamedTuple):
    """For how long a request is tried again, in seconds from its first attempt."""

    seconds: float = 30.0
    # Until the endpoint has answered once, it is more likely mistyped than restarting.
    unanswered_seconds: float = 3.0
    first_pause: float = 0.2


ONE_ATTEMPT = Retry(0.0, 0.0)
_DEFAULT_RETRY = Retry()


def open_exporter(destination: Destination, retry: Retry = _DEFAULT_RETRY) -> Exporter:
    """Nothing connects until the first batch. A bad certificate file raises SettingError."""
    if destination.protocol == "grpc":
        from otelbridge.export.over_grpc import GrpcTransport

        return _NetworkExporter(destination, GrpcTransport(destination), retry)
    from otelbridge.export.over_http import HttpTransport

    return _NetworkExporter(destination, HttpTransport(destination), retry)


class _NetworkExporter(Exporter):
    def __init__(self, destination: Destination, transport: Transport, retry: Retry) -> None:
        self._destination = destination
        self._transport = transport
        self._retry = retry
        self._answered = False
        self._refused_bytes = float("inf")  # the smallest batch found too large so far

    def __str__(self) -> str:
        return str(self._destination)

    def close(self) -> None:
        self._transport.close()

    def send(self, batch: Batch) -> Receipt:
        receipt = Receipt(0)
        batch, noun = batch._replace(offset=0), NAMES[batch.signal].noun
        pending = [batch]  # a stack: the last goes first
        try:
            while pending:
                piece = pending[-1]
                if piece.items > 1 and len(piece.payload) >= self._refused_bytes:
                    pending[-1:] = reversed(halve(piece))
                    continue
                try:
                    receipt = receipt.plus(self._send_whole(piece))
                except TooLarge:
                    if piece.items > 1:
                        self._refused_bytes = len(piece.payload)
                        continue
                    if not piece.items or (receipt.rejected >= _HOPELESS_ITEMS and not receipt.accepted):
                        self._refused_bytes, receipt, pending = float("inf"), Receipt(0), [batch]
                        raise Failure(f"it finds even single {noun}s too large", Fault.ENDPOINT) from None
                    cause = f"a {noun} of {len(piece.payload):,} bytes is too large for the receiver"
                    receipt = receipt.plus(Receipt(0, 1, cause, (piece,)))
                pending.pop()
        except Failure as failure:
            error = DeliveryError(self._explain(failure), failure.fault, failure.retry_after)
            error.receipt, error.unsent = receipt, tuple(reversed(pending))
            error.may_pass = failure.may_pass
            raise error from None
        if receipt.too_large:
            self._refused_bytes = float("inf")  # it may have refused everything for a while
        return receipt

    def _send_whole(self, batch: Batch) -> Receipt:
        started, failures = time.monotonic(), count()
        while True:
            try:
                rejected, message = self._transport.export(batch.payload)
            except Failure as failure:
                self._answered |= failure.answered
                budget = self._retry.seconds if self._answered else self._retry.unanswered_seconds
                wait = backoff(next(failures), self._retry.first_pause, _LONGEST_PAUSE, failure.retry_after)
                if failure.fault is not Fault.RETRYABLE or time.monotonic() - started + wait >= budget:
                    raise
                time.sleep(wait)
            else:
                self._answered = True
                rejected = min(max(rejected, 0), batch.items)
                return Receipt(batch.items - rejected, rejected, self._printable(message))

    def _explain(self, failure: Failure) -> str:
        hint = f"it asks for a wait of {failure.retry_after:.0f} s" if failure.retry_after else failure.hint
        if failure.fault is Fault.REFUSED and self._destination.signal == "metrics":
            hint = next((it for words, it in _METRICS_HINTS if re.search(words, failure.cause)), hint)
        return f"cannot send to {self}: {self._printable(failure.cause)}" + (f"; {hint}" if hint else "")

    def _printable(self, text: str) -> str:
        """A receiver's words as one short line, without any credential that it echoed."""
        values = [value for _, value in self._destination.headers]
        values += [pair.partition("=")[2] for pair in self._destination.query.split("&")]
        for secret in (word for value in values for word in value.split() if len(word) >= 8):
            text = text.replace(secret, "***")
        line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        return line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "..."
