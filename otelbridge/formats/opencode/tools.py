"""What opencode's tools do. One part holds a call and, once it has one, its result."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.events import AgentEnded, AgentSpawned, Event, ToolReturned
from otelbridge.formats import changes
from otelbridge.formats.base import parse_time
from otelbridge.formats.loose import as_int, as_object, as_text, first_text
from otelbridge.formats.opencode.records import Metadata, Part
from otelbridge.formats.usual_tools import describe_mcp, kind_of, usual_call

_SPAWNING = frozenset(("task", "subagent"))
_ERROR_TYPES = re.compile(
    r"(?:Error: )?(?:(?P<denied>The user (?:rejected permission|has specified a rule|dismissed))"
    r"|(?P<interrupted>Tool execution (?:aborted|interrupted))"
    r"|(?P<invalid>The \S+ tool was called with invalid arguments))"
)
_STATED_ERRORS = {"permission.rejected": "denied", "aborted": "interrupted"}
_STOPPED = re.compile(
    r"<(?:shell|bash)_metadata>\n(?:(?P<timeout>\w+ tool terminated command)|(?P<interrupted>User aborted))"
)
_LISTING = re.compile(r"<path>[^\n]*\n<type>directory</type>|Read directory ")
_NO_METADATA = Metadata()


def called(part: Part, time: int, agent: str, cwd: str) -> Iterator[Event]:
    state, name = part.state, part.tool or ""
    time, arguments = parse_time(state.time.start) or time, as_object(state.input)
    call = usual_call(
        part.call_id or "", name, state.input, time=time, agent=agent, cwd=cwd, format="opencode"
    )
    call.hosted = part.hosted
    if call.touch == "other" and "_" in name:  # an MCP tool's name follows its server's
        describe_mcp(call, name.partition("_")[2], arguments)
    if call.touch == "read" and _LISTING.match(state.output or ""):
        call.effects = ()
    yield call
    if name in _SPAWNING:
        metadata = state.metadata or _NO_METADATA
        yield AgentSpawned(
            agent=agent,
            call_id=call.id,
            child=as_text(metadata.session_id or metadata.session_id_2),
            name=first_text(arguments, "subagent_type", "agent"),
            prompt=as_text(arguments.get("prompt")),
            background=_is_in_background(part),
        )


def returned(part: Part, agent: str) -> Iterator[Event]:
    state, metadata = part.state, part.state.metadata or _NO_METADATA
    if state.status not in ("completed", "error"):
        return
    output = state.error or state.output or ""
    result = ToolReturned(time=parse_time(state.time.end), agent=agent, id=part.call_id or "", output=output)
    if state.status == "error":
        known = _ERROR_TYPES.match(output)
        result.error_type = (
            (known and known.lastgroup)
            or _STATED_ERRORS.get(as_text(state.error_type))
            or ("interrupted" if metadata.interrupted else "tool_error")
        )
    elif part.tool == "invalid":  # stands in for a call that could not be parsed, and always succeeds
        result.error_type = "invalid"
    elif kind_of(part.tool or "") == "shell":
        result.exit_code = as_int(metadata.exit_code if metadata.exit is None else metadata.exit)
        # Or it would pass for the error.
        result.output = output.removesuffix(f"\nCommand exited with code {result.exit_code}.")
        result.output = result.output.removesuffix(f"\nExited with code {result.exit_code}")
        if result.exit_code is None and (stopped := _STOPPED.search(output)):
            result.error_type = stopped.lastgroup or ""
    elif part.tool in ("edit", "write"):
        arguments = as_object(state.input)
        path = first_text(arguments, "filePath", "path")
        if metadata.exists is False:
            result.changes = (changes.created(path, first_text(arguments, "content")),)
        elif (shown := changes.of_diff(path, as_text(metadata.diff))).diff:
            result.changes = (shown,)
    child = as_text(metadata.session_id or metadata.session_id_2)
    if part.tool in _SPAWNING and child and not _is_in_background(part):
        yield AgentEnded(agent=child)
    yield result


def _is_in_background(part: Part) -> bool:
    return True in (
        (part.state.metadata or _NO_METADATA).background,
        as_object(part.state.input).get("background"),
    )
