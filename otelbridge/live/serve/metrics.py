"""The server's own counts, for Prometheus. No label holds anything that a client chose."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

_COUNTERS = {
    "requests": "Requests that carried records or events, by outcome.",
    "records": "Records and events received: accepted, repeated, rejected, or of an ignored file.",
    "records_skipped": "Accepted records that their format could not use.",
    "gaps": "Times that a file went on without records that never came.",
    "files_ignored": "Files in no format that can travel as lines, refused, or of an excluded project.",
    "sessions_rebuilt": "Sessions read again from disk, after a restart or to stay within --max-sessions.",
    "sessions_closed_early": "Sessions closed because the inbox was full, or after a fault.",
    "spans_queued": "Spans put in the outbox.",
    "spans_sent": "Spans that the backend has accepted.",
    "spans_lost": "Spans that the backend has rejected for good.",
}
_GAUGES = {
    "sessions_open": "Sessions that have spans still to give.",
    "sessions_in_memory": "Those of them that are in memory.",
    "files_waiting": "Files that wait for more records, a parent or an original before they are read.",
    "lag_seconds": "How long the present pass over new records has taken so far.",
    "inbox_bytes": "Disk used by raw records.",
    "inbox_limit_bytes": "The most that they may use.",
    "outbox_bytes": "Disk used by spans that wait for the backend.",
    "outbox_spans": "Spans that wait for the backend.",
    "outbox_wait_seconds": "How long the oldest batch of any signal has waited for its backend.",
    "outbox_set_aside_spans": "Spans that the backend refused, and that are kept.",
}
_OUTCOMES = {
    "requests": ("ok", "malformed", "too_large", "unauthenticated", "unavailable"),
    "records": ("accepted", "repeated", "rejected", "ignored"),
}


class Metrics:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._readings: Mapping[str, float] = {}
        self._mutex = threading.Lock()
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def count(self, name: str, more: int = 1, outcome: str = "") -> None:
        with self._mutex:
            self._counts[name, outcome] += more

    def render(self, readings: Mapping[str, float]) -> bytes:
        """`readings` has the gauges, and the counters that are kept elsewhere."""
        self._readings = readings
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for name, meaning in _COUNTERS.items():
            outcomes = _OUTCOMES.get(name)
            counter = CounterMetricFamily(
                f"otelbridge_{name}", meaning, labels=["outcome"] if outcomes else []
            )
            for outcome in outcomes or ("",):
                counter.add_metric([outcome], self._readings.get(name, self._counts[name, outcome]))
            yield counter
        for name, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"otelbridge_{name}", meaning, self._readings.get(name, 0))
