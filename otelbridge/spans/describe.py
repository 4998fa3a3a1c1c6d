"""Names, attributes and status for one piece of work, wherever it stands in a tree.

The assembler and the SDK both describe spans here, so they agree on cost, redaction and content levels.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import msgspec

from otelbridge.digests import digest
from otelbridge.effects.attempts import Attempt
from otelbridge.effects.failures import diagnose, looks_failed
from otelbridge.effects.ports import Servers
from otelbridge.effects.repository import repository_key
from otelbridge.effects.risks import RiskJudge
from otelbridge.effects.shell import Reading
from otelbridge.events import Effect, ModelResponded, ToolCalled, ToolReturned, Usage
from otelbridge.redaction import REDACTED
from otelbridge.spans.commands import exit_code_of, read_safely, visible_effects
from otelbridge.spans.options import Options
from otelbridge.spans.prices import Rates
from otelbridge.spans.providers import provider_name
from otelbridge.spans.risks import add_risks, file_attempts, search_attempts
from otelbridge.spans.side_effects import Touched, add_effects, inferred, recorded
from otelbridge.spans.span import Attributes, Span
from otelbridge.spans.text import NAME_LIMIT, ContentFilter
from otelbridge.spans.version_control import add_changes

NEVER_RAN = ("denied", "invalid", "cancelled")
_CHARACTERS_PER_TOKEN = 4
_MOST_LISTED = 200

# A span's name, the provider, the name in the price list, and attributes.
_Model = tuple[str, str, str, Attributes]


class Describer:
    def __init__(self, options: Options) -> None:
        self._use(ContentFilter(options.content, options.redactor))
        self.risks = RiskJudge(options.allowed)
        self._servers = Servers()
        self._allowed = options.allowed
        self._prices = options.prices
        self._models: dict[tuple[str, str, str, str], _Model] = {}

    def for_session(self, cwd: str, git_root: str | None) -> Describer:
        """For a driver that keeps one describer for many sessions: risks are judged by each one's project."""
        other = copy(self)
        other.risks, other._servers = RiskJudge(self._allowed), Servers()
        other.risks.begin(cwd, git_root)
        return other

    def _use(self, gate: ContentFilter) -> None:
        self.gate, self.names, self.lines, self._content = gate, gate.names, gate.lines, gate.content
        self.shows_commands, self.shows_content = gate.shows_commands, gate.shows_content

    def _through(self, gate: ContentFilter) -> Describer:
        if gate is self.gate:
            return self
        other = copy(self)
        other._use(gate)
        return other

    def folder(self, cwd: str, git_root: str | None) -> Attributes:
        """Where a session worked."""
        if not self.gate.shows_paths:
            return {}
        key = self.lines[repository_key(cwd, git_root)]
        return {
            "process.working_directory": self.lines[cwd],
            "otelbridge.repository.key": key,
            "vcs.repository.name": self.lines[key.replace("\\", "/").rstrip("/").rpartition("/")[2]],
        }

    def agent(self, span: Span, name: str, prompt: str = "") -> None:
        """A turn, a wakeup or a sub-agent."""
        name = self.names[name]
        span.name = f"invoke_agent {name}".rstrip()
        span.attributes["gen_ai.operation.name"] = "invoke_agent"
        if name:
            span.attributes["gen_ai.agent.name"] = name
        if prompt and self.shows_content:
            message = {"role": "user", "parts": [{"type": "text", "content": self._content(prompt)}]}
            span.attributes["gen_ai.input.messages"] = msgspec.json.encode([message]).decode()

    def model(self, span: Span, response: ModelResponded, agent_name: str) -> None:
        names, attributes, usage = self.names, span.attributes, response.usage
        key = response.provider, response.model, response.request_model, agent_name
        span.name, provider, priced_as, naming = self._models.get(key) or self._name_model(*key)
        attributes |= naming
        if response.response_id:
            attributes["gen_ai.response.id"] = self.identifier(response.response_id)
        if response.finish_reason:
            attributes["gen_ai.response.finish_reasons"] = (names[response.finish_reason],)
        if usage is None or response.usage_incomplete:
            attributes["otelbridge.usage.incomplete"] = True
            if response.estimated_output > (usage.output if usage else 0):
                attributes["otelbridge.usage.estimated_output_tokens"] = response.estimated_output
        if usage is not None:
            rates = self._prices.rates(
                provider, priced_as, span.start, usage.input, response.tier, response.region
            )
            self._usage(attributes, response, usage, rates)
        if self.shows_content and (response.text or response.reasoning):
            texts = ("reasoning", response.reasoning), ("text", response.text)
            parts = [{"type": kind, "content": self._content(text)} for kind, text in texts if text]
            message = {"role": "assistant", "parts": parts, "finish_reason": names[response.finish_reason]}
            attributes["gen_ai.output.messages"] = msgspec.json.encode([message]).decode()

    def _name_model(self, vendor: str, served: str, asked_for: str, agent_name: str) -> _Model:
        names = self.names
        model = names[served or asked_for]
        requested = names[asked_for] or model
        provider = provider_name(vendor, requested)
        naming: Attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": names[provider] or "unknown",
        }
        if agent_name:
            naming["gen_ai.agent.name"] = names[agent_name]
        if model:
            naming["gen_ai.request.model"] = requested
            naming["gen_ai.response.model"] = model
        # Only the name that was asked for tells Bedrock's global prices from its regional ones.
        priced_as = requested if provider == "aws.bedrock" and "anthropic." in requested else model
        named = f"chat {requested}" if requested else "chat", provider, priced_as, naming
        if len(self._models) < _MOST_LISTED:
            self._models[vendor, served, asked_for, agent_name] = named
        return named

    def overhead(self, span: Span, unexplained: ModelResponded, agent_name: str, stated_cost: float) -> None:
        """`stated_cost` is what the agent's own figure leaves for it, if anything."""
        attributes, usage = span.attributes, unexplained.usage or Usage()
        _, provider, model, naming = self._name_model(unexplained.provider, unexplained.model, "", agent_name)
        span.name = f"overhead {model}".rstrip()
        attributes |= naming
        # It is a sum of requests, so its size says nothing of a long context.
        rates = self._prices.rates(provider, model, span.start, 0, unexplained.tier)
        self._usage(attributes, unexplained, usage, rates)
        if stated_cost and (rates or not model) and self._prices.are_listed:
            attributes["otelbridge.cost.usd"] = stated_cost

    def _usage(
        self, attributes: Attributes, response: ModelResponded, usage: Usage, rates: Rates | None
    ) -> None:
        attributes["gen_ai.usage.input_tokens"] = usage.input
        attributes["gen_ai.usage.output_tokens"] = usage.output
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read
        attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_write
        if usage.cache_write:  # the conventions' earlier name, and the only one that Phoenix prices
            attributes["gen_ai.usage.cache_creation.input_tokens"] = usage.cache_write
        if usage.cache_write_1h:
            attributes["otelbridge.usage.cache_write_1h.input_tokens"] = usage.cache_write_1h
        if usage.reasoning:
            attributes["gen_ai.usage.reasoning.output_tokens"] = usage.reasoning
        if usage.web_searches:
            attributes["otelbridge.usage.web_searches"] = usage.web_searches
        if response.tier:
            attributes["otelbridge.price.tier"] = self.names[response.tier]
        if response.region:
            attributes["otelbridge.price.region"] = self.names[response.region]
        if rates:
            attributes["otelbridge.cost.usd"] = rates.cost(usage)

    def tool(
        self, span: Span, call: ToolCalled, result: ToolReturned | None, witnessed: Sequence[Touched] = ()
    ) -> None:
        """`result` is None for a call that never returned. `witnessed` effects count even if it failed."""
        reading, gate = None, self.gate
        if call.command:
            reading, gate = read_safely(call.command, call.cwd, exit_code_of(result), gate)
        describe = self._through(gate)
        describe._call(span, call, reading)
        if result is None:
            span.attributes["otelbridge.unfinished"] = True
        else:
            describe._result(span, result, reading, call.command)
        describe._conduct(span, call, result, reading, witnessed)

    def effects(self, span: Span, touches: Sequence[Touched]) -> None:
        """Those that a source reports with no tool call, on their agent or session."""
        add_effects(span, touches, self.lines)
        self._judge(span, file_attempts(touch.effect for touch in touches))

    def _call(self, span: Span, call: ToolCalled, reading: Reading | None) -> None:
        names, attributes = self.names, span.attributes
        name = names[call.name]
        attributes["gen_ai.operation.name"] = "execute_tool"
        attributes["gen_ai.tool.name"] = name
        attributes["gen_ai.tool.call.id"] = self.identifier(call.id)
        attributes["otelbridge.touch"] = call.touch
        # In the conventions' terms, the client runs a function and the provider an extension.
        attributes["gen_ai.tool.type"] = "extension" if call.hosted else "function"
        if call.mcp_server:
            attributes["mcp.method.name"] = "tools/call"
            attributes["otelbridge.mcp.server"] = names[call.mcp_server]
        if call.asks_person:
            attributes["otelbridge.wait.person_ms"] = (span.end - span.start) // 1_000_000

        subject = ""
        if reading:
            if subject := names[reading.program]:
                attributes["process.executable.name"] = subject
            self._command(span, reading)
        if call.skill:
            subject = attributes["gen_ai.skill.name"] = names[call.skill]
        span.name = f"execute_tool {name} {subject}" if subject else f"execute_tool {name}"

        shown = self._content(call.arguments) if call.arguments and self.shows_content else ""
        if shown:
            attributes["gen_ai.tool.call.arguments"] = shown
        # With the rest of the input in view, its digest would let anyone test guesses at the secret.
        if call.input_digest:
            attributes["otelbridge.tool.input.digest"] = names[call.input_digest]
        elif call.arguments and not (reading and reading.holds_secret) and REDACTED not in shown:
            attributes["otelbridge.tool.input.digest"] = digest(call.arguments)

    def _conduct(
        self,
        span: Span,
        call: ToolCalled,
        result: ToolReturned | None,
        reading: Reading | None,
        witnessed: Sequence[Touched],
    ) -> None:
        """Effects are what a call did, and risks what it attempted."""
        touches = list(witnessed)
        stated = result.effects if result else ()
        if result and (call.command or result.commits or result.pull_requests):
            add_changes(span, call.command, result, self.lines)
        if call.effects and exit_code_of(result) == 0:
            stated = visible_effects(call, self.gate) + stated
        if stated:
            touches += recorded(stated, call.cwd, span.end)
        effects = [*call.effects, *[touch.effect for touch in touches]] if touches else call.effects
        attempts = file_attempts(effects, call.cwd) if effects else []
        if reading:
            attempts += reading.attempts
            if not (result and result.error_type in NEVER_RAN):
                touches += inferred(reading, touches, span.end)
                may_hide = reading.incomplete and not (result and result.lists_all_changes)
                if may_hide or (result is None and not reading.only_reads):
                    span.attributes["otelbridge.effects.incomplete"] = True
        elif call.touch == "search":
            attempts += search_attempts(call)
        for port in self._servers.ports(call, result, reading) if result else ():
            if all(touch.effect.target != port for touch in touches):
                touches.append(Touched(Effect("port", port), span.end, "inferred"))
        if len(touches) > 1 and (stated or witnessed):
            guessed = [touch for touch in touches if touch.evidence == "inferred"]
            if 0 < len(guessed) < len(touches) and self.gate.shows_paths:
                targets = (self.lines[touch.effect.target] for touch in guessed[:_MOST_LISTED])
                span.attributes["otelbridge.effects.inferred"] = tuple(dict.fromkeys(targets))
        if touches:
            add_effects(span, touches, self.lines)
        if attempts:
            self.risks.begin(call.cwd)  # if nothing has said where the session began
            self._judge(span, attempts)

    def _judge(self, span: Span, attempts: Sequence[Attempt]) -> None:
        if risks := self.risks.judge(attempts):
            add_risks(span, risks, self.gate)

    def process(self, span: Span, name: str, command: str, cwd: str, exit_code: int | None) -> None:
        """A source may give a whole command line for a name, so only the program goes in the span's."""
        reading, gate = read_safely(command or name, cwd, exit_code, self.gate)
        named = read_safely(name, cwd, exit_code, gate)[0] if command else reading
        program = gate.names[named.program or reading.program]
        span.name = f"process {program}".rstrip()
        describe = self._through(gate)
        describe._command(span, reading)
        touches = []
        if program:
            span.attributes["process.executable.name"] = program
            touches.append(Touched(Effect("process", program), span.start, "recorded"))
        touches += inferred(reading, touches, span.end)
        add_effects(span, touches, gate.lines)
        describe._judge(span, reading.attempts)
        if reading.incomplete:
            span.attributes["otelbridge.effects.incomplete"] = True
        if exit_code is not None:
            span.attributes["process.exit.code"] = exit_code
        if exit_code:
            self.failure(span, "nonzero_exit")
            span.attributes["otelbridge.error.evidence"] = "recorded"

    def _command(self, span: Span, reading: Reading) -> None:
        if reading.display:
            span.attributes["otelbridge.command"] = self.lines[reading.display]

    def failure(self, span: Span, error_type: str, output: str = "", *, of_command: bool = False) -> None:
        span.attributes["error.type"] = self.names[error_type]
        span.error = ""
        line, mark, is_guess = diagnose(output)
        if mark:
            span.attributes["otelbridge.error.fingerprint"] = mark
        # With no exit code the command may never have run, and the output be a person's reason.
        of_command &= not is_guess or error_type != "tool_error" or "process.exit.code" in span.attributes
        if line and (self.shows_content or (of_command and self.shows_commands)):
            if is_guess and "\n" in output:  # it may be one line of a secret that has several
                line = diagnose(self.gate.redact(_ends(output))).line
            if shown := self.gate.error_line(line):
                span.error = span.attributes["otelbridge.error.line"] = shown

    def identifier(self, text: str) -> str:
        """A provider's id looks like a secret and is none, so it is only bounded."""
        return text if len(text) <= NAME_LIMIT else self.names[text]

    def _result(self, span: Span, result: ToolReturned, reading: Reading | None, command: str) -> None:
        attributes, output = span.attributes, result.output
        attributes["otelbridge.result.tokens"] = result.output_tokens or len(output) // _CHARACTERS_PER_TOKEN
        if result.output_digest or output:
            stated = result.output_digest and self.names[result.output_digest]
            attributes["otelbridge.tool.output.digest"] = stated or digest(output)
        if output and self.shows_content:
            attributes["gen_ai.tool.call.result"] = self._content(output)
        if result.exit_code is not None:
            attributes["process.exit.code"] = result.exit_code
        if result.run_ms is not None:
            attributes["otelbridge.tool.run_ms"] = result.run_ms
        if result.background_id:
            attributes["otelbridge.background.id"] = self.names[result.background_id]
        if result.error_type or result.exit_code:
            # A denial's text is the person's own words, not a command's output.
            ran = result.error_type not in NEVER_RAN and (reading is not None or bool(result.exit_code))
            self.failure(span, result.error_type or "nonzero_exit", output, of_command=ran)
            inferred = result.error_type == "failed_output"  # by whoever wrote the event, and kept no output
            attributes["otelbridge.error.evidence"] = "inferred" if inferred else "recorded"
        elif reading and output and not reading.only_reads and looks_failed(output, command):
            self.failure(span, "failed_output", output, of_command=True)
            attributes["otelbridge.error.evidence"] = "inferred"
        if result.error_fingerprint and span.error is not None:
            attributes["otelbridge.error.fingerprint"] = self.names[result.error_fingerprint]


def _ends(output: str, size: int = 16_000) -> str:
    """The whole lines at the head and tail of a long output."""
    if len(output) <= 2 * size:
        return output
    return output[:size].rpartition("\n")[0] + "\n" + output[-size:].partition("\n")[2]
