"""Sending a replay as it is made. A signal that fails leaves the others to finish."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from otelbridge.errors import OtelbridgeError
from otelbridge.export.base import DeliveryError, Exporter, Fault, Receipt
from otelbridge.export.batch import MAX_BATCH_BYTES, Batch
from otelbridge.export.cumulative import accumulate
from otelbridge.export.encoding import join
from otelbridge.export.measuring import Point
from otelbridge.export.points import point_batches
from otelbridge.export.signals import Signal, Temporality, amount
from otelbridge.export.timeline import Timeline
from otelbridge.spans.span import Attributes


class Measured(NamedTuple):
    """Points cannot be encoded where they are made, since their times depend on other sessions'."""

    resource: Attributes
    points: list[Point]


class Delivery:
    """Raises OtelbridgeError once every signal has failed."""

    def __init__(
        self, exporters: Mapping[Signal, Exporter], timeline: Timeline, temporality: Temporality
    ) -> None:
        self.receipts = dict.fromkeys(exporters, Receipt(0))
        self.failures: dict[Signal, str] = {}
        self._exporters, self._timeline, self._temporality = exporters, timeline, temporality
        self._waiting: dict[Signal, list[Batch]] = {signal: [] for signal in exporters}
        self._bytes = Counter[Signal]()
        self._to_total = defaultdict[tuple[tuple[str, object], ...], list[Measured]](list)

    def add(self, result: Batch | Measured) -> None:
        if isinstance(result, Batch):
            self._add(result)
        elif self._temporality == "cumulative":
            self._timeline.keep_in_series(result.points)
            self._to_total[tuple(result.resource.items())].append(result)
        elif "metrics" not in self.failures:
            for points, resource in self._timeline.instance.split(result.points, result.resource):
                self._timeline.place(points)
                self._add_points(points, resource)

    def finish(self) -> None:
        for results in self._to_total.values():
            every = [point for it in results for point in it.points]
            for points, resource in self._timeline.instance.split(every, results[0].resource):
                self._add_points(list(accumulate(points, resource, {})), resource)
        for signal in self._waiting:
            self._flush(signal)

    def _add_points(self, points: list[Point], resource: Attributes) -> None:
        for batch, _ in point_batches(points, resource):
            self._add(batch)

    def _add(self, batch: Batch) -> None:
        """Small sessions share a request."""
        if self._bytes[batch.signal] + len(batch.payload) > MAX_BATCH_BYTES:
            self._flush(batch.signal)
        self._waiting[batch.signal].append(batch)
        self._bytes[batch.signal] += len(batch.payload)

    def _flush(self, signal: Signal) -> None:
        batches, self._waiting[signal], self._bytes[signal] = self._waiting[signal], [], 0
        if not batches or signal in self.failures:
            return
        try:
            self._send(batches, signal)
        except DeliveryError as error:
            accepted = self.receipts[signal].accepted
            self.failures[signal] = f"{error} (after {amount(accepted, signal)})" if accepted else str(error)
            if len(self.failures) == len(self._exporters):
                raise OtelbridgeError("; ".join(self.failures.values())) from None

    def _send(self, batches: list[Batch], signal: Signal) -> None:
        try:
            receipt = self._exporters[signal].send(join(batches))
        except DeliveryError as error:
            receipt = error.receipt
            is_whole = not receipt.accepted and not receipt.rejected
            if signal != "metrics" or error.fault is not Fault.REFUSED or error.may_pass or not is_whole:
                self.receipts[signal] = self.receipts[signal].plus(receipt)
                raise
            # One day may be too old for the backend, and must not cost the others.
            if len(batches) > 1:
                for batch in batches:
                    self._send([batch], signal)
                return
            cause = str(error).removeprefix(f"cannot send to {self._exporters[signal]}: ")
            receipt = Receipt(0, batches[0].items, cause)
        self.receipts[signal] = self.receipts[signal].plus(receipt)
