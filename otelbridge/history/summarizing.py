"""A session to what the index keeps of it. This is the part of indexing that runs on every core."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from otelbridge.effects.repository import repository_key
from otelbridge.engine.transcript import Session
from otelbridge.errors import OtelbridgeError
from otelbridge.events import Event, SessionDescribed, TurnStarted
from otelbridge.history.rows import Call, Charge, Effect, Parts, Summary, searchable
from otelbridge.history.store import Packed, pack
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.reading import SessionReader, Skips
from otelbridge.spans.options import Options
from otelbridge.spans.side_effects import EVENTS
from otelbridge.spans.span import Span
from otelbridge.spans.text import ContentFilter
from otelbridge.spans.titles import TITLE_LENGTH, title_of
from otelbridge.spans.version_control import remote
from otelbridge.words import encodable

# A span event's name to its action, and the attribute that holds its target.
_ACTIONS = {name: (action, name) for action, name in EVENTS.items()} | {
    EVENTS["process"]: ("process", "process.executable.name"),
    "otelbridge.commit": ("commit", "otelbridge.commit"),
    "otelbridge.pull_request": ("pull_request", "otelbridge.pull_request"),
}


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
    def __init__(self, session: Session, gate: ContentFilter) -> None:
        self._session, self._gate = session, gate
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
                if event.branch and (branch := self._gate.lines[event.branch]) not in branches[-1:]:
                    branches[len(times) :] = [branch]
            elif type(event) is TurnStarted and event.prompt:
                self._prompts.setdefault(event.id, self._gate.content(event.prompt))
            if len(times) < len(branches) and event.time:
                times.append(max([event.time, *times[-1:]]))

    def see_spans(self, spans: list[Span]) -> None:
        for span in spans:
            attributes: dict[str, Any] = span.attributes
            if span.kind in ("model", "overhead"):
                self._charges.append((span.parent_id, _charge(span, attributes)))
                continue
            if span.kind == "agent":
                self._agents[span.span_id] = attributes["otelbridge.agent.instance_id"]
            elif span.kind == "session":
                self._root = span
            effects, command = _effects(span), attributes.get("otelbridge.command", "")
            if effects or command:
                call = Call(span.span_id, "", attributes.get("gen_ai.tool.name", ""), command, effects)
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
        facts: dict[str, Any] = root.attributes
        prompt = next(iter(self._prompts.values()), "")[: 10 * TITLE_LENGTH]
        opening = " ".join(prompt.split())
        title = " ".join(title.split())
        summary.is_titled_by_prompt = opening.startswith(title.rstrip(".…")[:TITLE_LENGTH])
        summary.title = title_of(title, prompt)
        summary.agent, summary.branch = facts["gen_ai.agent.name"], facts.get("vcs.ref.head.name", "")
        summary.start, summary.end, summary.trace_id = root.start, root.end, root.trace_id
        summary.turns, summary.tool_calls, summary.failures = (
            facts[f"otelbridge.total.{name}"] for name in ("turns", "tool_calls", "tool_errors")
        )
        cwd, lines = self._cwd or facts.get("process.working_directory", ""), self._gate.lines
        git_root = find_git_root(cwd) if cwd else None
        repository, url = find_repository(git_root) if git_root else ("", "")
        summary.checkout = lines[git_root or cwd]
        summary.repository = cwd and lines[repository_key(repository or cwd, repository or None)]
        stated = facts.get("vcs.repository.url.full")
        summary.remote = stated or (url and lines[str(remote(url)["vcs.repository.url.full"])])


def _blank(session: Session) -> Summary:
    files = {encodable(it.header.id): os.fsencode(it.path) for it in reversed(session.transcripts)}
    paths = dict.fromkeys(os.fsencode(it.path) for it in (*session.transcripts, *session.notes))
    originals = [encodable(id) for id in session.original_ids]
    return Summary(encodable(session.id), session.format, b"", b"", files, list(paths), [], originals, [])


def _charge(span: Span, attributes: dict[str, Any]) -> Charge:
    get, cost = attributes.get, attributes.get("otelbridge.cost.usd")
    return Charge(
        span.end,
        "",
        get("gen_ai.response.model", ""),
        "",
        span.kind == "model" and "otelbridge.usage.late" not in attributes,
        get("gen_ai.usage.input_tokens", 0),
        get("gen_ai.usage.output_tokens", 0),
        get("gen_ai.usage.cache_read.input_tokens", 0),
        get("gen_ai.usage.cache_write.input_tokens", 0),
        None if cost is None else round(cost * 1e12),
        get("otelbridge.usage.incomplete", 0) - get("otelbridge.overhead.completes", 0),
    )


def _effects(span: Span) -> list[Effect]:
    effects = []
    for event in span.events:
        if found := _ACTIONS.get(event.name):
            details: dict[str, Any] = event.attributes
            evidence, is_pattern = (
                details["otelbridge.effects.evidence"],
                "otelbridge.file.is_pattern" in details,
            )
            effects.append(Effect(event.time, found[0], details[found[1]], evidence, is_pattern))
    return effects
