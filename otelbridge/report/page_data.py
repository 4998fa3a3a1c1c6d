"""What the page holds of one session, already encoded, so that workers do that too."""

from __future__ import annotations

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec import Struct

from otelbridge import events as ev
from otelbridge.report.blocks import joined, lasting
from otelbridge.report.conversation import Conversation, readable_arguments
from otelbridge.report.diffs import Line, diff_of
from otelbridge.report.model import SessionReport
from otelbridge.report.steps import MS, Step, Trace, shortened
from otelbridge.report.tables import project_of
from otelbridge.report.views import session_view
from otelbridge.spans.facts import Moment, SideEffect
from otelbridge.spans.span import Span

ROWS = 50  # of a finding
MAX_SPANS, MAX_BYTES = 50_000, 30_000_000  # of all the waterfalls in a page
_TEXT_LIMIT = 2_000  # of a tool's arguments or result; what was said is kept whole
_DIFF_LINES, _DIFF_WIDTH = 5_000, 10_000
_QUARTER_HOUR = 900_000 * MS  # every time zone's day begins on one


class SessionData(NamedTuple):
    id: str
    view: bytes
    trace: bytes
    spans: int
    activity: bytes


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
    markdown: object = None  # the reply, as `markup.tree_of` gives it
    diff: list[Line] = []


class _Kept(NamedTuple):
    texts: dict[str, str]
    diff: list[Line]
    size: int


class Texts(dict[bytes, _Kept]):
    """Prompts, replies, results and diffs by span id. Of a huge session, only the latest can be shown."""

    def __init__(self) -> None:
        self.conversation = Conversation()
        self._size = 0

    def keep(self, span: Span) -> None:
        self.conversation.add(span)
        has_diff = any(change.diff for change in span.changes)
        texts = {
            "Arguments": ""
            if has_diff and span.touch == "edit"
            else _cut(readable_arguments(span.arguments)),
            "Result": _cut(span.result),
            "Prompt": span.prompt,
            "Reasoning": span.reasoning.strip(),
            "Reply": span.reply.strip() * (span.kind == "model"),
            "Usage": span.totals.usage_summary() if span.totals and span.totals.model_calls else "",
        }
        lines = diff_of(span) if has_diff else iter(())
        diff = [(kind, shortened(text, _DIFF_WIDTH)) for kind, text in islice(lines, _DIFF_LINES)]
        if more := sum(1 for _ in lines):
            diff.append(("note", f"# And {more:,} more lines, which otelbridge show --span gives"))
        if (found := {label: text for label, text in texts.items() if text}) or diff:
            size = sum(map(len, found.values())) + sum(len(text) for _, text in diff)
            self[span.span_id] = _Kept(found, diff, size)
            self._size += size
            while self._size > MAX_BYTES:
                self._size -= self.pop(next(iter(self))).size


def _cut(text: str) -> str:
    more = len(text) - _TEXT_LIMIT
    return (
        text
        if more <= 0
        else f"{text[:_TEXT_LIMIT]}\n[{more:,} more characters, which otelbridge show --span gives]"
    )


def session_data(trace: Trace, report: SessionReport, texts: Texts) -> SessionData:
    """Past a limit, the earliest spans are left out: what went wrong is more often at the end."""
    bars: dict[bytes, bytes] = {}
    size = 0
    for latest in (trace.root, *reversed(trace.steps)):
        if len(bars) >= MAX_SPANS or size >= MAX_BYTES:
            break
        step: Step | None = latest
        while step and step.id not in bars:
            bars[step.id] = bar = encode(_bar(trace, step, texts))
            size += len(bar)
            step = trace.parents.get(step.parent_id)
    data = {
        "origin": trace.root.start // MS,
        "folder": report.folder,
        "omitted": len(trace.steps) - len(bars),
        "isIncomplete": bool(report.summary.spend.incomplete_calls),
        "rebuilds": [rebuild.at.span_id for rebuild in report.summary.cache_rebuilds],
        "spans": [msgspec.Raw(bars[step.id]) for step in trace.steps if step.id in bars],
        # What was said stands in the spans.
        "conversation": [
            (
                depth,
                it.kind,
                it.id.hex(),
                it.label,
                it.text * (it.kind == "call"),
                it.note,
                it.outcome,
                it.is_risky,
            )
            for depth, it in (
                texts.conversation.under(trace.root.id) if report.prompt or report.reply else ()
            )
            if it.id in bars
        ],
    }
    view = session_view(report, report.summary, ROWS)
    return SessionData(report.id, encode(view), encode(data), len(bars), encode(_activity(trace, report)))


def _activity(trace: Trace, report: SessionReport) -> object:
    """By the quarter hour, so that the page can add up any range of days in its reader's time zone."""
    sums: defaultdict[int, list[float]] = defaultdict(lambda: [0] * 8)
    for step in trace.of("turn", "tool", "model", "overhead"):
        kind, usage, is_call = step.kind, step.usage or ev.Usage(), step.kind == "tool"
        counts = kind == "turn", is_call, is_call and step.error_type is not None, kind == "model"
        each = sums[(step.start if kind == "turn" else step.end) // _QUARTER_HOUR * _QUARTER_HOUR // MS]
        for index, part in enumerate((*counts, usage.input, usage.output, usage.cache_read, step.cost or 0)):
            each[index] += part
    spend = report.summary.spend
    return {
        "project": project_of(report),
        "isPriced": spend.cost_usd is not None,
        "isLowerBound": bool(spend.incomplete_calls or spend.unpriced_calls),
        "quarters": [(time, *each) for time, each in sums.items()],
    }


def encode(value: object) -> bytes:
    """JSON that cannot end, or change the parsing of, the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")


def _bar(trace: Trace, step: Step, kept: Texts) -> _Bar:
    texts, diff = (kept.get(step.id) or _Kept({}, [], 0))[:2]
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
        markdown=_markdown(texts.get("Reply", "") * (step.kind == "model")),
        diff=diff,
    )


def _markdown(text: str) -> object:
    if not text:
        return None
    from otelbridge.report.markup import tree_of  # slow to import

    return tree_of(text)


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
