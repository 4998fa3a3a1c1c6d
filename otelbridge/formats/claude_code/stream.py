"""What `claude -p --output-format stream-json` prints, put in a transcript's terms.

It has the same messages under other names, sub-agents' among them. It lacks the prompts.
"""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from otelbridge import events as ev
from otelbridge.formats.base import parse_time
from otelbridge.formats.claude_code.records import Decision, Message, Record
from otelbridge.formats.claude_code.responses import usage_of
from otelbridge.formats.claude_code.turns import Turns
from otelbridge.formats.loose import as_int, as_list, as_object, as_text


class Stream:
    def __init__(self, turns: Turns, child_of: dict[str, str]) -> None:
        self._turns = turns
        self._child_of = child_of  # by the id of each open call
        self._agents: dict[str, str] = {}  # by the call that started each
        self._announced: set[str] = set()
        self._in_background: set[str] = set()
        self._open_responses: dict[str, str] = {}
        self._notified = False
        self._setting = Record()

    def as_transcript(self, record: Record) -> Iterator[ev.Event]:
        """Changes a message's record, and gives the events that tie a sub-agent to its call."""
        record.cwd, record.version = self._setting.cwd, self._setting.version
        record.tool_use_result = record.tool_use_result_streamed
        record.is_meta = record.is_synthetic
        record.is_api_error_message = bool(record.error)
        if details := as_list(record.tool_result_meta):
            decision = as_object(details[0]).get("permission_decision")
            record.permission_decision = msgspec.convert(decision, Decision) if decision else None
        if call_id := as_text(record.parent_call_id_streamed):
            agent = self._agents.setdefault(call_id, as_text(record.agent_id_streamed) or call_id)
            record.is_sidechain, record.agent_id = True, agent
            record.uuid = record.uuid or f"{agent} {hash(repr(record.message))}"
            if agent not in self._announced:
                self._announced.add(agent)
                self._child_of[call_id] = agent
                yield ev.AgentStarted(agent=agent, call_id=call_id, name=as_text(record.subagent_type))
        if record.type == "assistant" and isinstance(record.message, Message):
            self._open_responses[record.agent_id or ""] = record.message.id or ""

    def system(self, record: Record, time: int) -> Iterator[ev.Event]:
        task = as_text(record.task_id)
        match record.subtype:
            case "init":  # opens each turn
                self._setting.cwd, self._setting.version = record.cwd, record.claude_code_version
                yield ev.SessionDescribed(model=as_text(record.model))
                yield from permission_mode(record)
                yield from self._turns.headless(record.uuid or str(time), time, notified=self._notified)
                self._notified = False
            case "task_started" if record.is_backgrounded:
                self._in_background.add(task)
            case "task_notification":
                self._notified |= task in self._in_background
                yield ev.BackgroundEnded(time=time, background_id=task)
                yield ev.AgentEnded(agent=task, error_type="agent_failed" * (record.status == "failed"))
            case "compact_boundary":
                details = as_object(record.compact_metadata_streamed)
                trigger, before = as_text(details.get("trigger")), as_int(details.get("pre_tokens")) or 0
                yield ev.ContextCompacted(time=time, trigger=trigger, tokens_before=before)
            case "api_retry":
                yield from self._turns.model_runs(record.uuid or "", time)
                wait = record.retry_delay_ms
                yield ev.ModelFailed(
                    time=time,
                    error_type=str(as_int(record.error_status) or as_text(record.error) or "api_error"),
                    attempt=as_int(record.attempt) or 0,
                    retry_in_ms=as_int(round(wait) if isinstance(wait, float) else wait) or 0,
                )

    def final_usage(self, record: Record) -> Iterator[ev.Event]:
        """`--include-partial-messages` adds the event that ends a response, with its whole count."""
        event = record.event
        if event and event.type == "message_delta" and event.usage and event.usage.input_tokens is not None:
            agent = self._agents.get(as_text(record.parent_call_id_streamed), "")
            if response := self._open_responses.pop(agent, ""):
                reason = as_text(as_object(event.delta).get("stop_reason"))
                yield ev.ModelResponded(
                    agent=agent, id=response, usage=usage_of(event.usage), finish_reason=reason
                )

    def result(self, record: Record, time: int) -> Iterator[ev.Event]:
        error_type = ""
        if record.is_error or as_text(record.subtype).startswith("error_"):  # some versions set no flag
            status = as_int(record.api_error_status)
            error_type = (
                str(status or "api_error") if record.subtype == "success" else record.subtype or "error"
            )
        yield self._turns.end(time, error_type, as_text(record.result) if error_type else "")
        # Older versions print `init` only once.
        yield from self._turns.headless(record.uuid or str(time), time, notified=False)


def permission_mode(record: Record) -> Iterator[ev.Event]:
    if mode := as_text(record.permission_mode):
        yield ev.SessionDescribed(permission_mode="bypass" if mode == "bypassPermissions" else mode)


def time_of(record: Record) -> int:
    return parse_time(record.timestamp or record.written_at)
