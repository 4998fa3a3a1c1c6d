"""A session to what the index keeps of it. This is the part of indexing that runs on every core."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from otelbridge.effects.repository import repository_key
from otelbridge.engine.transcript import Session
from otelbridge.errors import OtelbridgeError
from otelbridge.events import Event, SessionDescribed, TurnStarted, Usage
from otelbridge.history.rows import Call, Charge, Effect, Parts, Summary, searchable
from otelbridge.history.store import Packed, pack
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.reading import SessionReader, Skips
from otelbridge.spans.facts import SessionFacts
from otelbridge.spans.options import Options
from otelbridge.spans.span import Span
from otelbridge.spans.text import ContentFilter
from otelbridge.spans.titles import TITLE_LENGTH, title_of
from otelbridge.spans.totals import Totals
from otelbridge.spans.version_control import remote
from otelbridge.words import encodable


class Summarized(NamedTuple):
    packed: Packed
    skips: Skips


@dataclass(frozen=True)
class Summarizer:
    options: Options

    def __call__(self, session: Session) -> Iterator[Summarized]:
        gathering = _Gathering(session, ContentFilter("commands", self.options.redactor))
        reader = SessionReader(session, on_events=gathering.see_events)
        try:
            for _, spans in reader.spans(self.options):
                gathering.see_spans(spans)
            parts = gathering.parts(reader.title)
        except OtelbridgeError as error:
            parts = Parts(_blank(session))
            parts.summary.problem = encodable(str(error))
        parts.summary.skipped = reader.skips.count
        yield Summarized(pack(parts, reader.record_keys), reader.skips)


class _Gathering:
    def __init__(self, session: Session, shown: ContentFilter) -> None:
        self._session, self._shown = session, shown
        self._prompts: dict[str, str] = {}
        self._charges: list[tuple[bytes, Charge]] = []  # each with its parent's id
        self._calls: list[tuple[bytes, Call]] = []
        self._agents: dict[bytes, str] = {}
        self._branches: list[str] = []
        self._branch_times: list[int] = []  # when the main agent was first seen on each
        self._cwd = ""
        self._root: Span | None = None

    def see_events(self, events: list[Event]) -> None:
        times, branches = self._branch_times, self._branches
        for event in events:
            if event.agent:
                continue
            if type(event) is SessionDescribed:
                self._cwd = self._cwd or event.cwd
                if event.branch and (branch := self._shown.lines[event.branch]) not in branches[-1:]:
                    branches[len(times) :] = [branch]
            elif type(event) is TurnStarted and event.prompt:
                self._prompts.setdefault(event.id, self._shown.content(event.prompt))
            if len(times) < len(branches) and event.time:
                times.append(max([event.time, *times[-1:]]))

    def see_spans(self, spans: list[Span]) -> None:
        for span in spans:
            if span.kind in ("model", "overhead"):
                self._charges.append((span.parent_id, _charge(span)))
                continue
            if span.kind == "agent":
                self._agents[span.span_id] = span.agent_id
            elif span.kind == "session":
                self._root = span
            if (effects := _effects(span)) or span.command:
                call = Call(span.span_id, "", span.tool, span.command, effects)
                self._calls.append((span.span_id if span.kind == "agent" else span.parent_id, call))

    def parts(self, title: str) -> Parts:
        summary, branches = _blank(self._session), self._branches or [""]
        if self._root is None:
            return Parts(summary)
        for parent, charge in self._charges:
            charge.agent = self._agents.get(parent, "")
            charge.branch = branches[max(bisect_right(self._branch_times, charge.time) - 1, 0)]
        for parent, call in self._calls:
            call.agent = self._agents.get(parent, "")
        self._describe(summary, self._root, title)
        calls = [call for _, call in self._calls]
        text = searchable("\n".join(self._prompts.values()), calls)
        return Parts(summary, [charge for _, charge in self._charges], calls, text)

    def _describe(self, summary: Summary, root: Span, title: str) -> None:
        facts, totals = root.session or SessionFacts(), root.totals or Totals()
        prompt = next(iter(self._prompts.values()), "")[: 10 * TITLE_LENGTH]
        opening = " ".join(prompt.split())
        title = " ".join(title.split())
        summary.is_titled_by_prompt = opening.startswith(title.rstrip(".…")[:TITLE_LENGTH])
        summary.title = title_of(title, prompt, self._prompts.values(), facts.branch)
        summary.agent, summary.branch = root.agent_name, facts.branch
        summary.start, summary.end, summary.trace_id = root.start, root.end, root.trace_id
        summary.turns, summary.tool_calls = totals.turns, totals.tool_calls
        summary.failures = totals.tool_errors
        cwd, lines = self._cwd or facts.folder, self._shown.lines
        git_root = find_git_root(cwd) if cwd else None
        repository, url = find_repository(git_root) if git_root else ("", "")
        summary.checkout = lines[git_root or cwd]
        summary.repository = cwd and lines[repository_key(repository or cwd, repository or None)]
        summary.remote = facts.repository_url or (url and lines[remote(url)[0]])


def _blank(session: Session) -> Summary:
    files = {encodable(it.header.id): os.fsencode(it.path) for it in reversed(session.transcripts)}
    paths = dict.fromkeys(os.fsencode(it.path) for it in (*session.transcripts, *session.notes))
    originals = [encodable(id) for id in session.original_ids]
    return Summary(encodable(session.id), session.format, b"", b"", files, list(paths), [], originals, [])


def _charge(span: Span) -> Charge:
    usage, is_response = span.usage or Usage(), span.kind == "model" and not span.is_late
    tokens = usage.input, usage.output, usage.cache_read, usage.cache_write
    cost = None if span.cost is None else round(span.cost * 1e12)
    return Charge(
        span.end, "", span.model, "", is_response, *tokens, cost, span.usage_incomplete - span.completes
    )


def _effects(span: Span) -> list[Effect]:
    effects = [Effect(it.time, it.kind, it.target, it.evidence, False) for it in span.vcs_changes]
    return effects + [
        Effect(it.time, it.action, it.target, it.evidence, it.is_pattern) for it in span.effects
    ]
