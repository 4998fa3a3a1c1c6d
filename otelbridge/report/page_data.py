"""What the page holds of one session, already encoded, so that workers do that too."""

from __future__ import annotations

from typing import NamedTuple

import msgspec
from msgspec import Struct

from otelbridge import events as ev
from otelbridge.report.blocks import joined, lasting
from otelbridge.report.model import SessionReport
from otelbridge.report.steps import MS, Step, Trace, shortened
from otelbridge.report.views import session_view
from otelbridge.spans.facts import Moment, SideEffect
from otelbridge.spans.span import Span

ROWS = 50  # of a finding
MAX_SPANS, MAX_BYTES = 50_000, 30_000_000  # of all the waterfalls in a page
_TEXT_LIMIT = 2_000  # of a tool's; what was said is kept whole


class SessionData(NamedTuple):
    id: str
    view: bytes
    trace: bytes
    spans: int


class _Bar(Struct, omit_defaults=True, gc=False):
    """A span of the waterfall. Times are milliseconds since the session's start."""

    id: str
    parent: str
    kind: str
    name: str
    start: float
    end: float
    agent: str = ""  # the id of the sub-agent's span
    tool: str = ""
    command: str | None = None
    error: str | None = None
    tokens: tuple[int, int, int, int] | None = None  # input, output, cache read, cache write
    cost: float | None = None
    waited: float = 0
    effects: list[tuple[str, str, float, str]] = []
    turn: int | None = None
    aside: bool = False  # its input is not its agent's context
    notes: list[tuple[str, float, str]] = []
    risks: list[str] = []
    requests: list[tuple[float, str, dict[str, str]]] = []  # those that failed
    facts: dict[str, str] = {}
    texts: dict[str, str] = {}


class Texts(dict[bytes, dict[str, str]]):
    """Prompts, replies, results and totals by span id. Of a huge session, only the latest can be shown."""

    def __init__(self) -> None:
        self._size = 0

    def keep(self, span: Span) -> None:
        texts = {
            "Arguments": shortened(span.arguments, _TEXT_LIMIT),
            "Result": shortened(span.result, _TEXT_LIMIT),
            "Prompt": span.prompt,
            "Reasoning": span.reasoning.strip(),
            "Reply": span.reply.strip(),
            "Usage": span.totals.usage_summary() if span.totals and span.totals.model_calls else "",
        }
        if found := {label: text for label, text in texts.items() if text}:
            self[span.span_id] = found
            self._size += sum(map(len, found.values()))
            while self._size > MAX_BYTES:
                self._size -= sum(map(len, self.pop(next(iter(self))).values()))


def session_data(trace: Trace, report: SessionReport, texts: Texts) -> SessionData:
    """Past a limit, the earliest spans are left out: what went wrong is more often at the end."""
    bars: dict[bytes, bytes] = {}
    size = 0
    for latest in (trace.root, *reversed(trace.steps)):
        if len(bars) >= MAX_SPANS or size >= MAX_BYTES:
            break
        step: Step | None = latest
        while step and step.id not in bars:
            bars[step.id] = bar = encode(_bar(trace, step, texts.get(step.id, {})))
            size += len(bar)
            step = trace.parents.get(step.parent_id)
    data = {
        "origin": trace.root.start // MS,
        "folder": report.folder,
        "omitted": len(trace.steps) - len(bars),
        "isIncomplete": bool(report.summary.spend.incomplete_calls),
        "rebuilds": [rebuild.at.span_id for rebuild in report.summary.cache_rebuilds],
        "spans": [msgspec.Raw(bars[step.id]) for step in trace.steps if step.id in bars],
    }
    return SessionData(report.id, encode(session_view(report, report.summary, ROWS)), encode(data), len(bars))


def encode(value: object) -> bytes:
    """JSON that cannot end, or change the parsing of, the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")


def _bar(trace: Trace, step: Step, texts: dict[str, str]) -> _Bar:
    origin = trace.root.start // MS * MS

    def offset(time: int) -> float:
        return round((time - origin) / MS, 3)

    owner, usage = trace.owner(step), step.usage
    unknown = "usage" if step.kind == "model" else "changes"
    facts = {
        "Exit code": step.exit_code,
        "Error type": step.error_type,
        "Failure": step.error_evidence or None,
        "Fingerprint": step.fingerprint,
        "Result tokens": f"about {step.result_tokens:,}" if step.result_tokens else None,
        "Output, estimated": f"about {usage.output + step.missing_output:,}"
        if usage and step.missing_output
        else None,
        "Overhead": "usage that no recorded response holds" if step.kind == "overhead" else None,
        "Sub-agent id": step.agent_id or None,
        "Incomplete": f"its {unknown} may be more than is shown" if step.incomplete else None,
        "Unfinished": "no end was recorded" if step.unfinished else None,
        "Times": "stand-ins, as none were recorded" if step.estimated else None,
    }
    return _Bar(
        id=step.id.hex(),
        parent=step.parent_id.hex(),
        kind=step.kind,
        name=step.name,
        start=offset(step.start),
        end=offset(step.end),
        agent=owner.id.hex() if owner.kind == "agent" else "",
        tool=step.tool,
        command=step.command,
        error=step.error_line or step.error_type,
        tokens=(usage.input, usage.output, usage.cache_read, usage.cache_write) if usage else None,
        cost=step.cost,
        waited=(step.running_since - step.start) // MS,
        turn=step.index,
        aside=step.is_aside or step.kind == "overhead",
        effects=[(e.action, e.target, offset(e.time), _evidence(e)) for e in step.effects],
        notes=[(said[0], offset(it.time), said[1]) for it in step.moments if (said := _moment(it))],
        risks=[f"{risk.name}: {risk.target}" if risk.target else risk.name for risk in step.risks],
        requests=[(offset(it.time), *_request(it)) for it in step.moments if isinstance(it, ev.ModelFailed)],
        facts={name: str(value) for name, value in facts.items() if value is not None},
        texts=texts,
    )


def _evidence(effect: SideEffect) -> str:
    return joined(effect.evidence, "a pattern" * effect.is_pattern, "renamed" * effect.is_renamed)


def _moment(moment: Moment) -> tuple[str, str] | None:
    match moment:
        case ev.ContextCompacted():
            return "compaction", ", ".join(str(it) for it in (moment.trigger, moment.tokens_before) if it)
        case ev.AgentHandedOff():
            return "handoff", moment.to
        case ev.Interrupted():
            return "interrupt", ""
    return None


def _request(failed: ev.ModelFailed) -> tuple[str, dict[str, str]]:
    """A failed request's error and facts."""
    facts = {
        "Error type": failed.error_type,
        "Attempt": failed.attempt,
        "Tried again": failed.retry_in_ms and f"after {lasting(failed.retry_in_ms)}",
        "Message": None if failed.message else "any is shown with --content full",
    }
    return failed.message or failed.error_type, {name: str(value) for name, value in facts.items() if value}
