"""What `otelbridge show` prints, as styled lines. No text of a transcript can drive the terminal."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache

from click import style

from otelbridge.report.blocks import joined, lasting, local, one_line, relative
from otelbridge.report.columns import can_print, cut, width_of
from otelbridge.report.conversation import Entry, label_of, outcome, readable_arguments
from otelbridge.report.diffs import Line, diff_of
from otelbridge.report.following import Follower, Progress
from otelbridge.report.steps import moment
from otelbridge.report.wording import OUTCOME_OF_SESSION
from otelbridge.spans.price_list import context_window
from otelbridge.spans.span import Span
from otelbridge.words import counted, dollars, duration, printable

_CONTROL = re.compile("[\0-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKS = {"ok": "ok", "failed": "FAIL", "denied": "DENY", "unfinished": "?", "running": "..."}
_DIFF_COLOURS = {"note": "yellow", "hunk": "cyan", "added": "green", "removed": "red"}
_UNLIMITED, _WIDEST_PROSE, _DEEPEST = 10_000, 120, 8
_MOST_RUNNING = 5


class Printer:
    """`width` is None for a pipe, where nothing is wrapped and replies stay as they were written."""

    def __init__(self, width: int | None, *, renders: bool) -> None:
        self.width, self._renders = width or _UNLIMITED, renders
        self._day = ""
        self._is_spaced = True
        self._rule, self._arrow = ("──", "→") if renders and can_print("─→") else ("--", "->")

    def clock(self, time: int, *, with_day: bool = False) -> str:
        return f"{local(moment(time)):{'%Y-%m-%d ' * with_day}%H:%M:%S}"

    def heading(self, root: Span) -> Iterator[str]:
        yield style(printable(label_of(root)), bold=True)
        if facts := root.session:
            if facts.title:
                yield printable(facts.title)
            place = joined(facts.folder, facts.branch and f"on {facts.branch}")
            observed = facts.observer and f"observed with {facts.observer}"
            yield _dim(joined(place, "its times are stand-ins" * root.estimated, observed))
            if facts.observer_failure:
                yield style(printable(f"Not all was observed: {facts.observer_failure}"), "yellow")
        self._day, self._is_spaced = "", False

    def ending(self, root: Span) -> Iterator[str]:
        if (totals := root.totals) and root.session:
            yield from self._space()
            work = counted(totals.turns, "turn"), counted(totals.tool_calls, "call"), totals.usage_summary()
            yield style(joined(OUTCOME_OF_SESSION.get(root.session.outcome), *work), bold=True)

    def conversation(self, entries: Iterable[tuple[int, Entry]], *, unfolded: bool = False) -> Iterator[str]:
        for depth, entry in entries:
            yield from self.entry(entry, depth, with_prompt=unfolded)

    def entry(
        self, entry: Entry, depth: int = 0, agent: str = "", *, with_prompt: bool = False
    ) -> Iterator[str]:
        """`agent` names the sub-agent, where its work is mixed with others'."""
        indent = "  " * min(depth, _DEEPEST)
        if entry.kind == "turn":
            yield from self._space()
            self._day, _, time = self.clock(entry.time, with_day=True).partition(" ")
            title = style(printable(f"{self._rule} {entry.label}"), "cyan", bold=True)
            yield title + _dim(f"  {self._day} {time}  {entry.id.hex()[:8]}")
            yield from self._prompt(entry.text, indent)
        elif entry.kind == "reply" and not agent:
            yield from self._space()
            yield from self.markdown(entry.text, f"{indent}  ")
            yield ""
        elif entry.kind == "end":
            yield from self._space()
            ended = "ended" if entry.outcome == "ok" else entry.outcome
            text = printable(f"{self._rule} {entry.label} {ended}: {entry.note}")
            yield _dim(text) if entry.outcome == "ok" else style(text, "red")
        else:
            if (day := self.clock(entry.time, with_day=True)[:10]) != self._day:
                yield _dim(f"{self._rule} {day}")
                self._day = day
            yield self.line(entry, f"{indent}{agent and f'[{agent}] '}")
            if entry.kind == "agent" and with_prompt:
                yield from self._prompt(entry.text, f"{indent}  ")
        self._is_spaced = entry.kind == "turn" or (entry.kind == "reply" and not agent)

    def line(self, entry: Entry, prefix: str = "") -> str:
        """The subject gives way to the note, down to half of the room."""
        is_call = entry.kind == "call"
        took = duration(entry.duration) if entry.duration else ""
        mark = _MARKS.get(entry.outcome, "STOP") if is_call or entry.outcome != "ok" else ""
        start = f"{self.clock(entry.time)} {entry.id.hex()[:8]} {took:>6} "
        room = max(self.width - len(start) - 5, 10)
        label = cut(printable(prefix + entry.label), room)
        text, note = printable(one_line(entry.text)), printable(entry.note and f" {self._arrow} {entry.note}")
        room -= width_of(label) + 1
        is_path = is_call and " " not in text
        text = cut(text, max(room - width_of(note), room // 2), keep_end=is_path) if room > 1 else ""
        note = cut(note, room - width_of(text)) if room - width_of(text) > 4 else ""
        alarm = "red" if entry.outcome == "failed" or entry.is_risky else None
        tone = {"event": "yellow", "agent": "magenta"}.get(entry.kind)
        return "".join(
            (
                _dim(start),
                style(f"{mark:<5}", "green" if entry.outcome == "ok" else alarm or "yellow"),
                style(label, tone, bold=is_call or None, dim=entry.kind == "reasoning" or None),
                text and f" {text if is_call else _dim(text)}",
                style(note, alarm, dim=not alarm or None),
            )
        )

    def step(self, span: Span, turn: int, agent: str) -> Iterator[str]:
        """All that a span holds."""
        yield style(printable(label_of(span)), bold=True)
        for name, value in self._facts(span, turn, agent):
            if value:
                yield f"  {_dim(f'{name:<9}')}{printable(value)}"
        folder = span.project_folder
        risks = (
            joined(f"{it.name} ({'high' if it.is_high else 'low'})", it.target, it.secret)
            for it in span.risks
        )
        effects = (
            f"{it.action} {relative(it.target, folder)} ({joined(it.evidence, 'a pattern' * it.is_pattern)})"
            for it in span.effects
        )
        changes = (f"{it.kind.replace('_', ' ')} {it.target} ({it.evidence})" for it in span.vcs_changes)
        folded = (f"{it.action} {counted(it.count, 'file')} in {it.folder} (observed)" for it in span.folded)
        unseen = ["It may have changed more than this shows."] * span.effects_incomplete
        sections: dict[str, Iterable[str]] = {
            "Risks": (style(f"  {printable(risk)}", "red") for risk in risks),
            "Effects": (f"  {printable(line)}" for line in (*effects, *folded, *changes, *unseen)),
            "Diff": self.diff(diff_of(span)),
            "Command": _indented("" if span.arguments else span.command),
            "Arguments": _indented(readable_arguments(span.arguments)),
            "Result": _indented(span.result),
            "Prompt": _indented(span.prompt),
            "Reasoning": _indented(span.reasoning.strip()),
            "Reply": self.markdown(span.reply * (span.kind == "model"), "  "),
            "Calls": (f"  {printable(one_line(f'{it.tool} {it.arguments}'))}" for it in span.requests),
        }
        for title, lines in sections.items():
            if lines := list(lines):
                yield from ("", style(title, bold=True), *lines)
        self._day, self._is_spaced = self.clock(span.start, with_day=True)[:10], False

    def _facts(self, span: Span, turn: int, agent: str) -> Iterator[tuple[str, str]]:
        yield "Span", f"{span.span_id.hex()} in session {span.session_id}"
        yield "In", joined(f"turn {turn}" if turn else "", agent and f"sub-agent {agent}")
        began = f"{self.clock(span.start, with_day=True)}, for {duration(span.end - span.start)}"
        waited = f"{lasting(span.person_ms)} of it waiting for a person" if span.person_ms else ""
        yield "Began", "at no recorded time" if span.estimated else joined(began, waited)
        exit_code = "" if span.exit_code is None else f"exit code {span.exit_code}"
        inferred = "inferred from the output" * (span.error_evidence == "inferred")
        yield "Outcome", joined(outcome(span), span.error_type * (not exit_code), exit_code, inferred)
        yield "Error", span.error or ""
        if usage := span.usage:
            cached = f"{usage.cache_read:,} read from the cache, {usage.cache_write:,} written to it"
            floor = "at least " * span.usage_incomplete
            yield "Tokens", f"{usage.input:,} in ({cached}), {floor}{usage.output:,} out"
            yield "Cost", "" if span.cost is None else f"{floor}{dollars(span.cost)}, estimated"
        yield "Usage", span.totals.usage_summary() if span.totals else ""

    def diff(self, lines: Iterable[Line]) -> Iterator[str]:
        """A carriage return that ends a line stays, so that a patch applies."""
        for kind, text in lines:
            ending = "\r" * (text.endswith("\r") and not self._renders)
            text = _inert(text.removesuffix("\r"))
            yield style(text, _DIFF_COLOURS.get(kind), bold=kind == "file" or None) + ending

    def status(self, progress: Progress, follower: Follower, now: int) -> Iterator[str]:
        """The calls that are running, then the cost and the context."""
        for entry in progress.running[-_MOST_RUNNING:]:
            entry.outcome, entry.duration = "running", max(now - entry.time, 1)
            agent = progress.agents.get(entry.parent)
            yield self.line(entry, f"[{agent}] " if agent else "")
        quiet = duration(max(now - follower.latest, 0))
        if follower.has_ended:
            state = "Ended"
        elif progress.running:
            state = f"Running {counted(len(progress.running), 'call')}"
        else:
            state = f"Waiting for the model, {quiet}" if follower.is_working else f"Idle for {quiet}"
        cost = (
            None if progress.cost is None else "at least " * progress.is_lower_bound + dollars(progress.cost)
        )
        context = None
        if (last := progress.context) and last.usage:
            size, window = last.usage.input, _window(last.provider, last.model)
            context = f"context {size:,} tokens"
            if window and size <= window:
                context = f"context {size / window:.0%} full ({size:,} of {window:,})"
        yield style(cut(" | ".join(filter(None, (state, cost, context))), self.width), bold=True)

    def markdown(self, text: str, indent: str) -> Iterator[str]:
        drawn = None
        if self._renders and text:
            from otelbridge.report.terminal_markdown import rendered  # a pipe does without rich

            drawn = rendered("\n".join(_indented(text, "")), min(self.width, _WIDEST_PROSE) - len(indent))
        if not drawn:
            yield from _indented(text, indent)
        for segments in drawn or ():
            while segments and not segments[-1].text.strip():
                segments.pop()
            pieces = (it.style.render(_inert(it.text)) if it.style else _inert(it.text) for it in segments)
            yield (indent + "".join(pieces)).rstrip()

    def _prompt(self, text: str, indent: str) -> Iterator[str]:
        import textwrap

        room = max(min(self.width, _WIDEST_PROSE) - len(indent) - 2, 10)
        for line in _indented(text, ""):
            parts = textwrap.wrap(line, room) if self._renders and len(line) > room else [line]
            yield from (style(f"{indent}> {part}".rstrip(), "cyan") for part in parts)
        yield ""

    def _space(self) -> Iterator[str]:
        if not self._is_spaced:
            yield ""
        self._is_spaced = True


_window = cache(context_window)


def _indented(text: str, indent: str = "  ") -> Iterator[str]:
    for line in text.removesuffix("\n").split("\n") if text else ():
        yield line and indent + _inert(line.removesuffix("\r"))


def _inert(line: str) -> str:
    """Unlike `printable`, this keeps tabs and whatever else is harmless."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), line)


def _dim(text: str) -> str:
    return style(printable(text), dim=True)
