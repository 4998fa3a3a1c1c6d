"""`otelbridge show --json` and `--csv`: one flat row for each span."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from otelbridge import events as ev
from otelbridge.report.conversation import outcome
from otelbridge.report.diffs import diff_of
from otelbridge.report.steps import MS, moment
from otelbridge.spans.span import Span


class StepRow(Struct, gc=False):
    """Every value is a scalar, and fields are only added. A list is its items, one a line."""

    session_id: str
    span_id: str
    parent_id: str | None
    kind: str
    turn: int | None
    agent: str | None
    agent_id: str | None
    name: str
    start_time: str
    end_time: str
    duration_ms: float | None
    outcome: str | None
    error_type: str | None
    error: str | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    is_incomplete: bool
    tool: str | None
    call_id: str | None
    command: str | None
    exit_code: int | None
    result_tokens: int | None
    lines_added: int | None
    lines_removed: int | None
    files_read: str | None
    files_written: str | None
    files_deleted: str | None
    ports: str | None
    connections: str | None
    processes: str | None
    evidence: str | None
    risks: str | None
    risk_severity: str | None
    compactions: int
    interrupts: int
    failed_requests: int
    prompt: str | None
    reply: str | None
    reasoning: str | None
    arguments: str | None
    result: str | None
    diff: str | None


class _Node(NamedTuple):
    parent: bytes
    turn: int
    agent: str
    agent_id: str


class Ancestry:
    """The turn and the sub-agent that each span is in."""

    def __init__(self) -> None:
        self._nodes: dict[bytes, _Node] = {}

    def add(self, span: Span) -> None:
        if span.kind not in ("model", "overhead"):
            self._nodes[span.span_id] = _node(span)

    def of(self, span: Span) -> tuple[int, str, str]:
        """The turn's number, and the sub-agent's name and id."""
        turn, agent, agent_id, passed = 0, "", "", set()
        node: _Node | None = _node(span)
        while node and node.parent not in passed:
            passed.add(node.parent)
            turn = turn or node.turn
            if not agent_id:
                agent, agent_id = node.agent, node.agent_id
            node = self._nodes.get(node.parent)
        return turn, agent if agent_id else "", agent_id


def _node(span: Span) -> _Node:
    return _Node(span.parent_id, span.index, span.agent_name, span.agent_id)


def row_of(span: Span, ancestry: Ancestry) -> StepRow:
    """Usage, lines and replies stand only on the spans that made them, so that a sum is right."""

    def targets(action: ev.Action) -> str | None:
        return _listed(effect.target for effect in span.effects if effect.action == action)

    def count(kind: type) -> int:
        return sum(isinstance(it, kind) for it in span.moments)

    usage, (turn, agent, agent_id) = span.usage, ancestry.of(span)
    return StepRow(
        session_id=span.session_id,
        span_id=span.span_id.hex(),
        parent_id=span.parent_id.hex() or None,
        kind=span.kind,
        turn=turn or None,
        agent=agent or span.agent_name or None,
        agent_id=agent_id or None,
        name=span.name,
        start_time=_time(span.start),
        end_time=_time(span.end),
        duration_ms=None if span.estimated else round((span.end - span.start) / MS, 3),
        outcome=outcome(span) or None,
        error_type=span.error_type or None,
        error=span.error or None,
        model=span.model or None,
        input_tokens=usage.input if usage else None,
        output_tokens=usage.output if usage else None,
        cache_read_tokens=usage.cache_read if usage else None,
        cache_write_tokens=usage.cache_write if usage else None,
        cost_usd=span.cost,
        is_incomplete=span.usage_incomplete or span.effects_incomplete,
        tool=span.tool or None,
        call_id=span.call_id or None,
        command=span.command or None,
        exit_code=span.exit_code,
        result_tokens=span.result_tokens,
        lines_added=span.lines_added if span.changes else None,
        lines_removed=span.lines_removed if span.changes else None,
        files_read=targets("read"),
        files_written=targets("written"),
        files_deleted=targets("deleted"),
        ports=targets("port"),
        connections=targets("connection"),
        processes=targets("process"),
        evidence=_listed(effect.evidence for effect in span.effects),
        risks=_listed(risk.name for risk in span.risks),
        risk_severity=("high" if any(it.is_high for it in span.risks) else "low") if span.risks else None,
        compactions=count(ev.ContextCompacted),
        interrupts=count(ev.Interrupted),
        failed_requests=count(ev.ModelFailed),
        prompt=span.prompt * (span.kind != "session") or None,
        reply=span.reply * (span.kind == "model") or None,
        reasoning=span.reasoning or None,
        arguments=span.arguments or None,
        result=span.result or None,
        diff="".join(f"{text}\n" for _, text in diff_of(span)) or None,
    )


def _listed(items: Iterable[str]) -> str | None:
    return "\n".join(dict.fromkeys(items)) or None


def _time(time: int) -> str:
    """Always of one length, so that a reader guesses one format for the column."""
    return moment(time).isoformat(timespec="microseconds").replace("+00:00", "Z")
