"""The tool calls of pi and omp."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.digests import digest, digest_if_text
from otelbridge.effects.network import connection_of
from otelbridge.effects.patches import patch_effects
from otelbridge.events import AgentSpawned, Change, Effect, Event, ToolCalled, ToolReturned
from otelbridge.formats import changes
from otelbridge.formats.base import BadRecord, Json
from otelbridge.formats.loose import as_int, as_list, as_object, first_text
from otelbridge.formats.pi.paths import id_at
from otelbridge.formats.pi.records import Message
from otelbridge.formats.usual_tools import kind_of, usual_call

_STATUS = re.compile(
    r"^\[?Command (?:exited with code (?P<code>-?\d{1,10})|(?P<timeout>timed out)"
    r"|(?P<interrupted>aborted))[^\n]*\s*\Z",
    re.MULTILINE,
)
_NEVER_RAN = re.compile(
    r"(?P<denied>Tool (?:execution was blocked|call denied))"
    r"|(?P<invalid>Tool \S+ not found|Validation failed for tool)"
)
# omp's words after a command's output
_TIMING = re.compile(r"\n\nWall time: [\d.]+ seconds(?:\n\nCommand exited with code -?\d+)?\Z")
_SELECTOR = re.compile(r"(?::(?:raw|L?\d[\dL,+-]*))+$")  # omp reads `cart.py:10-20`
_NUMBERED = re.compile(r"^([-+ ]) *\d+[ |]?", re.MULTILINE)
_GAP = re.compile(r"^ +\.\.\.$", re.MULTILINE)


class Tools:
    def __init__(self, agent: str, owner: str) -> None:
        self._agent = agent
        self._owner = owner  # the header id that sub-agents' ids begin with
        self._open: dict[str, Json] = {}

    def call(self, call_id: str, name: str, given: object, time: int) -> ToolCalled:
        arguments = self._open[call_id] = as_object(given)
        call = usual_call(call_id, name, given, time=time, agent=self._agent, format="pi")
        call.effects, path = (), first_text(arguments, "path")  # only the result resolves a path
        if name == "read" and path.startswith("skill://"):
            call.skill = path.split("/")[2]
        elif name == "read" and (parts := re.split(r"[/\\]", path))[-1] == "SKILL.md" and len(parts) > 1:
            call.skill = parts[-2]
        return call

    def result(self, message: Message, time: int) -> list[Event]:
        if not message.tool_call_id:
            raise BadRecord("a tool result has no call id")
        name, details = message.tool_name or "", as_object(message.details)
        result = self._result(
            message.tool_call_id, name, message.text(), bool(message.is_error), details, time
        )
        events: list[Event] = []
        for nested in map(as_object, as_list(as_object(message.nested_calls).get("calls"))):
            events += self._nested(result.id, nested, time)
        if name == "task":
            events += self._spawns(result.id, details, time)
        for child, name in sessions_started(details).items():
            events.append(
                AgentSpawned(time=time, agent=self._agent, call_id=result.id, child=child, name=name)
            )
        return [*events, result]

    def _result(
        self, call_id: str, name: str, text: str, failed: bool, details: Json, time: int
    ) -> ToolReturned:
        arguments = self._open.pop(call_id, {})
        result = ToolReturned(time=time, agent=self._agent, id=call_id, output=text)
        if failed:
            known = _NEVER_RAN.match(text)
            result.error_type = (known and known.lastgroup) or "tool_error"
        if kind_of(name) != "shell":
            result.effects = () if failed else tuple(_effects(name, arguments, details, text))
            if name == "edit" and not failed:
                result.changes = tuple(_changes(arguments, details))
            return result
        if timing := _TIMING.search(text, max(len(text) - 100, 0)):
            result.output = text[: timing.start()]
        if details.get("timedOut") is True:
            result.error_type = "timeout"
        elif (code := as_int(details.get("exitCode"))) is not None:
            result.exit_code = code
            result.error_type = "" if code else result.error_type
        elif not failed:
            result.background_id = first_text(as_object(details.get("async")), "jobId")
            result.exit_code = None if result.background_id or "service" in details else 0
        elif status := _STATUS.search(text[-200:]):
            result.exit_code = int(status["code"]) if status["code"] else None
            result.error_type = "" if status["code"] else status.lastgroup or ""
            if status["code"]:
                result.output = result.output.removesuffix(status[0])  # or it would pass for the error
        return result

    def _nested(self, outer_id: str, nested: Json, time: int) -> list[Event]:
        """A call that a script made. Only its length is recorded, so it ends with the outer call."""
        own_id, name = first_text(nested, "id"), first_text(nested, "name")
        if not own_id or not name:
            return []
        call_id = own_id if own_id.startswith(outer_id) else f"{outer_id}/{own_id}"
        length = nested.get("durationMs")
        nanos = round(length * 1e6) if isinstance(length, int | float) and 0 <= length < 1e9 else 0
        call = self.call(call_id, name, nested.get("arguments"), max(time - nanos, 0))
        if nested.get("status") == "unfinished":
            return [call]
        failed = nested.get("status") == "error"
        return [call, self._result(call_id, name, first_text(nested, "error"), failed, {}, time)]

    def _spawns(self, call_id: str, details: Json, time: int) -> list[Event]:
        """A task's id names its sub-agent's file. Tasks with no result yet run in the background."""
        finished = [as_object(task) for task in as_list(details.get("results"))]
        spawns: dict[str, Event] = {}
        for task in finished + [as_object(task) for task in as_list(details.get("progress"))]:
            if (task_id := first_text(task, "id", "taskId")) and task_id not in spawns:
                spawns[task_id] = AgentSpawned(
                    time=time,
                    agent=self._agent,
                    call_id=call_id,
                    child=f"{self._owner}/{task_id}",
                    name=first_text(task, "agent"),
                    background=task not in finished,
                )
        return list(spawns.values())


def sessions_started(details: Json) -> dict[str, str]:
    """The header id and kind of each sub-agent whose file an extension's result names."""
    runs = map(as_object, as_list(details.get("results")))
    return {
        child: first_text(run, "agent") for run in runs if (child := id_at(first_text(run, "sessionFile")))
    }


def _effects(name: str, arguments: Json, details: Json, text: str) -> list[Effect]:
    path = first_text(arguments, "path", "file_path", "url").removeprefix("@")
    if "://" in path:  # a web page, or one of omp's internal resources
        is_web = name in ("read", "fetch", "web_fetch") and path.startswith("http")
        return [Effect("connection", host)] if is_web and (host := connection_of(path)) else []
    if name == "read":
        source = as_object(as_object(details.get("meta")).get("source"))
        path = (
            first_text(details, "resolvedPath")
            or (first_text(source, "value") if source.get("type") == "path" else "")
            or _SELECTOR.sub("", path)
        )
        # pi returns a file as it is, and has details only if it cut it short. omp numbers the lines.
        is_whole = text and not (
            details or {"offset", "limit"} & arguments.keys() or text.startswith("Read image")
        )
        return (
            [Effect("read", path, digest(text) if is_whole else "")]
            if path and not details.get("isDirectory")
            else []
        )
    if name == "write":
        whole = arguments.get("content")
        return [Effect("written", path, digest_if_text(whole))] if path else []
    if name not in ("edit", "apply_patch"):
        return []
    files = [as_object(it) for it in as_list(details.get("perFileResults"))] or [{"path": path} | details]
    return [effect for file in files for effect in _edited(file)] or patch_effects(
        first_text(arguments, "input")
    )


def _changes(arguments: Json, details: Json) -> Iterator[Change]:
    """The diff that is shown has a number on each line, and dots between its hunks."""
    for file in map(as_object, as_list(details.get("perFileResults")) or [details]):
        path = first_text(file, "move", "path") or first_text(arguments, "path", "file_path")
        diff = _NUMBERED.sub(r"\1", _GAP.sub("@@", first_text(file, "diff"))).removesuffix("\n@@")
        if path and diff and not file.get("isError"):
            shown = first_text(file, "patch") or (diff if diff.startswith("@@") else f"@@\n{diff}")
            yield changes.of_diff(path.removeprefix("@"), shown)


def _edited(file: Json) -> list[Effect]:
    path, moved_to = first_text(file, "sourcePath", "path"), first_text(file, "move", "rename")
    if not path or file.get("isError"):
        return []
    if moved_to:
        return (
            [Effect("deleted", path, renamed=True), Effect("written", moved_to)]
            if moved_to != path
            else [Effect("written", path)]
        )
    return [Effect("deleted" if file.get("op") == "delete" else "written", path)]
