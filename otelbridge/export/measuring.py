"""What settled spans add to each metric. No attribute here grows with sessions, paths or commands."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from otelbridge.spans import attributes as names
from otelbridge.spans.span import Span, Value

Labels = tuple[tuple[str, Value], ...]


class Instrument(NamedTuple):
    """A histogram if it has bounds, else a sum."""

    unit: str
    description: str
    bounds: tuple[float, ...] = ()
    is_gauge: bool = False


COST, TOKENS, DURATION = "otelbridge.cost", "gen_ai.client.token.usage", "gen_ai.client.operation.duration"
OUTBOX_AGE = "otelbridge.outbox.age"

# The histograms' bounds are those that the GenAI conventions advise.
INSTRUMENTS = {
    COST: Instrument("{USD}", "Estimated cost, where the model's price is known"),
    TOKENS: Instrument("{token}", "Input and output tokens", tuple(4.0**power for power in range(14))),
    DURATION: Instrument("s", "Time for a model's response", tuple(2**power / 100 for power in range(14))),
    "otelbridge.cache.tokens": Instrument("{token}", "Input tokens read from, or written to, the cache"),
    "otelbridge.unpriced_calls": Instrument("{call}", "Responses with no cost of their own"),
    "otelbridge.sessions": Instrument("{session}", "Sessions begun"),
    "otelbridge.turns": Instrument("{turn}", "Prompts that a person gave"),
    "otelbridge.tool.calls": Instrument("{call}", "Tool calls"),
    "otelbridge.tool.failures": Instrument("{call}", "Tool calls that failed or were denied"),
    "otelbridge.risks": Instrument("{call}", "Calls that attempted something risky"),
    OUTBOX_AGE: Instrument("s", "How long a stalled signal's oldest batch has waited", is_gauge=True),
}


class Point(Struct, array_like=True, gc=False):
    metric: str
    labels: Labels
    time: int
    value: float
    span_id: bytes = b""
    id: bytes = b""  # the same whenever its span is measured
    family: str = ""  # points of different families never share a series
    # A cumulative point's: when its total began, and for a histogram the count in each bucket.
    start: int = 0
    buckets: tuple[int, ...] = ()
    session_id: str = ""


def session_labels(agent: str, repository: str, resource: Mapping[str, Value]) -> Labels:
    """The person stands here as well, since backends keep few of a resource's attributes."""
    pairs = (
        (names.AGENT, agent),
        (names.REPOSITORY, repository),
        (names.PERSON, resource.get(names.PERSON, "")),
    )
    return tuple(pair for pair in pairs if pair[1])


def measure(spans: Iterable[Span], session: Labels, shift: int = 0) -> list[Point]:
    points = []
    families = f"work {session}", f"usage {session}"
    for span in spans:
        is_usage = span.kind in ("model", "overhead")
        # A live session or turn may be closed at another time than in a replay, but it begins at the same.
        time = max((span.start if span.kind in ("session", "turn") else span.end) + shift, 10**7)
        number = int.from_bytes(span.span_id)
        for metric, labels, value in _usage(span) if is_usage else _work(span):
            id = (number ^ crc32(f"{metric}{labels[-1:]}".encode())).to_bytes(8)
            point = Point(metric, session + labels, time, value, span.span_id, id, families[is_usage])
            point.session_id = span.session_id
            points.append(point)
    return points


def repository_of(point: Point) -> str:
    return next((str(value) for name, value in point.labels if name == names.REPOSITORY), "")


def rename_repository(point: Point, name: str) -> None:
    old, new = (names.REPOSITORY, repository_of(point)), (names.REPOSITORY, name)
    point.labels = tuple(new if pair == old else pair for pair in point.labels)
    point.family = point.family.replace(repr(old), repr(new))


def _usage(span: Span) -> Iterator[tuple[str, Labels, float]]:
    model: Labels = (names.OPERATION, names.OPERATIONS[span.kind]), (names.PROVIDER, span.provider)
    if span.model:
        model += (names.REQUEST_MODEL, span.request_model), (names.MODEL, span.model)
    if span.kind == "model" and not span.is_late:
        failure = ((names.ERROR_TYPE, span.error_type),) if span.error_type else ()
        yield DURATION, model + failure, (span.end - span.start) / 1e9
        if span.cost is None:
            yield "otelbridge.unpriced_calls", model, 1
    if span.cost is not None:
        yield COST, model, float(span.cost)
    if usage := span.usage:
        for kind, tokens in ("input", usage.input), ("output", usage.output):
            yield TOKENS, (*model, ("gen_ai.token.type", kind)), tokens
        for kind, tokens in ("read", usage.cache_read), ("write", usage.cache_write):
            if tokens:
                yield "otelbridge.cache.tokens", (*model, ("otelbridge.cache.use", kind)), tokens


def _work(span: Span) -> Iterator[tuple[str, Labels, float]]:
    if span.kind == "tool":
        tool = (names.TOOL, span.tool)
        yield "otelbridge.tool.calls", (tool,), 1
        if span.error is not None:
            yield "otelbridge.tool.failures", (tool, (names.ERROR_TYPE, span.error_type or "_OTHER")), 1
    elif span.kind == "turn":
        yield "otelbridge.turns", (), 1
    elif span.session and not span.session.part:
        yield "otelbridge.sessions", (), 1
    for name in dict.fromkeys(risk.name for risk in span.risks):
        risks = [risk for risk in span.risks if risk.name == name]
        shown = (("otelbridge.risk.secret_shown", "true"),) if any(risk.secret for risk in risks) else ()
        # The last label goes into a point's id.
        yield "otelbridge.risks", ((names.SEVERITY, names.severity(risks)), *shown, (names.RISK, name)), 1
