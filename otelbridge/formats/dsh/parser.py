"""A DeepSeek Harness log's records as session events."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from otelbridge.events import (
    AgentStarted,
    ContextCompacted,
    Event,
    Interrupted,
    ModelFailed,
    ModelResponded,
    SessionDescribed,
    SessionStarted,
    TurnEnded,
    TurnStarted,
    WakeupStarted,
)
from otelbridge.formats.base import BadRecord, Context, Parser, Refused, parse_time
from otelbridge.formats.dsh.records import PACKED, PASSED_OVER, Chunk, Data, Record, usage_of
from otelbridge.formats.dsh.tools import Tools
from otelbridge.formats.loose import (
    as_int,
    as_list,
    as_object,
    as_objects,
    as_text,
    content_text,
    first_text,
)

_NO_DATA = Data()


class _Seed:
    """The history that a forked log opens with. It keeps the original's times."""

    def __init__(self, header: Record, created: int) -> None:
        self._length = header.seed_length or 0  # format 0
        self._open = bool(header.is_seeded) and not self._length
        self._created = created
        self._past_marker = False
        self._times_tell: bool | None = None

    def holds(self, kind: str, seq: int, data: Data, time: int) -> bool:
        if not self._open:
            return seq < self._length
        is_old = 0 < time < self._created
        if self._times_tell is None:
            self._times_tell = is_old
        if kind == "session/end-seed" and data.inherited is True:
            # A fork of a fork holds its original's marker too, with older records after it.
            self._past_marker = True
        elif self._past_marker:
            self._open = self._times_tell and is_old
        elif kind == "turn/start" and self._times_tell and not is_old:
            self._open = False  # the marker was lost
        return self._open


class DshParser(Parser):
    decoder = msgspec.json.Decoder(Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tools = Tools(self.agent)
        self._seed: _Seed | None = None
        self._seen: set[int] = set()
        self._next_seq = self._latest = self._migrated_until = 0
        self._version: object = None
        self._started = self._prompted = False
        self._in_turn = False
        self._run: WakeupStarted | None = None  # a turn of dsh's that no person's message has joined yet
        self._ready = 0  # when the model request was sent
        self._finish_reason = ""
        self._failure: ModelFailed | None = None  # held for the retry record that may follow

    def read(self, record: Record) -> Iterable[Event]:
        kind = record.type
        data = record.data if isinstance(record.data, Data) else _NO_DATA
        if kind in PACKED:
            self._next_seq += len(as_list(data.dt)) + 1
            return ()
        if kind == "session":
            self._see_header(record)
            return self._start(0)
        seq = self._next_seq if record.seq is None else record.seq
        self._next_seq = seq + 1
        if seq in self._seen:
            return ()
        time = parse_time(record.time)
        if self._migrated_until:
            if time <= self._migrated_until:
                return ()
            self._migrated_until = 0
        if time > self._latest:
            self._latest = time
        if self._seed:
            is_copy = self._seed.holds(kind, seq, data, time)
        else:  # the header is torn, and only times can tell
            is_copy = 0 < time < self.context.header.created
        if is_copy or kind in PASSED_OVER:
            return ()
        if isinstance(record.surface_op, dict):
            return ()  # rewrites the model's view of an earlier message
        events = self._events(kind, data, f"{seq} {time}", time)
        if events is None:
            if record.ignorable is True:
                return ()
            if self.context.lenient:
                raise BadRecord(f"unknown record type {kind!r}")
            raise Refused(f"unknown dsh event type {kind[:80]!r}, which is not marked ignorable")
        if events or kind != "assistant/chunk":
            self._seen.add(seq)
        return events if self._started else [*self._start(time), *events]

    def finish(self) -> Iterable[Event]:
        return self._failed()

    def _see_header(self, header: Record) -> None:
        if self._seed is None:
            self._seed = _Seed(header, self.context.header.created)
        elif header.version != self._version:
            # dsh migrates a log into a new file beside the old one, with new numbers and the same times.
            self._seed = _Seed(Record("session"), 0)
            self._seen.clear()
            self._migrated_until = self._latest
        self._version = header.version

    def _start(self, time: int) -> list[Event]:
        if self._started:
            return []
        self._started = True
        header = self.context.header
        time = header.created or time
        described = SessionDescribed(time=time, agent=self.agent, cwd=header.cwd)
        return [described] if self.agent else [SessionStarted(time=time, agent_name="dsh"), described]

    def _events(self, kind: str, data: Data, key: str, time: int) -> list[Event] | None:
        match kind:
            case "assistant/chunk":
                return self._chunk(data.chunk, time)
            case "assistant/message":
                return self._response(data, key, time)
            case "tool/call" | "tool/code-dispatch-start" | "tool/ptc-dispatch-start":
                called = self._tools.call(data, time)
                return [*self._wake(), *called]
            case "tool/result":
                return self._tools.result(data, time)
            case "tool/code-dispatch" | "tool/ptc-dispatch":
                return self._tools.dispatched(data, time)
            case "step/start" | "llm/retry-started" | "compaction/start" | "compact/start":
                self._ready = time
                return self._failed()
            case "step/end":
                return self._failed()
            case "user/message" | "steering/message":
                return self._message(data, key, time)
            case "turn/start":
                self._run = WakeupStarted(time=time, id=key)
                return []
            case "turn/end":
                return self._end_turn(data, time)
            case "assistant/attempt":
                return [event for part in as_list(data.stream) for event in self._chunk(part.chunk, time)]
            case "llm/retry":
                return self._retry(data, time)
            case "request/context":
                model, provider = as_text(data.model), _provider(data.provider)
                return [SessionDescribed(time=time, agent=self.agent, model=model, provider=provider)]
            case "session/title":
                by_person = as_object(data.source).get("kind") == "user"
                return [
                    SessionDescribed(agent=self.agent, title=as_text(data.title), titled_by_person=by_person)
                ]
            case "working-directory/change":
                return [SessionDescribed(time=time, agent=self.agent, cwd=as_text(data.cwd))]
            case "compaction/summary" | "compact/summary":
                return self._compaction(data, key, time)
            case "job/settled":
                return self._tools.job_settled(as_text(data.job_id), as_text(data.detail), time)
            case "approval/asked":
                return self._tools.approval_asked(data, time)
            case "approval/decided":
                return self._tools.approval_decided(data, time)
            case "subagent/catalog" | "tool-workflow/agent-start":
                return self._tools.child_started(data, time)
            case "subagent/descriptor":
                name = as_text(data.provider)  # how it was made; its label is the model's free text
                return [AgentStarted(time=time, agent=self.agent, name=name)] if self.agent else []
        return None

    def _message(self, data: Data, key: str, time: int) -> list[Event]:
        message = as_object(data.message) or {"source": data.source, "content": data.content}
        source = as_object(message.get("source"))
        self._ready = max(self._ready, time)
        if source.get("kind") != "user":
            if self._run and not self._run.cause:
                self._run.cause = first_text(source, "plugin", "kind")
            return []
        run, self._run, self._in_turn = self._run, None, True
        if not self.agent:
            return [
                TurnStarted(
                    time=run.time if run else time, id=key, prompt=content_text(message.get("content"))
                )
            ]
        if self._prompted:
            return []
        self._prompted = True
        # Further blocks are dsh's own instructions.
        prompt = content_text(as_list(message.get("content"))[:1])
        return [AgentStarted(time=time, agent=self.agent, prompt=prompt)]

    def _wake(self) -> list[Event]:
        run, self._run = self._run, None
        if run is None:
            return []
        self._in_turn = True
        return [] if self.agent else [run]

    def _response(self, data: Data, key: str, time: int) -> list[Event]:
        message = as_object(data.message) or {"source": data.provenance, "content": data.content}
        source = as_object(message.get("source"))
        blocks = as_objects(message.get("content"))
        thoughts = [block for block in blocks if block.get("type") == "reasoning"]
        usage = usage_of(data.usage)
        events = self._failed() + self._wake()
        for part in as_list(data.stream)[-1:]:
            self._chunk(part.chunk, time)
        events.append(
            ModelResponded(
                time=time,
                agent=self.agent,
                id=key,
                model=first_text(source, "model"),
                provider=_provider(source.get("provider")),
                started=self._ready,
                usage=usage,
                finish_reason=self._finish_reason,
                text=content_text([block for block in blocks if block.get("type") == "text"]),
                reasoning=content_text(thoughts),
                reasoning_blocks=len(thoughts),
            )
        )
        self._finish_reason = ""
        return events

    def _compaction(self, data: Data, key: str, time: int) -> list[Event]:
        events: list[Event] = []
        if usage := usage_of(data.usage):
            model, provider = as_text(data.model), _provider(data.provider)
            events.append(
                ModelResponded(
                    time=time,
                    agent=self.agent,
                    id=key,
                    model=model,
                    provider=provider,
                    started=self._ready,
                    usage=usage,
                )
            )
        self._ready = time
        return [*events, ContextCompacted(time=time, agent=self.agent)]

    def _chunk(self, chunk: object, time: int) -> list[Event]:
        if not isinstance(chunk, Chunk) or chunk.type != "finish":
            return []
        reason = as_object(chunk.reason)
        if reason.get("kind") != "error":
            self._finish_reason = first_text(reason, "kind").replace("-", "_")
            return []
        events = self._failed() + self._wake()
        self._failure = self._model_failure(reason.get("failure"), time)
        return events

    def _retry(self, data: Data, time: int) -> list[Event]:
        failure, self._failure = self._failure or self._model_failure(data.failure, time), None
        failure.attempt = as_int(data.retry) or 0
        if isinstance(data.delay_ms, int | float) and 0 <= data.delay_ms < 1e12:
            failure.retry_in_ms = round(data.delay_ms)
        return [*self._wake(), failure]

    def _model_failure(self, recorded: object, time: int) -> ModelFailed:
        failure = as_object(recorded)
        error_type, message = first_text(failure, "code") or "error", first_text(failure, "message")
        return ModelFailed(time=time, agent=self.agent, error_type=error_type, message=message)

    def _failed(self) -> list[Event]:
        failure, self._failure = self._failure, None
        return [failure] if failure else []

    def _end_turn(self, data: Data, time: int) -> list[Event]:
        events = self._failed()
        was_open, self._in_turn, self._run = self._in_turn, False, None
        if not was_open:
            return events
        reason = as_object(data.reason)
        ended = TurnEnded(time=time, agent=self.agent)
        match reason.get("kind"):
            case "aborted":
                events.append(Interrupted(time=time, agent=self.agent))
            case "error":
                failure = self._model_failure(reason.get("error") or reason.get("failure") or reason, time)
                ended.error_type, ended.message = failure.error_type, failure.message
            case "interrupted" | "blocked":  # a crash, closed on the next load; a hook's veto
                ended.error_type = reason["kind"]
        return [*events, ended]


def _provider(route: object) -> str:
    return as_text(route).removesuffix("-official")
