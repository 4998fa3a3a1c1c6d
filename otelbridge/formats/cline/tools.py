"""What Cline's tools do. Most take a list of things to do, and give a result for each."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.digests import digest_if_text
from otelbridge.effects.network import connection_of
from otelbridge.events import Effect, ToolCalled, ToolReturned
from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_list, as_object, as_objects, as_text, content_text, first_text
from otelbridge.formats.usual_tools import command_in, usual_call

_EXITED = re.compile(r"\[?Command exited with code (-?\d{1,10})\]?\n?")
_REFUSED = re.compile(
    r"denied by (?:the )?user|user (?:denied|rejected)|not approved|requires approval|disabled by policy",
    re.I,
)
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd)\s")


def called(call_id: str, name: str, given: object, time: int, agent: str) -> ToolCalled:
    call, arguments = (
        usual_call(call_id, name, given, time=time, agent=agent, format="cline"),
        as_object(given),
    )
    if name == "run_commands":
        listed = arguments.get("commands", arguments)
        commands = [as_text(it) or command_in(as_object(it)) for it in as_list(listed) or [listed]]
        # Each runs in a shell of its own.
        apart = (f"(\n{it}\n)" if commands[1:] and _CHANGES_FOLDER.search(it) else it for it in commands)
        call.command = "\n".join(apart)
    elif name == "read_files":
        call.effects = tuple(Effect("read", path) for path in _paths(arguments))
    elif name == "editor":
        is_whole = arguments.get("old_text") is None and arguments.get("insert_line") is None
        if path := first_text(arguments, "path"):
            call.effects = (
                Effect("written", path, digest_if_text(arguments.get("new_text") if is_whole else None)),
            )
    elif name == "fetch_web_content":
        hosts = (
            connection_of(first_text(request, "url")) for request in as_objects(arguments.get("requests"))
        )
        call.effects = tuple(Effect("connection", host) for host in hosts if host)
    return call


def returned(call_id: str, name: str, content: object, is_error: bool, time: int, agent: str) -> ToolReturned:
    outcomes = [it for it in as_objects(content) or [as_object(content)] if "success" in it]
    failed = [it for it in outcomes if it["success"] is False]
    texts = (content_text(it.get("result")) or first_text(it, "error") for it in failed or outcomes)
    result = ToolReturned(
        time=time, agent=agent, id=call_id, output="\n".join(texts) or content_text(content)
    )
    reason = first_text(failed[0], "error") if failed else result.output
    if failed and (exited := _EXITED.match(reason)):
        result.exit_code, result.output = int(exited[1]), _EXITED.sub("", result.output, count=1) or reason
    elif failed or is_error:
        timed_out = reason.startswith("Command") and "timed out" in reason
        result.error_type = (
            "denied" if _REFUSED.search(reason[:200]) else "timeout" if timed_out else "tool_error"
        )
    elif name == "run_commands":
        result.exit_code = 0
    if failed and name == "read_files":  # the others were still read
        paths = (first_text(it, "query") for it in outcomes if it["success"] is True)
        result.effects = tuple(
            Effect("read", re.sub(r":\d+-(?:\d+|EOF)$", "", path)) for path in paths if path
        )
    return result


def _paths(arguments: Json) -> Iterator[str]:
    listed = as_list(arguments.get("files") or arguments.get("file_paths") or arguments.get("paths"))
    yield from filter(
        None, (as_text(it) or first_text(as_object(it), "path") for it in listed or [arguments])
    )
