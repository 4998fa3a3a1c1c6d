"""A session at rest to encoded batches. This is the part of `replay` that runs on every core."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from otelbridge.errors import OtelbridgeError
from otelbridge.export.batch import Batch
from otelbridge.export.encoding import Batcher, encode_span, resource_for
from otelbridge.export.logs import log_records
from otelbridge.export.measuring import measure, session_labels
from otelbridge.export.signals import Signal
from otelbridge.inputs.reading import SessionReader, Skips
from otelbridge.inputs.sessions import Session
from otelbridge.replay.delivery import Measured
from otelbridge.spans.options import Options
from otelbridge.spans.span import Span
from otelbridge.spans.tree import RootContext
from otelbridge.words import rfc3339


class Progress(NamedTuple):
    bytes_read: int


@dataclass
class Outcome:
    """How one session went. It follows the session's batches."""

    root: Span | None = None  # None if the session was refused, or holds nothing of its own
    spans: int = 0
    encoded_bytes: int = 0
    skips: Skips = field(default_factory=Skips)
    problem: str = ""


@dataclass(frozen=True)
class Replayer:
    options: Options
    resource: Mapping[str, str]
    lenient: bool = False
    end_at: int = 0  # where each session is moved to end, if anywhere
    signals: Sequence[Signal] = ("traces",)
    root_context: RootContext = field(default_factory=RootContext)
    job: Mapping[str, str] = field(default_factory=dict)  # of a CI run, so it stays off metrics

    def __call__(self, session: Session) -> Iterator[Batch | Measured | Progress | Outcome]:
        read: list[int] = []
        reader = SessionReader(session, self.lenient, read.append, root_context=self.root_context)
        outcome = Outcome(skips=reader.skips)
        batchers: dict[Signal, Batcher] = {}
        unread, signals = session.size, self.signals
        # Fresh ids make a new trace of the same work, and its cost must not count again.
        measures_apart = "metrics" in signals and self.options.salt and not self.end_at
        try:
            shift = self._shift(session)
            for agent_name, spans in reader.spans(self.options):
                if spans and (facts := spans[-1].session):
                    outcome.root = spans[-1]
                    if self.end_at:
                        facts.original_start = rfc3339(outcome.root.start)
                if not batchers:
                    resource = resource_for(agent_name, {**self.job, **self.resource})
                    batchers = {
                        signal: Batcher(resource, signal) for signal in signals if signal != "metrics"
                    }
                results: list[Batch | Measured] = []
                if "traces" in signals:
                    encoded = [encode_span(span, shift) for span in spans]
                    outcome.spans += len(encoded)
                    outcome.encoded_bytes += sum(map(len, encoded))
                    results += batchers["traces"].add(encoded)
                if "logs" in signals:
                    labels = session_labels(agent_name, reader.repository, self.resource)
                    results += batchers["logs"].add(it for _, it in log_records(spans, labels, shift))
                if "metrics" in signals and not measures_apart:
                    results.append(self._measured(reader, agent_name, spans, shift))
                if results:
                    step = min(sum(read), unread)  # a compressed file gives more than its size
                    read.clear()
                    unread -= step
                    yield from (*results, Progress(step))
            for batcher in batchers.values():
                yield from batcher.flush()
            if measures_apart:
                reader = SessionReader(session, self.lenient)
                for agent_name, spans in reader.spans(replace(self.options, salt="")):
                    yield self._measured(reader, agent_name, spans, 0)
        except OtelbridgeError as error:
            outcome.problem = str(error)
        yield from (Progress(unread), outcome)

    def _measured(self, reader: SessionReader, agent_name: str, spans: list[Span], shift: int) -> Measured:
        labels = session_labels(agent_name, reader.repository, self.resource)
        return Measured(resource_for(agent_name, self.resource), measure(spans, labels, shift))

    def _shift(self, session: Session) -> int:
        """Spans go out before the session's end is known, so finding it takes a pass of its own."""
        if not self.end_at:
            return 0
        settled = SessionReader(session, self.lenient).spans(self.options)
        return self.end_at - max((span.end for _, spans in settled for span in spans), default=self.end_at)
