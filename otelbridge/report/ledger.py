"""What a session touched: row by row, and tallied by target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import astuple

from otelbridge.report.model import Action, Count, Entry, Ledger, Reread, Touched
from otelbridge.report.steps import Step, Trace
from otelbridge.spans.facts import HIDDEN_PATH, SideEffect

# In the order of the ledger's fields.
ACTIONS: tuple[Action, ...] = ("read", "written", "deleted", "port", "connection", "process", "tool")
_REREAD = 3


def ledger_of(trace: Trace) -> Ledger:
    rows: dict[Action, list[Entry]] = {action: [] for action in ACTIONS}
    completions = {step.parent_id: step for step in trace.steps if step.background}
    for step in trace.steps:
        for effect in step.effects:
            # A line's exit code and duration are no single program's, unless the source says so.
            process = step if step.kind == "process" else completions.get(step.id)
            if effect.action == "process" and process and process.name == effect.target:
                rows["process"].append(_run(trace, step, process, "process", effect.target, effect.evidence))
            else:
                rows[effect.action].append(entry_of(trace, step, effect))
        if step.kind == "tool":
            rows["tool"].append(_run(trace, step, step, "tool", step.tool, "recorded"))
    return Ledger(*(sorted(entries, key=lambda entry: entry.at.time) for entries in rows.values()))


def tallies(trace: Trace) -> tuple[list[Touched], list[Reread]]:
    counts: Counter[tuple[Action, str]] = Counter()
    inferred: Counter[tuple[Action, str]] = Counter()
    patterns = set()
    last: dict[tuple[Action, str], tuple[Step, int, str]] = {}
    read_tokens: dict[str, list[int]] = {}
    key: tuple[Action, str]
    for step in trace.steps:
        for effect in step.effects:
            key = effect.action, effect.target
            counts[key] += 1
            inferred[key] += effect.evidence == "inferred"
            if effect.is_pattern:
                patterns.add(key)
            if key not in last or effect.time >= last[key][1]:
                last[key] = step, effect.time, effect.evidence
            # What a test run reads is not shown to the model.
            is_unseen = effect.evidence == "observed" and effect.tokens is None
            if effect.action == "read" and effect.target != HIDDEN_PATH and not is_unseen:
                read_tokens.setdefault(effect.target, []).append(effect.tokens or 0)
        if step.kind == "tool":
            key = "tool", step.tool
            counts[key] += 1
            last[key] = step, step.start, "recorded"
    touched = {
        key: Touched(*key, counts[key], evidence, trace.place(step, time), inferred[key], key in patterns)
        for key, (step, time, evidence) in last.items()
    }
    rereads = [
        Reread(path, len(each), counts["written", path], sum(each), sum(each[1:]), touched["read", path].at)
        for path, each in read_tokens.items()
        if len(each) >= _REREAD
    ]
    return list(touched.values()), rereads


def counts_of(touched: Iterable[Touched]) -> dict[Action, Count]:
    counts = {action: Count(0, 0) for action in ACTIONS}
    for tally in touched:
        counts[tally.action].entries += tally.count
        counts[tally.action].distinct += 1
        counts[tally.action].inferred += tally.inferred
    return counts


def entry_of(trace: Trace, step: Step, effect: SideEffect) -> Entry:
    action, target, time, evidence, digest, tokens, is_pattern, is_renamed = astuple(effect)
    command = step.command if action == "deleted" else None
    at = trace.place(step, time)
    return Entry(
        action, target, evidence, at, digest, tokens, command=command, pattern=is_pattern, renamed=is_renamed
    )


def _run(trace: Trace, start: Step, end: Step, action: Action, target: str, evidence: str) -> Entry:
    return Entry(
        action,
        target,
        evidence,
        trace.place(start),
        tokens=end.result_tokens,
        duration_ms=None if end.unfinished or end.estimated else end.duration_ms,
        exit_code=end.exit_code,
        error_type=end.error_type,
        command=end.command,
    )
