"""Events as they may be stored: redacted, bounded, and with no more than the content level shows.

What a span would have taken from the text that is left out is stated instead: a command's effects, a
call's risks, and a result's size, digest and failure.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec import structs

from otelbridge import events as ev
from otelbridge.digests import digest
from otelbridge.effects.paths import resolve
from otelbridge.effects.shell import Reading, read_command
from otelbridge.formats.changes import changes_of
from otelbridge.inputs.checkouts import find_git_root
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.spans.annotations import annotation_of
from otelbridge.spans.attributes import ANNOTATED
from otelbridge.spans.commands import read_safely, visible_effects
from otelbridge.spans.describe import NEVER_RAN, Describer
from otelbridge.spans.facts import HIDDEN_PATH
from otelbridge.spans.options import Options
from otelbridge.spans.side_effects import inferred, may_be_path, resolved
from otelbridge.spans.span import Span
from otelbridge.spans.text import CONTENT_LIMIT, clean

E = TypeVar("E", bound=ev.Event)

_CONVERSATION = frozenset(("prompt", "text"))
_CONTENT = _CONVERSATION | {"reasoning", "message", "arguments", "output"}
_IDS = frozenset(("id", "agent", "call_id", "child", "parent", "response_id", "original_id", "background_id"))
_OMITTED = "[omitted]"


class EventSanitizer:
    def __init__(self, options: Options) -> None:
        self._describe = Describer(options)
        self._redactor = options.redactor
        self._calls: dict[tuple[str, str], tuple[ev.ToolCalled, str, str]] = {}  # folder, stored command
        self._turn: ev.TurnStarted | None = None
        self._cwd, self._salt = "", os.urandom(8).hex()

    def of(self, event: ev.Event) -> Iterator[ev.Event]:
        if isinstance(event, ev.SessionDescribed) and not event.agent:
            self._cwd = event.cwd or self._cwd
            self._describe.risks.begin(self._cwd, find_git_root(self._cwd) if self._cwd else None)
        elif isinstance(event, ev.TurnStarted) and not event.agent:
            self._turn = event
        elif isinstance(event, ev.TurnEnded) and event.message and self._turn and not event.agent:
            span = Span("turn")
            self._describe.failure(span, event.error_type, event.message)
            yield from self._annotation(span, self._turn, annotation_of(span, "fingerprint"))
        if isinstance(event, ev.ToolCalled):
            yield from self._called(event)
        elif isinstance(event, ev.ToolReturned):
            yield from self._returned(event)
        elif isinstance(event, ev.ProcessStarted | ev.ProcessEnded):
            yield from self._process(event)
        elif event.durable:
            yield self._cleaned(event)

    def _cleaned(self, event: E) -> E:
        changes = {name: self._value(name, value) for name, value in structs.asdict(event).items() if value}
        if isinstance(event, ev.ModelResponded):  # the reasoning counters ask whether there was text
            kept_back = (name for name in ("text", "reasoning") if not changes.get(name))
            changes |= {name: _OMITTED for name in kept_back if getattr(event, name).strip()}
        elif isinstance(event, ev.AgentSpawned | ev.AgentStarted) and event.prompt and not changes["prompt"]:
            changes["prompt"] = digest(event.prompt)  # it ties a sub-agent to its call
        return structs.replace(event, **changes)

    def _value(self, name: str, value: Any) -> Any:
        describe = self._describe
        if name in _CONTENT:
            is_shown = describe.shows_conversation if name in _CONVERSATION else describe.shows_content
            return clean(value, self._redactor, CONTENT_LIMIT) if is_shown else ""
        if self._redactor.hides_paths:
            if name == "cwd":
                return ""
            if isinstance(value, ev.Change):
                return ev.Change("", value.added, value.removed, partial=value.partial)
            if isinstance(value, ev.Effect) and may_be_path(value.action, value.target):
                return ev.Effect(value.action, self._stand_in(value.target))
        if isinstance(value, str):
            return describe.identifier(value) if name in _IDS else describe.lines[value]
        if isinstance(value, ev.Effect):
            return ev.Effect(value.action, describe.lines[value.target], describe.lines[value.digest])
        if isinstance(value, ev.Change):  # its counts, and no text
            path, moved_from = describe.lines[value.path], describe.lines[value.moved_from]
            return structs.replace(value, path=path, moved_from=moved_from, diff="", old="", new="")
        if isinstance(value, tuple):
            return tuple(self._value("", item) for item in value)
        if isinstance(value, dict):
            return {describe.names[key]: self._value("", item) for key, item in value.items()}
        return value

    def _stand_in(self, path: str) -> str:
        """Equal for equal paths, so that a replay counts the same files."""
        return (
            path
            if path.startswith(HIDDEN_PATH)
            else HIDDEN_PATH + digest(self._salt + resolve(self._cwd, path))[-12:]
        )

    def _annotation(
        self, span: Span, of: ev.TurnStarted | ev.ToolCalled, attributes: dict[str, ev.Scalar]
    ) -> Iterator[ev.Event]:
        risks = tuple(ev.StatedRisk(*risk) for risk in span.risks)
        if attributes or risks:
            kind: Any = span.kind
            yield self._cleaned(
                ev.SpanAnnotated(
                    time=of.time,
                    agent=of.agent,
                    ids=of.ids,
                    kind=kind,
                    id=of.id,
                    attributes=attributes,
                    risks=risks,
                )
            )

    def _called(self, call: ev.ToolCalled) -> Iterator[ev.Event]:
        cwd = resolve(self._cwd, call.cwd) or self._cwd
        span, stored = Span("tool"), self._cleaned(call)
        self._describe.tool(span, structs.replace(call, cwd=cwd), None)
        stored.input_digest = span.input_digest
        stored.command = self._command(call.command, cwd, call.shell)
        stored.effects = ()  # its result states them
        if len(self._calls) < MOST_OPEN:
            self._calls[call.agent, call.id] = call, cwd, stored.command
        yield stored
        # Here, since a call that never returns has its risks too.
        yield from self._annotation(span, call, {} if stored.command else annotation_of(span, "program"))

    def _read(self, command: str, cwd: str, exit_code: int | None = 0, shell: ev.Shell = "") -> Reading:
        return read_safely(command, cwd, exit_code, self._describe.shown, shell)[0]

    def _command(self, command: str, cwd: str, shell: ev.Shell = "") -> str:
        """As much as may be shown, unless reading that again would find effects that never were."""
        if not command:
            return ""
        reading, lines = self._read(command, cwd, 0, shell), self._describe.lines

        def invents(text: str, exit_code: int | None) -> bool:
            real = {(e.action, lines[e.target]) for e in self._read(command, cwd, exit_code, shell).effects}
            return any(
                (e.action, e.target) not in real
                for e in read_command(text, lines[cwd], exit_code, shell).effects
            )

        for text in filter(None, (lines[reading.display], lines[reading.program])):
            if text == command or not (invents(text, 0) or invents(text, None)):
                return text
        return ""

    def _returned(self, result: ev.ToolReturned) -> Iterator[ev.Event]:
        unknown = ev.ToolCalled(id="", name=""), self._cwd, ""
        call, cwd, stored_command = self._calls.pop((result.agent, result.id), unknown)
        span = Span("tool")
        self._describe.tool(span, structs.replace(call, cwd=cwd), result)
        stored = self._cleaned(structs.replace(result, changes=changes_of(call, result)))
        stored.output = stored.output or span.error or ""
        stored.output_tokens, stored.output_digest = span.result_tokens or 0, span.output_digest
        stored.error_type, stored.error_fingerprint = span.error_type, span.fingerprint
        stored.commits, stored.pull_requests = span.vcs_targets("commit"), span.vcs_targets("pull_request")
        if not result.error_type and not result.exit_code:
            stored.effects = (
                self._value("", call.effects and visible_effects(call, self._describe.shown)) + stored.effects
            )
        stated = {(e.action, resolved(e, cwd).target) for e in stored.effects}
        for port in span.targets("port"):  # only the output may tell of it
            if ("port", port) not in stated:
                stated.add(("port", port))
                yield self._inferred(result, ev.Effect("port", port), result.id)
        if call.command and result.error_type not in NEVER_RAN:
            patterns = read_command(stored_command, cwd, _exit_code(stored), call.shell).patterns
            for touch in inferred(self._read(call.command, cwd, _exit_code(result), call.shell), (), 0):
                effect = touch.effect
                if (effect.action, effect.target) not in stated and effect not in patterns:
                    yield self._inferred(result, effect, result.id, touch.is_pattern)
        differs = call.command and (stored_command, _exit_code(stored)) != (call.command, _exit_code(result))
        known = {ANNOTATED["effects_incomplete"]: span.effects_incomplete} if differs else {}
        yield from self._annotation(
            span, call, annotation_of(span, "attempted") | known
        )  # a result can show a risk too
        yield stored

    def _process(self, event: ev.ProcessStarted | ev.ProcessEnded) -> Iterator[ev.Event]:
        """Its name may be a whole command line."""
        line, stored = event.command or event.name, self._cleaned(event)
        stored.name = self._describe.names[self._read(event.name, self._cwd).program]
        stored.command = self._command(line, self._cwd)
        yield stored
        if isinstance(event, ev.ProcessStarted):
            shown = read_command(stored.command or stored.name, self._cwd).effects
            hidden = (effect for effect in self._read(line, self._cwd).effects if effect not in shown)
            yield from (self._inferred(event, effect) for effect in hidden)

    def _inferred(
        self, at: ev.Event, effect: ev.Effect, call_id: str = "", is_pattern: bool = False
    ) -> ev.Event:
        return self._cleaned(
            ev.EffectRecorded(
                time=at.time,
                agent=at.agent,
                effect=effect,
                call_id=call_id,
                evidence="inferred",
                is_pattern=is_pattern,
            )
        )


def _exit_code(result: ev.ToolReturned) -> int | None:
    return result.exit_code or (None if result.error_type else 0)
