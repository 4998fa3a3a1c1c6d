"""The entries of a pi or omp session as session events. Every branch of the tree counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

import msgspec

from otelbridge.events import (
    AgentEnded,
    AgentStarted,
    ContextCompacted,
    Event,
    Interrupted,
    ModelFailed,
    ModelResponded,
    SessionDescribed,
    SessionEnded,
    SessionStarted,
    TurnEnded,
    TurnStarted,
    WakeupStarted,
)
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.loose import as_object, as_text, first_text
from otelbridge.formats.pi.records import PASSED_OVER, Entry, Message
from otelbridge.formats.pi.tools import Tools, sessions_started


class PiParser(Parser):
    decoder = msgspec.json.Decoder(Entry)
    agent_name: ClassVar[str] = "pi"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tools = Tools(self.agent, context.header.id)
        self._seen: set[str] = set()
        self._copying = True  # until a header says that this is no fork
        self._newer = 0  # entries in a row that are no older than the header
        self._running = self._has_run = self._in_turn = False
        self._tiers: dict[str, str] = {}  # by provider
        self._cause = ""  # the last injected message, which may be what wakes the agent
        self._gave_up: TurnEnded | None = None  # held, since a failed request may be retried

    def read(self, entry: Entry) -> Iterable[Event]:
        if entry.type in PASSED_OVER:
            return ()
        if entry.type == "title":  # omp's first line, which it writes again in place
            return self._titled(entry)
        message = entry.message or entry
        # Ids are only eight digits long, and version 1 has none.
        identity = f"{entry.id or message.tool_call_id or message.role or entry.type} {entry.timestamp}"
        if identity in self._seen:
            return ()
        self._seen.add(identity)
        time = parse_time(entry.timestamp)
        if entry.type == "session":
            self._copying = bool(entry.parent_session or entry.branched_from)
            return self._start(time)
        is_originals = entry.id and not self.context.owns(identity) and self.context.header.forked_from
        if is_originals or (self._copying and self._is_older(time)):
            return ()
        events = self._events(entry, message, identity, time)
        if isinstance(events[-1] if events else None, SessionEnded):
            self._running = False
            return events
        return [*self._start(time), *events] if events else ()

    def finish(self) -> Iterable[Event]:
        return self._end_failed_turn()

    def _is_older(self, time: int) -> bool:
        """A fork's copy keeps its original's times. One wrong clock in it does not end the copy."""
        if time or not self.context.header.created:
            self._newer = self._newer + 1 if time >= self.context.header.created else 0
        self._copying = self._newer < 2
        return not self._newer

    def _start(self, time: int) -> list[Event]:
        if self._running:
            return []
        header = self.context.header
        time = time if self._has_run else header.created or time
        self._running = self._has_run = True
        described = SessionDescribed(time=time, agent=self.agent, cwd=header.cwd)
        return (
            [described] if self.agent else [SessionStarted(time=time, agent_name=self.agent_name), described]
        )

    def _events(self, entry: Entry, message: Message, identity: str, time: int) -> list[Event]:
        match entry.type:
            case "message" if message.role == "assistant":
                return self._response(message, identity, time)
            case "message" if message.role == "toolResult":
                returned = self._tools.result(message, parse_time(message.timestamp) or time)
                if any(child in self.context.known for child in sessions_started(as_object(message.details))):
                    return returned  # its usage is the sum of what their own files hold
                return [*self._side_call(message, identity, time, default_model="unknown"), *returned]
            case "message" | "custom_message":
                if not message.role and entry.type == "message":
                    raise BadRecord("a message has no role")
                return self._input(message, identity, time)
            case "session_info" | "title_change":
                return self._titled(entry)
            case "service_tier_change":
                by_provider = as_object(entry.service_tier) or {"": entry.service_tier}
                self._tiers = {
                    key: as_text(tier) for key, tier in by_provider.items() if tier in ("priority", "flex")
                }
                return []
            case "model_change":
                return self._model_change(entry, time)
            case "usage" | "model_usage" | "branch_summary":
                return self._side_call(entry, identity, time)
            case "compaction":
                compacted = ContextCompacted(
                    time=time, agent=self.agent, tokens_before=entry.tokens_before or 0
                )
                return [*self._side_call(entry, identity, time), compacted]
            case "session_init":
                return (
                    [AgentStarted(time=time, agent=self.agent, name=entry.agent or "")] if self.agent else []
                )
            case "custom" if entry.custom_type == "session_exit":
                self._in_turn = False
                reason = first_text(as_object(entry.data), "kind")
                ended = (
                    AgentEnded(time=time, agent=self.agent)
                    if self.agent
                    else SessionEnded(time=time, reason=reason)
                )
                return [*self._end_failed_turn(), ended]
            case "custom":
                return []
        raise BadRecord(f"unknown record type {entry.type!r}")

    def _titled(self, entry: Entry) -> list[Event]:
        title, by_person = (
            as_text(entry.title or entry.name),
            entry.type == "session_info" or entry.source == "user",
        )
        return [SessionDescribed(title=title, titled_by_person=by_person)] if title and not self.agent else []

    def _model_change(self, entry: Entry, time: int) -> list[Event]:
        if entry.role not in ("", "default", "temporary", "fallback"):
            return []  # omp keeps a model for each of several roles
        provider, _, model = (entry.model or "").partition("/")
        provider = entry.provider or (provider if model else "")
        return [
            SessionDescribed(time=time, agent=self.agent, provider=provider, model=entry.model_id or model)
        ]

    def _input(self, message: Message, identity: str, time: int) -> list[Event]:
        if message.role == "user":
            from_person = message.attribution != "agent" and not message.synthetic
        else:
            from_person = message.custom_type == "skill-prompt" and message.attribution == "user"
        if not from_person:
            self._cause = message.custom_type or message.role
            return []
        events = self._end_failed_turn()
        self._in_turn, self._cause = True, ""
        return events if self.agent else [*events, TurnStarted(time=time, id=identity, prompt=message.text())]

    def _response(self, message: Message, identity: str, time: int) -> list[Event]:
        usage = message.usage.usage() if message.usage else None
        stop, error = message.stop_reason or "", message.error_message or ""
        blocks = message.content if isinstance(message.content, list) else []
        answered = bool(usage) or (stop != "error" and (stop != "aborted" or bool(blocks)))
        started = parse_time(message.timestamp)
        events: list[Event] = []
        self._gave_up = None
        if not self._in_turn:
            if stop == "aborted" and not answered:
                return []
            self._in_turn = True
            if not self.agent:
                events.append(WakeupStarted(time=started or time, id=identity, cause=self._cause))
        calls = [block for block in blocks if block.type == "toolCall" and block.id and block.name]
        if answered:
            thoughts = [
                block.thinking or "" for block in blocks if block.type in ("thinking", "redactedThinking")
            ]
            events.append(
                ModelResponded(
                    time=time,
                    agent=self.agent,
                    id=identity,
                    model=message.response_model or message.model or "",
                    request_model=message.model or "",
                    provider=message.provider or "",
                    tier=self._tiers.get(message.provider or "") or self._tiers.get("", ""),
                    response_id=message.response_id or "",
                    started=started,
                    usage=usage,
                    cost_usd=message.usage.dollars() if message.usage else None,
                    # Providers report the output count last.
                    usage_incomplete=stop in ("error", "aborted"),
                    finish_reason="tool_calls" if stop == "toolUse" else stop,
                    text=message.text(),
                    reasoning="\n".join(filter(None, thoughts)),
                    reasoning_blocks=len(thoughts),
                )
            )
            events += [self._tools.call(it.id or "", it.name or "", it.arguments, time) for it in calls]
        if stop == "error":
            self._gave_up = TurnEnded(time=time, agent=self.agent, error_type="model_error", message=error)
            events.append(ModelFailed(time=time, agent=self.agent, error_type="model_error", message=error))
        elif stop == "aborted" or not (calls or stop == "deferred"):
            self._in_turn = False
            # omp writes an aborted response of its own when it resumes after a crash.
            crashed = error.startswith("Previous OMP process exited")
            if stop == "aborted" and not crashed:
                events.append(Interrupted(time=time, agent=self.agent))
            ended = started or time if crashed else time
            events.append(
                TurnEnded(time=ended, agent=self.agent, error_type="process_exited" if crashed else "")
            )
        return events

    def _side_call(self, record: Message, identity: str, time: int, default_model: str = "") -> list[Event]:
        """Usage outside the conversation: a summary, a title, cache warming, a tool's own model work."""
        if not (usage := record.usage.usage() if record.usage else None):
            return []
        model, provider = record.model or default_model, record.provider or ""
        return [
            ModelResponded(
                time=time,
                agent=self.agent,
                id=identity,
                model=model,
                provider=provider,
                started=time,
                usage=usage,
                cost_usd=record.usage.dollars() if record.usage else None,
            )
        ]

    def _end_failed_turn(self) -> list[Event]:
        ended, self._gave_up = self._gave_up, None
        if ended is None:
            return []
        self._in_turn = False
        return [ended]


class OmpParser(PiParser):
    agent_name = "omp"
