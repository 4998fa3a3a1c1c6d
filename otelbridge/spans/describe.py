"""The facts of one piece of work, wherever it stands in a tree.

The assembler and the SDK both describe spans here, so they agree on cost, redaction and content levels.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from msgspec import structs

from otelbridge import events as ev
from otelbridge.digests import digest
from otelbridge.effects.attempts import Attempt
from otelbridge.effects.failures import diagnose, github_refused, looks_failed
from otelbridge.effects.paths import base_name, resolve
from otelbridge.effects.ports import Servers
from otelbridge.effects.remotes import Remotes
from otelbridge.effects.repository import repository_key
from otelbridge.effects.risks import Exchange, RiskJudge
from otelbridge.effects.shell import Reading
from otelbridge.events import Effect, ModelResponded, ToolCalled, ToolReturned
from otelbridge.formats.changes import changes_of, hunks
from otelbridge.redaction import REDACTED
from otelbridge.spans.commands import exit_code_of, read_call, read_safely, visible_effects
from otelbridge.spans.facts import HIDDEN_PATH, FileChange, Moment, SessionFacts, ToolRequest, ToolResult
from otelbridge.spans.options import Options
from otelbridge.spans.providers import provider_name
from otelbridge.spans.risks import (
    HeldRuns,
    add_risks,
    database_attempts,
    exchange_of,
    file_attempts,
    sandbox_attempts,
    search_attempts,
)
from otelbridge.spans.side_effects import (
    FILE_ACTIONS,
    Seen,
    Touched,
    add_effects,
    add_seen,
    inferred,
    recorded,
    with_seen,
)
from otelbridge.spans.span import Span
from otelbridge.spans.text import NAME_LIMIT, ContentFilter
from otelbridge.spans.version_control import add_changes

NEVER_RAN = ("denied", "invalid", "cancelled")
_CHARACTERS_PER_TOKEN = 4
_MOST_MODELS = 200
_MOST_CHANGES = 200


class _Model(NamedTuple):
    served: str
    requested: str
    provider: str
    shown_provider: str
    priced_as: str


class Describer:
    def __init__(self, options: Options) -> None:
        self._use(ContentFilter(options.content, options.redactor, whole=options.whole_texts))
        self.risks = RiskJudge(options.allowed)
        self._servers, self.remotes = Servers(), Remotes()
        self.held = HeldRuns()
        self._allowed, self._results_of = options.allowed, options.results_of
        self._counts_only = options.counts_only
        self._prices, self.has_list_prices = options.prices, options.prices.are_listed
        self._models: dict[tuple[str, str, str], _Model] = {}

    def for_session(self, cwd: str, git_root: str | None) -> Describer:
        """For a driver that keeps one describer for many sessions: risks are judged by each one's project."""
        other = copy(self)
        other.risks, other._servers, other.remotes = RiskJudge(self._allowed), Servers(), Remotes()
        other.risks.begin(cwd, git_root)
        return other

    def _use(self, shown: ContentFilter) -> None:
        self.shown, self.names, self.lines, self._content = shown, shown.names, shown.lines, shown.content
        self.shows_commands, self.shows_content = shown.shows_commands, shown.shows_content
        self.shows_conversation = shown.shows_conversation

    def _through(self, shown: ContentFilter) -> Describer:
        if shown is self.shown:
            return self
        other = copy(self)
        other._use(shown)
        return other

    def filter_for(self, text: str) -> ContentFilter:
        """A secret that the model was shown or told stays one where nothing marks it."""
        repeated = self.risks.leaks.repeated_in(text)
        return self.shown.hiding_secrets(repeated) if repeated else self.shown

    def folder(self, session: SessionFacts, cwd: str, git_root: str | None) -> SessionFacts:
        """Where a session worked. The remote's name stands, since a clone may have any."""
        if self.shown.shows_paths:
            key = self.lines[repository_key(cwd, git_root)]
            name = self.lines[base_name(key)]
            session.folder, session.repository_key = self.lines[cwd], key
            session.repository = session.repository or name
        return session

    def project_folder(self, cwd: str, git_root: str | None, before: str = "") -> str:
        """What files' paths are relative to: the checkout, or else the folder where work began."""
        folder = self.lines[resolve("", git_root or cwd)].rstrip("/\\") if self.shown.shows_paths else ""
        is_below = before and not git_root and folder.startswith((f"{before}/", f"{before}\\"))
        return before if is_below else folder

    def agent(self, span: Span, name: str, prompt: str = "") -> None:
        """A turn, a wakeup or a sub-agent."""
        span.agent_name = self.names[name]
        span.prompt = self.said(prompt)

    def told(self, words: str) -> None:
        """A prompt or a sub-agent's answer, at any content level."""
        if not self._counts_only:
            self.risks.leaks.told(words)

    def said(self, text: str) -> str:
        """A prompt or a reply, as it may be shown."""
        return self.filter_for(text).content(text) if self.shows_conversation and text.strip() else ""

    def request(self, call: ToolCalled, settled: Span | None) -> ToolRequest:
        """A call as a part of the response that made it."""
        if settled:
            return ToolRequest(settled.call_id, settled.tool, settled.arguments)
        shown = self.filter_for(call.command or call.arguments)
        if call.command and self.shows_content:
            shown = read_call(call, None, shown)[1]
        arguments = shown.arguments(call.arguments) if shown.shows_content else ""
        return ToolRequest(self.identifier(call.id), shown.names[call.name], arguments)

    def as_input(self, call: Span) -> ToolResult:
        return ToolResult(call.call_id, call.result if self.shows_content else None)

    def moment(self, moment: Moment, time: int) -> Moment:
        """As a span may show it."""
        match moment:
            case ev.ModelFailed():
                return ev.ModelFailed(
                    time=time,
                    error_type=self.names[moment.error_type] or "_OTHER",
                    message=self.lines[moment.message] if self.shows_content else "",
                    attempt=moment.attempt,
                    retry_in_ms=moment.retry_in_ms,
                )
            case ev.ContextCompacted():
                trigger = self.names[moment.trigger]
                return ev.ContextCompacted(time=time, trigger=trigger, tokens_before=moment.tokens_before)
            case ev.AgentHandedOff():
                return ev.AgentHandedOff(time=time, to=self.names[moment.to])
            case ev.Interrupted():
                return ev.Interrupted(time=time)

    def model(self, span: Span, response: ModelResponded, agent_name: str) -> None:
        usage = response.usage
        self._usage(span, response, agent_name, usage.input if usage else 0)
        span.response_id = self.identifier(response.response_id)
        span.finish_reason = self.names[response.finish_reason]
        if usage is None or response.usage_incomplete:
            span.usage_incomplete = True
            if response.estimated_output > (usage.output if usage else 0):
                span.estimated_output = response.estimated_output
        if self.shows_conversation:
            span.reply = self.said(response.text)
            span.reasoning = self.said(response.reasoning) if self.shows_content else ""

    def overhead(self, span: Span, unexplained: ModelResponded, agent_name: str) -> None:
        # It is a sum of requests, so its size says nothing of a long context.
        self._usage(span, unexplained, agent_name, 0)

    def _usage(self, span: Span, response: ModelResponded, agent_name: str, context_size: int) -> None:
        key = response.provider, response.model, response.request_model
        model = self._models.get(key) or self._name_model(*key)
        span.model, span.request_model, provider, span.provider, priced_as = model
        span.agent_name = self.names[agent_name]
        if usage := response.usage:
            tier, region = response.tier, response.region
            span.usage, span.tier, span.region = usage, self.names[tier], self.names[region]
            if rates := self._prices.rates(provider, priced_as, span.start, context_size, tier, region):
                span.cost = rates.cost(usage)
                if response.usage_incomplete and response.estimated_output > usage.output:
                    span.likely_cost = rates.cost(structs.replace(usage, output=response.estimated_output))
            elif response.cost_usd is not None:
                span.cost, span.cost_by_agent = response.cost_usd, True

    def _name_model(self, vendor: str, served: str, asked_for: str) -> _Model:
        names = self.names
        model = names[served or asked_for]
        requested = names[asked_for] or model
        provider = provider_name(vendor, requested)
        # Only the name that was asked for tells Bedrock's global prices from its regional ones.
        priced_as = requested if provider == "aws.bedrock" and "anthropic." in requested else model
        named = _Model(model, requested, provider, names[provider] or "unknown", priced_as)
        if len(self._models) < _MOST_MODELS:
            self._models[vendor, served, asked_for] = named
        return named

    def tool(
        self,
        span: Span,
        call: ToolCalled,
        result: ToolReturned | None,
        witnessed: Sequence[Touched] = (),
        seen: Seen | None = None,
    ) -> None:
        """`result` is None for a call that never returned. `witnessed` effects count even if it failed."""
        if self._counts_only:
            span.call_id, span.skill = self.identifier(call.id), self.names[call.skill]
            return
        reading, shown = None, self.filter_for(call.command or call.arguments)
        if call.command:
            reading, shown = read_call(call, result, shown)
        describe = self._through(shown)
        describe._call(span, call, reading)
        if result is None:
            span.unfinished = True
        else:
            describe._result(span, result, reading, call.command)
        describe._conduct(span, call, result, reading, witnessed, seen)
        if (
            call.touch == "edit"
            or (result and result.changes)
            or (call.effects and exit_code_of(result) != 0)
        ):
            describe._files(span, call, result)

    def running(self, span: Span, call: ToolCalled) -> None:
        """What a call's input tells. Unlike `tool`, this leaves nothing that later calls are judged by."""
        reading, shown = None, self.filter_for(call.command or call.arguments)
        if call.command:
            reading, shown = read_call(call, None, shown)
        self._through(shown)._call(span, call, reading)
        self._through(shown)._files(span, call, None)
        span.unfinished = True

    def _files(self, span: Span, call: ToolCalled, result: ToolReturned | None) -> None:
        """An edit's changes, or else the file that a failed call was after."""
        shows_paths = self.shown.shows_paths

        def path(text: str) -> str:
            return text and (self.lines[resolve(call.cwd, text)] if shows_paths else HIDDEN_PATH)

        if changes := changes_of(call, result):
            span.lines_added = sum(change.added for change in changes)
            span.lines_removed = sum(change.removed for change in changes)
            span.changes = tuple(
                FileChange(
                    path(it.path),
                    it.added,
                    it.removed,
                    it.kind,
                    path(it.moved_from),
                    it.partial,
                    self._diff(it),
                )
                for it in changes[: None if self.shown.is_whole else _MOST_CHANGES]
            )
        elif (
            call.effects
            and exit_code_of(result) != 0
            and shows_paths
            and call.effects[0].action in FILE_ACTIONS
        ):
            span.attempted = path(call.effects[0].target)

    def _diff(self, change: ev.Change) -> str:
        """Redacted with and without its marks, since each can hide a secret of several lines."""
        if not self.shows_content:
            return ""
        diff = hunks(change)[: 2 * self.shown.limit]
        bare = "\n".join(line[1:] for line in diff.split("\n"))
        found = (
            line.strip() for start, end in self.shown.secrets_in(bare) for line in bare[start:end].split("\n")
        )
        return self.shown.hiding_secrets(found).content(diff)

    def effects(self, span: Span, touches: Sequence[Touched]) -> None:
        """Those that a source reports with no tool call, on their agent or session."""
        add_effects(span, touches, self.lines)
        self._judge(span, file_attempts(touch.effect for touch in touches))

    def observed(self, span: Span, seen: Seen) -> None:
        """Of processes that went on after their call."""
        add_effects(span, seen.touches, self.lines)
        add_seen(span, seen, self.lines)
        span.effects_incomplete |= not seen.is_whole
        self._judge(span, seen.attempts, Exchange(time=span.start))

    def _call(self, span: Span, call: ToolCalled, reading: Reading | None) -> None:
        names = self.names
        span.tool, span.call_id, span.touch = names[call.name], self.identifier(call.id), call.touch
        span.hosted, span.mcp_server, span.skill = call.hosted, names[call.mcp_server], names[call.skill]
        if call.asks_person:
            span.person_ms = (span.end - span.start) // 1_000_000
        if reading:
            span.program, span.command = names[reading.program], self.lines[reading.display]
        if call.arguments and self.shows_content:
            span.arguments = self.shown.arguments(call.arguments)
        # With the rest of the input in view, its digest would let anyone test guesses at the secret.
        if call.input_digest:
            span.input_digest = names[call.input_digest]
        elif call.arguments and not (reading and reading.holds_secret) and REDACTED not in span.arguments:
            span.input_digest = digest(call.arguments)

    def _conduct(
        self,
        span: Span,
        call: ToolCalled,
        result: ToolReturned | None,
        reading: Reading | None,
        witnessed: Sequence[Touched],
        seen: Seen | None,
    ) -> None:
        """Effects are what a call did, and risks what it attempted."""
        touches = list(witnessed)
        stated = result.effects if result else ()
        if result and (call.command or result.commits or result.pull_requests):
            add_changes(span, call.command, result, self.lines)
        if call.effects and exit_code_of(result) == 0:
            stated = visible_effects(call, self.shown) + stated
        if stated:
            touches += recorded(stated, call.cwd, span.end)
        effects = [*call.effects, *[touch.effect for touch in touches]] if touches else call.effects
        attempts = file_attempts(effects, call.cwd) if effects else []
        if reading:
            attempts += (*reading.attempts, *sandbox_attempts(call))
            if not (result and result.error_type in NEVER_RAN):
                touches += inferred(reading, touches, span.end)
                if result and (
                    hosts := self.remotes.connections(
                        reading.attempts, result.output, exit_code_of(result) == 0
                    )
                ):
                    touches += (Touched(Effect("connection", host), span.end, "inferred") for host in hosts)
                may_hide = reading.incomplete and not (result and result.lists_all_changes)
                if may_hide or (result is None and not reading.only_reads):
                    span.effects_incomplete = True
        elif call.touch == "search":
            attempts += search_attempts(call)
        elif call.mcp_server:
            attempts += database_attempts(call)
        for port in self._servers.ports(call, result, reading) if result else ():
            if all(touch.effect.target != port for touch in touches):
                touches.append(Touched(Effect("port", port), span.end, "inferred"))
        if seen:
            span.effects_incomplete &= not seen.is_whole
            add_effects(span, with_seen(touches, seen), self.lines)
            add_seen(span, seen, self.lines, reading.effects if reading else ())
            attempts += seen.attempts
        elif touches:
            add_effects(span, touches, self.lines)
        self.risks.begin(call.cwd)  # if nothing has said where the session began
        if reading:
            effects = (*effects, *reading.effects)
        self._judge(span, attempts, exchange_of(span, call, result, effects))

    def _judge(self, span: Span, attempts: Sequence[Attempt], exchange: Exchange = Exchange()) -> None:  # noqa: B008
        if risks := self.risks.judge(attempts, exchange):
            add_risks(span, risks, self.shown)
        self.held.note(span, attempts, self.shown)

    def process(
        self, span: Span, name: str, command: str, cwd: str, exit_code: int | None, shell: ev.Shell = ""
    ) -> None:
        """A source may give a whole command line for a name, so only the program goes in the span's."""
        reading, shown = read_safely(command or name, cwd, exit_code, self.shown, shell)
        named = read_safely(name, cwd, exit_code, shown, shell)[0] if command else reading
        span.program, span.command = (
            shown.names[named.program or reading.program],
            shown.lines[reading.display],
        )
        span.exit_code, span.effects_incomplete = exit_code, reading.incomplete
        touches = [Touched(Effect("process", span.program), span.start, "recorded")] if span.program else []
        add_effects(span, touches + inferred(reading, touches, span.end), shown.lines)
        self._through(shown)._judge(span, reading.attempts)
        if exit_code:
            self.failure(span, "nonzero_exit")
            span.error_evidence = "recorded"

    def failure(self, span: Span, error_type: str, output: str = "", *, of_command: bool = False) -> None:
        line, mark, is_guess = diagnose(output)
        span.error, span.error_type, span.fingerprint = "", self.names[error_type], mark or span.fingerprint
        # With no exit code the command may never have run, and the output be a person's reason.
        of_command &= not is_guess or error_type != "tool_error" or span.exit_code is not None
        if line and (self.shows_content or (of_command and self.shows_commands)):
            if is_guess and "\n" in output:  # it may be one line of a secret that has several
                line = diagnose(self.shown.redact(_ends(output))).line
            span.error = self.shown.error_line(line)

    def identifier(self, text: str) -> str:
        """A provider's id looks like a secret and is none, so it is only bounded."""
        return text if len(text) <= NAME_LIMIT else self.names[text]

    def _result(self, span: Span, result: ToolReturned, reading: Reading | None, command: str) -> None:
        output = result.output
        span.result_tokens = result.output_tokens or len(output) // _CHARACTERS_PER_TOKEN
        span.output_digest = self.names[result.output_digest] or (output and digest(output))
        span.exit_code, span.run_ms = result.exit_code, result.run_ms
        span.background_id = self.names[result.background_id]
        wanted = self._results_of
        if output and self.shows_content and wanted is not None and span.span_id.hex().startswith(wanted):
            span.result = self._content(output)
        if result.error_type or result.exit_code:
            # A denial's text is the person's own words, unless a hook wrote it.
            ran = result.error_type not in NEVER_RAN and (reading is not None or bool(result.exit_code))
            ran |= reading is not None and output.startswith(("PreToolUse:", "Hook PreToolUse"))
            self.failure(span, result.error_type or "nonzero_exit", output, of_command=ran)
            inferred = result.error_type == "failed_output"  # by whoever wrote the event, and kept no output
            span.error_evidence = "inferred" if inferred else "recorded"
        elif reading and output and _shows_failure(reading, command, output):
            self.failure(span, "failed_output", output, of_command=True)
            span.error_evidence = "inferred"
        if result.error_fingerprint and span.error is not None:
            span.fingerprint = self.names[result.error_fingerprint]


def _shows_failure(reading: Reading, command: str, output: str) -> bool:
    if reading.only_reads:
        return reading.program == "gh" and github_refused(output)
    return looks_failed(output, command)


def _ends(output: str, size: int = 16_000) -> str:
    """The whole lines at the head and tail of a long output."""
    if len(output) <= 2 * size:
        return output
    return output[:size].rpartition("\n")[0] + "\n" + output[-size:].partition("\n")[2]
