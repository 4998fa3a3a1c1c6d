"""Treeship's events as session events."""

from __future__ import annotations

import re
from collections.abc import Iterable

import msgspec

from otelbridge.effects.network import connection_of
from otelbridge.events import (
    Action,
    AgentEnded,
    AgentHandedOff,
    AgentStarted,
    Effect,
    EffectRecorded,
    Event,
    ModelResponded,
    ProcessEnded,
    ProcessStarted,
    SessionDescribed,
    SessionEnded,
    SessionStarted,
    SuppliedIds,
    ToolCalled,
    ToolReturned,
    Touch,
    Usage,
)
from otelbridge.formats.base import BadRecord, Context, Json, Parser, parse_time
from otelbridge.formats.loose import as_object, first_text
from otelbridge.formats.treeship.records import Record
from otelbridge.formats.usual_tools import kind_of

# Treeship's own instances, which are not the agent that the session is about.
_HOUSEKEEPERS = frozenset({"operator", "daemon", "git-reconcile"})
_PATHS = "file_path", "path", "notebook_path", "target_file"
_WORDS = re.compile(
    r"(?P<shell>bash|shell|exec|r[ua]n_command)"
    r"|(?P<edit>write|edit|modify|patch|(?:create|save|delete|remove|rename)_file)"
    r"|read|(?:view|cat|open)_file|get_file_contents",
    re.IGNORECASE,
)


class TreeshipParser(Parser):
    decoder = msgspec.json.Decoder(Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: set[str] = set()
        self._started = False
        self._parents: dict[str, str] = {}  # of each sub-agent
        self._ready: dict[str, int] = {}  # by agent: its latest event, or the end of a child
        self._intents: dict[str, list[ToolCalled]] = {}  # by instance: calls announced but not yet reported
        # By instance: a call's span id and its result, held for effects that name the call as their parent.
        self._held: dict[str, tuple[str, ToolReturned]] = {}
        # Held too, so that a completion finds its own start among those of other instances and commands.
        self._running: dict[tuple[str, str], list[ProcessStarted]] = {}

    def read(self, record: Record) -> Iterable[Event]:
        identity = record.event_id or f"{record.sequence_no} {record.span_id}"
        if identity in self._seen:
            return ()
        time = parse_time(record.timestamp)
        ids = SuppliedIds(record.trace_id or "", record.span_id or "", record.parent_span_id or "")
        instance = record.agent_instance_id
        earlier = self._held.get(instance)
        own = self._events(record, identity, time)
        self._seen.add(identity)
        self._ready[self._agent(instance)] = time
        events = self._start(record, ids, time)
        if earlier and earlier[0] != record.parent_span_id:
            events.append(self._held.pop(instance)[1])
        if record.type == "session.closed":
            events += self.finish()
        for event in own:
            if event.ids is None:
                event.time, event.ids = event.time or time, ids
                event.agent = event.agent or self._agent(instance)
            if isinstance(event, ProcessStarted) and event.id == identity:
                self._running.setdefault((instance, event.name), []).append(event)
            elif isinstance(event, ToolReturned) and record.parent_span_id and instance not in self._held:
                self._held[instance] = (ids.span_id, event)
            else:
                events.append(event)
        return events

    def finish(self) -> Iterable[Event]:
        events: list[Event] = [result for _, result in self._held.values()]
        events += [process for running in self._running.values() for process in running]
        self._held.clear()
        self._running.clear()
        return events

    def _start(self, record: Record, ids: SuppliedIds, time: int) -> list[Event]:
        if self._started:
            return []
        self._started = True
        is_worker = record.agent_name and record.agent_instance_id not in _HOUSEKEEPERS
        name = record.agent_name if is_worker else "treeship"
        # Where the opening event was lost, the next lends the session its trace id alone.
        own = ids if record.type == "session.started" else SuppliedIds(ids.trace_id)
        return [SessionStarted(time=time, ids=own, agent_name=name)]

    def _agent(self, instance: str | None) -> str:
        return instance if instance and instance in self._parents else ""

    def _events(self, record: Record, identity: str, time: int) -> list[Event]:
        match record.type:
            case "session.started" | "agent.collaborated":
                return []
            case "session.closed":
                return [SessionEnded()]
            case "agent.started" | "agent.spawned":
                return self._agent_started(record)
            case "agent.handoff":
                giver = self._agent(record.from_agent_instance_id)
                return [AgentHandedOff(agent=giver, to=record.to_agent_instance_id)]
            case "agent.returned" | "agent.completed" | "agent.failed":
                error_type = "agent_failed" if record.type == "agent.failed" else ""
                is_subagent = record.agent_instance_id in self._parents
                self._ready[self._parents.get(record.agent_instance_id, "")] = time
                return [AgentEnded(error_type=error_type)] if is_subagent or error_type else []
            case "agent.decision":
                return [
                    _decision(record, identity, self._ready.get(self._agent(record.agent_instance_id), 0))
                ]
            case "agent.called_tool":
                return self._tool(record, identity, time)
            case "agent.started_process" | "agent.completed_process":
                return self._process(record, identity)
            case "agent.read_file":
                return self._effect(record, "read", record.file_path, "read")
            case "agent.wrote_file":
                action: Action = "deleted" if record.operation == "deleted" else "written"
                return self._effect(record, action, record.file_path, "edit")
            case "agent.opened_port":
                port = f"{record.port}/{(record.protocol or 'tcp').lower()}" if record.port else ""
                return self._effect(record, "port", port, None)
            case "agent.connected_network":
                return self._effect(record, "connection", _connection(record), "other")
        raise BadRecord(f"unknown record type {record.type!r}")

    def _agent_started(self, record: Record) -> list[Event]:
        instance = record.agent_instance_id
        parent = record.spawned_by_agent_instance_id or record.parent_agent_instance_id
        if not parent or not instance or instance == parent or instance in self._parents:
            return []
        self._parents[instance] = self._agent(parent)
        return [AgentStarted(name=record.agent_name, parent=self._parents[instance])]

    def _tool(self, record: Record, identity: str, time: int) -> list[Event]:
        if not record.tool_name:
            raise BadRecord("a tool call has no name")
        meta = as_object(record.meta)
        given = meta | as_object(meta.get("tool_input"))
        call = ToolCalled(
            id=identity,
            name=record.tool_name,
            touch=_touch(record.tool_name, given),
            command=first_text(given, "command", "cmd"),
            input_digest=record.tool_input_digest or "",
        )
        if call.touch in ("read", "edit") and (path := first_text(given, *_PATHS)):
            is_deleted = "delete_file" in call.name or "remove_file" in call.name
            call.effects = (
                Effect("read" if call.touch == "read" else "deleted" if is_deleted else "written", path),
            )
        intents = self._intents.setdefault(record.agent_instance_id, [])
        if meta.get("phase") == "intent":
            intents.append(call)
            return [call]
        result = ToolReturned(
            id=identity,
            error_type="tool_error" if meta.get("is_error") is True else "",
            output_digest=record.tool_output_digest or "",
        )
        announced = next(
            (it for it in intents if it.name == call.name or it.touch == call.touch == "shell"), None
        )
        if announced:
            intents.remove(announced)
            result.id, result.effects = announced.id, () if result.error_type else call.effects
            return [result]
        call.time = time and max(time - (record.duration_ms or 0) * 1_000_000, 1)
        return [call, result]

    def _answered(self, record: Record, touch: Touch | None) -> str:
        """The announced call that this event reports, for plugins that log an effect in place of a result."""
        intents = self._intents.get(record.agent_instance_id, [])
        for call in intents:
            if call.touch == touch and (
                touch != "other" or any(it in call.name.lower() for it in ("fetch", "http"))
            ):
                intents.remove(call)
                return call.id
        return ""

    def _effect(self, record: Record, action: Action, target: str, touch: Touch | None) -> list[Event]:
        if not target:
            raise BadRecord(f"{record.type} names nothing")
        effect = Effect(action, target, record.digest or "")
        if call_id := self._answered(record, touch):
            return [ToolReturned(id=call_id, effects=(effect,))]
        span_id, result = self._held.get(record.agent_instance_id, ("", None))
        if result and span_id == record.parent_span_id:
            return [EffectRecorded(effect=effect, call_id=result.id)]
        return [EffectRecorded(effect=effect)]

    def _process(self, record: Record, identity: str) -> list[Event]:
        name, command = record.process_name, record.command or ""
        if not name:
            raise BadRecord("a process has no name")
        if record.type == "agent.started_process":
            return [ProcessStarted(id=identity, name=name, command=command, pid=record.pid or 0)]
        ended = ProcessEnded(
            id=identity,
            name=name,
            command=command,
            exit_code=record.exit_code,
            duration_ms=record.duration_ms,
        )
        events: list[Event] = [ended]
        if running := self._running.get((record.agent_instance_id, name)):
            index = next((index for index, it in enumerate(running) if it.command == command), 0)
            events.insert(0, running.pop(index))
        if call_id := self._answered(record, "shell"):
            events.append(ToolReturned(id=call_id, error_type="tool_error" if record.exit_code else ""))
        return events


def _touch(name: str, given: Json) -> Touch:
    """Like Treeship, go by a word in the name where the call has a command or a path."""
    kind, worded = kind_of(name, "treeship"), _WORDS.search(name)
    if kind in ("read", "edit", "search", "shell"):
        return kind
    if kind == "patch" or not worded:
        return "edit" if kind == "patch" else "other"
    if worded["shell"]:
        return "shell" if first_text(given, "command", "cmd") else "other"
    return ("edit" if worded["edit"] else "read") if first_text(given, *_PATHS) else "other"


def _decision(record: Record, identity: str, started: int) -> Event:
    model, provider = record.model or "", record.provider or ""
    counted = [record.tokens_in is not None, record.tokens_out is not None]
    if not any(counted) and not record.summary:
        return SessionDescribed(model=model, provider=provider)  # the plugins only name the model
    return ModelResponded(
        id=identity,
        model=model,
        provider=provider,
        started=started,
        usage=Usage(input=record.tokens_in or 0, output=record.tokens_out or 0) if any(counted) else None,
        usage_incomplete=not all(counted),
        text=record.summary or "",
    )


def _connection(record: Record) -> str:
    host = record.destination
    if "://" in host:
        return connection_of(host) or ""
    if not host or not record.port or host.endswith(f":{record.port}"):
        return host
    return f"[{host}]:{record.port}" if ":" in host and "[" not in host else f"{host}:{record.port}"
