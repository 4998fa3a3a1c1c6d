"""Qwen Code's records as session events."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

from otelbridge import events as ev
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.gemini.records import Display
from otelbridge.formats.gemini.tools import read_shell_frame, shown_change
from otelbridge.formats.loose import as_int, as_object, as_text, first_text
from otelbridge.formats.qwen.records import (
    PASSED_OVER,
    Function,
    Outcome,
    Part,
    Payload,
    Record,
    Telemetry,
)
from otelbridge.formats.usual_tools import usual_call

NAME = "qwen"

_SPAWNING = ("agent", "task")
_DECIDERS = {"accept": "person", "modify": "person", "reject": "person", "auto_accept": "mode"}
_ERROR_TYPES = {
    "execution_denied": "denied",
    "invalid_tool_params": "invalid",
    "tool_not_registered": "invalid",
}


class QwenParser(Parser):
    decoder = msgspec.json.Decoder(Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: set[str] = set()
        self._described: tuple[object, ...] = ()
        self._in_turn = False
        self._metered: ev.ModelResponded | None = None  # the main agent's latest, until its message comes
        self._decision = ""  # about the call whose result comes next
        self._calls: dict[str, object] = {}  # the arguments of the open ones
        self._unclaimed: dict[str, str] = {}  # the kind of sub-agent that each call asked for
        self._children: dict[str, str] = {}  # the call that started each

    def read(self, record: Record) -> Iterable[ev.Event]:
        if record.forked_from or record.subtype in PASSED_OVER or record.uuid in self._seen:
            return ()
        time = parse_time(record.timestamp)
        record.uuid = record.uuid or f"{record.type} {time}"
        self._seen.add(record.uuid)
        return [*self._describe(record, time), *self._events(record, time)]

    def _describe(self, record: Record, time: int) -> Iterator[ev.Event]:
        if not self._described:
            yield ev.SessionStarted(time=time, agent_name=NAME)
        cwd, branch, version = facts = tuple(map(as_text, (record.cwd, record.git_branch, record.version)))
        if facts != self._described:
            self._described = facts
            yield ev.SessionDescribed(cwd=cwd, branch=branch, agent_version=version)

    def _events(self, record: Record, time: int) -> Iterable[ev.Event]:
        parts, payload = record.message.parts if record.message else [], record.system_payload or Payload()
        match record.type, record.subtype:
            case "user", "notification" | "cron" as cause:
                was_in_turn, self._in_turn = self._in_turn, True
                return () if was_in_turn else [ev.WakeupStarted(time=time, id=record.uuid, cause=cause)]
            case "user", _:
                self._in_turn = True
                prompt = "\n".join(part.text for part in parts if part.text)
                return [ev.TurnStarted(time=time, id=record.uuid, prompt=prompt)]
            case "assistant", _:
                return self._message(record, parts, time)
            case "tool_result", _:
                replies = [part.function_response for part in parts if part.function_response]
                outcome = record.tool_call_result or Outcome()
                return [event for reply in replies for event in self._result(reply, outcome, time)]
            case "system", "ui_telemetry":
                return self._telemetry(payload.ui_event or Telemetry(), record.uuid, time)
            case "system", "custom_title":
                by_person = payload.title_source != "auto"
                return [ev.SessionDescribed(title=as_text(payload.custom_title), titled_by_person=by_person)]
            case "system", "chat_compression":
                before = as_int(as_object(payload.info).get("originalTokenCount")) or 0
                return [ev.ContextCompacted(time=time, tokens_before=before)]
        raise BadRecord(f"unknown record type {(record.subtype or record.type)[:40]!r}")

    def _message(self, record: Record, parts: list[Part], time: int) -> Iterator[ev.Event]:
        usage = record.usage_metadata.usage() if record.usage_metadata else None
        metered, self._metered = self._metered, None
        is_metered = metered and (not (usage and metered.usage) or metered.usage.input == usage.input)
        thoughts = [part.text or "" for part in parts if part.thought]
        yield ev.ModelResponded(
            time=time,
            id=metered.id if metered and is_metered else record.uuid,
            model=as_text(record.model),
            usage=usage,
            text="".join(part.text or "" for part in parts if not part.thought),
            reasoning="\n".join(thoughts),
            reasoning_blocks=len(thoughts),
        )
        calls = [part.function_call for part in parts if part.function_call]
        self._calls = {}
        for place, call in enumerate(calls):
            call_id = call.id or f"{record.uuid}.{place}"
            self._calls[call_id] = call.args
            yield usual_call(call_id, call.name, call.args, time=time)
            if call.name in _SPAWNING:
                arguments = as_object(call.args)
                name = self._unclaimed[call_id] = first_text(arguments, "subagent_type")
                yield ev.AgentSpawned(
                    call_id=call_id, name=name, background=arguments.get("run_in_background") is True
                )
        if not calls:
            self._in_turn = False
            yield ev.TurnEnded(time=time)

    def _result(self, reply: Function, outcome: Outcome, time: int) -> Iterator[ev.Event]:
        call_id = reply.id if reply.id in self._calls or not self._calls else next(iter(self._calls))
        if call_id is None:
            raise BadRecord("a tool result has no call id")
        arguments = as_object(self._calls.pop(call_id, None))
        response, decision, self._decision = as_object(reply.response), self._decision, ""
        result = ev.ToolReturned(time=time, id=call_id, output=first_text(response, "error", "output"))
        status = "error" if response.get("error") and outcome.status != "cancelled" else outcome.status
        result.error_type = _error_type(status, outcome.error_type, decision)
        if reply.name == "run_shell_command":
            read_shell_frame(result)
        if result.error_type:
            self._unclaimed.pop(call_id, "")
        elif isinstance(outcome.result_display, Display):
            result.changes = shown_change(arguments, outcome.result_display)
        if by := _DECIDERS.get(decision):
            yield ev.ApprovalResolved(
                time=time, call_id=call_id, approved=result.error_type != "denied", by=by
            )
        yield from (ev.AgentEnded(agent=child) for child, call in self._children.items() if call == call_id)
        yield result

    def _telemetry(self, told: Telemetry, record_id: str, time: int) -> Iterator[ev.Event]:
        _, *rest = told.prompt_id.split("#")  # a sub-agent's is SESSION#AGENT#ROUND
        agent = rest[0] if len(rest) == 2 and not rest[0].isdecimal() else ""
        if agent and agent not in self._children:
            yield from self._spawned(agent, told.subagent_name or "", told.began(time))
        match told.name.rpartition(".")[2]:
            case "api_response":
                response = ev.ModelResponded(
                    time=time,
                    agent=agent,
                    id=record_id,
                    response_id=told.response_id or "",
                    model=told.model or "",
                    started=told.began(time),
                    usage=told.usage(),
                    text=(told.response_text or "") if agent else "",
                )
                self._metered = self._metered if agent else response
                yield response
            case "api_error":
                error_type = str(as_int(told.status_code) or as_text(told.error_type) or "api_error")
                yield ev.ModelFailed(
                    time=time, agent=agent, error_type=error_type, message=as_text(told.error_message)
                )
            case "tool_call" if agent:
                yield usual_call(
                    record_id, told.function_name, told.function_args, time=told.began(time), agent=agent
                )
                error_type = _error_type(told.status, told.error_type, as_text(told.decision))
                yield ev.ToolReturned(
                    time=time, agent=agent, id=record_id, output=as_text(told.error), error_type=error_type
                )
            case "tool_call":
                self._decision = as_text(told.decision)
            case kind:
                raise BadRecord(f"unknown telemetry {kind[:40]!r}")

    def _spawned(self, agent: str, name: str, time: int) -> Iterator[ev.Event]:
        """No record ties a sub-agent to its call, so it gets the first that asked for its kind."""
        call_id = next((call for call, kind in self._unclaimed.items() if kind in (name, "")), "")
        self._children[agent] = call_id
        if call_id:
            del self._unclaimed[call_id]
            yield ev.AgentSpawned(call_id=call_id, child=agent)
        yield ev.AgentStarted(time=time, agent=agent, name=name)


def _error_type(status: object, kind: object, decision: str) -> str:
    if decision == "reject":
        return "denied"
    if status == "cancelled":
        return "interrupted"
    return _ERROR_TYPES.get(as_text(kind), "tool_error") if status == "error" else ""
