"""Claude Code's records to events."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

from otelbridge import events as ev
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.claude_code import agents
from otelbridge.formats.claude_code.calls import Calls
from otelbridge.formats.claude_code.history import ForkOpening, Repeats
from otelbridge.formats.claude_code.prompts import Sort, calls_notified, notified, sort_of
from otelbridge.formats.claude_code.queued import Queue
from otelbridge.formats.claude_code.records import (
    PASSED_OVER,
    PASSED_OVER_IN_STREAMS,
    Block,
    CountedRecord,
    Message,
    Progress,
    Record,
)
from otelbridge.formats.claude_code.responses import Responses, failed_attempt, input_size
from otelbridge.formats.claude_code.stream import Stream, permission_mode, time_of
from otelbridge.formats.claude_code.titles import Titles
from otelbridge.formats.claude_code.totals import Totals
from otelbridge.formats.claude_code.turns import Turns, ended
from otelbridge.formats.loose import as_int, as_object, as_text, content_text

NAME = "claude-code"

_FOR_COUNTING = msgspec.json.Decoder(CountedRecord)


class ClaudeCodeParser(Parser):
    decoder = msgspec.json.Decoder(Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if context.counts_only:
            self.decoder = _FOR_COUNTING
        self._repeats = Repeats(context)
        self._fork = ForkOpening(context.header.id, self._copied) if context.header.forked_from else None
        self._turns = Turns()
        self._inline = agents.InlineAgents()
        self._relayed: dict[str, agents.Relayed] = {}
        self._described: tuple[object, ...] = ()
        self._calls = Calls(self._inline.child_of, context.counts_only)
        self._responses = Responses(self._calls)
        self._queue = Queue()
        self._titles = Titles()
        self._totals = Totals(context)
        self._stream = Stream(self._turns, self._inline.child_of)
        self._has_transcript = False
        self._time = 0  # of the latest record of its own
        # An editor files a prompt's pictures ahead of its text, under the same time.
        self._picture: Record | None = None

    def read(self, record: Record) -> Iterable[ev.Event]:
        if record.session_id:
            self._has_transcript = True
        elif record.session_id_streamed or record.type in PASSED_OVER_IN_STREAMS:
            # Where both were kept, the transcript says all that the stream does.
            return () if self._has_transcript else self._streamed(record)
        if record.is_sidechain and not self.agent and record.uuid:
            self._inline.agent_of(record)  # any record can be a link in an agent's chain
        kind = record.type
        if kind in ("assistant", "user"):
            if not isinstance(record.message, Message):
                raise BadRecord(f"{kind} record with no message")
        elif kind == "progress":
            return self._progress(record) if type(record.data) is Progress and record.data.message else ()
        elif kind in PASSED_OVER:
            return ()
        elif kind in ("ai-title", "custom-title", "summary"):
            return () if self.agent else self._titles.read(record)
        elif kind == "permission-mode":
            return () if self.agent else permission_mode(record)
        elif kind == "call-started":
            self._calls.started(as_text(record.tool_use_id), parse_time(record.timestamp))
            return ()
        elif kind == "cost-state":
            return () if self.agent else self._total(record)
        elif kind not in ("system", "attachment", "queue-operation", "api-request"):
            raise BadRecord(f"unknown record type {kind[:40]!r}")
        if self._fork and not self._fork.is_over:
            return [event for own in self._fork.pass_on(record) for event in self._events(own)]
        return self._events(record)

    def catch_up(self) -> Iterable[ev.Event]:
        return self._release(
            [agent for agent, it in self._relayed.items() if it.call_id not in self._calls.open]
        )

    def _total(self, record: Record) -> list[ev.Event]:
        held = self._fork.release() if self._fork else ()
        events = [event for own in held for event in self._events(own)]
        return [*events, *self._totals.saved(record, self._time)]

    def _copied(self, record: Record) -> None:
        self._repeats.mark(record)
        self._totals.copied_until = max(self._totals.copied_until, parse_time(record.timestamp))

    def _streamed(self, record: Record) -> Iterable[ev.Event]:
        kind, stream = record.type, self._stream
        if kind in ("assistant", "user"):
            if not isinstance(record.message, Message):
                raise BadRecord(f"{kind} record with no message")
            return [*stream.as_transcript(record), *self._events(record)]
        if kind == "stream_event":
            return stream.final_usage(record)
        if kind in PASSED_OVER_IN_STREAMS or self._repeats.is_repeat(record, None):
            return ()
        time = time_of(record)
        if kind == "system":
            started = [ev.SessionStarted(time=time, agent_name=NAME)] if record.subtype == "init" else []
            return [*started, *stream.system(record, time)]
        if kind == "result":
            return [*self._totals.streamed(record, time), *stream.result(record, time)]
        raise BadRecord(f"unknown record type {kind[:40]!r}")

    def finish(self) -> Iterable[ev.Event]:
        held = self._fork.release() if self._fork else ()
        events = [event for record in held for event in self._events(record)]
        return [*events, *self._picture_alone(), *self._release(list(self._relayed))]

    def _progress(self, record: Record) -> Iterable[ev.Event]:
        call = self._calls.open.get(as_text(record.parent_call_id))  # none in history that was copied
        inner = agents.relayed(record, self.context.known) if call and not self.agent else None
        if call and call.id and inner and (agent := inner.agent_id):
            if agent not in self._relayed:
                self._relayed[agent] = agents.Relayed(call.id, list(self._inline.started_by(call, agent)), [])
            self._relayed[agent].records.append(inner)
        return ()

    def _release(self, relayed: list[str]) -> Iterator[ev.Event]:
        for agent in relayed:
            _, opening, records = self._relayed.pop(agent)
            if agent not in self.context.known:
                yield from opening
                yield from (event for record in records for event in self._events(record))

    def _events(self, record: Record) -> Iterable[ev.Event]:
        kind = record.type
        if kind == "api-request":
            self._responses.requests[as_text(record.id)] = record.timestamp
            return ()
        if kind == "queue-operation":
            is_own = self.context.owns(f"queue {record.timestamp} {record.operation}")
            return self._queue.operate(record, is_own and not self.agent)
        message = record.message if isinstance(record.message, Message) else None
        time, size = parse_time(record.timestamp), input_size(message) if message and message.usage else 0
        if self._repeats.is_copy(record, message, size):
            self._totals.copied_until = max(self._totals.copied_until, time)
            return ()
        if self._repeats.is_repeat(record, message):
            return ()
        is_inline = record.is_sidechain and not self.agent and record.uuid
        agent = self._inline.agent_of(record) if is_inline else self.agent
        if time > self._time:
            self._time = time
            if message and not self._totals.own_since:
                self._totals.own_since = time
        events = self._titles.see(record.uuid)
        if self._picture and (kind == "assistant" or record.timestamp != self._picture.timestamp):
            events += self._picture_alone()
        if not is_inline and (record.cwd, record.git_branch, record.version) != self._described:
            events += self._describe(record, time)
        if message and kind == "assistant":
            self._assistant(record, message, size, time, agent, events)
        elif message and kind == "user":
            if record.permission_mode and not agent:
                events += permission_mode(record)
            self._user(record, message, time, agent, events)
        elif kind == "system":
            events += self._system(record, time, agent)
        elif record.attachment and record.attachment.type == "queued_command":
            events += self._queued(record, time, agent)
        elif record.attachment and record.attachment.type == "max_turns_reached":
            events.append(self._turn_ends(time, agent, "error_max_turns"))
        return events

    def _describe(self, record: Record, time: int) -> Iterator[ev.Event]:
        if not self._described and self.agent:
            yield agents.started(self.agent, self.context.sidecar)
        elif not self._described:
            yield ev.SessionStarted(time=time, agent_name=NAME)
        self._described = record.cwd, record.git_branch, record.version
        yield ev.SessionDescribed(
            agent=self.agent,
            cwd=record.cwd or "",
            branch=record.git_branch or "",
            agent_version=as_text(record.version),
        )

    # What the model is told

    def _user(self, record: Record, message: Message, time: int, agent: str, events: list[ev.Event]) -> None:
        self._responses.have_new_input.add(agent)
        content = message.content or ""
        if isinstance(content, str):
            texts = [content]
        else:
            results = [block for block in content if block.type == "tool_result"]
            for block in results:
                self._calls.returned(block, record, time, agent, events)
            if results:
                if self._relayed:
                    agents.add_answer(record, self._relayed)
                self._turns.awaits_model |= not agent
                return
            texts = [block.text for block in content if block.text]
        sort, text = sort_of(texts)
        if record.is_compact_summary or (record.is_meta and sort in ("prompt", "command")):
            sort = "context"
        elif record.turn_origin == "human" and text.startswith("<bash-stdout>"):
            sort, text = "command", ""  # the model answers a person's own `!` command
        if sort == "prompt" and not agent:
            self._picture = None if text else record
            if not text:
                return
            self._queue.recorded(text, time, opens_turn=True)
        events += self._input(sort, text, record.origin, record, time, agent)

    def _picture_alone(self) -> Iterator[ev.Event]:
        picture, self._picture = self._picture, None
        if picture:
            yield from self._input("prompt", "", picture.origin, picture, parse_time(picture.timestamp), "")

    def _queued(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        """A prompt or notification that came while the agent was at work."""
        if queued := record.attachment:
            sort, text = sort_of([content_text(queued.prompt)])
            self._queue.recorded(text, time, opens_turn=False)
            if sort == "prompt" and (queued.is_meta or queued.command_mode not in (None, "prompt")):
                sort = "context"
            yield from self._input(sort, text, queued.origin, record, time, agent)

    def _input(
        self, sort: Sort, text: str, origin: object, record: Record, time: int, agent: str
    ) -> Iterator[ev.Event]:
        if sort == "notification":
            yield from notified(text, time)
            for child, count in calls_notified(text):
                if spawn := self._calls.in_background.get(child):
                    yield msgspec.structs.replace(spawn, tool_calls=count)
        if sort == "interrupt":
            yield ev.Interrupted(time=time, agent=agent)
            yield self._turn_ends(time, agent)
        elif not agent:
            yield from self._turns.input(
                sort, text, as_text(as_object(origin).get("kind")), _id_of(record), time
            )
        elif record.type == "user":
            prompt = "" if sort == "context" else text
            if sort == "context" and not text and agent not in self._responses.latest:
                time = 0  # a compaction's file opens with reminders that its parent got long before
            yield ev.AgentStarted(time=time, agent=agent, prompt=prompt, name="warm-up" * (text == "Warmup"))
            if prompt and agent != self.agent and agent not in self._responses.latest:
                yield from self._inline.prompted(agent, prompt, self._calls.open)

    # What the model says

    def _assistant(
        self, record: Record, message: Message, size: int, time: int, agent: str, events: list[ev.Event]
    ) -> None:
        content = message.content or []
        blocks = [Block("text", content)] if isinstance(content, str) else content
        if message.model == agents.SYNTHETIC:
            if record.is_api_error_message:
                events += self._gave_up(record, "\n".join(block.text or "" for block in blocks), time, agent)
            return
        response, is_first_part = self._responses.part(record, message, size, time, agent)
        if is_first_part and not agent:
            while self._queue.taken:
                queued = self._queue.taken.pop(0)
                events += self._turns.input("prompt", queued.text, "", queued.id, queued.time)
            events += self._turns.model_runs(_id_of(record), time)
        if message.model or message.id or message.usage:  # or else a program put the words in its mouth
            events.append(response)
        calls_tools = self._responses.fill(response, blocks, message.usage, record.cwd or "", events)
        if not agent:
            self._turns.awaits_model = calls_tools
        if message.stop_reason == "end_turn" and response.text and not calls_tools:
            events.append(self._turn_ends(time, agent))

    # What Claude Code says itself

    def _gave_up(self, record: Record, text: str, time: int, agent: str) -> Iterator[ev.Event]:
        error_type = as_text(record.api_error_type) or as_text(record.error) or "api_error"
        if not agent:
            yield from self._turns.model_runs(_id_of(record), time)
        yield ev.ModelFailed(time=time, agent=agent, error_type=error_type, message=text)
        yield self._turn_ends(time, agent, error_type, text)

    def _system(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        if record.subtype == "turn_duration":
            yield self._turn_ends(time, agent)
        elif record.subtype == "local_command":
            yield from self._turns.command_ran_locally(time)
        elif record.subtype == "compact_boundary":
            details = as_object(record.compact_metadata)
            trigger, before = as_text(details.get("trigger")), as_int(details.get("preTokens")) or 0
            yield ev.ContextCompacted(time=time, agent=agent, trigger=trigger, tokens_before=before)
        elif record.subtype == "api_error":
            if not agent:
                yield from self._turns.model_runs(_id_of(record), time)
            yield failed_attempt(record, time, agent)

    def _turn_ends(self, time: int, agent: str, error_type: str = "", message: str = "") -> ev.Event:
        return (
            ended(time, error_type, message, agent) if agent else self._turns.end(time, error_type, message)
        )


def _id_of(record: Record) -> str:
    return record.uuid or as_text(record.timestamp)
