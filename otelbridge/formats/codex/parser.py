"""A Codex rollout's records as session events."""

from __future__ import annotations

import re
from collections.abc import Iterable

import msgspec

from otelbridge.events import (
    AgentStarted,
    ContextCompacted,
    Event,
    Interrupted,
    ModelFailed,
    SessionDescribed,
    SessionStarted,
    TurnEnded,
    TurnStarted,
    WakeupStarted,
)
from otelbridge.formats.base import BadRecord, Context, Parser, parse_time
from otelbridge.formats.codex.history import Copies, Repeats
from otelbridge.formats.codex.records import PASSED_OVER, STREAMED, Fields, Line, Payload, Tokens
from otelbridge.formats.codex.responses import Responses
from otelbridge.formats.codex.stream import Stream
from otelbridge.formats.codex.tools import CALLS, ENDS, OUTPUTS, Tools, shell_named
from otelbridge.formats.codex.wakeups import Wakeups
from otelbridge.formats.loose import as_object, as_text, content_text, first_text

_INJECTED = re.compile(r"\s*(?:<(?!image\b)[a-z_]+[ >]|# AGENTS\.md instructions|Warning: )")
_CWD = re.compile(r"<environment_context>.*?(?:<cwd>|Current working directory: )([^<\n]+)", re.DOTALL)
_SHELL = re.compile(r"<shell>([^<]{1,200})</shell>")


class CodexParser(Parser):
    decoder = msgspec.json.Decoder(Line)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._repeats = Repeats()
        self._copies = Copies(context)
        self._responses = Responses(self.agent)
        self._tools = Tools(self.agent)
        self._wakeups = Wakeups()
        self._stream = Stream()
        self._time = 0
        self._started = self._described = False
        self._in_turn = False  # a turn or wakeup is open
        self._runs = 0
        self._task_id, self._task_time = "", 0
        self._last_prompt = ("", "")  # the kind of record and its text, until the model answers
        # A message that looks like a prompt, in case the event that would say so never comes.
        self._likely_prompt: tuple[int, str] | None = None
        self._presumed: str | None = None  # such a message, once it has opened a turn
        self._reviewing = self._review_ended = False
        self._error = ("", "")

    def read(self, line: Line) -> Iterable[Event]:
        if line.payload is None and (
            line.type.startswith(STREAMED) or line.type in ("error", "request_user_input")
        ):
            # Where both were kept, the rollout says all that the stream does.
            return () if self._started else self._stream.read(line)
        payload = line.payload or line
        kind = payload.type if line.type in ("response_item", "event_msg") else line.type
        if kind in PASSED_OVER or line.record_type:
            return ()
        if not kind and line.id and line.timestamp:
            kind = "session_meta"
        if self._repeats.is_repeat(line, payload):
            return ()
        time, was_in_turn = parse_time(line.timestamp), self._in_turn
        self._time = time or self._time
        if kind == "session_meta":
            events = self._meta(payload, time)
        elif self._copies.is_copy(line, payload, time):
            self._responses.running_total(payload.info, is_copy=True)
            return ()
        else:
            events = self._events(kind, payload, time, bare=line.payload is None)
        if not self._started:
            self._started = True
            if not self.agent:
                created = self.context.header.created
                events.insert(0, SessionStarted(time=created or time, agent_name="codex"))
        return self._wakeups.pass_on(events) if self._wakeups.wakeup or not was_in_turn else events

    def finish(self) -> Iterable[Event]:
        jump = self._responses.totalled(self._time) if self._responses.has_jumped else []
        return [*self._wakeups.release(), *jump]

    def _events(self, kind: str, payload: Payload, time: int, *, bare: bool) -> list[Event]:
        if kind == "token_count":
            return self._usage(self._responses.running_total(payload.info), kind, payload, time)
        if kind in CALLS:
            return self._call(payload, time)
        if kind in OUTPUTS:
            if self._tools.awaits(payload.call_id):  # one that is ahead of its call ends no response
                self._responses.tool_returned(time)
            return self._tools.output(payload, time)
        if kind == "reasoning" or (kind == "message" and payload.role == "assistant"):
            return self._model_item(payload, time)
        if kind == "message":
            return self._input_message(payload, time, bare=bare)
        if kind == "token_usage_record":
            return self._usage(payload.usage, kind, payload, time)
        if kind == "item_completed":
            return self._notice(payload.item or payload, time) or []
        if kind == "turn_context":
            self._responses.close(time)
            cwd, model = payload.cwd or "", payload.model or ""
            policy = as_text(payload.approval_policy)
            mode = "bypass" if policy == "never" else policy
            return [SessionDescribed(time=time, agent=self.agent, cwd=cwd, model=model, permission_mode=mode)]
        if kind == "compacted":
            self._responses.close(time)
            self._likely_prompt = None
            return [ContextCompacted(time=time, agent=self.agent, tokens_before=self._responses.context_size)]
        if kind in ("task_started", "turn_started"):
            self._responses.close(time)
            self._task_id, self._task_time = payload.turn_id or "", time
            self._in_turn, self._review_ended = self._reviewing, False
            return [*self._responses.totalled(time)]
        if kind == "thread_settings_applied":
            tier = as_text(payload.thread_settings and payload.thread_settings.service_tier)
            self._responses.tier = "" if tier in ("default", "auto") else tier
            return []
        if kind == "thread_name_updated":
            return [
                SessionDescribed(agent=self.agent, title=as_text(payload.thread_name), titled_by_person=True)
            ]
        if kind in ("task_complete", "turn_complete", "turn_aborted"):
            return self._end_turn(payload, time)
        if (noticed := self._notice(payload, time)) is None:
            raise BadRecord(f"unknown record type {kind!r}")
        return noticed

    def _notice(self, item: Fields, time: int) -> list[Event] | None:
        """An event for the user interface, or the completed item that newer versions store in its place."""
        kind = item.type
        if kind in ENDS:
            return self._tools.ended(item, time)
        if kind in ("user_message", "UserMessage"):
            # During a review, the messages are those that its sub-agent was given.
            if self._reviewing or item.kind in ("user_instructions", "environment_context"):
                return []
            return self._prompt(kind, as_text(item.message) or content_text(item.content), time)
        if kind == "collab_agent_spawn_end":
            return self._tools.child_started(item.call_id or "", item.new_thread_id or "", time)
        if kind in ("sub_agent_activity", "SubAgentActivity"):
            child = item.agent_thread_id if item.kind == "started" else ""
            return self._tools.child_started(item.event_id or item.id or "", child or "", time)
        if kind in ("entered_review_mode", "EnteredReviewMode"):
            self._reviewing = True
            return self._prompt(kind, "/review", time)
        if kind in ("exited_review_mode", "ExitedReviewMode"):
            self._reviewing, self._review_ended = False, True
            return self._ensure_turn(time)
        if kind in ("error", "stream_error"):
            error_type, message = _error(item.codex_error_info, item.message)
            if kind == "error":
                self._error = (error_type, message)
            return [ModelFailed(time=time, agent=self.agent, error_type=error_type, message=message)]
        return None

    def _meta(self, meta: Payload, time: int) -> list[Event]:
        header = self.context.header
        self._copies.see_meta(meta, is_first=not self._described)
        self._responses.see_thread(meta.id or "")
        if self._described:
            return []
        self._described = True
        self._responses.inherits_total = bool(header.forked_from or header.parent_id or meta.history_base)
        time = header.created or time
        self._responses.close(time)
        git = meta.git or {}
        events: list[Event] = [
            SessionDescribed(
                time=time,
                agent=self.agent,
                agent_version=meta.cli_version or "",
                provider=meta.model_provider or "openai",
                cwd=meta.cwd or "",
                branch=first_text(git, "branch"),
                revision=first_text(git, "commit_hash"),
                repository_url=first_text(git, "repository_url"),
                title=first_text(self.context.sidecar, "thread_name"),
            )
        ]
        if self.agent:
            events.insert(0, AgentStarted(time=time, agent=self.agent, name=_agent_name(meta)))
        return events

    def _input_message(self, message: Payload, time: int, *, bare: bool) -> list[Event]:
        if message.role != "user":
            return []
        text = content_text(message.content)
        if _INJECTED.match(text):
            if shell := _SHELL.search(text):
                self._tools.shell = shell_named(shell[1])
            cwd = _CWD.match(text) if bare else None
            return [SessionDescribed(time=time, agent=self.agent, cwd=cwd[1])] if cwd else []
        if bare:
            return self._prompt("message", text, time)
        self._presumed = None
        if not self._in_turn:
            self._likely_prompt = (time, text)
        return []

    def _prompt(self, kind: str, text: str, time: int) -> list[Event]:
        (last_kind, last_text), self._last_prompt = self._last_prompt, (kind, text)
        presumed, self._presumed = self._presumed, None if kind else text
        if text == presumed or (text == last_text and last_kind not in ("", kind)):
            return []
        self._likely_prompt = None
        self._responses.close(time)
        self._in_turn = True
        self._runs += 1
        if self.agent:
            return [AgentStarted(time=time, agent=self.agent, prompt=text)] if self._runs == 1 else []
        return [TurnStarted(time=time, id=f"{self._runs} {self._task_id}", prompt=text)]

    def _ensure_turn(self, time: int) -> list[Event]:
        """Opens a turn or wakeup for a model that runs with none open."""
        self._last_prompt = ("", "")
        if self._in_turn:
            return []
        if self._likely_prompt:
            time, text = self._likely_prompt
            return self._prompt("", text, time)
        self._in_turn = True
        self._runs += 1
        if self.agent:
            return []
        return [WakeupStarted(time=self._task_time or time, id=f"{self._runs} {self._task_id}")]

    def _end_turn(self, payload: Payload, time: int) -> list[Event]:
        events: list[Event] = [*self._responses.totalled(time)]
        error_type, message = self._error
        if error := as_object(payload.error):
            error_type, message = _error(error.get("codex_error_info"), error.get("message"))
        if payload.type == "turn_aborted" and payload.reason in (None, "interrupted"):
            events.append(Interrupted(time=time, agent=self.agent))
        if self._in_turn or self.agent:
            end = TurnEnded(time=time, agent=self.agent, error_type=error_type, message=message)
            if payload.reason == "budget_limited":
                end.error_type, end.limit = error_type or "budget_limited", "budget"
            events.append(end)
        self._responses.close(time)
        self._in_turn = self._reviewing = False
        self._likely_prompt = self._presumed = None
        self._last_prompt = self._error = ("", "")
        self._task_time = 0
        return events

    def _model_item(self, item: Payload, time: int) -> list[Event]:
        if self._review_ended and item.type == "message":
            self._review_ended = False
            return []  # Codex restates a review's findings as if the model had said them
        events = self._ensure_turn(time)
        response = self._responses.item(time, item.id or "")
        if item.type == "reasoning":
            response.reasoning = content_text(item.content) or content_text(item.summary)
            response.reasoning_blocks = 1
        else:
            response.text = content_text(item.content)
        self._error = ("", "")
        return [*events, response]

    def _call(self, item: Payload, time: int) -> list[Event]:
        # Where items are logged late, a call began when the step before it ended.
        late = self._responses.items_are_late and self._responses.ready
        called = self._tools.call(item, late or time)
        events = [*self._ensure_turn(time), self._responses.item(time, item.call_id or ""), *called]
        if item.type == "web_search_call" and as_object(item.action).get("type") == "search":
            self._responses.searched()  # opening a page that it found costs nothing more
        return events

    def _usage(self, tokens: Tokens | None, kind: str, payload: Payload, time: int) -> list[Event]:
        if tokens is None or self._responses.is_restated(tokens, kind):
            return []
        return [
            *self._ensure_turn(time),
            self._responses.usage(time, tokens, kind, payload.response_id or ""),
        ]


def _error(info: object, message: object) -> tuple[str, str]:
    """Codex names an error by a string, or by an object's one key."""
    return as_text(info) or next(iter(as_object(info)), "error"), as_text(message)


def _agent_name(meta: Payload) -> str:
    source = as_object(meta.source).get("subagent")
    spawn = as_object(as_object(source).get("thread_spawn"))
    return (
        meta.agent_role
        or first_text(spawn, "agent_role", "agent_type")
        or meta.agent_nickname
        or first_text(spawn, "agent_nickname")
        or as_text(source)
        or first_text(as_object(source), "other")
    )
