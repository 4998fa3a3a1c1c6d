"""From sessions at rest to a report. `Reporter` is the part that runs on every core."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from otelbridge.errors import OtelbridgeError
from otelbridge.inputs.reading import SessionReader, Skips
from otelbridge.inputs.sessions import Session
from otelbridge.report.checking import Charge, charges_of
from otelbridge.report.ledger import ledger_of
from otelbridge.report.model import Report, SessionReport, Summary
from otelbridge.report.page_data import SessionData, Texts, session_data
from otelbridge.report.steps import Step, Trace, moment, shortened, step_of
from otelbridge.report.summary import Merger, summarize
from otelbridge.spans.facts import SessionFacts
from otelbridge.spans.options import Content, Options
from otelbridge.spans.span import Span
from otelbridge.spans.titles import title_of

_PROGRESS_BYTES = 4_000_000
_OPENING = 500  # characters of a prompt or reply


@dataclass
class Outcome:
    """How one session went. It has no report if it was refused, or holds nothing of its own."""

    skips: Skips
    report: SessionReport | None = None
    page: SessionData | None = None
    problem: str = ""
    charges: Sequence[Charge] = ()


@dataclass(frozen=True)
class Reporter:
    options: Options
    lenient: bool = False
    with_ledger: bool = False
    with_page: bool = False
    with_charges: bool = False

    def __call__(self, session: Session) -> Iterator[int | Outcome]:
        """Counts of bytes as they are read, then the outcome."""
        read: list[int] = []
        reader = SessionReader(session, self.lenient, read.append)
        outcome, unread = Outcome(reader.skips), session.size
        steps: list[Step] = []
        texts, root = Texts(), None
        try:
            for _, spans in reader.spans(self.options):
                for span in spans:
                    steps.append(step_of(span, whole_command=self.with_ledger or self.with_page))
                    if self.with_page:
                        texts.keep(span)
                    root = span
                if _PROGRESS_BYTES < (size := sum(read)) < unread:
                    read.clear()
                    unread -= size
                    yield size
        except OtelbridgeError as error:
            outcome.problem, root = str(error), None
        if root:
            trace = Trace(root.session_id, steps)
            outcome.report = self._report(trace, root)
            if self.with_page:
                outcome.page = session_data(trace, outcome.report, texts)
            if self.with_charges:
                outcome.charges = charges_of(trace)
        yield from (unread, outcome)

    def _report(self, trace: Trace, root: Span) -> SessionReport:
        facts = root.session or SessionFacts()
        first_prompt = next((turn.prompt for turn in trace.of("turn") if turn.prompt), "")
        return SessionReport(
            id=trace.session_id,
            trace_id=root.trace_id.hex(),
            agent=trace.root.name,
            folder=facts.folder or None,
            repository=facts.repository_key or None,
            branch=facts.branch or None,
            phase="stale" if facts.is_stale else facts.phase or "idle",
            at=trace.place(trace.root),
            end=moment(root.end),
            summary=summarize(trace, self.options.prices, facts.folder),
            ledger=ledger_of(trace) if self.with_ledger else None,
            title=title_of(
                facts.title, first_prompt, (it.prompt or "" for it in trace.of("turn")), facts.branch
            )
            or None,
            project=facts.project or None,
            outcome=facts.outcome or None,
            prompt=shortened(root.prompt.strip(), _OPENING) or None,
            reply=shortened(root.reply.strip(), _OPENING) or None,
        )


def gather(sessions: Iterable[SessionReport], content: Content, *, keep_findings: bool) -> Report:
    """Without `keep_findings`, a session keeps only the totals that a list of sessions shows."""
    merger, kept = Merger(), []
    for session in sessions:
        whole = session.summary
        merger.add(whole)
        if not keep_findings:
            session.summary = Summary(totals=whole.totals, spend=whole.spend, time=whole.time)
        kept.append(session)
    summary = whole if len(kept) == 1 else merger.summary()
    return Report(1, content, 0, 0, summary, merger.recurring_errors(), kept)
