"""Running totals, for backends that take no deltas."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import add

from msgspec import Struct

from otelbridge.digests import digest
from otelbridge.export.measuring import Point
from otelbridge.export.points import buckets_of
from otelbridge.spans.span import Value

_MILLISECOND = 10**6


class Total(Struct, array_like=True):
    """A series so far. The outbox stores these."""

    start: int
    time: int
    value: int | float
    buckets: tuple[int, ...]


def accumulate(
    points: Iterable[Point],
    resource: Mapping[str, Value],
    totals: dict[str, Total],
    stored: Callable[[str], Total | None] = lambda series: None,
) -> Iterator[Point]:
    """`totals` gets the new state of each series.

    A series opens with a zero, without which its first point would show no increase. A total cannot go
    back in time, so work that is older than its series' last point stands just after that.
    """
    prefix = repr(sorted(resource.items()))
    for point in sorted(points, key=lambda point: point.time):
        series, buckets = digest(f"{prefix}{point.metric}{point.labels}"), buckets_of(point)
        total = totals.get(series) or stored(series)
        if total is None:
            start = point.time - _MILLISECOND
            total = Total(start, start, type(point.value)(), (0,) * len(buckets))
            yield _as_point(total, point)
        time = max(point.time, total.time + _MILLISECOND)
        total = Total(total.start, time, total.value + point.value, tuple(map(add, total.buckets, buckets)))
        totals[series] = total
        yield _as_point(total, point)


def _as_point(total: Total, of: Point) -> Point:
    return Point(of.metric, of.labels, total.time, total.value, start=total.start, buckets=total.buckets)
