"""Codex's tool calls. A rollout stores no error flag, so failures are read from the result's frame."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Any, cast

from msgspec.structs import replace

from otelbridge.digests import digest_if_text
from otelbridge.effects.patches import patch_effects
from otelbridge.events import (
    AgentSpawned,
    BackgroundEnded,
    Change,
    Effect,
    EffectRecorded,
    Event,
    ProcessEnded,
    Shell,
    ToolCalled,
    ToolReturned,
)
from otelbridge.formats import changes
from otelbridge.formats.base import BadRecord, Json
from otelbridge.formats.codex.records import Fields
from otelbridge.formats.codex.terminals import Terminals
from otelbridge.formats.loose import (
    as_int,
    as_list,
    as_object,
    as_text,
    content_text,
    first_text,
    mcp_server_of,
)
from otelbridge.formats.usual_tools import describe_mcp, usual_call

# Run by the provider: the one record is both call and result.
HOSTED = frozenset({"web_search_call", "image_generation_call"})
CALLS = HOSTED | {"function_call", "custom_tool_call", "local_shell_call", "tool_search_call"}
OUTPUTS = frozenset(
    {"function_call_output", "custom_tool_call_output", "local_shell_call_output", "tool_search_output"}
)
# Events, and their successors among completed items, that say how a tool's work ended.
_COMMAND_ENDS = frozenset({"exec_command_end", "CommandExecution"})
ENDS = _COMMAND_ENDS | {
    "patch_apply_end",
    "FileChange",
    "mcp_tool_call_end",
    "McpToolCall",
    "dynamic_tool_call_response",
    "DynamicToolCall",
}

_SHELL_PROGRAM = re.compile(
    r"(?:^|[/\\])(?:(?P<posix>(?:ba|z|da|k)?sh)|(?P<powershell>pwsh|powershell)|(?P<cmd>cmd))(?:\.exe)?$",
    re.IGNORECASE,
)
_FRAME = re.compile(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID: |Wall time: ))?"
    r"(?:(?:Exit code: |Process exited with code )(?P<code>-?\d{1,10})\n"
    r"|Process running with session ID (?P<session>\S+)\n"
    r"|(?:Chunk ID|Wall time|Original token count|Total output lines|Script \w+)[^\n]*\n)+"
    r"Output:\n?"
)
_FAILURE = re.compile(
    r"(?P<denied>(?:exec command |patch )?rejected by user|patch rejected|approval policy is "
    r"|user (?:rejected|cancelled) MCP tool call|[^\n]{0,400}Rejected\(\\?\"rejected by user)"
    r"|(?P<interrupted>(?:Wall time[^\n]*\n)?aborted(?: by user[^\n]*)?\Z)"
    r"|(?P<invalid>failed to parse function arguments|unsupported (?:custom tool )?call)"
    r"|(?P<tool_error>Script failed|apply_patch verification failed|(?:exec_command|write_stdin) failed"
    r"|execution error|failed in sandbox|tool call (?:error|failed)|unable to (?:locate|read|process) image"
    r"|image path `|failed to read (?:file|directory))"
)


@dataclass(slots=True)
class _Open:
    """A call that awaits its result, with what other records have told of it."""

    call: ToolCalled
    polls: str = ""
    child: str = ""
    error_type: str = ""
    exit_code: int | None = None
    effects: tuple[Effect, ...] = ()
    run_ms: int | None = None
    changes: tuple[Change, ...] = ()


class Tools:
    def __init__(self, agent: str) -> None:
        self.shell: Shell = ""  # that of a command which names none
        self._agent = agent
        self._open: dict[str, _Open] = {}
        self._called: set[str] = set()
        self._unnamed = 0
        self._terminals = Terminals()
        self._running: dict[str, str] = {}  # call id to the session that it left running

    def call(self, item: Fields, time: int) -> list[Event]:
        call_id = item.call_id or item.id
        if not call_id:
            if item.type not in HOSTED:
                raise BadRecord("a tool call has no id")
            self._unnamed += 1
            call_id = f"{item.type}-{self._unnamed}"
        self._called.add(call_id)
        given = item.arguments or item.input or item.action
        name = item.name or item.type.removesuffix("_call")
        server = mcp_server_of(item.namespace or name)
        arguments = {} if server else as_object(given)
        call = usual_call(
            call_id, "" if server else name, given, time=time, agent=self._agent, format="codex"
        )
        call.name, call.mcp_server = name, server
        if server:
            describe_mcp(call, name.rpartition("__")[2], given)
        elif name == "write_stdin":
            self._terminals.typed(call, arguments)
        elif call.touch == "shell":
            self._unwrap(call, arguments)
        if item.type in HOSTED:
            call.hosted = True
            error_type = "tool_error" if item.status == "failed" else ""
            return [call, ToolReturned(time=time, agent=self._agent, id=call_id, error_type=error_type)]
        polls = str(arguments.get("session_id", "")) if name == "write_stdin" else ""
        self._open[call_id] = _Open(call, polls)
        return [call]

    def _unwrap(self, call: ToolCalled, arguments: Json) -> None:
        """A command may be the words that start a shell, or that apply a patch."""
        words = as_list(arguments.get("cmd") or arguments.get("command"))
        program = as_text(words[0] if words else arguments.get("shell"))
        if len(words) == 2 and program in ("apply_patch", "applypatch"):
            call.touch, call.command, call.effects = "edit", "", tuple(patch_effects(as_text(words[1])))
        else:
            call.command = command_line(words) if words else call.command
            call.shell = shell_named(program) if program else self.shell

    def awaits(self, call_id: str | None) -> bool:
        return call_id in self._open

    def output(self, item: Fields, time: int) -> list[Event]:
        if not item.call_id:
            if item.type == "tool_search_output":
                return []
            raise BadRecord("a tool result has no call id")
        result = ToolReturned(time=time, agent=self._agent, id=item.call_id)
        known = self._open.pop(item.call_id, None)
        _read_output(result, item.output, runs_command=known is None or _has_frame(known.call))
        if known is None:
            return [result]
        self._terminals.printed(known.polls or result.background_id, known.call, result)
        events: list[Event] = []
        if known.error_type and not result.exit_code:
            result.error_type = result.error_type or known.error_type
        if result.exit_code is None:
            result.exit_code = None if result.background_id else known.exit_code
        result.effects, result.run_ms, result.changes = known.effects, known.run_ms, known.changes
        if known.call.name == "spawn_agent":
            events += self._spawned(known, result)
        elif known.polls:
            result.background_id = ""
            if result.exit_code is not None:
                events.append(self._polled(known.polls, result))
        elif result.background_id:
            self._running[result.id] = result.background_id
        return [*events, result]

    def child_started(self, call_id: str, child: str, time: int) -> list[Event]:
        if not child or call_id not in self._open:
            return []
        self._open[call_id].child = child
        return [AgentSpawned(time=time, agent=self._agent, call_id=call_id, child=child, background=True)]

    def ended(self, item: Fields, time: int) -> list[Event]:
        """A record of how a command, patch or MCP call ended. It precedes the result that the model sees."""
        call_id = item.call_id or item.id or ""
        error_type = _error_type(item)
        files = {} if error_type else as_object(item.changes)
        effects = _effects(files)
        if known := self._open.get(call_id):
            known.error_type, known.effects, known.changes = error_type, effects, _changes(files)
            known.exit_code, known.run_ms = _exit_code(item), _duration_ms(item)
        elif session := self._running.pop(call_id, ""):
            code = _exit_code(item)
            return [BackgroundEnded(time=time, agent=self._agent, background_id=session, exit_code=code)]
        elif call_id not in self._called and item.source != "user_shell":
            return self._scripted(call_id, item, files, time)
        return []

    def _scripted(self, call_id: str, item: Fields, files: Json, time: int) -> list[Event]:
        """Work done by a script of the `exec` tool, for which the model made no call of its own."""
        if item.type in _COMMAND_ENDS:
            command = command_line(item.command)
            if not command or item.status == "declined":
                return []
            return [
                ProcessEnded(
                    time=time,
                    agent=self._agent,
                    id=call_id,
                    name=command,
                    command=command,
                    exit_code=_exit_code(item),
                    duration_ms=_duration_ms(item) or 0,
                    shell=shell_named(as_text(next(iter(as_list(item.command)), ""))),
                )
            ]
        script = next(
            (key for key, it in reversed(self._open.items()) if it.call.name in ("exec", "wait")), ""
        )
        if script:
            self._open[script].changes += _changes(files)
        return [
            EffectRecorded(time=time, agent=self._agent, effect=it, call_id=script) for it in _effects(files)
        ]

    def _polled(self, session: str, result: ToolReturned) -> BackgroundEnded:
        self._running = {call: other for call, other in self._running.items() if other != session}
        return BackgroundEnded(
            time=result.time,
            agent=self._agent,
            background_id=session,
            exit_code=result.exit_code,
            call_id=result.id,
        )

    def _spawned(self, known: _Open, result: ToolReturned) -> list[Event]:
        reply, arguments = as_object(result.output), as_object(known.call.arguments)
        if not reply and not known.child:
            result.error_type = result.error_type or "tool_error"  # a refusal is plain text
            return []
        return [
            AgentSpawned(
                time=known.call.time,
                agent=self._agent,
                call_id=result.id,
                child=known.child or first_text(reply, "agent_id"),
                prompt=first_text(arguments, "message"),
                background=True,
            )
        ]


def _has_frame(call: ToolCalled) -> bool:
    return not call.mcp_server and (call.touch in ("shell", "edit") or call.name in ("exec", "wait"))


def shell_named(program: str) -> Shell:
    known = _SHELL_PROGRAM.search(program)
    return cast(Shell, known.lastgroup) if known else ""


def command_line(command: Any) -> str:
    if isinstance(command, str):
        return command
    words = [word for word in as_list(command) if isinstance(word, str)]
    if (
        len(words) > 2
        and _SHELL_PROGRAM.search(words[0])
        and words[-2].lower() in ("-lc", "-c", "-command", "/c")
    ):
        return words[-1]
    return shlex.join(words)


def _read_output(result: ToolReturned, output: Any, *, runs_command: bool) -> None:
    if isinstance(output, dict):  # the oldest rollouts kept the flag
        result.error_type = "tool_error" if output.get("success") is False else ""
        output = output.get("content")
    text = result.output = content_text(output)
    if failure := _FAILURE.match(text):
        result.error_type = failure.lastgroup or ""
    if not runs_command:
        return
    if frame := _FRAME.match(text):
        result.output = text[frame.end() :]
        result.exit_code = int(frame["code"]) if frame["code"] else None
        result.background_id = frame["session"] or ""
    elif "metadata" in (framed := as_object(text)):
        result.output = as_text(framed.get("output"))
        result.exit_code = as_int(as_object(framed["metadata"]).get("exit_code"))
    if result.exit_code == 124 and result.output.startswith("command timed out"):
        result.error_type = "timeout"


def _exit_code(item: Fields) -> int | None:
    """Codex writes -1 for a command that it refused or ended itself."""
    return None if item.exit_code == -1 else as_int(item.exit_code)


def _duration_ms(item: Fields) -> int | None:
    duration = as_object(item.duration)
    seconds, nanos = as_int(duration.get("secs")) or 0, as_int(duration.get("nanos")) or 0
    return max(seconds * 1000 + nanos // 1_000_000, 0) if duration else None


def _error_type(item: Fields) -> str:
    if item.status == "declined":
        return "denied"
    reply = as_object(item.result)
    flagged = "Err" in reply or as_object(reply.get("Ok", reply)).get("isError") is True
    return "tool_error" if flagged or item.status == "failed" or item.success is False else ""


def _changes(files: Json) -> tuple[Change, ...]:
    return tuple(_change(path, as_object(file)) for path, file in files.items())


def _change(path: str, file: Json) -> Change:
    content = file.get("content")
    if file.get("type") == "add":
        return changes.created(path, as_text(content))
    if file.get("type") == "delete":
        return changes.deleted(path, content if isinstance(content, str) else None)
    diff, moved_to = first_text(file, "unified_diff"), first_text(file, "move_path")
    change = changes.of_diff(moved_to or path, diff.partition("\n\nMoved to: ")[0])
    return replace(change, moved_from=path) if moved_to else change


def _effects(files: Json) -> tuple[Effect, ...]:
    effects: list[Effect] = []
    for path, value in files.items():
        change = as_object(value)
        moved_to = first_text(change, "move_path")
        if moved_to or change.get("type") == "delete":
            effects.append(Effect("deleted", path, renamed=bool(moved_to)))
        if change.get("type") != "delete":
            whole = change.get("content") if change.get("type") == "add" else None
            effects.append(Effect("written", moved_to or path, digest_if_text(whole)))
    return tuple(effects)
