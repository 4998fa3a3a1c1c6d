"""Metric points to OTLP protobuf."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby

from otelbridge.export.batch import MAX_BATCH_BYTES, Batch
from otelbridge.export.measuring import INSTRUMENTS, Point
from otelbridge.export.wire import Envelope, Pairs, field, text_field
from otelbridge.spans.span import MIN_DURATION, Value

_DAY = 86_400 * 10**9
_HEADS_BYTES = 200 * len(INSTRUMENTS)
_DELTA, _CUMULATIVE, _MONOTONIC = b"\x10\x01", b"\x10\x02", b"\x18\x01"
_MOST_INT = 2**63 - 1

_pack_times = struct.Struct("<BQBQ").pack  # fields 2 and 3
_pack_double, _pack_int = struct.Struct("<Bd").pack, struct.Struct("<Bq").pack
_number_pairs, _histogram_pairs = Pairs(b"\x3a").of, Pairs(b"\x4a").of


def point_batches(points: Iterable[Point], resource: Mapping[str, Value]) -> Iterator[tuple[Batch, bytes]]:
    """Each with its points' ids, in order.

    A batch holds one day at most: a backend refuses a whole request for one point that is too old.
    """
    envelope = Envelope(resource)
    room = MAX_BATCH_BYTES - envelope.size - _HEADS_BYTES
    waiting: list[tuple[Point, bytes]] = []
    size = 0
    for point in sorted(points, key=lambda point: point.time):
        encoded = field(b"\x0a", _encode(point))
        if waiting and (size + len(encoded) > room or point.time // _DAY != waiting[0][0].time // _DAY):
            yield _batch(waiting, envelope)
            waiting, size = [], 0
        waiting.append((point, encoded))
        size += len(encoded)
    if waiting:
        yield _batch(waiting, envelope)


def buckets_of(point: Point) -> tuple[int, ...]:
    """Empty for a sum."""
    bounds = INSTRUMENTS[point.metric].bounds
    place = bisect_left(bounds, point.value)
    return (0,) * place + (1,) + (0,) * (len(bounds) - place) if bounds else ()


def _batch(points: list[tuple[Point, bytes]], envelope: Envelope) -> tuple[Batch, bytes]:
    points.sort(key=lambda pair: pair[0].metric)
    temporality = _CUMULATIVE if points[0][0].start else _DELTA
    metrics = [
        _metric(name, b"".join(encoded for _, encoded in its), temporality)
        for name, its in groupby(points, lambda pair: pair[0].metric)
    ]
    return Batch(envelope.around(metrics), len(points), "metrics"), b"".join(it.id for it, _ in points)


def _metric(name: str, points: bytes, temporality: bytes) -> bytes:
    unit, description, bounds, is_gauge = INSTRUMENTS[name]
    if is_gauge:
        data = field(b"\x2a", points)
    elif bounds:
        data = field(b"\x4a", points + temporality)
    else:
        data = field(b"\x3a", points + temporality + _MONOTONIC)
    head = text_field(b"\x0a", name) + text_field(b"\x12", description) + text_field(b"\x1a", unit)
    return field(b"\x12", head + data)


def _encode(point: Point) -> bytes:
    times, value = _pack_times(0x11, point.start or point.time - MIN_DURATION, 0x19, point.time), point.value
    if not INSTRUMENTS[point.metric].bounds:
        number = _pack_int(0x31, min(value, _MOST_INT)) if type(value) is int else _pack_double(0x21, value)
        return times + number + _number_pairs(point.labels)
    parts = [times, _pack_double(0x29, value), _counts(point.metric, point.buckets or buckets_of(point))]
    if not point.start:
        parts += _pack_double(0x59, value), _pack_double(0x61, value)  # the least and the most
    return b"".join([*parts, _histogram_pairs(point.labels)])


@lru_cache(maxsize=64)
def _counts(metric: str, buckets: tuple[int, ...]) -> bytes:
    bounds = INSTRUMENTS[metric].bounds
    return (
        _pack_int(0x21, sum(buckets))
        + field(b"\x32", struct.pack(f"<{len(buckets)}Q", *buckets))
        + field(b"\x3a", struct.pack(f"<{len(bounds)}d", *bounds))
    )
