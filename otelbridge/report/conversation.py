"""A session as a conversation. `otelbridge show` and the page both draw these entries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from otelbridge import events as ev
from otelbridge.report.blocks import command_line, joined, lasting, one_line, relative
from otelbridge.spans.facts import Moment, outcome_of
from otelbridge.spans.json_text import structure_of
from otelbridge.spans.span import Span
from otelbridge.words import counted, dollars, duration

EntryKind = Literal["turn", "agent", "event", "reasoning", "reply", "call", "end"]

_VERBS: dict[ev.Action, str] = {
    "written": "wrote",
    "deleted": "deleted",
    "port": "opened",
    "connection": "reached",
    "read": "read",
}
_ASKED = ("pattern", "query", "url", "description", "subject", "prompt")  # what a call is after
_ORDER = {"event": 0, "reasoning": 1, "reply": 2, "end": 4}  # at one instant; the others are 3
_MOST_FOLDED_PROCESSES = 5


class Entry(Struct, gc=False):
    """One thing that was said or done. It is small: a call's arguments, result and diff stay in its span."""

    kind: EntryKind
    id: bytes  # of its span
    parent: bytes  # the span under which it stands
    time: int
    label: str = ""  # a tool's or sub-agent's name, "Turn 2", or what happened
    text: str = ""  # a prompt, a reply, reasoning, or a call's subject
    note: str = ""  # how it came out, and its effects
    duration: int = 0
    outcome: str = "ok"
    is_risky: bool = False
    is_process: bool = False

    @property
    def order(self) -> tuple[int, int]:
        return self.time, _ORDER.get(self.kind, 3)


def entries_of(span: Span) -> Iterator[Entry]:
    """A turn or sub-agent that is still open has no end."""
    id, kind = span.span_id, span.kind
    if kind == "model":
        if reasoning := span.reasoning.strip():
            yield Entry("reasoning", id, span.parent_id, span.start, "Reasoning", reasoning)
        if reply := span.reply.strip():
            yield Entry("reply", id, span.parent_id, span.start, "Reply", reply)
    elif kind in ("tool", "process"):
        yield _call(span)
    elif kind != "overhead":
        yield from _scope(span)


class Conversation:
    """Takes a session's spans in any order."""

    def __init__(self) -> None:
        self._under: defaultdict[bytes, list[Entry]] = defaultdict(list)

    def add(self, span: Span) -> None:
        for entry in entries_of(span):
            self._under[entry.parent].append(entry)

    def under(self, id: bytes, *, unfolded: bool = False) -> Iterator[tuple[int, Entry]]:
        """In order, each with its depth. Of a folded sub-agent, only the calls of high risk are given."""
        seen, waiting = {id}, [(0, False, entry) for entry in reversed(self._sorted(id, unfolded))]
        while waiting:
            depth, is_folded, entry = waiting.pop()
            if not is_folded or entry.is_risky:
                yield depth, entry
            if entry.kind in ("turn", "agent", "call") and entry.id not in seen:
                seen.add(entry.id)  # ids that a source supplied can form a circle
                folds = is_folded or (entry.kind == "agent" and not unfolded)
                deeper = depth + (entry.kind != "turn" and not is_folded)
                waiting += ((deeper, folds, it) for it in reversed(self._sorted(entry.id, unfolded)))

    def _sorted(self, id: bytes, unfolded: bool) -> list[Entry]:
        entries = sorted(self._under.get(id, ()), key=lambda entry: (entry.kind == "end", entry.order))
        if unfolded or not all(entry.is_process or entry.kind == "agent" for entry in entries):
            return entries
        # One build may start thousands.
        quiet = [it for it in entries if it.is_process and it.outcome == "ok" and not it.is_risky]
        if not (hidden := {it.id for it in quiet[_MOST_FOLDED_PROCESSES:]}):
            return entries
        more = Entry("event", id, id, entries[-1].time, f"And {len(hidden):,} more; --unfold shows them")
        return [*(entry for entry in entries if entry.id not in hidden), more]


def outcome(span: Span) -> str:
    """One word for how a span came out."""
    if span.session:
        return span.session.outcome
    if span.error is None:
        return "unfinished" if span.unfinished else "ok"
    return (
        span.error_type if span.error_type in ("denied", "cancelled") else outcome_of(span.error_type or "?")
    )


def label_of(span: Span) -> str:
    match span.kind:
        case "turn":
            return f"Turn {span.index}"
        case "wakeup":
            return f"Wakeup by {span.cause}"
        case "agent":
            return f"Sub-agent {span.agent_name}"
        case "tool":
            return span.tool
        case "process":
            return "Background" if span.background_id else "Process"
        case "model":
            return span.model or "Response"
        case "overhead":
            return f"Overhead of {span.model or 'all models'}"
    return f"{span.agent_name} session {span.session_id}"


def readable_arguments(arguments: str) -> str:
    """An object's fields one under another, with no escapes in their texts."""
    if not isinstance(fields := structure_of(arguments), dict):
        return arguments

    def field(name: str, value: object) -> str:
        text = value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value).decode())
        return f"{name}:\n  " + text.replace("\n", "\n  ") if "\n" in text else f"{name}: {text}"

    return "\n".join(field(*pair) for pair in fields.items())


def _scope(span: Span) -> Iterator[Entry]:
    id, totals = span.span_id, span.totals
    work = ""
    if totals:
        floor = "at least " if totals.incomplete_calls > 0 or totals.unpriced_calls else ""
        work = joined(
            None if span.estimated else duration(span.end - span.start),
            counted(totals.tool_calls, "call"),
            f"{totals.tool_errors:,} failed" if totals.tool_errors else "",
            _lines_changed(totals.lines_added, totals.lines_removed),
            None if totals.cost is None else floor + dollars(totals.cost),
        )
    if span.kind != "session":
        kind: EntryKind = "agent" if span.kind == "agent" else "turn"
        note = joined(_failure(span), work) if kind == "agent" else ""
        said = span.prompt.strip() or span.slash_command
        yield Entry(kind, id, span.parent_id, span.start, label_of(span), said, note, outcome=outcome(span))
    for moment in span.moments:
        came_out = "failed" if isinstance(moment, ev.ModelFailed) else "ok"
        yield Entry("event", id, id, moment.time, _happened(moment), outcome=came_out)
    if effects := joined(*_risks(span), *_effects(span)):
        yield Entry("event", id, id, span.end, f"With no call: {effects}", is_risky=_is_risky(span))
    if totals and span.kind in ("turn", "wakeup"):
        yield Entry(
            "end", id, id, span.end, label_of(span), "", joined(_failure(span), work), 0, outcome(span)
        )


def _happened(moment: Moment) -> str:
    match moment:
        case ev.ContextCompacted():
            size = f" from {moment.tokens_before:,} tokens" if moment.tokens_before else ""
            return f"Context compacted{size}" + (f" ({moment.trigger})" if moment.trigger else "")
        case ev.AgentHandedOff():
            return f"Handed off to {moment.to}"
        case ev.Interrupted():
            return "Interrupted"
        case ev.ModelFailed():
            retry = f"tried again after {lasting(moment.retry_in_ms)}" if moment.retry_in_ms else ""
            return joined(f"Model request failed ({moment.error_type})", one_line(moment.message), retry)


def _call(span: Span) -> Entry:
    subject = _subject(span)
    note = joined(
        *_risks(span),
        _failure(span),
        "its sub-agent's record is missing" if span.agent_missing else "",
        "in the background" if span.background_id and span.kind == "tool" else "",
        _lines_changed(span.lines_added, span.lines_removed),
        *(f"{change.kind.replace('_', ' ')} {change.target}" for change in span.vcs_changes),
        *_effects(span, but=subject),
    )
    entry = Entry("call", span.span_id, span.parent_id, span.start, label_of(span), subject, note)
    entry.duration, entry.outcome = 0 if span.estimated else span.end - span.start, outcome(span)
    entry.is_risky, entry.is_process = _is_risky(span), span.kind == "process"
    return entry


def _subject(span: Span) -> str:
    if named := command_line(span.command) or span.skill or span.program:
        return named
    fields = structure_of(span.arguments) if span.touch not in ("read", "edit") else None
    if isinstance(fields, dict) and (asked := next(filter(None, map(fields.get, _ASKED)), None)):
        return one_line(str(asked))
    if target := span.attempted or next((it.target for it in span.effects if it.action != "process"), ""):
        return relative(target, span.project_folder)
    return one_line(span.arguments if fields != {} else "")


def _failure(span: Span) -> str:
    if span.error is None:
        return ""
    cause = f"exit {span.exit_code}" if span.exit_code else span.error_type.replace("_", " ")
    if span.error_evidence == "inferred":
        cause = "failed, by its output"
    return f"{cause}: {one_line(span.error)}" if span.error else cause


def _lines_changed(added: int, removed: int) -> str:
    return f"+{added:,} -{removed:,}" if added or removed else ""


def _is_risky(span: Span) -> bool:
    return any(risk.is_high for risk in span.risks)


def _risks(span: Span) -> list[str]:
    return list({f"{'HIGH RISK' if it.is_high else 'risk'} {it.name}": None for it in span.risks})


def _effects(span: Span, but: str = "") -> Iterator[str]:
    for action, verb in _VERBS.items():
        effects = [effect for effect in span.effects if effect.action == action]
        targets = list({relative(effect.target, span.project_folder): None for effect in effects})
        if targets and (targets != [but] or action == "deleted"):
            more = f" and {len(targets) - 1:,} more" if len(targets) > 1 else ""
            yield f"{verb} {targets[0]}{more}" + " (observed)" * any(
                e.evidence == "observed" for e in effects
            )
