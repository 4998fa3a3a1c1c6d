"""Copilot's events as session events. Its own "turn" is one request and that response's calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

from otelbridge import events as ev
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.copilot.records import PASSED_OVER, Data, Record, Request, Tokens
from otelbridge.formats.copilot.tools import Tools
from otelbridge.formats.copilot.totals import Totals
from otelbridge.formats.loose import as_int, as_object, as_text, first_text

NAME = "copilot"


class CopilotParser(Parser):
    decoder = msgspec.json.Decoder(Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tools = Tools()
        self._seen: set[str] = set()
        self._children: dict[str, str] = {}  # by the call that started each
        self._asked_at: dict[str, int] = {}
        self._metered: dict[str, str] = {}  # by agent, its latest response that has a usage record
        self._in_turn = self._answered = False
        self._cause = ""
        self._totals = Totals(context)
        self._time = 0

    def read(self, record: Record) -> Iterable[ev.Event]:
        # `model.*` traces a compaction's request, whose tokens `session.compaction_complete` gives.
        if record.type in PASSED_OVER or record.type.startswith("model.") or record.id in self._seen:
            return ()
        data, time = record.data, parse_time(record.timestamp)
        if record.id:
            self._seen.add(record.id)
            if record.type != "session.start" and not self.context.owns(record.id):
                self._totals.copied(record)
                return ()
        started_by = as_text(data.parent_tool_call_id or (data.usage and data.usage.parent_tool_call_id))
        agent = self._children.get(started_by) or record.agent_id or started_by
        self._time = time or self._time
        return list(self._events(record, time, agent))

    def finish(self) -> Iterable[ev.Event]:
        return self._totals.without_shutdown(self._time)

    def _events(self, record: Record, time: int, agent: str) -> Iterable[ev.Event]:
        data = record.data
        match record.type:
            case "session.start" | "session.resume":
                self._in_turn = False
                if record.type == "session.start":
                    self._totals.counted = ()
                return ev.SessionStarted(time=time, agent_name=NAME), _described(data)
            case "session.context_changed" | "session.model_change":
                model, cwd, branch = map(as_text, (data.new_model, data.cwd, data.branch))
                return [ev.SessionDescribed(agent=agent, model=model, cwd=cwd, branch=branch)]
            case "session.permissions_changed":
                mode = "bypass" if data.allow_all_permissions else "default"
                return [ev.SessionDescribed(agent=agent, permission_mode=mode)]
            case "user.message":
                return self._input(record, time, agent)
            case "system.notification":
                self._cause, about = "notification", as_object(data.kind)
                shell, code = first_text(about, "shellId"), as_int(about.get("exitCode"))
                return [ev.BackgroundEnded(time=time, background_id=shell, exit_code=code)] if shell else ()
            case "assistant.turn_start":
                self._asked_at[agent] = time
                return self._work_begins(record, time, agent)
            case "session.usage_record":
                return self._usage(record, data.usage or Tokens(), time, agent)
            case "assistant.message":
                return self._message(record, time, agent)
            case "assistant.turn_end":
                return self._turn_ends(time) if self._answered and not agent else ()
            case "session.task_complete":
                self._answered |= not agent
                return ()
            case "tool.execution_start":
                call_id, name, server = map(
                    as_text, (data.tool_call_id, data.tool_name, data.mcp_server_name)
                )
                is_persons = call_id in self._seen
                return (
                    ()
                    if is_persons
                    else self._tools.started(Request(call_id, name, data.arguments, server), time, agent)
                )
            case "tool.user_requested":
                self._seen.add(as_text(data.tool_call_id))
                return ()
            case "tool.execution_complete":
                return self._tools.returned(data, time)
            case "permission.requested":
                return self._tools.asked(data, time)
            case "permission.completed":
                return self._tools.answered(data, time)
            case "subagent.started":
                return self._spawned(record, time)
            case "subagent.completed" | "subagent.failed":
                child = self._children.get(as_text(data.tool_call_id), agent)
                error_type = "agent_failed" if record.type == "subagent.failed" else ""
                return [ev.AgentEnded(time=time, agent=child, error_type=error_type)]
            case "session.compaction_complete":
                before, trigger = as_int(data.pre_compaction_tokens) or 0, as_text(data.trigger)
                compacted = ev.ContextCompacted(time=time, agent=agent, trigger=trigger, tokens_before=before)
                return [
                    *self._totals.compacted(record, time, agent),
                    *([] if data.success is False else [compacted]),
                ]
            case "session.usage_checkpoint":
                self._totals.checkpoint(record)
                return ()
            case "abort":
                return [ev.Interrupted(time=time, agent=agent), *(() if agent else self._turn_ends(time))]
            case "session.error":
                error_type, message = as_text(data.error_type) or "error", as_text(data.message)
                failed = ev.ModelFailed(time=time, agent=agent, error_type=error_type, message=message)
                return [failed, *(() if agent else self._turn_ends(time, error_type, message))]
            case "session.shutdown":
                return () if agent else self._shut_down(record, time)
        raise BadRecord(f"unknown record type {record.type[:40]!r}")

    def _input(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        data = record.data
        source = as_text(data.source)
        if agent:
            yield ev.AgentStarted(time=time, agent=agent, prompt=as_text(data.content))
        elif data.is_autopilot_continuation or source not in ("", "user"):
            self._cause = "autopilot" if data.is_autopilot_continuation else source.partition("-")[0]
        else:
            self._in_turn, self._answered, self._cause = True, False, ""
            yield ev.TurnStarted(time=time, id=record.id or str(time), prompt=as_text(data.content))

    def _work_begins(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        if not agent and not self._in_turn:
            self._in_turn, self._answered = True, False
            yield ev.WakeupStarted(time=time, id=record.id or str(time), cause=self._cause)

    def _turn_ends(self, time: int, error_type: str = "", message: str = "") -> Iterator[ev.Event]:
        self._in_turn = self._answered = False
        yield ev.TurnEnded(time=time, error_type=error_type, message=message)

    def _usage(self, record: Record, tokens: Tokens, time: int, agent: str) -> Iterator[ev.Event]:
        """It comes ahead of its message. A side request has only this."""
        response_id = self._metered[agent] = tokens.api_call_id or record.id
        self._totals.outputs[response_id] = tokens.output_tokens or 0
        took = round(min(max(tokens.duration or 0, 0), 1e8) * 1_000_000)
        yield ev.ModelResponded(
            time=time,
            agent=agent,
            id=response_id,
            response_id=tokens.api_call_id or "",
            model=tokens.model or "",
            provider=tokens.provider_type or "",
            started=time - took if time and took else 0,
            usage=tokens.usage(),
            finish_reason=tokens.finish_reason or "",
        )

    def _message(self, record: Record, time: int, agent: str) -> Iterator[ev.Event]:
        data = record.data
        yield from self._work_begins(record, time, agent)
        response = ev.ModelResponded(
            time=time,
            agent=agent,
            id=as_text(data.api_call_id)
            or self._metered.pop(agent, "")
            or as_text(data.message_id)
            or record.id,
            model=as_text(data.model),
            started=self._asked_at.pop(agent, 0),
            text=as_text(data.content),
            reasoning=as_text(data.reasoning_text),
            reasoning_blocks=int(bool(data.reasoning_text or data.reasoning_opaque)),
        )
        if data.output_tokens is not None and response.id not in self._totals.outputs:
            # Without usage records, input is known only as a sum, when the session shuts down.
            response.usage, response.usage_incomplete = ev.Usage(output=data.output_tokens), True
            self._totals.outputs[response.id] = data.output_tokens
        yield response
        yield from self._tools.requested(data.tool_requests or (), time, agent)
        if not agent:
            self._answered = not data.tool_requests

    def _spawned(self, record: Record, time: int) -> Iterator[ev.Event]:
        data = record.data
        call_id, name = as_text(data.tool_call_id), as_text(data.agent_name)
        child = self._children[call_id] = record.agent_id or call_id
        parent = self._tools.agent_of(call_id)
        background = data.execution_mode == "background"
        yield ev.AgentSpawned(agent=parent, call_id=call_id, child=child, name=name, background=background)
        yield ev.AgentStarted(time=time, agent=child, name=name, parent=parent, call_id=call_id)

    def _shut_down(self, record: Record, time: int) -> Iterator[ev.Event]:
        self._in_turn = False
        yield from self._totals.shut_down(record, time)
        yield ev.SessionEnded(time=time, reason=as_text(record.data.shutdown_type))


def _described(data: Data) -> ev.Event:
    place = as_object(data.context)
    host, repository = first_text(place, "repositoryHost"), first_text(place, "repository")
    return ev.SessionDescribed(
        agent_version=as_text(data.copilot_version),
        provider="github-copilot",
        model=as_text(data.selected_model),
        cwd=first_text(place, "cwd"),
        branch=first_text(place, "branch"),
        revision=first_text(place, "headCommit"),
        repository_url=f"https://{host}/{repository}" if host and repository else "",
    )
