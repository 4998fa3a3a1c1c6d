"""Holds sessions against the rules of `otelbridge check`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from otelbridge.report.blocks import command_line, cost_of, joined
from otelbridge.report.model import Outcome, Place, Report, Severity
from otelbridge.report.steps import Trace
from otelbridge.report.wording import OUTCOMES, attempted, failure_row
from otelbridge.words import counted, dollars


class Charge(NamedTuple):
    cost_usd: float
    source: str
    at: Place


class Violation(Struct):
    """One call that broke a rule. For `max_cost` it is the response that took the sum past the budget."""

    rule: str
    message: str
    target: str | None
    source: str
    command: str | None
    outcome: Outcome
    time: datetime
    session_id: str
    trace_id: str
    span_id: str
    severity: Severity | None = None  # of a risk
    secret: str | None = None


class Verdict(Struct):
    """The output of `check --json`. Within a version, fields are only added."""

    version: Literal[1]
    passed: bool
    fail_on: list[str]
    max_cost_usd: float | None
    sessions: int = 0
    tool_calls: int = 0
    cost_usd: float | None = None
    cost_is_lower_bound: bool = False
    violations: list[Violation] = []
    problems: list[str] = []  # why not everything could be checked
    require_success: bool = False


def charges_of(trace: Trace) -> list[Charge]:
    billed = trace.of("model", "overhead")
    return [Charge(step.cost, step.name, trace.place(step, step.end)) for step in billed if step.cost]


def judge(verdict: Verdict, report: Report, charges: list[Charge]) -> None:
    missing = report.summary.totals.missing_subagents
    spend, budget = report.summary.spend, verdict.max_cost_usd
    verdict.sessions, verdict.tool_calls = len(report.sessions), report.summary.totals.tool_calls
    verdict.cost_usd = spend.cost_usd
    verdict.cost_is_lower_bound = bool(spend.incomplete_calls or spend.unpriced_calls or missing)
    verdict.violations = sorted(
        _risks(report, verdict.fail_on), key=lambda it: (it.severity != "high", it.time)
    )
    if verdict.require_success:
        verdict.violations += _endings(report)
    for session in report.sessions:
        if count := session.summary.totals.missing_subagents:
            verdict.problems.append(
                f"session {session.id}: the record of {counted(count, 'sub-agent')} "
                "that ran tools is missing or empty"
            )
    if budget is None:
        return
    if (spend.cost_usd or 0) > budget:
        verdict.violations.append(_overspent(report, charges, budget))
    elif unpriced := [name for name, used in report.summary.models.items() if used.cost_usd is None]:
        verdict.problems.append(
            f"the budget cannot be checked: no cost is known for {joined(*unpriced[:5])}; "
            "--prices FILE supplies prices, where usage was recorded"
        )
    elif spend.cost_usd is None and verdict.tool_calls:
        verdict.problems.append("the budget cannot be checked: no usage was recorded")


def _risks(report: Report, fail_on: Collection[str]) -> Iterator[Violation]:
    for session in report.sessions:
        for call in session.summary.risks:
            if call.risk in fail_on or call.severity in fail_on:
                message = f"{attempted(call, session.folder)} ({OUTCOMES[call.outcome]})"
                at = call.at.time, session.id, session.trace_id, call.at.span_id
                what = call.target, call.source, call.command, call.outcome
                yield Violation(call.risk, message, *what, *at, call.severity, call.secret)


def _endings(report: Report) -> Iterator[Violation]:
    """A turn that ran out of turns or budget has failed too."""
    for session in report.sessions:
        for failure in session.summary.failures:
            if failure.is_last and failure.kind == "error":
                message = f"Ended on a failure: {failure_row(failure, 1, failure.sources, '').cells[1]}"
                at = failure.at.time, session.id, session.trace_id, failure.at.span_id
                yield Violation(
                    "require_success", message, None, failure.sources[0], failure.command, "failed", *at
                )


def _overspent(report: Report, charges: list[Charge], budget: float) -> Violation:
    spent = 0.0
    for charge in sorted(charges, key=lambda charge: charge.at.time):
        if (spent := spent + charge.cost_usd) > budget:
            break
    at = charge.at
    trace_id = next(session.trace_id for session in report.sessions if session.id == at.session_id)
    message = f"Cost {cost_of(report.summary.spend)}, over the budget of ${budget:g} from this response on"
    place = at.time, at.session_id, trace_id, at.span_id
    return Violation("max_cost", message, None, charge.source, None, "ran", *place)


def verdict_lines(verdict: Verdict) -> Iterator[str]:
    for violation in verdict.violations:
        yield f"{violation.rule}{' (high)' * (violation.severity == 'high')}: {violation.message}"
        yield f"  {command_line(violation.command) or violation.source}"
        time = f"{violation.time:%Y-%m-%dT%H:%M:%SZ}"
        yield f"  at {time}, span {violation.span_id}, session {violation.session_id}"
    cost = None
    if verdict.cost_usd is not None:
        cost = f"{'at least' if verdict.cost_is_lower_bound else 'about'} {dollars(verdict.cost_usd)}"
    read = joined(counted(verdict.sessions, "session"), counted(verdict.tool_calls, "tool call"), cost)
    if verdict.violations:
        yield f"Failed: {counted(len(verdict.violations), 'violation')} in {read}."
    elif verdict.problems:
        yield f"Not passed: something could not be checked. No rule was broken in {read}."
    else:
        yield f"Passed: {read}."
