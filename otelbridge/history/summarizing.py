"""A session to its facts. This is the part of indexing that runs on every core."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from otelbridge import events as ev
from otelbridge.effects.failures import diagnose
from otelbridge.effects.paths import resolve
from otelbridge.effects.repository import repository_key
from otelbridge.engine.transcript import Session
from otelbridge.errors import OtelbridgeError
from otelbridge.formats import format_named
from otelbridge.history.job import Need
from otelbridge.history.merging import count
from otelbridge.history.pricing import Pricing
from otelbridge.history.rows import Call, Charge, Effect, Parts, Summary
from otelbridge.history.signatures import extent_of
from otelbridge.history.store import Packed, pack
from otelbridge.inputs.allowed import folder_of
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.reading import SessionReader, Skips
from otelbridge.inputs.recency import is_active_since
from otelbridge.spans.facts import SessionFacts
from otelbridge.spans.options import Options
from otelbridge.spans.span import Span
from otelbridge.spans.text import ContentFilter
from otelbridge.spans.titles import TITLE_LENGTH, title_of
from otelbridge.spans.version_control import remote
from otelbridge.words import encodable

_NO_USAGE = ev.Usage()
_TITLING_PROMPTS = 10


class Summarized(NamedTuple):
    packed: Packed | None  # None for a session that ended before the window
    skips: Skips


@dataclass(frozen=True)
class Summarizer:
    options: Options  # with list prices, so that no stored fact depends on the user's own
    pricing: Pricing
    need: Need

    def __call__(self, session: Session) -> Iterator[Summarized]:
        if self.need.since and not any(is_active_since(it, self.need.since) for it in session.transcripts):
            yield Summarized(None, Skips())
            return
        counts_only = self.need.counts_only
        gathering = _Gathering(session, ContentFilter("commands", self.options.redactor), counts_only)
        options = replace(
            self.options, content="none" if counts_only else "conversation", counts_only=counts_only
        )
        reader = SessionReader(session, on_events=gathering.see_events)
        try:
            for _, spans in reader.spans(options):
                gathering.see_spans(spans)
            parts = gathering.parts(reader.title)
        except OtelbridgeError as error:
            parts = Parts(gathering.summary())
            parts.summary.problem = encodable(str(error))
        if not (parts.summary.problem or any(it.database_key for it in session.transcripts)):
            parts.summary.extents = list(map(extent_of, parts.summary.paths))
        parts.summary.skipped = reader.skips.count
        yield Summarized(pack(self.pricing.apply(parts, is_fresh=True), reader.record_keys), reader.skips)


class _Timeline:
    """A value that changes with time."""

    def __init__(self, changes: list[tuple[int, str]]) -> None:
        changes.sort(key=lambda it: it[0])
        self._times, self._values = [time for time, _ in changes], ["", *(value for _, value in changes)]

    def at(self, time: int) -> str:
        return self._values[bisect_right(self._times, time)]


class _Gathering:
    def __init__(self, session: Session, shown: ContentFilter, counts_only: bool) -> None:
        self._session, self._shown, self._counts_only = session, shown, counts_only
        self._charges: list[tuple[bytes, Charge]] = []  # each with its parent's id
        self._calls: list[tuple[bytes, Call]] = []
        self._agents: dict[bytes, Span] = {}
        self._skills: list[tuple[bytes, int, str]] = []  # from then on, under this parent
        self._branches: list[str] = []
        self._branch_times: list[int] = []  # when the main agent was first seen on each
        self._prompts: dict[str, str] = {}  # not redacted
        self._turn_ids: dict[int, str] = {}
        self._prose: dict[str, None] = {}
        self._cwd = ""
        self._folders: dict[str, None] = {}
        self._root: Span | None = None

    def see_events(self, events: list[ev.Event]) -> None:
        times, branches = self._branch_times, self._branches
        for event in events:
            if type(event) is ev.ModelResponded:
                pass
            elif type(event) is ev.ToolCalled:
                self._folders[event.cwd] = None
            elif type(event) is ev.ToolReturned:
                if event.error_type and event.output and not self._counts_only:
                    self._prose[self._error_line(event.output)] = None
            elif type(event) is ev.SessionDescribed:
                self._folders[event.cwd] = None
                if not event.agent:
                    self._cwd = self._cwd or event.cwd
                    if event.branch and (branch := self._shown.lines[event.branch]) not in branches[-1:]:
                        branches[len(times) :] = [branch]
            elif type(event) is ev.TurnStarted and not event.agent:
                self._turn_ids[event.time] = event.id
                if event.prompt and len(self._prompts) < _TITLING_PROMPTS:
                    self._prompts.setdefault(event.id, event.prompt)
            elif type(event) is ev.ModelFailed and not self._counts_only:
                self._prose[self._shown.lines[event.message]] = None
            if len(times) < len(branches) and event.time and not event.agent:
                times.append(max([event.time, *times[-1:]]))

    def _error_line(self, output: str) -> str:
        """Of any tool. It may be a person's words or a file's, and so is prose."""
        return diagnose(self._shown.lines[output]).line

    def see_spans(self, spans: list[Span]) -> None:
        for span in spans:
            kind = span.kind
            if kind in ("model", "overhead"):
                self._charges.append((span.parent_id, _charge(span)))
                self._prose[span.reply] = None
                continue
            if kind == "tool":
                if span.skill:
                    self._skills.append((span.parent_id, span.end, span.skill))
                if span.agent_missing:
                    self._charges.append((span.parent_id, _gap(span)))
            elif kind in ("turn", "wakeup"):
                self._skills.append((b"", span.start, span.skill))
                self._prose[span.prompt] = None
            elif kind == "agent":
                self._agents[span.span_id] = span
            elif kind == "session":
                self._root = span
            if not self._counts_only and (kind in ("tool", "turn") or _is_worth_keeping(span)):
                identity = self._turn_ids.get(span.start, "") if kind == "turn" else span.call_id
                self._calls.append(
                    (span.span_id if kind == "agent" else span.parent_id, _call(span, identity))
                )

    def parts(self, title: str) -> Parts:
        summary = self.summary()
        if self._root is None:
            return Parts(summary)
        self._attribute_charges()
        for parent, call in self._calls:
            call.agent = self._agents[parent].agent_id if parent in self._agents else ""
        self._describe(summary, self._root, title)
        charges, calls = [it for _, it in self._charges], [it for _, it in self._calls]
        parts = Parts(summary, charges, calls, "\n".join(filter(None, self._prose)))
        count(parts)
        if self._counts_only and (totals := self._root.totals):
            summary.turns, summary.tool_calls = totals.turns, totals.tool_calls
        return parts

    def summary(self) -> Summary:
        session = self._session
        paths = dict.fromkeys(os.fsencode(it.path) for it in (*session.transcripts, *session.notes))
        first = folder_of(session)
        others = *(it.header.cwd for it in session.transcripts), *self._folders
        folders = dict.fromkeys([first, *(resolve(first, it) for it in others if it)])
        return Summary(
            encodable(session.id),
            session.format,
            b"",
            b"",
            {},
            list(paths),
            [folder.encode(errors="replace") for folder in folders],
            [encodable(id) for id in session.original_ids],
            [],
            is_counted_only=self._counts_only,
        )

    def _attribute_charges(self) -> None:
        """A skill holds from its call to the end of the turn, also for sub-agents that start then."""
        agents, changes = self._agents, defaultdict[bytes, list[tuple[int, str]]](list)
        for parent, time, skill in self._skills:
            changes[parent if parent in agents else b""].append((time, skill))
        main = _Timeline(changes[b""])
        skills = {id: _Timeline([(0, main.at(it.start)), *changes[id]]) for id, it in agents.items()}
        branches = _Timeline(list(zip([0, *self._branch_times[1:]], self._branches, strict=False)))
        model = next((it.model for _, it in self._charges if it.model), "")
        for parent, charge in self._charges:
            if agent := agents.get(parent):
                charge.agent, charge.subagent = agent.agent_id, agent.agent_name
            charge.skill = skills.get(parent, main).at(charge.time - 1)
            charge.branch = branches.at(charge.time)
            if not charge.start:  # a gap belongs to no model, and should not make a row of its own
                charge.model = model

    def _describe(self, summary: Summary, root: Span, title: str) -> None:
        facts, lines, main = root.session or SessionFacts(), self._shown.lines, self._session.transcripts[0]
        prompts = (lines[prompt] for prompt in self._prompts.values() if not self._counts_only)
        prompt = "".join(islice(prompts, 1))
        title = " ".join(title.split())
        summary.is_titled_by_prompt = " ".join(prompt.split()).startswith(title.rstrip(".…")[:TITLE_LENGTH])
        summary.title = title_of(title, prompt, prompts, facts.branch)
        summary.agent, summary.branch, summary.outcome = root.agent_name, facts.branch, facts.outcome
        summary.start, summary.end, summary.trace_id = root.start, root.end, root.trace_id
        summary.resume = format_named(summary.format).resume
        cwd = self._cwd or facts.folder or main.header.cwd
        git_root = find_git_root(cwd) if cwd else None
        repository, url = find_repository(git_root) if git_root else ("", "")
        summary.folder, summary.checkout, summary.is_in_git = (
            lines[cwd],
            lines[git_root or cwd],
            bool(git_root),
        )
        summary.repository = cwd and lines[repository_key(repository or cwd, repository or None)]
        summary.remote = facts.repository_url or (url and lines[remote(url)[0]])


def _charge(span: Span) -> Charge:
    usage = span.usage or _NO_USAGE
    # Only the name that was asked for tells Bedrock's global prices from its regional ones.
    is_priced_as_asked = span.provider == "aws.bedrock" and "anthropic." in span.request_model
    return Charge(
        span.end,
        "",
        span.model,
        "",
        span.kind == "model" and not span.is_late,
        usage.input,
        usage.output,
        usage.cache_read,
        usage.cache_write,
        None if span.cost is None else round(span.cost * 1e12),
        span.usage_incomplete - span.completes,
        span.span_id,
        _mark(f"{span.response_id or span.end} {span.model} {usage.input}"),
        False,
        span.start,
        "",
        "",
        "" if span.provider == "unknown" else span.provider,
        span.request_model if is_priced_as_asked else "",
        span.tier,
        span.region,
        usage.cache_write_1h,
        usage.reasoning,
        usage.web_searches,
        span.estimated_output,
        span.prices,
    )


def _gap(span: Span) -> Charge:
    """For a sub-agent whose work is not in the input."""
    return Charge(
        span.end, "", "", "", False, 0, 0, 0, 0, None, 1, span.span_id, _mark(f"gap {span.call_id}")
    )


def _is_worth_keeping(span: Span) -> bool:
    """A process that `run` saw under a call is a part of that call's command."""
    return bool(_effects(span) or (span.command and not span.observer))


def _call(span: Span, identity: str) -> Call:
    return Call(
        span.span_id,
        "",
        span.tool,
        span.command,
        _effects(span),
        span.kind,
        _mark(f"{span.kind} {identity} {span.start}"),
        False,
        span.start,
        span.end,
        span.unfinished,
        "" if span.error is None else span.error_type or "error",
        span.error or "",
        span.fingerprint,
        span.lines_added,
        span.lines_removed,
    )


def _effects(span: Span) -> list[Effect]:
    effects = [Effect(it.time, it.kind, it.target, it.evidence, False) for it in span.vcs_changes]
    return effects + [
        Effect(it.time, it.action, it.target, it.evidence, it.is_pattern)
        for it in span.effects
        if it.action != "process"  # its command names it
    ]


def _mark(identity: str) -> bytes:
    return blake2b(identity.encode(errors="replace"), digest_size=8).digest()
