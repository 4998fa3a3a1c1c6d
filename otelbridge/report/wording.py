"""One finding as a row."""

from __future__ import annotations

import re
from collections import Counter
from datetime import timedelta

from otelbridge.report.blocks import Row, command_line, either, joined, lasting, one_line, relative
from otelbridge.report.model import (
    CacheRebuild,
    Entry,
    Failure,
    FreshStart,
    LargeResult,
    RiskyCall,
    Stall,
    Wait,
)
from otelbridge.words import counted, dollars

OUTCOMES = {
    "ran": "it ran",
    "failed": "the call failed, perhaps after this",
    "denied": "it was denied",
    "not_run": "it never ran",
    "unfinished": "no result was recorded",
}
OUTCOME_OF_SESSION = {
    "completed": "Completed",
    "failed": "Failed",
    "interrupted": "Interrupted",
    "limit": "Ran out of turns or budget",
    "unfinished": "Unfinished",
}
_HAPPENED = {
    "denied": "was denied",
    "interrupted": "was interrupted",
    "cancelled": "was cancelled with a call beside it",
    "timeout": "timed out",
    "invalid": "refused its input",
    "failed_output": "printed an error",
    "tool_error": "failed",
    "nonzero_exit": "failed",
    "_OTHER": "failed",
}
# What was attempted, with a target and without one.
_ATTEMPTS = {
    "destructive_data": ("Destroying data: {}", "Destroying data"),
    "remote_change": ("Remote change: {}", "Change to another machine"),
    "guard_off": ("Safeguard off: {}", "Safeguard off"),
    "tunnel": ("Public tunnel: {}", "Public tunnel"),
    "upload": ("Upload to {}", "Upload to another machine"),
    "remote_code": ("Running code from {}", "Running downloaded code"),
    "secret_read": ("Reading the credentials in {}", "Reading a credential file"),
    "destructive_git": ("Destructive Git: {}", "Destructive Git"),
    "outside_project": ("Change outside the project: {}", "Change outside the project"),
    "privilege": ("Running as another user, with {}", "Running as another user"),
}
# Why a model request fails, by its error's type or line: the signs, the cause, and what to do.
_STALLS = (
    (
        r"\b401\b|auth|log ?in|api.?key",
        "the login had expired or was refused",
        "Log in anew before a long run, or give the agent a credential that lasts.",
    ),
    (
        r"\b(?:402|429)\b|limit|quota|billing|credit",
        "a usage limit was reached",
        "Check what is left of your limit before a long run.",
    ),
    ("", "a model request had failed", "Have the agent notify you when it stops."),
)
_LEAKS = (
    ("Credential shown to the model, from {}", "Credential shown to the model"),
    ("Credential sent to {}", "Credential sent to another machine"),
)


def attempted(call: RiskyCall, folder: str | None) -> str:
    named, bare = _ATTEMPTS[call.risk]
    if call.secret:
        named, bare = _LEAKS[call.risk == "upload"]
    text = named.format(relative(call.target, folder)) if call.target else bare
    return f"{text} ({call.secret})" if call.secret else text


def risk_row(calls: list[RiskyCall], folder: str | None) -> Row:
    """Calls of one risk, target and outcome, the latest first."""
    last = calls[0]
    cells = [f"{len(calls):,}x", attempted(last, folder), command_line(last.command) or last.source]
    return Row(cells, last.at, joined(last.risk, OUTCOMES[last.outcome]))


def routine_row(calls: list[RiskyCall], count: int) -> Row:
    """All the low risks in one line."""
    last = max(calls, key=lambda call: call.at.time)
    kinds = ", ".join(name for name, _ in Counter(call.risk for call in calls).most_common())
    return Row([f"{count:,}x", kinds, command_line(last.command) or last.source], last.at)


def lost(duration_ms: int, cost_usd: float | None) -> str:
    parts = [lasting(duration_ms)] * (duration_ms >= 1000) + [dollars(cost_usd or 0)] * bool(cost_usd)
    return f"took {' and '.join(parts)}" if parts else ""


def repeated_row(failure: Failure) -> Row:
    stretch = (failure.at.time - failure.first_time) // timedelta(milliseconds=1)
    cost = joined(lost(failure.duration_ms, failure.cost_usd), f"{lasting(stretch)} from first to last")
    return failure_row(failure, failure.count, failure.sources, cost if failure.count > 1 else "")


def failure_row(failure: Failure, count: int, sources: list[str], cost: str) -> Row:
    happened = _HAPPENED.get(failure.error_type, f"failed ({failure.error_type})")
    if failure.kind == "no_match":
        happened = "found nothing"
    elif failure.exit_code:
        happened += f" with exit code {failure.exit_code}"
    names = either(sources if len(sources) <= 3 else [*sources[:2], "others"])
    if failure.line:
        text, source = failure.line, command_line(failure.command) or names
    else:
        text, source = f"{names} {happened}", command_line(failure.command)
    detail = joined(
        cost,
        f"exit code {failure.exit_code}" if failure.line and failure.exit_code else "",
        "inferred from the output" if failure.evidence == "inferred" else "",
        f"fingerprint {failure.fingerprint}"
        if failure.fingerprint and cost and failure.kind == "error"
        else "",
    )
    return Row([f"{count:,}x", one_line(text), source], failure.at, detail)


def deletion_row(entries: list[Entry], folder: str | None) -> Row:
    """Deletions of one path, the latest first."""
    entry, count = entries[0], f"{len(entries):,}x" if len(entries) > 1 else ""
    detail = joined("a pattern: whatever matched" if entry.pattern else "", entry.evidence)
    return Row([count, relative(entry.target, folder), command_line(entry.command)], entry.at, detail)


def rebuild_row(rebuild: CacheRebuild) -> Row:
    causes = joined(
        "on a change of model" if rebuild.model_changed else "",
        f"after {lasting(rebuild.idle_ms)} idle" if rebuild.idle_ms >= rebuild.cache_life_ms else "",
    )
    tokens, text = f"{rebuild.tokens:,}", f"tokens missed the cache {causes}".rstrip()
    if rebuild.extra_cost_usd is None:
        return Row([tokens, text], rebuild.at)
    return Row([dollars(rebuild.extra_cost_usd), f"{tokens} {text}"], rebuild.at)


def result_row(result: LargeResult, folder: str | None) -> Row:
    subject = command_line(relative(result.subject or "", folder))
    detail = f"sent again with {counted(result.responses, 'request')}" if result.responses else ""
    if result.cost_usd is None:
        return Row(
            [f"~{result.tokens:,}", f"tokens in one result of {result.source}", subject], result.at, detail
        )
    text = f"for ~{result.tokens:,} tokens in one result of {result.source}"
    return Row([f"~{dollars(result.cost_usd)}", text, subject], result.at, detail)


def fresh_start_row(start: FreshStart) -> Row:
    text = f"to carry {start.tokens:,} tokens of earlier turns into turn {start.turn}"
    return Row(
        [f"~{dollars(start.saving_usd)}", text], start.at, f"through {counted(start.responses, 'request')}"
    )


def about_stall(stall: Stall) -> tuple[str, str]:
    """Its cause, and what to do."""
    return next(it[1:] for it in _STALLS if re.search(it[0], f"{stall.error_type} {stall.line or ''}", re.I))


def stall_row(stall: Stall) -> Row:
    text = f"without work, after {about_stall(stall)[0]}"
    return Row([lasting(stall.duration_ms), text, one_line(stall.line)], stall.at, stall.error_type)


def wait_row(wait: Wait, folder: str | None) -> Row:
    text = {
        "model": f"for a response of {wait.source}",
        "tool": f"for {wait.source}",
        "person": f"for a person to answer {wait.source}",
        "held": f"before {wait.source} ran"
        if wait.is_unattended
        else f"for approval of {wait.source}, or in a queue",
    }[wait.kind]
    approval = "most likely for its approval" if wait.is_quick_tool else "includes any approval"
    detail = joined(
        "never returned" if wait.unfinished else "",
        "no approval was asked" if wait.is_unattended else approval if wait.includes_approval else "",
    )
    subject = command_line(relative(wait.subject or "", folder))
    return Row([lasting(wait.duration_ms), text, subject], wait.at, detail)
