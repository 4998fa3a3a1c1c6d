"""Claude Code's records to events."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from otelbridge import events as ev
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.claude_code import tools
from otelbridge.formats.claude_code.prompts import Sort, notified, sort_of
from otelbridge.formats.claude_code.records import PASSED_OVER, Block, Message, Outcome, Record, Tokens
from otelbridge.formats.loose import as_int, as_object, as_text, content_text, first_text

NAME = "claude-code"

_HELPERS = {
    "acompact": "compact",
    "aside_question": "side-question",
    "aprompt_suggestion": "prompt-suggestion",
}
_CLOUDS = {"msg_bdrk_": "aws.bedrock", "msg_vrtx_": "gcp.vertex_ai"}
_MOST_CHARACTERS_PER_TOKEN = 8
_FEWEST_TOKENS_IN_A_CALL = 30


class _Trigger(NamedTuple):
    """What will have opened a turn or a wakeup, if the model runs."""

    id: str
    time: int
    cause: str = ""  # empty for a slash command, which is a person's
    prompt: str = ""


class _Streaming(msgspec.Struct):
    """An agent's latest response, which is written a content block at a time."""

    id: str
    characters: int = 0
    output: int = 0
    calls_tools: bool = False


class ClaudeCodeParser(Parser):
    decoder = msgspec.json.Decoder(Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: set[int] = set()
        self._described: tuple[object, ...] = ()
        self._streaming: dict[str, _Streaming] = {}
        self._calls: dict[str, Block] = {}
        self._in_turn = self._awaits_model = False
        self._trigger: _Trigger | None = None
        # Early versions wrote sub-agents into the main file, each as a chain of records.
        self._inline_agent_of: dict[str, str] = {}
        self._latest_inline_agent = ""
        self._inline_child_of: dict[str, str] = {}

    def read(self, record: Record) -> Iterable[ev.Event]:
        kind = record.type
        if record.is_sidechain and not self.agent and record.uuid:
            agent = self._inline_agent(record)
        else:
            agent = self.agent
        if kind in PASSED_OVER:
            return ()
        if kind == "queue-operation":  # holds a notification from the moment that its work ended
            sort, text = sort_of([as_text(record.content)])
            return notified(text, parse_time(record.timestamp)) if sort == "notification" else ()
        if kind not in ("assistant", "user", "system", "attachment"):
            raise BadRecord(f"unknown record type {kind[:40]!r}")
        message = record.message if isinstance(record.message, Message) else None
        if message is None and kind in ("assistant", "user"):
            raise BadRecord(f"{kind} record with no message")
        if not self._is_new(record, message):
            return ()
        time = parse_time(record.timestamp)
        events: list[ev.Event] = []
        if agent == self.agent and (record.cwd, record.git_branch, record.version) != self._described:
            events += self._describe(record, time)
        if message and kind == "assistant":
            self._assistant(record, message, time, agent, events)
        elif message and kind == "user":
            self._user(record, message, time, agent, events)
        elif kind == "system":
            events += self._system(record, time, agent)
        elif record.attachment and record.attachment.type == "queued_command":
            events += self._queued(record, time, agent)
        return events

    def _is_new(self, record: Record, message: Message | None) -> bool:
        """False for a record that is repeated, or was copied from another transcript."""
        if record.forked_from:
            return False
        # A copy of a response may have a new uuid, but keeps the message's id.
        identity = (message and message.id) or record.uuid
        if not identity:
            return True
        key = hash(
            (
                record.uuid or repr(message),
                identity,
                message and message.usage and message.usage.output_tokens,
            )
        )
        if key in self._seen:
            return False
        self._seen.add(key)
        return self.context.owns(identity)

    def _inline_agent(self, record: Record) -> str:
        agent = record.agent_id or self._inline_agent_of.get(record.parent_uuid or "")
        if not agent:
            opens = record.parent_uuid is None or not self._latest_inline_agent
            agent = (record.uuid or "") if opens else self._latest_inline_agent
        self._inline_agent_of[record.uuid or ""] = self._latest_inline_agent = agent
        return agent

    def _describe(self, record: Record, time: int) -> Iterator[ev.Event]:
        if not self._described and self.agent:
            sidecar = self.context.sidecar
            name = as_text(sidecar.get("agentType")) or _HELPERS.get(self.agent.partition("-")[0], "")
            yield ev.AgentStarted(agent=self.agent, name=name, call_id=as_text(sidecar.get("toolUseId")))
        elif not self._described:
            yield ev.SessionStarted(time=time, agent_name=NAME)
        self._described = record.cwd, record.git_branch, record.version
        yield ev.SessionDescribed(
            agent=self.agent,
            cwd=record.cwd or "",
            branch=record.git_branch or "",
            agent_version=as_text(record.version),
        )

    # Turns

    def _model_runs(self, record: Record, time: int) -> Iterator[ev.Event]:
        trigger, self._trigger = self._trigger, None
        if trigger and not trigger.cause:
            yield ev.TurnStarted(time=trigger.time, id=trigger.id, prompt=trigger.prompt)
        elif not self._in_turn:
            trigger = trigger or _Trigger(_id_of(record), time, "unknown")
            yield ev.WakeupStarted(time=trigger.time, id=trigger.id, cause=trigger.cause)
        self._in_turn = True

    def _turn_ends(self, time: int, agent: str, error_type: str = "", message: str = "") -> ev.Event:
        if not agent:
            self._in_turn = self._awaits_model = False
        return ev.TurnEnded(time=time, agent=agent, error_type=error_type, message=message)

    def _input(
        self, sort: Sort, text: str, origin: object, record: Record, time: int, agent: str
    ) -> Iterator[ev.Event]:
        sender = as_text(as_object(origin).get("kind"))
        if sort == "notification":
            yield from notified(text, time)
        if sort == "interrupt":
            yield ev.Interrupted(time=time, agent=agent)
            yield self._turn_ends(time, agent)
        elif agent:
            if sort != "context":
                yield from self._agent_prompted(text, time, agent)
        elif sort == "local":
            self._trigger = None
        elif sort == "command":
            self._trigger = _Trigger(_id_of(record), time, prompt=text)
        elif sort == "prompt" and sender in ("", "human"):
            self._trigger, self._in_turn, self._awaits_model = None, True, True
            yield ev.TurnStarted(time=time, id=_id_of(record), prompt=text)
        elif sort != "context" or not (self._in_turn or self._trigger):
            if self._in_turn and not self._awaits_model:  # some versions do not record a turn's end
                yield self._turn_ends(0, agent)
            self._trigger = _Trigger(
                _id_of(record), time, sender if sort in ("prompt", "context") and sender else sort
            )

    def _queued(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        """A prompt or notification that came while the agent was at work."""
        if queued := record.attachment:
            sort, text = sort_of([content_text(queued.prompt)])
            if sort == "prompt" and (queued.is_meta or queued.command_mode not in (None, "prompt")):
                sort = "context"
            yield from self._input(sort, text, queued.origin, record, time, agent)

    def _agent_prompted(self, prompt: str, time: int, agent: str) -> Iterator[ev.Event]:
        yield ev.AgentStarted(
            time=time, agent=agent, prompt=prompt, name="warm-up" if prompt == "Warmup" else ""
        )
        if agent == self.agent or agent in self._streaming:
            return
        for call_id, call in self._calls.items():
            if call_id not in self._inline_child_of and as_object(call.input).get("prompt") == prompt:
                self._inline_child_of[call_id] = agent
                yield ev.AgentSpawned(call_id=call_id, child=agent)
                yield ev.AgentStarted(agent=agent, name=as_text(as_object(call.input).get("subagent_type")))
                return

    # Records

    def _user(self, record: Record, message: Message, time: int, agent: str, events: list[ev.Event]) -> None:
        content = message.content or ""
        if isinstance(content, str):
            texts = [content]
        else:
            results = [block for block in content if block.type == "tool_result"]
            for block in results:
                self._result(block, record, time, agent, events)
            if results:
                self._awaits_model |= not agent
                return
            texts = [block.text for block in content if block.text]
        sort, text = sort_of(texts)
        if record.is_compact_summary or (record.is_meta and sort in ("prompt", "command")):
            sort = "context"
        events += self._input(sort, text, record.origin, record, time, agent)

    def _result(self, block: Block, record: Record, time: int, agent: str, events: list[ev.Event]) -> None:
        call_id = block.tool_use_id or ""
        call = self._calls.pop(call_id, None)
        outcome = record.tool_use_result if isinstance(record.tool_use_result, Outcome) else tools.NO_OUTCOME
        result = tools.returned(block, call, outcome, time, agent)
        if call and call.name in tools.SPAWNING:
            child = self._inline_child_of.pop(call_id, "") or as_text(outcome.agent_id)
            background = outcome.status not in (None, "completed")
            events.append(ev.AgentSpawned(agent=agent, call_id=call_id, child=child, background=background))
            if child and not background:
                events.append(ev.AgentEnded(agent=child))
        elif call and not block.is_error and call.name in tools.WATCHING:
            events += tools.background_ends(call, outcome, time, agent)
        events.append(result)

    def _assistant(
        self, record: Record, message: Message, time: int, agent: str, events: list[ev.Event]
    ) -> None:
        content = message.content or []
        blocks = [Block("text", content)] if isinstance(content, str) else content
        if message.model == "<synthetic>":  # Claude Code's own words
            if record.is_api_error_message:
                events += self._gave_up(record, "\n".join(block.text or "" for block in blocks), time, agent)
            return
        response_id = message.id or record.request_id or _id_of(record)
        streaming = self._streaming.get(agent)
        if streaming is None or streaming.id != response_id:
            streaming = self._streaming[agent] = _Streaming(response_id)
            if not agent and (self._trigger or not self._in_turn):
                events += self._model_runs(record, time)
        model = message.model or ""
        response = ev.ModelResponded(
            time=time,
            agent=agent,
            id=response_id,
            response_id=message.id or "",
            model=model,
            provider=_CLOUDS.get(response_id[:9]) or ("anthropic" if "claude" in model else ""),
            finish_reason=message.stop_reason or "",
        )
        events.append(response)
        for block in blocks:
            if block.type == "text":
                response.text += block.text or ""
            elif block.type == "tool_use" and block.id:
                streaming.characters += self._call(block, record, time, agent, events)
                streaming.calls_tools = True
            elif block.type in ("thinking", "redacted_thinking"):
                response.reasoning += block.thinking or ""
                response.reasoning_blocks += 1
        streaming.characters += len(response.text) + len(response.reasoning)
        if message.usage:
            _add_usage(response, message.usage, streaming)
        if not agent:
            self._awaits_model = streaming.calls_tools
        if message.stop_reason == "end_turn" and response.text and not streaming.calls_tools:
            events.append(self._turn_ends(time, agent))

    def _call(self, block: Block, record: Record, time: int, agent: str, events: list[ev.Event]) -> int:
        """Returns the length of the arguments."""
        call = tools.called(block, time, agent, record.cwd or "")
        self._calls[call.id] = block
        events.append(call)
        if call.name in tools.SPAWNING:
            arguments = as_object(block.input)
            spawned = ev.AgentSpawned(
                agent=agent,
                call_id=call.id,
                name=first_text(arguments, "subagent_type", "name"),
                prompt=as_text(arguments.get("prompt")),
                background=arguments.get("run_in_background") is True,
            )
            events.append(spawned)
        return len(call.arguments)

    def _gave_up(self, record: Record, text: str, time: int, agent: str) -> Iterator[ev.Event]:
        error_type = as_text(record.error) or "api_error"
        if not agent:
            yield from self._model_runs(record, time)
        yield ev.ModelFailed(time=time, agent=agent, error_type=error_type, message=text)
        yield self._turn_ends(time, agent, error_type, text)

    def _system(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        if record.subtype == "turn_duration":
            yield self._turn_ends(time, agent)
        elif record.subtype == "local_command":
            self._trigger = None
        elif record.subtype == "compact_boundary":
            details = as_object(record.compact_metadata)
            trigger, before = as_text(details.get("trigger")), as_int(details.get("preTokens")) or 0
            yield ev.ContextCompacted(time=time, agent=agent, trigger=trigger, tokens_before=before)
        elif record.subtype == "api_error":
            if not agent:
                yield from self._model_runs(record, time)
            status, wait = as_int(as_object(record.error).get("status")), record.retry_in_ms
            yield ev.ModelFailed(
                time=time,
                agent=agent,
                error_type=str(status or as_text(as_object(record.cause).get("code")) or "api_error"),
                attempt=as_int(record.retry_attempt) or 0,
                retry_in_ms=as_int(round(wait) if isinstance(wait, float) else wait) or 0,
            )


def _id_of(record: Record) -> str:
    return record.uuid or as_text(record.timestamp)


def _add_usage(response: ev.ModelResponded, tokens: Tokens, streaming: _Streaming) -> None:
    output = tokens.output_tokens or 0
    if output < streaming.output:  # an earlier part, written out of order
        return
    streaming.output = output
    read, written = tokens.cache_read_input_tokens or 0, tokens.cache_creation_input_tokens or 0
    for_an_hour = (tokens.cache_creation and tokens.cache_creation.ephemeral_1h_input_tokens) or 0
    response.usage = ev.Usage(
        (tokens.input_tokens or 0) + read + written, output, read, written, min(for_an_hour, written)
    )
    # Some versions keep the count from the start of the stream, which is too small for what was written.
    response.usage_incomplete = tokens.output_tokens is None or (
        not response.finish_reason
        and (
            streaming.characters > _MOST_CHARACTERS_PER_TOKEN * output
            or (streaming.calls_tools and output < _FEWEST_TOKENS_IN_A_CALL)
        )
    )
