"""What opencode's tools do. One part holds a call and, once it has one, its result."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.digests import digest_if_text
from otelbridge.effects.network import connection_of
from otelbridge.effects.patches import patch_effects
from otelbridge.events import AgentEnded, AgentSpawned, Effect, Event, ToolCalled, ToolReturned, Touch
from otelbridge.formats import changes
from otelbridge.formats.base import Json, parse_time
from otelbridge.formats.loose import as_int, as_object, as_text, first_text, json_text
from otelbridge.formats.opencode.records import Metadata, Part

_SPAWNING = frozenset(("task", "subagent"))
_TOUCHES: dict[str, Touch] = {
    "read": "read",
    **dict.fromkeys(("write", "edit", "multiedit", "patch", "apply_patch"), "edit"),
    **dict.fromkeys(("glob", "grep", "list", "lsp"), "search"),
    **dict.fromkeys(("bash", "shell"), "shell"),
}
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
    arguments, touch = as_object(state.input), _TOUCHES.get(name, "other")
    call = ToolCalled(
        time=parse_time(state.time.start) or time,
        agent=agent,
        id=part.call_id or "",
        name=name,
        touch=touch,
        cwd=cwd,
        arguments=json_text(state.input),
        effects=tuple(_effects(name, touch, arguments, state.output or "")),
        hosted=part.hosted,
        asks_person=name in ("question", "plan_exit"),
    )
    if touch == "shell":
        call.command = as_text(arguments.get("command"))
        call.cwd = first_text(arguments, "workdir") or cwd
    elif name == "skill":
        call.skill = first_text(arguments, "name", "id")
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
    elif _TOUCHES.get(part.tool or "") == "shell":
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


def _effects(name: str, touch: Touch, arguments: Json, output: str) -> Iterator[Effect]:
    path = first_text(arguments, "filePath", "path")
    if name in ("patch", "apply_patch"):
        yield from patch_effects(as_text(arguments.get("patchText")))
    elif touch == "edit" and path:
        content = arguments.get("content")
        yield Effect("written", path, digest_if_text(content))
    elif touch == "read" and path and not _LISTING.match(output):
        yield Effect("read", path)
    elif name == "webfetch" and (host := connection_of(as_text(arguments.get("url")))):
        yield Effect("connection", host)
