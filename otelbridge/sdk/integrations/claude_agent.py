"""The Claude Agent SDK.

Its messages carry a placeholder for output tokens. The true counts are in the transcript, which Claude Code
can mirror to the SDK. So the mirror is turned on, and read by the parser that `replay` uses.
"""

from __future__ import annotations

import functools
import json
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

import anyio
from claude_agent_sdk import ClaudeAgentOptions
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from otelbridge import events as ev
from otelbridge.formats import format_named
from otelbridge.formats.base import Context, Header, Json, parse_time
from otelbridge.formats.claude_code.parser import NAME
from otelbridge.formats.loose import as_list, as_object, as_text
from otelbridge.formats.reader import Reader
from otelbridge.sdk.context import outer_context
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.responses import field
from otelbridge.sdk.step import error_of
from otelbridge.sdk.stream import LiveSession

_LARGEST_FRAME = 2**30  # the SDK fails on a line over its limit, and mirrored records come in batches
_MILLISECOND = 1_000_000
_LOOKS, _LOOK_SECONDS = 50, 0.01


class _Call(NamedTuple):
    follower: _Follower
    session_id: str
    agent: str
    name: str
    time: int


_mcp_calls: dict[str, _Call] = {}


def instrument() -> None:
    transport: Any = SubprocessCLITransport
    if hasattr(transport, "otelbridge_follower"):
        return
    create, read_messages, close = transport.__init__, transport.read_messages, transport.close

    @functools.wraps(create)
    def creating(self: Any, prompt: object, options: ClaudeAgentOptions, *args: Any, **kwargs: Any) -> None:
        create(self, prompt, _mirroring(options) or options, *args, **kwargs)
        self.otelbridge_follower = guarded(_Follower)(options)

    @functools.wraps(read_messages)
    async def reading(self: Any) -> AsyncIterator[Json]:
        follower, frames = self.otelbridge_follower, read_messages(self)
        try:
            async for frame in frames:
                if follower:
                    follower.read(frame)
                yield frame
        except Exception as error:
            if follower:
                follower.close(*error_of(error))
            raise
        finally:
            await frames.aclose()

    @functools.wraps(close)
    async def closing(self: Any) -> None:
        failure = error_of(sys.exception())  # the SDK closes in a `finally`
        try:
            await close(self)
        finally:
            if self.otelbridge_follower:
                self.otelbridge_follower.close(*failure)

    transport.otelbridge_follower = None
    transport.__init__, transport.read_messages, transport.close = creating, reading, closing


@guarded
def _mirroring(options: ClaudeAgentOptions) -> ClaudeAgentOptions:
    for server in options.mcp_servers.values() if isinstance(options.mcp_servers, Mapping) else ():
        middleware = field(server, "instance", "middleware")
        if isinstance(middleware, list) and _inside_call not in middleware:
            middleware.insert(0, _inside_call)
    if options.session_store is not None:
        return options  # the SDK has asked for the mirror itself
    flags = {**options.extra_args, "session-mirror": None}
    return replace(options, extra_args=flags, max_buffer_size=_LARGEST_FRAME)


async def _inside_call(request: object, call_next: Callable[[object], Awaitable[object]]) -> object:
    """Middleware that runs an in-process MCP tool under its span."""
    call_id = as_text(field(request, "params", "_meta", "claudecode/toolUseId"))
    call = _mcp_calls.get(call_id)
    # The mirror lags by 0.1 s, so this waits only where a model has answered sooner than that.
    for _ in range(_LOOKS if call and call.follower.is_mirrored else 0):
        assert call is not None
        session = call.follower.sessions.get(call.session_id)
        if session and guarded(session.expect_call)(call_id, call.name, call.agent, call.time):
            with session.inside(call_id, call.agent):
                return await call_next(request)
        await anyio.sleep(_LOOK_SECONDS)
    return await call_next(request)


class _Follower:
    """One Claude Code process."""

    def __init__(self, options: ClaudeAgentOptions) -> None:
        self.sessions: dict[str, LiveSession] = {}
        self.is_mirrored = False
        self._outer = outer_context()
        self._start = time.time_ns()
        # A fork mirrors the history that it copies, which belongs to the original.
        self._history_ends = self._start - _MILLISECOND if options.fork_session else 0
        # A resumed session's running total includes its earlier runs, which are not mirrored.
        self._is_resumed = bool(options.resume or options.continue_conversation)
        self._used = defaultdict[str, defaultdict[str, Counter[str]]](lambda: defaultdict(Counter))
        self._cwd = os.path.abspath(options.cwd or "")  # noqa: PTH100
        self._readers: dict[tuple[str, str], tuple[Reader, Json]] = {}
        self._is_closed = False

    @guarded
    def read(self, frame: Json) -> None:
        kind, session_id = frame.get("type"), as_text(frame.get("session_id"))
        if self._is_closed:
            return
        if kind == "transcript_mirror":
            self._mirrored(PurePath(frame["filePath"]), as_list(frame.get("entries")))
        elif kind in ("assistant", "user"):
            self._note_mcp_calls(frame, session_id)
        elif kind == "result" and (session := self.sessions.get(session_id)):
            for model, used in as_object(frame.get("model_usage_since_last_result")).items():
                amounts = {name: it for name, it in used.items() if isinstance(it, int | float)}
                self._used[session_id][model].update(amounts)
            # Every record of the turn has been mirrored by now.
            failure = as_text(frame.get("subtype")) if frame.get("is_error") else ""
            session.feed([ev.TurnEnded(error_type="" if failure == "success" else failure)], catch_up=True)
        elif kind == "result" and not self.is_mirrored:
            warn("Claude Code mirrored no transcript, so nothing is traced; is session persistence off?")

    @guarded
    def close(self, error_type: str, message: str) -> None:
        self._is_closed = True
        for call_id, call in list(_mcp_calls.items()):
            if call.follower is self:
                _mcp_calls.pop(call_id, None)
        for session in self.sessions.values():
            session.close(error_type, message)

    def _note_mcp_calls(self, frame: Json, session_id: str) -> None:
        for block in map(as_object, as_list(field(frame, "message", "content"))):
            name = as_text(block.get("name"))
            if block.get("type") == "tool_use" and name.startswith("mcp__"):
                at = parse_time(frame.get("timestamp")) or time.time_ns()
                _mcp_calls[block["id"]] = _Call(self, session_id, as_text(frame.get("agent_id")), name, at)
            elif block.get("type") == "tool_result":
                _mcp_calls.pop(as_text(block.get("tool_use_id")), None)

    def _mirrored(self, path: PurePath, entries: list[Json]) -> None:
        self.is_mirrored = True
        session_id, agent = path.stem, ""
        if path.stem.startswith("agent-"):  # SESSION/subagents/…/agent-ID.jsonl
            session_id = next(
                (f.parent.name for f in path.parents if f.name == "subagents"), path.parent.name
            )
            agent = path.stem.removeprefix("agent-")
        elif "subagents" in path.parts[-4:]:
            return
        if (session_id, agent) not in self._readers:
            context = Context(Header(agent or session_id, parent_id=agent and session_id))
            reader = Reader(format_named(NAME), context, lambda line, cause: None)
            self._readers[session_id, agent] = reader, context.sidecar
        reader, sidecar = self._readers[session_id, agent]
        events = []
        for entry in entries:
            if self._is_resumed and entry.get("type") == "cost-state":
                entry = {**entry, "modelUsage": self._used[session_id]}
            if entry.get("type") == "agent_metadata":
                sidecar.update(entry)
            elif not 0 < parse_time(entry.get("timestamp")) < self._history_ends:
                events += reader.feed(json.dumps(entry).encode() + b"\n")
        if events and session_id not in self.sessions:
            start = time.time_ns() if self.sessions else self._start  # /clear starts a new session
            self.sessions[session_id] = LiveSession(NAME, session_id, self._outer, start, self._cwd)
        if events:
            self.sessions[session_id].feed(events, catch_up=False)
