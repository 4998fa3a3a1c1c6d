"""A session's failures, grouped by what went wrong."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from otelbridge.effects.failures.verdicts import Sign, sign_of
from otelbridge.effects.shell.programs import find_program
from otelbridge.events import ModelFailed, Usage
from otelbridge.report.model import Failure, FailureKind
from otelbridge.report.spend import sum_of_costs
from otelbridge.report.steps import Step, Trace
from otelbridge.spans.prices import Prices

_MAX_SOURCES = 20
_GIT_ACTS = re.compile(r"\bgit (?:-C \S+ )?(?:commit|push|pull|merge|rebase|cherry-pick)(?![\w-])")
_SOURCES = {"turn": "turn", "wakeup": "turn", "agent": "sub-agent", "model": "model request"}
_KINDS: dict[str, FailureKind] = {
    "denied": "declined",
    "interrupted": "declined",
    "cancelled": "cancelled",
    "invalid": "refusal",
}


def failures_of(trace: Trace, prices: Prices) -> list[Failure]:
    groups: dict[object, Failure] = {}
    for failure, identity in sorted(_each(trace, prices), key=lambda pair: pair[0].at.time):
        key = (
            failure.kind,
            failure.fingerprint or (*failure.sources, failure.error_type, failure.exit_code, identity),
        )
        if earlier := groups.get(key):
            failure.count += earlier.count
            failure.duration_ms += earlier.duration_ms
            failure.cost_usd = sum_of_costs((failure.cost_usd, earlier.cost_usd))
            failure.first_time = earlier.first_time
            failure.sources = distinct(failure.sources, earlier.sources)
            failure.line = failure.line or earlier.line
            failure.is_last |= earlier.is_last
        groups[key] = failure
    return list(groups.values())


def distinct(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys(first + second))[:_MAX_SOURCES]


def is_bare_verdict(failure: Failure) -> bool:
    """Such as `FAIL`, where `tail` has cut off the rest. Two that read alike may be different errors."""
    return failure.line is not None and sign_of(failure.line) is Sign.SUMMARY


def _kind(step: Step) -> FailureKind:
    if kind := _KINDS.get(step.error_type or ""):
        return kind
    if step.touch in ("read", "edit", "search"):
        return "refusal"
    is_silent = step.exit_code == 1 and not step.fingerprint
    if step.exit_code in (1, 2) and (step.only_looks or (is_silent and _may_answer(step))):
        return "no_match"
    return "error"


def _may_answer(step: Step) -> bool:
    if _GIT_ACTS.search(step.command or ""):
        return False
    return any(name == "git" or find_program(name).answers for name in step.programs)


def _costs(trace: Trace, prices: Prices) -> dict[bytes, float]:
    """Each failed call's share of the response that made it, less new input, which any next one would pay."""
    makers: dict[bytes, Step] = {}
    latest: dict[bytes, Step] = {}
    calls: Counter[bytes] = Counter()
    for step in trace.of("model", "tool"):
        if step.kind == "model":
            latest[step.parent_id] = latest.get(step.parent_id, step) if step.is_aside else step
        elif maker := latest.get(step.parent_id):
            calls[maker.id] += 1
            if step.error_type:
                makers[step.id] = maker
    return {
        call: rates.cost(Usage(usage.cache_read, usage.output, usage.cache_read)) / calls[maker.id]
        for call, maker in makers.items()
        if (usage := maker.usage) and (rates := maker.rates(prices))
    }


def _last_work(trace: Trace) -> Step | None:
    """The last turn if it failed, or else the main agent's last call that edits or runs something."""
    turns = list(trace.of("turn", "wakeup"))
    if turns and turns[-1].error_type:
        return turns[-1]
    calls = (
        step for step in reversed(trace.steps) if step.kind == "tool" and trace.owner(step) is trace.root
    )
    return next((s for s in calls if s.touch == "edit" or (s.is_command and not s.only_looks)), None)


def _each(trace: Trace, prices: Prices) -> Iterator[tuple[Failure, str]]:
    """With what tells a failure from others where no output does."""
    failed = [step for step in trace.steps if step.error_type and not step.is_observed]
    costs, last = (_costs(trace, prices), _last_work(trace)) if failed else ({}, None)
    for step in failed:
        is_work, kind = step.kind in ("tool", "process"), _kind(step)
        at = trace.place(step, step.start if is_work else step.end)
        failure = Failure(
            # A person's refusal is a stock phrase or their own words, not an error.
            fingerprint=None if kind == "declined" else step.fingerprint,
            sources=[step.name if is_work else _SOURCES.get(step.kind, step.kind)],
            error_type=step.error_type or "",
            exit_code=step.exit_code,
            line=step.error_line,
            command=step.command,
            evidence=step.error_evidence,
            count=1,
            duration_ms=step.duration_ms if is_work and not step.estimated else 0,
            first_time=at.time,
            at=at,
            kind=kind,
            cost_usd=sum_of_costs([costs.get(step.id)]),
            is_last=step is last,
        )
        yield failure, step.input_digest if kind == "error" else ""
    for scope, request in trace.moments(ModelFailed):
        at = trace.place(scope, request.time)
        failure = Failure(
            fingerprint=None,
            sources=[_SOURCES["model"]],
            error_type=request.error_type,
            exit_code=None,
            line=request.message or None,
            command=None,
            evidence="recorded",
            count=1,
            duration_ms=request.retry_in_ms,
            first_time=at.time,
            at=at,
        )
        yield failure, ""
